//! Entry points for `fuzz/`, to the parsers that are procman's own. Each panics on a finding.

use crate::control::{Reply, Request};
use crate::logs::read::{Line, plain};
use crate::node::Message;

pub fn file(bytes: &[u8]) {
    crate::config::fuzz(&String::from_utf8_lossy(bytes));
}

pub fn control(bytes: &[u8]) {
    if let Ok(request) = serde_json::from_slice::<Request>(bytes) {
        assert_eq!(serde_json::from_value::<Request>(serde_json::to_value(&request).unwrap()).unwrap(), request);
    }
    if let Ok(Reply::Progress(event)) = serde_json::from_slice(bytes) {
        let _ = event.to_string();
    }
    let _ = crate::reconcile::Fleet::default().select(&[String::from_utf8_lossy(bytes).into()]);
}

pub fn channel(bytes: &[u8]) {
    // Anything but JSON would crash the instances that receive it.
    if let Some(Message::Broadcast(line)) = Message::parse(bytes) {
        serde_json::from_slice::<serde::de::IgnoredAny>(&line).unwrap();
    }
}

pub fn log(bytes: &[u8]) {
    let _ = Line::parse(bytes);
    assert!(!plain(bytes).contains(['\x1b', '\r', '\x07']));
}
