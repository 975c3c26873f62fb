//! One app's recent exits, and the output before the first crash of its present trouble, which a
//! crash loop soon pushes out of any log.

use crate::logs::Capture;
use crate::report::{Happening, PastExit};
use std::collections::VecDeque;
use std::sync::Arc;

const MAX_EXITS: usize = 5;

#[derive(Clone, Default)]
pub struct Annals {
    /// The latest first.
    pub exits: VecDeque<PastExit>,
    pub first_crash: Option<(PastExit, Option<Arc<Capture>>)>,
}

impl Annals {
    pub fn note(&mut self, index: u32, what: &Happening, output: Option<&Arc<Capture>>) {
        let (Happening::Crash { exit, .. } | Happening::Exit { exit }) = what else { return };
        let past = PastExit { index, exit: exit.clone() };
        if matches!(what, Happening::Crash { is_repeat, .. } if !is_repeat || self.first_crash.is_none()) {
            self.first_crash = Some((past.clone(), output.cloned()));
        }
        self.exits.truncate(MAX_EXITS - 1);
        self.exits.push_front(past);
    }
}
