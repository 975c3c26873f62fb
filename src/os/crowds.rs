//! Apps of which many instances have exited together, and whose turn it is among those. Pure.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// An app with this many exits waiting is a crowd.
pub const SMALLEST_CROWD: usize = 16;
/// The first exits of a crowd come singly. So many of a large app, within this time, are taken for its beginning.
const RUSH: u32 = 3;
const RUSH_TIME: Duration = Duration::from_millis(10);
const LARGE_APP: usize = 100;
/// About what the kernel takes to end a process. Meanwhile procman has little CPU time, and keeps it for other apps.
const HOLD_PER_INSTANCE: Duration = Duration::from_micros(60);
/// As many as one app may launch at a time.
const SMALLEST_SHARE: usize = 4;
/// A round costs time for each child, so shares of a fixed size would be quadratic. This also bounds a crowd's wait.
const MOST_SHARES: usize = 256;
/// What follows from a share, such as new launches, must leave CPU time for other apps.
const BETWEEN_SHARES: Duration = Duration::from_micros(2500);

/// The latest exits that were served at once, as far as they are of one app.
#[derive(Default)]
pub struct Streak {
    app: u32,
    exits: u32,
    since: Option<Instant>,
}

impl Streak {
    pub fn extend(&mut self, app: u32, now: Instant) {
        if self.app != app || self.since.is_none_or(|since| now > since + RUSH_TIME) {
            *self = Self { app, exits: 0, since: Some(now) };
        }
        self.exits += 1;
    }

    pub fn take_rush(&mut self) -> Option<u32> {
        (self.exits >= RUSH).then(|| std::mem::take(self).app)
    }
}

pub struct Crowds<T>(BTreeMap<u32, Crowd<T>>);

struct Crowd<T> {
    /// Empty until it has been counted.
    waiting: VecDeque<T>,
    share: usize,
    due: Instant,
}

impl<T> Default for Crowds<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Crowds<T> {
    pub fn contains(&self, app: u32) -> bool {
        self.0.contains_key(&app)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.values().map(|crowd| crowd.due).min()
    }

    pub fn add(&mut self, app: u32, instances: usize, now: Instant) {
        let due = now + HOLD_PER_INSTANCE * instances as u32;
        self.0.entry(app).or_insert(Crowd { waiting: VecDeque::new(), share: 0, due });
    }

    /// For an app whose streak is a rush.
    pub fn expect(&mut self, app: u32, instances: usize, now: Instant) {
        if instances >= LARGE_APP {
            self.add(app, instances, now);
        }
    }

    /// The shares that are due, and whether one of them was a crowd's last. `count` lists an app's exits, once.
    pub fn take_shares(&mut self, now: Instant, mut count: impl FnMut(u32) -> VecDeque<T>) -> (Vec<T>, bool) {
        let (mut shares, before) = (Vec::new(), self.0.len());
        self.0.retain(|&app, crowd| {
            if crowd.due > now {
                return true;
            }
            if crowd.waiting.is_empty() {
                crowd.waiting = count(app);
                crowd.share = crowd.waiting.len().div_ceil(MOST_SHARES).max(SMALLEST_SHARE);
            }
            shares.extend(crowd.waiting.drain(..crowd.share.min(crowd.waiting.len())));
            crowd.due = now + BETWEEN_SHARES;
            !crowd.waiting.is_empty()
        });
        (shares, self.0.len() < before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_rush_is_several_quick_exits_of_one_app(exits in prop::collection::vec((0..2u32, 0..8u64), 0..60)) {
            let (mut streak, mut now, mut seen) = (Streak::default(), Instant::now(), Vec::new());
            for (app, gap) in exits {
                now += Duration::from_millis(gap);
                seen.push((app, now));
                streak.extend(app, now);
                if let Some(rushing) = streak.take_rush() {
                    let quick = seen.drain(..).rev().take_while(|&(app, then)| app == rushing && now <= then + RUSH_TIME);
                    prop_assert!(quick.count() >= RUSH as usize);
                }
            }
            (0..RUSH).for_each(|_| streak.extend(7, now));
            prop_assert_eq!([streak.take_rush(), streak.take_rush()], [Some(7), None]);
        }

        #[test]
        fn each_exit_is_served_once_after_the_hold_and_within_the_bound(sizes in prop::collection::vec(0..3000usize, 1..4)) {
            let (mut crowds, began) = (Crowds::default(), Instant::now());
            for (app, &size) in (0..).zip(&sizes) {
                crowds.add(app, size, began);
            }
            let (mut served, mut counted) = (vec![Vec::new(); sizes.len()], Vec::new());
            while let Some(now) = crowds.deadline() {
                let (shares, has_finished_one) = crowds.take_shares(now, |app| {
                    counted.push(app);
                    (0..sizes[app as usize]).map(|exit| (app as usize, exit)).collect()
                });
                prop_assert!(has_finished_one || crowds.deadline().is_some());
                prop_assert!(crowds.deadline().is_none_or(|due| due > now));
                for (app, exit) in shares {
                    let hold_ends = began + HOLD_PER_INSTANCE * sizes[app] as u32;
                    prop_assert!((hold_ends..hold_ends + BETWEEN_SHARES * MOST_SHARES as u32).contains(&now));
                    served[app].push(exit);
                }
            }
            prop_assert_eq!(counted.len(), sizes.len());
            prop_assert_eq!(served, sizes.iter().map(|&size| (0..size).collect::<Vec<_>>()).collect::<Vec<_>>());
        }
    }
}
