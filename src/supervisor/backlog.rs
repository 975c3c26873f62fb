//! Work on many instances, handed out a share at a time so that other apps get their turn. Pure.

use crate::report::{Moment, UnitId};
use std::collections::VecDeque;
use std::time::Duration;

/// No more than this are never kept waiting.
pub const FEW: usize = 16;
/// Each share may cost time for every instance, so shares of a fixed size would be quadratic.
const MOST_SHARES: usize = 64;

#[derive(Default)]
pub struct Backlog {
    units: VecDeque<UnitId>,
    longest: usize,
    next_share_at: Moment,
}

impl Backlog {
    /// Takes on `new`, and returns those whose turn it is. Shares are at least `pause` apart.
    pub fn next(&mut self, mut new: Vec<UnitId>, now: Moment, pause: Duration) -> Vec<UnitId> {
        if new.len() > FEW {
            self.units.extend(new.drain(..));
        }
        if self.deadline().is_some_and(|due| due <= now) {
            self.longest = self.longest.max(self.units.len());
            let share = self.longest.div_ceil(MOST_SHARES).max(FEW).min(self.units.len());
            new.extend(self.units.drain(..share));
            self.next_share_at = now + pause;
        }
        if self.units.is_empty() {
            *self = Self::default();
        }
        new
    }

    /// They are first in line, from `moment` on.
    pub fn put_back(&mut self, units: impl DoubleEndedIterator<Item = UnitId>, moment: Moment) {
        units.rev().for_each(|unit| self.units.push_front(unit));
        self.next_share_at = moment;
    }

    pub fn deadline(&self) -> Option<Moment> {
        (!self.units.is_empty()).then_some(self.next_share_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_few_never_wait_and_a_crowd_keeps_its_order_and_pace(crowd in 17..5000u32, few in 0..=16u32, refused in 0..16usize) {
            let (mut backlog, pause, few) = (Backlog::default(), Duration::from_micros(10), Vec::from_iter(crowd..crowd + few));
            let mut now = Moment::default();
            let mut done = backlog.next((0..crowd).collect(), now, pause);
            prop_assert!(done.len() < crowd as usize);
            let retry_at = now + Duration::from_secs(1);
            backlog.put_back(done.drain(done.len() - refused..), retry_at);
            let mut shares = 0;
            while let Some(due) = backlog.deadline() {
                prop_assert_eq!(&backlog.next(few.clone(), now, pause), &few);
                prop_assert!(due >= retry_at + pause * shares as u32);
                (now, shares) = (due, shares + 1);
                done.extend(backlog.next(Vec::new(), now, pause));
            }
            prop_assert!(shares <= MOST_SHARES);
            prop_assert_eq!(done, Vec::from_iter(0..crowd));
        }
    }
}
