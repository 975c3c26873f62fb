//! Changes that follow each other closely, and the file to name for them. Pure.

use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, PartialEq)]
pub enum Clue {
    Written(PathBuf),
    Removed(PathBuf),
    /// Events were lost.
    Unknown,
}

pub struct Burst {
    clue: Clue,
    last_change: Instant,
}

impl Burst {
    pub fn new(clue: Clue, at: Instant) -> Self {
        Self { clue, last_change: at }
    }

    /// A save by rename writes a draft first and may remove a backup last, so the best name is that
    /// of the last file to be written.
    pub fn add(&mut self, clue: Clue, at: Instant) {
        self.last_change = self.last_change.max(at);
        match (&self.clue, &clue) {
            (_, Clue::Written(_)) | (Clue::Unknown, _) => self.clue = clue,
            (_, Clue::Removed(_) | Clue::Unknown) => {}
        }
    }

    pub fn quiet_for(&self, delay: Duration) -> Instant {
        self.last_change + delay
    }

    pub fn into_file(self) -> Option<PathBuf> {
        match self.clue {
            Clue::Written(file) | Clue::Removed(file) => Some(file),
            Clue::Unknown => None,
        }
    }
}
