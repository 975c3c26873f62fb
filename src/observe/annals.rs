//! One app's recent exits, and the output before the first crash of its present trouble, which a
//! crash loop soon pushes out of any log.

use crate::logs::Capture;
use crate::report::{Exit, Happening, PastExit};
use std::collections::VecDeque;
use std::sync::Arc;

/// Failures that are further apart than this, twice the usual longest delay, are two troubles.
const SAME_TROUBLE: std::time::Duration = std::time::Duration::from_secs(60);
const MAX_EXITS: usize = 5;

#[derive(Clone, Default)]
pub struct Annals {
    /// The latest first.
    pub exits: VecDeque<PastExit>,
    pub first_crash: Option<(PastExit, Option<Arc<Capture>>)>,
    launch_failure: Option<Exit>,
}

impl Annals {
    /// Whether no process was made, for the same reason as the last time that none was.
    pub fn repeats_launch_failure(&self, exit: &Exit) -> bool {
        self.launch_failure
            .as_ref()
            .is_some_and(|last| last.reason == exit.reason && exit.at.since(last.at) < SAME_TROUBLE)
    }

    pub fn note(&mut self, index: u32, what: &Happening, output: Option<&Arc<Capture>>) {
        let (Happening::Crash { exit, .. } | Happening::Exit { exit }) = what else { return };
        let past = PastExit { index, exit: exit.clone() };
        if matches!(what, Happening::Crash { is_repeat, .. } if !is_repeat || self.first_crash.is_none()) {
            self.first_crash = Some((past.clone(), output.cloned()));
        }
        if (exit.code, exit.signal) == (None, None) {
            self.launch_failure = Some(exit.clone());
        }
        self.exits.truncate(MAX_EXITS - 1);
        self.exits.push_front(past);
    }
}
