//! How an instance shows that it is ready and healthy, and what is run when something happens to it.

use super::Template;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadyPolicy {
    /// `None` is listening on the port, or without one, living a second.
    pub sign: Option<Box<ReadySign>>,
    pub timeout: Duration,
}

impl Default for ReadyPolicy {
    fn default() -> Self {
        Self { sign: None, timeout: Duration::from_secs(60) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReadySign {
    Notify,
    /// A regular expression that a line of its output matches.
    Log(String),
    Probe(Probe),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probe {
    Http { endpoint: Endpoint, path: Template },
    Tcp(Endpoint),
    Command(Vec<Template>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// `None` is this machine.
    pub host: Option<Template>,
    /// `None` is the instance's own.
    pub port: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub probe: Probe,
    pub interval: Duration,
    pub timeout: Duration,
    pub failures: u32,
}

impl Health {
    pub fn new(probe: Probe) -> Self {
        Self { probe, interval: Duration::from_secs(10), timeout: Duration::from_secs(2), failures: 3 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// One of [`Self::EVENTS`].
    pub event: String,
    pub argv: Vec<Template>,
}

impl Hook {
    pub const EVENTS: [&str; 5] = ["ready", "crash", "unhealthy", "gave_up", "rollout_failed"];
}

/// For [`ReadySign::Log`]. It is matched against one line at a time.
pub fn log_pattern(pattern: &str) -> Result<regex::bytes::Regex, regex::Error> {
    regex::bytes::RegexBuilder::new(pattern).size_limit(1 << 20).build()
}
