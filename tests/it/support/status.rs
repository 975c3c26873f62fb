//! `status --json`, spelled apart from procman's own types so that a renamed field fails a test.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Status {
    pub last_reload: Reload,
    pub apps: Vec<App>,
}

#[derive(Debug, Deserialize)]
pub struct Reload {
    pub ok: bool,
    pub error: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct App {
    pub name: String,
    pub wanted: usize,
    pub notes: Vec<String>,
    pub instances: Vec<Instance>,
}

#[derive(Debug, Deserialize)]
pub struct Instance {
    pub state: String,
    pub detail: Option<String>,
    pub pid: Option<i32>,
    pub restarts: u32,
    pub last_exit: Option<Exit>,
    pub dropped_log_lines: u64,
}

#[derive(Debug, Deserialize)]
pub struct Exit {
    pub code: Option<u8>,
    pub signal: Option<String>,
    pub reason: String,
}
