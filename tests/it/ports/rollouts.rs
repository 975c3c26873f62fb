//! Restarts and releases, good and bad, while clients keep coming.

use super::{SERVE, web};
use crate::support::client::*;
use crate::support::*;
use std::fs;

/// Restarts `web` under load, after `prepare`, and expects only new processes to serve afterwards.
#[track_caller]
fn assert_restarts_unnoticed(keys: &str, instances: usize, restarts: usize, prepare: impl Fn(&Site)) {
    let _turn = wait_for_turn_at_load();
    let (site, port) = web(&format!("{keys}\ninstances = {instances}"));
    let _procman = site.start();
    let mut pids = site.ready_pids("web", instances);
    prepare(&site);
    let traffic = Traffic::start(port);
    for _ in 0..restarts {
        site.ok("restart web");
        let old = std::mem::replace(&mut pids, site.ready_pids("web", instances));
        assert!(pids.iter().all(|pid| !old.contains(pid)), "{old:?} became {pids:?}");
        pids.iter().for_each(|&pid| traffic.wait_for_answer_from(pid));
    }
    traffic.assert_none_failed();
}

/// Returns what the failed `restart` printed.
#[track_caller]
fn assert_release_fails_unnoticed(release: &str) -> String {
    let _turn = wait_for_turn_at_load();
    let (site, port) = web("command = 'app.sh'\ninstances = 3\nrollout_soak = '20s'");
    site.write("app.sh", "exec ./fixture serve");
    let _procman = site.start();
    let before = site.ready_pids("web", 3);
    let traffic = Traffic::start(port);
    site.write("app.sh", release);
    let complaint = site.fails("restart web");
    traffic.assert_none_failed();
    assert_eq!(site.ready_pids("web", 3), before);
    assert_spread_over(&before, || served_by(port));
    complaint
}

#[test]
fn rolling_restarts_fail_no_request() {
    assert_restarts_unnoticed(SERVE, 4, 5, |_| ());
}

#[test]
fn restarts_of_an_only_instance_fail_no_request() {
    assert_restarts_unnoticed(SERVE, 1, 3, |_| ());
}

#[test]
fn restarts_under_activation_fail_no_request() {
    assert_restarts_unnoticed("command = './fixture serve activated'\nport_mode = 'activation'", 2, 2, |_| ());
}

#[test]
fn a_server_that_takes_five_seconds_to_listen_fails_no_request() {
    for instances in [1, 2] {
        let keys = "command = 'test -e slow.$PROCMAN_INSTANCE && sleep 5; exec ./fixture serve'";
        assert_restarts_unnoticed(keys, instances, 1, |site| site.write("slow.0", ""));
    }
}

#[test]
fn a_server_that_takes_five_seconds_to_save_gets_them_and_fails_no_request() {
    let _turn = wait_for_turn_at_load();
    let (site, port) = web("command = 'app.sh'");
    site.write("app.sh", "trap 'sleep 5; echo whole > saved; exit' TERM; ./fixture serve & wait");
    let _procman = site.start();
    site.ready_pids("web", 1);
    let traffic = Traffic::start(port);
    site.ok("restart web");
    assert_eq!(site.read("saved"), "whole\n");
    traffic.assert_none_failed();
}

#[test]
fn scaling_by_hup_fails_no_request() {
    let _turn = wait_for_turn_at_load();
    let (site, port) = web(&format!("{SERVE}\ninstances = 4"));
    let procman = site.start();
    site.ready_pids("web", 4);
    let traffic = Traffic::start(port);
    for (old, new) in [(4, 1), (1, 4)] {
        site.edit(&format!("instances = {old}"), &format!("instances = {new}"));
        procman.signal(SIGHUP);
        site.ready_pids("web", new).into_iter().for_each(|pid| traffic.wait_for_answer_from(pid));
    }
    traffic.assert_none_failed();
}

#[test]
fn a_release_that_fails_at_start_fails_no_request() {
    assert_contains(&assert_release_fails_unnoticed("echo no database >&2; exit 9"), "no database");
}

#[test]
fn a_release_that_listens_but_dies_without_accepting_fails_no_request() {
    assert_contains(&assert_release_fails_unnoticed("exec ./fixture serve deaf"), "never accepted");
}

#[test]
fn repointing_a_link_to_a_good_and_a_broken_release_fails_no_request() {
    let _turn = wait_for_turn_at_load();
    let (site, port) = web("command = 'app.sh'\ncwd = 'current'\ninstances = 2");
    let point_at = |release: &str, script: &str| {
        site.write(&format!("{release}/app.sh"), script);
        std::os::unix::fs::symlink(release, site.path("next")).unwrap();
        fs::rename(site.path("next"), site.path("current")).unwrap();
    };
    let assert_serving = |release: &str| {
        let pids = site.ready_pids("web", 2);
        pids.iter().for_each(|pid| assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap(), site.path(release)));
        assert_spread_over(&pids, || served_by(port));
    };
    point_at("v1", "exec ../fixture serve");
    let _procman = site.start();
    assert_serving("v1");
    let traffic = Traffic::start(port);
    point_at("v2", "exec ../fixture serve");
    site.ok("reload");
    assert_serving("v2");
    point_at("v3", "exit 1");
    site.fails("reload");
    assert_serving("v2");
    traffic.assert_none_failed();
}

#[test]
fn a_new_port_is_served_and_the_old_one_freed() {
    let (site, old) = web(&format!("{SERVE}\ninstances = 2"));
    let _procman = site.start();
    site.ready_pids("web", 2);
    let new = free_port();
    site.edit(&old.to_string(), &new.to_string());
    site.ok("reload");
    assert_spread_over(&site.ready_pids("web", 2), || served_by(new));
    wait_until("the old port is closed", || is_refused(1, old));
    assert_free(old);
}

#[test]
fn a_release_that_widens_or_narrows_its_address_fails_no_request() {
    for (old, new) in [("0.0.0.0", "127.0.0.1"), ("127.0.0.1", "0.0.0.0")] {
        println!("from {old} to {new}");
        let _turn = wait_for_turn_at_load();
        let (site, port) = web(&format!("{SERVE}\ninstances = 2\nenv.HOST = '{old}'"));
        let _procman = site.start();
        site.ready_pids("web", 2);
        let traffic = Traffic::start(port);
        site.edit(old, new);
        site.ok("reload");
        site.ready_pids("web", 2).into_iter().for_each(|pid| traffic.wait_for_answer_from(pid));
        traffic.assert_none_failed();
    }
}

#[test]
fn several_instances_can_leave_a_shared_port_for_ports_of_their_own() {
    let (site, port) = web(&format!("{SERVE}\ninstances = 2"));
    let _procman = site.start();
    site.ready_pids("web", 2);
    site.edit("instances = 2", "instances = 1\nport_mode = 'direct'");
    site.ok("reload");
    assert_eq!(served_by(port), site.ready_pids("web", 1).pop());
}
