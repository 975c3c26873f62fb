//! What `check` says of dependencies, jobs and schedules that cannot work.

use crate::support::*;

/// Each app is its name and its keys.
#[track_caller]
fn assert_refused(apps: &[(&str, &str)], parts: &[&str]) {
    let tables = apps.iter().map(|(name, keys)| format!("[apps.{name}]\ncommand = 'true'\n{keys}\n"));
    let outcome = Site::new(&tables.collect::<String>()).run("check");
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    let text = outcome.stdout + &outcome.stderr;
    parts.iter().chain(&["apps.toml:"]).for_each(|part| assert_contains(&text, part));
}

#[test]
fn a_cycle_is_shown_as_its_path() {
    let apps =
        [("x", "depends_on = 'a'"), ("a", "depends_on = 'b'"), ("b", "depends_on = 'c'"), ("c", "depends_on = 'a'")];
    assert_refused(&apps, &[": a -> b -> c -> a"]);
    assert_refused(&[("a", "depends_on = 'a'")], &["a -> a"]);
}

#[test]
fn a_dependency_must_be_an_app_that_runs_unasked() {
    assert_refused(&[("web", "depends_on = 'reddis'"), ("redis", "")], &["not an app", "did you mean `redis`?"]);
    assert_refused(&[("web", "depends_on = 'a'"), ("a", "schedule = '0 4 * * *'")], &["runs only on a schedule"]);
}

#[test]
fn a_bad_cron_line_or_zone_is_explained() {
    for line in ["61 * * * *", "* * *", "", "daily", "*/0 * * * *"] {
        for key in ["schedule", "restart_schedule"] {
            assert_refused(&[("a", &format!("{key} = '{line}'"))], &["not a valid cron line", "minute, hour"]);
        }
    }
    assert_refused(&[("a", "schedule = '0 0 30 2 *'")], &["that time never comes"]);
    assert_refused(&[("a", "schedule = '0 4 * * *'\ntimezone = 'Mars/Olympus'")], &["unknown time zone"]);
}

#[test]
fn keys_that_make_no_sense_for_a_job_are_refused() {
    assert_refused(&[("a", "oneshot = true\nrestart = 'always'")], &["would never end"]);
    assert_refused(&[("a", "oneshot = true\nready.log = 'up'")], &["never ready"]);
    assert_refused(&[("a", "oneshot = true\nrestart_schedule = '0 4 * * *'")], &["not restarted"]);
    assert_refused(&[("a", "schedule = '0 4 * * *'\nessential = true")], &["ends after every run"]);
}
