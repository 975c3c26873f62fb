//! Cron lines, and when they next come due.

use croner::Cron;
use croner::parser::CronParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub line: String,
    /// `None` is the machine's.
    pub zone: Option<String>,
}

pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub fn zone(name: Option<&str>) -> Option<TimeZone> {
        name.map_or_else(|| Some(TimeZone::system()), |name| TimeZone::get(name).ok())
    }

    pub fn timetable(&self) -> Result<Timetable, String> {
        let cron =
            CronParser::builder().sloppy_ranges(true).build().parse(&self.line).map_err(|error| error.to_string())?;
        Ok(Timetable { cron, zone: Self::zone(self.zone.as_deref()).ok_or("its time zone is unknown")? })
    }
}

impl Timetable {
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = Timestamp::from_second(time.as_second()).ok()?;
        Some(self.cron.find_next_occurrence(&second.to_zoned_datetime(self.zone.clone()), false).ok()?.timestamp())
    }

    /// When a run that was `due` is due after the clock has been set to `now`. One that has become
    /// overdue happens at once, and what has run is not repeated, unless it runs many times a day or
    /// the clock was wrong by more than a day.
    pub fn after_clock_change(&self, due: Timestamp, last_run: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        let next = self.next_after(now)?;
        let is_frequent =
            self.next_after(next).is_some_and(|later| later.duration_since(next) <= SignedDuration::from_hours(1));
        let has_run =
            last_run.is_some_and(|run| next <= run && run.duration_since(now) <= SignedDuration::from_hours(24));
        Some(if has_run && !is_frequent { due } else { due.min(next) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Central Europe's rules, which need no zone database.
    fn daily(hour: u32, minute: u32) -> Timetable {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        Timetable { cron: format!("{minute} {hour} * * *").parse().unwrap(), zone }
    }

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_daily_job_runs_once_a_day_across_daylight_saving(hour in 0..5_u32, minute in 0..60_u32, is_spring: bool) {
            let (timetable, start) = (daily(hour, minute), at(if is_spring { "2027-03-26T12:00Z" } else { "2027-10-29T12:00Z" }));
            let runs = std::iter::successors(timetable.next_after(start), |&run| timetable.next_after(run)).take(4);
            let days: Vec<_> = runs.map(|run| run.to_zoned_datetime(timetable.zone.clone()).date()).collect();
            prop_assert!(days.array_windows().all(|[day, next]| day.tomorrow().unwrap() == *next), "{days:?}");
        }

        #[test]
        fn setting_the_clock_neither_doubles_nor_skips_a_daily_job(minutes in -1400..1400_i64) {
            let (timetable, run, next) = (daily(12, 0), at("2027-01-10T11:00Z"), at("2027-01-11T11:00Z"));
            let shift = SignedDuration::from_mins(minutes);
            prop_assert_eq!(timetable.after_clock_change(next, Some(run), run + shift), Some(next));
            prop_assert_eq!(timetable.after_clock_change(next, Some(run), next + shift.abs()), Some(next));
        }
    }

    #[test]
    fn a_clock_that_was_a_year_ahead_does_not_put_a_job_off() {
        let due = daily(12, 0).after_clock_change(
            at("2028-01-11T11:00Z"),
            Some(at("2028-01-10T11:00Z")),
            at("2027-01-10T09:00Z"),
        );
        assert_eq!(due, Some(at("2027-01-10T11:00Z")));
    }
}
