//! The state of one instance's thread, from its first launch until it stops for good.
//! `instance::machine` changes it; everything else only reads it.

use super::{Exit, Moment, Now, Termination};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Names one life. An instance that is replaced, or stopped and started, gets a new one.
pub type UnitId = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub state: State,
    /// Why procman wants it stopped. What is wanted stays apart from what is, so "stopping" needs no state.
    pub stop_reason: Option<String>,
    pub history: History,
    /// Tries to make a process.
    pub launches: u32,
    /// Runs and launches that ended by themselves, other than as the restart policy welcomes.
    pub setbacks: u32,
    /// It is over, and its last run ended with a code that counts as success.
    pub has_succeeded: bool,
    /// Exits since the last good run.
    pub bad_streak: u32,
    /// When it restarted within `restart_window`, if `max_restarts` is set.
    pub recent_restarts: VecDeque<Moment>,
}

/// What an instance passes on to its replacement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub restarts: u32,
    pub last_exit: Option<Exit>,
    /// It has listened on a socket that procman holds, so it is expected to again.
    pub shares_port: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Starting(Run),
    Running(Run),
    Backoff { until: Moment },
    Stopped(Rest),
}

/// Why a life is over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rest {
    Asked,
    /// The restart policy asks for no more.
    Ended,
    GaveUp {
        restarts: u32,
    },
}

/// One process tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub pid: i32,
    pub started: Now,
    pub ready_at: Option<Moment>,
    /// It listens on a socket that procman holds, so it can be drained.
    pub shares_port: bool,
    /// It has not become ready within `ready.timeout`.
    pub is_overdue: bool,
    pub trouble: Option<Box<Trouble>>,
    /// Why procman is ending it as a failure, to restart it.
    pub fault: Option<Box<str>>,
    pub ending: Ending,
    /// Set once the main process has ended.
    pub main_end: Option<MainEnd>,
}

/// What procman has seen that may keep a run from becoming ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub text: String,
    /// When to log it, if it has not passed by then.
    pub tell_at: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MainEnd {
    pub termination: Termination,
    pub at: Now,
    /// It ended before procman signalled it.
    pub by_itself: bool,
}

/// How far procman has gone in ending a tree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    NotBegun,
    Draining { at: Moment },
    Signalled { at: Moment },
    Killed { at: Moment, again_at: Moment, timed_out: bool, survives: bool },
}

impl Run {
    /// Why it is not ready, if that is worth saying.
    pub fn lateness(&self) -> Option<String> {
        match (self.is_overdue, &self.trouble) {
            _ if self.ready_at.is_some() => None,
            (true, Some(trouble)) => Some(format!("not ready within ready.timeout: {}", trouble.text)),
            (true, None) => Some("not ready within ready.timeout".into()),
            (false, trouble) => trouble.as_ref().map(|trouble| trouble.text.clone()),
        }
    }
}

impl Life {
    pub fn is_overdue(&self) -> bool {
        self.run().is_some_and(|run| run.is_overdue && run.ready_at.is_none())
    }

    /// Due for its first launch.
    pub fn new(history: History) -> Self {
        Self {
            state: State::Backoff { until: Moment::default() },
            stop_reason: None,
            history,
            launches: 0,
            setbacks: 0,
            has_succeeded: false,
            bad_streak: 0,
            recent_restarts: VecDeque::new(),
        }
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.state {
            State::Starting(run) | State::Running(run) => Some(run),
            State::Backoff { .. } | State::Stopped(_) => None,
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Stopped(_))
    }

    /// When the present run became ready, unless it is ending.
    pub fn ready_at(&self) -> Option<Moment> {
        self.run().filter(|run| run.ending == Ending::NotBegun)?.ready_at
    }

    /// Its tree has outlived `KILL` for so long that nothing should wait for it.
    pub fn is_unkillable(&self) -> bool {
        matches!(self.run(), Some(Run { ending: Ending::Killed { survives: true, .. }, .. }))
    }
}
