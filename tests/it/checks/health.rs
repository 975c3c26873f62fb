//! Each kind of `health`.

use super::*;
use crate::support::client::*;
use std::net::TcpListener;

const QUICK: &str = "health.interval = '50ms'\nhealth.failures = 2";

#[test]
fn http_replaces_the_one_instance_that_fails() {
    let (site, _) = web_site(&format!("instances = 3\nhealth.http = '/health'\n{QUICK}"));
    let _procman = site.start();
    let before = site.ready_pids("web", 3);
    site.write("sick.1", "");
    assert_contains(&wait_for_exit(&site, "web", 1), "2 failed checks: HTTP status 503");
    remove(&site, "sick.1");
    let after = site.ready_pids("web", 3);
    assert_eq!([0, 1, 2].map(|index| after[index] == before[index]), [true, false, true]);
}

#[test]
fn tcp_fails_when_the_named_port_closes() {
    let port = free_port();
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let site = idle_site(&format!("ready.command = 'true'\nhealth.tcp = '127.0.0.1:{port}'\n{QUICK}"));
    let _procman = site.start();
    listener.set_nonblocking(true).unwrap();
    (0..3).for_each(|_| drop(wait_for("a probe connects", || listener.accept().ok())));
    assert_eq!(site.instance("a").restarts, 0);
    drop(listener);
    assert_contains(&wait_for_exit(&site, "a", 0), "connection refused");
}

#[test]
fn only_failures_in_a_row_count() {
    let every_other = "echo >> asked; [ ! -e broken ] && { rm flip || { touch flip; false; }; }";
    let site = idle_site(&format!("ready.command = 'true'\nhealth.command = '{every_other}'\n{QUICK}"));
    let _procman = site.start();
    wait_for_lines(&site, "asked", 8);
    assert_eq!(site.instance("a").restarts, 0);
    site.write("broken", "");
    assert_contains(&wait_for_exit(&site, "a", 0), "2 failed checks: the command exited with code 1");
}

#[test]
fn checks_begin_once_it_is_ready() {
    let site =
        idle_site(&format!("ready.command = 'echo >> tries; test -e go'\nhealth.command = 'echo >> asked'\n{QUICK}"));
    let _procman = site.start();
    wait_for_lines(&site, "tries", 8);
    assert_eq!(site.read("asked"), "");
    site.write("go", "");
    wait_for_lines(&site, "asked", 2);
}

fn assert_a_frozen_instance_is_replaced(probe: &str) {
    let (site, port) = web_site(&format!("instances = 3\n{probe}\nhealth.timeout = '500ms'\n{QUICK}"));
    // It ignores `TERM`, so the test can see where traffic goes before it is replaced.
    site.edit("command = './fixture serve http'", "command = \"trap '' TERM; exec ./fixture serve http\"");
    let procman = site.start();
    let before = site.ready_pids("web", 3);
    let frozen = procman.process(before[1]);
    frozen.signal(SIGSTOP);
    site.wait_for_log("unhealthy after 2 failed checks");
    assert_spread_over(&[before[0], before[2]], || http_served_by(port));
    frozen.signal(SIGKILL);
    assert_contains(&wait_for_exit(&site, "web", 1), "unhealthy");
    let after = site.ready_pids("web", 3);
    assert_eq!([0, 1, 2].map(|index| after[index] == before[index]), [true, false, true]);
    assert_spread_over(&after, || http_served_by(port));
}

#[test]
fn http_takes_the_traffic_from_a_frozen_instance() {
    assert_a_frozen_instance_is_replaced("health.http = '/health'");
}

#[test]
fn a_command_takes_the_traffic_from_a_frozen_instance() {
    assert_a_frozen_instance_is_replaced("health.command = './fixture ask'");
}

#[test]
fn tcp_takes_the_traffic_from_a_frozen_instance() {
    assert_a_frozen_instance_is_replaced("health.tcp = true");
}

#[test]
fn a_frozen_instance_is_woken_to_take_its_stop_signal() {
    let (site, port) = web_site(&format!("health.tcp = true\nhealth.timeout = '300ms'\n{QUICK}"));
    let procman = site.start();
    let before = site.ready_pids("web", 1);
    let frozen = procman.main_of("web");
    frozen.signal(SIGSTOP);
    // Until then it could still accept the client, and take it to the grave.
    wait_until("it has stopped", || frozen.fact("State").is_some_and(|state| state.starts_with('T')));
    let answered_by = http_served_by(port);
    assert_contains(&wait_for_exit(&site, "web", 0), "does not accept connections");
    assert_eq!(site.instance("web").last_exit.unwrap().signal.as_deref(), Some("TERM"));
    assert_ne!(site.ready_pids("web", 1), before);
    assert_eq!(answered_by, Some(site.pids("web")[0]), "the waiting client goes to the replacement");
}

#[test]
fn a_probe_that_hangs_is_ended_with_its_tree() {
    let site =
        idle_site(&format!("ready.command = 'true'\nhealth.command = '{HANG}'\nhealth.timeout = '300ms'\n{QUICK}"));
    let procman = site.start();
    assert_contains(&wait_for_exit(&site, "a", 0), "ran out of time");
    assert!(wait_for_lines(&site, "hung", 2)[..2].iter().all(|pid| !has_descendant(&procman, pid)));
}

#[test]
fn a_probe_that_hangs_holds_up_no_restart_or_shutdown() {
    let site = idle_site(&format!("ready.command = 'true'\nhealth.command = '{HANG}'\nhealth.timeout = '1h'\n{QUICK}"));
    let mut procman = site.start();
    let hung = procman.process(wait_for_lines(&site, "hung", 1)[0].parse().unwrap());
    site.ok("restart a");
    procman.signal(SIGTERM);
    assert_eq!(procman.wait().code(), Some(0));
    assert!(!hung.is_alive());
}

#[test]
fn a_reload_adds_and_changes_checks_with_no_restart() {
    let site = idle_site("ready.command = 'true'\n#");
    let _procman = site.start();
    let pids = site.ready_pids("a", 1);
    site.edit("#", &format!("health.command = 'echo >> first'\n{QUICK}"));
    site.ok("reload");
    wait_for_lines(&site, "first", 2);
    site.edit("first", "second");
    site.ok("reload");
    wait_for_lines(&site, "second", 2);
    assert_eq!(site.pids("a"), pids);
}

#[test]
fn a_probe_that_hangs_ends_with_its_instance() {
    let keys = "ready.command = 'true'\nhealth.interval = '50ms'\nhealth.timeout = '1h'";
    let site = idle_site(&format!("{keys}\nhealth.command = '{HANG}'"));
    let procman = site.start();
    let first = wait_for_lines(&site, "hung", 1).remove(0);
    procman.main_of("a").signal(SIGKILL);
    wait_until("the crashed run's probe is gone", || !has_descendant(&procman, &first));
    let second = wait_for_lines(&site, "hung", 2).remove(1);
    assert!(has_descendant(&procman, &second));
    site.ok("stop a");
    wait_until("the stopped run's probe is gone", || !has_descendant(&procman, &second));
}
