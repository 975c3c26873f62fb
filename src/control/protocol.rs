//! What is said over the socket.

use crate::report::{Event, Status};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Status,
    Reload,
    Start { targets: Vec<String> },
    Stop { targets: Vec<String> },
    Restart { targets: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The supervisor is alive, and the outcome is not yet known.
    Working,
    Progress(Event),
    Status(Status),
    Done,
    Failed(Vec<Trouble>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub message: String,
    /// The last lines of the instance that it is about.
    pub output: Vec<String>,
}

impl Reply {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(vec![Trouble { message: message.into(), output: Vec::new() }])
    }
}
