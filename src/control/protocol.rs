//! What is said over the socket.

use crate::plan::{Change, Edit, Signal};
use crate::report::{Definition, Event, Status};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// No targets means every app.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Apps that are named come with their details.
    Status {
        targets: Vec<String>,
    },
    Definitions {
        targets: Vec<String>,
    },
    /// Where output goes that the file names no path for.
    LogFolder,
    /// The variables that an instance gets.
    Variables {
        target: String,
    },
    Plan,
    Reload,
    /// Changes the file, then reloads it.
    Edit(Edit),
    /// Without targets it leaves out apps whose `autostart` is off. `is_first` says that the
    /// supervisor was started for this command, so what has ended already is not run again.
    Start {
        targets: Vec<String>,
        is_first: bool,
    },
    Stop {
        targets: Vec<String>,
    },
    Restart {
        targets: Vec<String>,
    },
    Signal {
        signal: Signal,
        targets: Vec<String>,
    },
    Shutdown,
    /// It is done when the new program has agreed. [`Self::Upgrades`] then shows when it has taken over.
    Upgrade,
    Upgrades,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The supervisor is alive, and the outcome is not yet known.
    Working,
    /// It has to wait for an earlier command.
    Queued,
    Progress(Event),
    Status(Status),
    Definitions(Vec<Definition>),
    /// With none, it goes to the console alone.
    LogFolder(Option<PathBuf>),
    /// Each as `NAME=value`.
    Variables(Vec<Vec<u8>>),
    Plan(Vec<Change>),
    Upgrades {
        count: u32,
        version: String,
    },
    /// With the app that an edit was about.
    Done(Option<String>),
    Failed(Vec<Trouble>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub message: String,
    /// The last lines of the instance that it is about.
    pub output: Vec<String>,
}

impl Request {
    /// Whether it can be asked again if no answer came.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Status { .. }
                | Self::Definitions { .. }
                | Self::LogFolder
                | Self::Variables { .. }
                | Self::Plan
                | Self::Upgrades
        )
    }
}

impl Reply {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(vec![Trouble { message: message.into(), output: Vec::new() }])
    }
}
