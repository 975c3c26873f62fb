//! Reports that are set aside for a moment. Acting on one costs time for each instance of its app, so a large app
//! whose reports were taken one by one would keep the loop from all other apps. Pure.

use crate::reconcile::Number;
use crate::report::Moment;
use std::collections::BTreeMap;
use std::time::Duration;

const LARGE_APP: usize = 32;
/// Several times what the acting takes.
const WAIT_PER_INSTANCE: Duration = Duration::from_micros(5);

pub struct Gathering<T>(BTreeMap<Number, (Moment, Vec<T>)>);

impl<T> Gathering<T> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Gives the report back if it is to be taken at once. An app's reports keep their order.
    pub fn offer(&mut self, app: Number, instances: usize, now: Moment, report: T) -> Option<T> {
        if instances < LARGE_APP && !self.0.contains_key(&app) {
            return Some(report);
        }
        self.0.entry(app).or_insert((now + WAIT_PER_INSTANCE * instances as u32, Vec::new())).1.push(report);
        None
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.0.values().map(|&(due, _)| due).min()
    }

    pub fn take_if(&mut self, is_due: impl Fn(Moment) -> bool) -> Vec<T> {
        self.0.extract_if(.., |_, (due, _)| is_due(*due)).flat_map(|(_, (_, reports))| reports).collect()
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
        fn each_report_comes_out_once_soon_and_in_its_apps_order(
            arrivals in prop::collection::vec((0..3 as Number, 0..100usize, 0..300u64), 0..60),
        ) {
            let (mut gathering, mut now, mut taken) = (Gathering::new(), Moment::default(), Vec::new());
            for (place, &(app, instances, gap)) in arrivals.iter().enumerate() {
                now = now + Duration::from_micros(gap);
                taken.extend(gathering.offer(app, instances, now, (app, place)));
                taken.extend(gathering.take_if(|due| due <= now));
                prop_assert!(gathering.deadline().is_none_or(|due| now < due && due < now + WAIT_PER_INSTANCE * 100));
                prop_assert_eq!(gathering.offer(9, 1, now, (9, 0)), Some((9, 0)));
            }
            taken.extend(gathering.take_if(|_| true));
            taken.sort_by_key(|&(app, _)| app);
            let mut sent: Vec<_> = arrivals.iter().enumerate().map(|(place, &(app, ..))| (app, place)).collect();
            sent.sort();
            prop_assert_eq!(taken, sent);
        }
    }
}
