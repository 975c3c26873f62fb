//! One line of Node's channel. Pure.

use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "cmd", rename_all_fields = "camelCase")]
pub enum Message {
    #[serde(skip)]
    Ready,
    /// The line as it came, for every instance of the app.
    #[serde(skip)]
    Broadcast(Vec<u8>),
    #[serde(rename = "NODE_PROCMAN_LISTEN")]
    Listen { id: u32, host: Option<IpAddr>, port: u16, is_v6_only: bool },
    #[serde(rename = "NODE_PROCMAN_LISTEN_ON_PATH")]
    ListenOnPath { id: u32, path: PathBuf },
    #[serde(rename = "NODE_PROCMAN_LISTENING")]
    Listening { address: SocketAddr, is_v6_only: bool },
    #[serde(rename = "NODE_PROCMAN_CLOSED")]
    Closed { address: SocketAddr, is_v6_only: bool },
}

impl Message {
    /// `None` for whatever else an app sends. Only JSON is passed on, since anything else crashes its receiver.
    pub fn parse(line: &[u8]) -> Option<Self> {
        if line.trim_ascii() == br#""ready""# {
            return Some(Self::Ready);
        }
        let fields: HashMap<String, &RawValue> = serde_json::from_slice(line).ok()?;
        if fields.get("cmd").is_some_and(|command| command.get().starts_with("\"NODE_")) {
            return serde_json::from_slice(line).ok();
        }
        fields.contains_key("broadcast").then(|| Self::Broadcast([line, b"\n"].concat()))
    }
}
