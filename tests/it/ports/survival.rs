//! The port outlives a killed instance and a killed supervisor.

use super::{SERVE, web};
use crate::support::client::*;
use crate::support::*;

#[test]
fn killing_an_only_instance_refuses_no_connection() {
    let (site, port) = web("command = 'while test -e hold; do sleep 0.02; done; exec ./fixture serve'");
    let procman = site.start();
    for _ in 0..3 {
        let old = procman.process(site.ready_pids("web", 1)[0]);
        site.write("hold", "");
        old.signal(SIGKILL);
        wait_until("it has died", || !old.is_alive());
        let mut waiting: Vec<_> = (0..20).map(|_| connect(port).unwrap()).collect();
        wait_until("its replacement has begun", || site.instance("web").pid.is_some_and(|pid| pid != old.pid()));
        waiting.extend((0..20).map(|_| connect(port).unwrap()));
        std::fs::remove_file(site.path("hold")).unwrap();
        let new = site.ready_pids("web", 1)[0];
        waiting.into_iter().for_each(|stream| assert_eq!(read_pid(stream).unwrap(), new));
    }
}

#[test]
fn connections_that_queued_for_a_killed_instance_are_answered() {
    let (site, port) = web(&format!("{SERVE}\ninstances = 2"));
    let procman = site.start();
    let victim = procman.process(site.ready_pids("web", 2)[0]);
    victim.signal(SIGSTOP);
    wait_until("it is frozen", || victim.fact("State").unwrap().starts_with('T'));
    let waiting: Vec<_> = (0..60).map(|_| connect(port).unwrap()).collect();
    victim.signal(SIGKILL);
    waiting.into_iter().for_each(|stream| assert_ne!(read_pid(stream).unwrap(), victim.pid()));
}

#[test]
fn a_killed_supervisor_fails_no_request_and_its_successor_can_restart_and_stop() {
    let _turn = wait_for_turn_at_load();
    let (site, port) = web(&format!("{SERVE}\ninstances = 2"));
    let procman = site.start();
    let before = site.ready_pids("web", 2);
    let traffic = Traffic::start(port);
    procman.supervisor().signal(SIGKILL);
    site.wait_for_log("a new supervisor took over");
    assert_eq!(site.ready_pids("web", 2), before);
    assert_spread_over(&before, || served_by(port));
    site.ok("restart web");
    let after = site.ready_pids("web", 2);
    assert!(after.iter().all(|pid| !before.contains(pid)));
    assert_spread_over(&after, || served_by(port));
    traffic.assert_none_failed();
    site.ok("stop web");
    assert_free(port);
}

#[test]
fn an_instance_that_binds_after_a_takeover_gets_its_socket() {
    let (site, port) = web("command = './fixture serve port-test'\ninstances = 2");
    let procman = site.start();
    for name in ["tested.0", "tested.1"] {
        site.wait_for_text(name, "yes");
    }
    let before = site.pids("web");
    procman.supervisor().signal(SIGKILL);
    site.wait_for_log("a new supervisor took over");
    for name in ["serve.0", "serve.1"] {
        site.write(name, "");
    }
    assert_eq!(site.ready_pids("web", 2), before);
    assert_spread_over(&before, || served_by(port));
}
