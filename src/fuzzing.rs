//! Entry points for `fuzz/`, to the parsers that are procman's own. Each panics on a finding.

use crate::control::{Reply, Request};
use crate::logs::read::{Audience, Extent, Feed, Line, Reader, plain};
use crate::node::Message;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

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

/// The first byte chooses what to ask for, and the rest is a log, with a rotation at its first zero byte.
pub fn log(bytes: &[u8]) {
    let Some((&choice, bytes)) = bytes.split_first() else { return };
    let path = PathBuf::from(format!("/dev/shm/procman-fuzz-{}", std::process::id()));
    let (older, newer) = bytes.split_at(memchr::memchr(0, bytes).unwrap_or(0));
    let files = [(path.with_extension("1"), older), (path.clone(), newer)];
    files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    let read = |is_raw, extent| {
        let mut texts = Texts::default();
        Reader::open(vec![Feed { is_raw, ..Feed::of_events(path.clone(), None) }], extent, &mut texts).show().unwrap();
        texts.0
    };
    let lines = files.iter().flat_map(|(_, bytes)| bytes.split_inclusive(|&byte| byte == b'\n'));
    let lines: Vec<&[u8]> = lines.map(|line| line.trim_suffix(b"\n")).collect();
    let last = &lines[lines.len().saturating_sub(choice.into())..];
    let extent = Extent { lines: Some(choice.into()), ..Extent::default() };
    assert_eq!(read(true, extent), last);
    assert_eq!(read(false, extent), last.iter().map(|line| Line::parse(line).text.to_vec()).collect::<Vec<_>>());
    let year = Duration::from_secs(365 * 24 * 3600);
    read(false, Extent { since: Some(UNIX_EPOCH + year * choice.into()), ..Extent::default() });
    files.iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
}

#[derive(Default)]
struct Texts(Vec<Vec<u8>>);

impl Audience for Texts {
    fn line(&mut self, _: &Feed, line: &Line) -> io::Result<()> {
        assert!(!plain(&line.text).contains(['\x1b', '\r', '\x07']));
        self.0.push(line.text.to_vec());
        Ok(())
    }

    fn trouble(&mut self, message: String) {
        panic!("{message}");
    }
}
