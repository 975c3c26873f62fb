//! `schedule`, `restart_schedule` and `timezone`.

use super::story::{job, server, site_of};
use crate::support::*;

const EACH_SECOND: &str = "schedule = '* * * * * *'";

/// A daily line whose time is half a day away in UTC.
fn far_off() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    format!("schedule = '{} {} * * *'\ntimezone = 'UTC'", now / 60 % 60, (now / 3600 + 12) % 24)
}

#[test]
fn a_job_runs_at_its_times_and_never_twice_at_once_also_under_a_new_supervisor() {
    let site = site_of(&[job("tick", EACH_SECOND)]);
    site.write("tick.held", "");
    let procman = site.start();
    let skips = || site.wait_for_log("skipped").matches("skipped").count();
    skips();
    site.replace_supervisor(&procman);
    let before = skips();
    wait_until("another time is skipped", || skips() > before);
    assert_eq!(site.story(), "tick");
    site.remove("tick.held");
    site.wait_for_text("story", "tick\ntick\ntick");
}

#[test]
fn it_does_not_run_at_the_start_or_when_changed_but_does_by_name() {
    let site = site_of(&[job("backup", &far_off())]);
    site.ok("start");
    site.wait_for_detail("backup", "next run in 11h");
    site.ok("status --check");
    site.edit("timezone", "env.V = 2\ntimezone");
    site.ok("reload");
    site.ok("restart all");
    assert_eq!(site.story(), "");
    site.ok("start backup");
    assert_eq!(site.story(), "backup2");
    site.write("backup.broken", "");
    assert_contains(&site.fails("start backup"), "no such table");
    site.wait_for_detail("backup", "; the last ");
}

#[test]
fn a_reload_changes_the_times_and_stop_suspends_them() {
    let line = far_off();
    let site = site_of(&[job("tick", &line), job("clock", EACH_SECOND)]);
    let _procman = site.start();
    site.edit(&line, EACH_SECOND);
    site.ok("reload");
    site.wait_for_text("story", "tick");
    site.ok("stop tick");
    site.take_story();
    wait_until("two more times have come", || site.story().matches("clock").count() >= 2);
    assert!(!site.story().contains("tick"));
}

#[test]
fn a_scheduled_run_waits_for_what_it_depends_on() {
    let site = site_of(&[server("db", ""), job("tick", &format!("{EACH_SECOND}\ndepends_on = 'db'"))]);
    site.write("db.held", "");
    let _procman = site.start();
    site.wait_for_detail("tick", "waiting for db");
    site.remove("db.held");
    site.wait_for_text("story", "tick");
    assert!(site.story().starts_with("+db tick"));
}

#[test]
fn restart_schedule_replaces_one_instance_after_another() {
    let site = site_of(&[server("web", "instances = 2")]);
    let _procman = site.start();
    site.ready_pids("web", 2);
    site.edit("instances = 2", "instances = 2\nrestart_schedule = '*/2 * * * * *'");
    site.ok("reload");
    wait_until("both are replaced", || site.story().matches('+').count() >= 4);
    assert!(site.story().starts_with("+web +web -web +web -web +web"), "{}", site.story());
    assert_contains(&site.ok("events"), "restarted on schedule");
}

#[test]
#[ignore = "needs tzdata"]
fn the_zone_is_the_one_named_or_else_the_machines() {
    let line = far_off();
    let site = site_of(&[job("named", &line.replace("UTC", "Asia/Tokyo")), job("own", line.lines().next().unwrap())]);
    let _procman = Procman::spawn(&site, site.foreground().env("TZ", "Asia/Dubai"));
    site.wait_for_detail("named", "next run in 2h");
    site.wait_for_detail("own", "next run in 7h");
}
