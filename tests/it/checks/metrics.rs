//! `metrics`.

use super::*;
use crate::support::client::*;
use std::fs;

fn metered_site() -> (Site, u16) {
    let port = free_port();
    let others = "[apps.off]\ncommand = 'true'\nautostart = false";
    (idle_site(&format!("instances = 2\nready.command = 'true'\n{others}\n[procman]\nmetrics = {port}")), port)
}

#[track_caller]
fn scrape(port: u16) -> String {
    let (status, body) = get(connect(port).unwrap(), "/metrics").unwrap();
    assert_eq!(status, 200);
    body
}

#[track_caller]
fn sample(text: &str, series: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("procman_{series} ")));
    value.unwrap_or_else(|| panic!("{series} is not in:\n{text}")).parse().unwrap()
}

#[test]
fn they_follow_instances_and_reloads() {
    let (site, port) = metered_site();
    let procman = site.start();
    site.ready_pids("a", 2);
    procman.main_of("a").signal(SIGKILL);
    wait_for_exit(&site, "a", 0);
    site.ready_pids("a", 2);
    let _silent_client = connect(port).unwrap();
    let text = scrape(port);
    for (series, value) in [
        ("last_reload_successful", 1.),
        (r#"app_instances_wanted{app="a"}"#, 2.),
        (r#"instance_state{app="a",index="0",state="running"}"#, 1.),
        (r#"instance_state{app="a",index="0",state="backoff"}"#, 0.),
        (r#"instance_restarts_total{app="a",index="0"}"#, 1.),
        (r#"instance_restarts_total{app="a",index="1"}"#, 0.),
        (r#"instance_dropped_log_lines_total{app="a",index="1"}"#, 0.),
    ] {
        assert_eq!(sample(&text, series), value, "{series}");
    }
    assert!(sample(&text, r#"instance_memory_bytes{app="a",index="1"}"#) > 0.);
    assert!(sample(&text, r#"instance_cpu_seconds_total{app="a",index="1"}"#) < 1.);
    assert_eq!(get(connect(port).unwrap(), "/other").unwrap().0, 404);
    assert!(is_refused(2, port), "a bare port is on 127.0.0.1 alone");
    site.edit("instances", "instanses");
    site.fails("reload");
    assert_eq!(sample(&scrape(port), "last_reload_successful"), 0.);
}

#[test]
fn a_reload_moves_and_removes_them_and_leaves_no_thread() {
    let (site, first) = metered_site();
    let procman = site.start();
    let pids = site.ready_pids("a", 2);
    let tasks = format!("/proc/{}/task", procman.supervisor().pid());
    let threads = || {
        let names =
            fs::read_dir(&tasks).unwrap().flatten().flat_map(|task| fs::read_to_string(task.path().join("comm")));
        names.filter(|name| ["metrics", "scrape"].contains(&name.trim())).count()
    };
    assert_eq!(threads(), 1);
    let second = free_port();
    site.edit(&first.to_string(), &second.to_string());
    site.ok("reload");
    assert_contains(&scrape(second), "procman_instance_state");
    assert!(is_refused(1, first));
    site.edit(&format!("metrics = {second}"), "");
    site.ok("reload");
    assert!(is_refused(1, second));
    wait_until("their threads end", || threads() == 0);
    assert_eq!(site.pids("a"), pids);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_them() {
    let (site, port) = metered_site();
    let _procman = site.start();
    site.ready_pids("a", 2);
    site.write("scraped", &scrape(port));
    let mut promtool = site.program(&crate::servers::installed::installed("bin/promtool"));
    promtool.args(["check", "metrics"]).stdin(fs::File::open(site.path("scraped")).unwrap());
    let outcome = site.finish(&mut promtool);
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
}
