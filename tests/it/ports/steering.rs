//! Which instance a connection reaches, and at which addresses.

use super::{SERVE, web};
use crate::support::client::*;
use crate::support::*;
use std::collections::BTreeSet;
use std::time::Duration;

const ACTIVATED: &str = "command = './fixture serve activated'\nport_mode = 'activation'\ninstances = 2";

#[test]
fn connections_spread_evenly_through_scaling() {
    let (site, port) = web(&format!("{SERVE}\ninstances = 4"));
    let _procman = site.start();
    assert_spread_over(&site.ready_pids("web", 4), || served_by(port));
    for (old, new) in [(4, 1), (1, 3)] {
        site.edit(&format!("instances = {old}"), &format!("instances = {new}"));
        site.ok("reload");
        assert_spread_over(&site.ready_pids("web", new), || served_by(port));
    }
}

#[test]
fn balancing_by_client_keeps_each_address_on_one_instance() {
    let (site, port) = web(&format!("{SERVE}\ninstances = 3\nbalance = 'client'"));
    let _procman = site.start();
    let pids = BTreeSet::from_iter(site.ready_pids("web", 3));
    let route = || (1..=60).map(|source| connect_from(source, port).and_then(read_pid).unwrap()).collect::<Vec<_>>();
    let first = route();
    (0..5).for_each(|_| assert_eq!(route(), first));
    assert_eq!(BTreeSet::from_iter(first), pids);
}

#[test]
fn activation_passes_a_socket_on_loopback() {
    let (site, port) = web(ACTIVATED);
    let _procman = site.start();
    assert_spread_over(&site.ready_pids("web", 2), || served_by(port));
    assert!(is_refused(2, port));
    site.ok("stop web");
    assert_free(port);
}

#[test]
fn activation_binds_the_host_that_is_named() {
    let (site, port) = web(&format!("{ACTIVATED}\nhost = '127.0.0.2'"));
    let _procman = site.start();
    assert_spread_over(&site.ready_pids("web", 2), || connect_to(2, port).and_then(read_pid).ok());
    assert!(is_refused(1, port));
}

#[test]
fn loopback_is_never_widened() {
    let (site, port) = web(&format!("{SERVE}\ninstances = 2"));
    let _procman = site.start();
    assert_spread_over(&site.ready_pids("web", 2), || served_by(port));
    // A wildcard socket would take this.
    assert!(is_refused(2, port));
}

#[test]
fn a_release_that_narrows_its_address_closes_the_wider_one() {
    let (site, port) = web(&format!("{SERVE}\ninstances = 2\nenv.HOST = '0.0.0.0'"));
    let _procman = site.start();
    assert_spread_over(&site.ready_pids("web", 2), || connect_to(2, port).and_then(read_pid).ok());
    site.edit("0.0.0.0", "127.0.0.1");
    site.ok("reload");
    assert_spread_over(&site.ready_pids("web", 2), || served_by(port));
    wait_until("the wildcard is closed", || is_refused(2, port));
}

#[test]
fn a_port_test_swallows_no_traffic() {
    let (site, port) = web("command = './fixture serve port-test'\ninstances = 2");
    site.write("serve.0", "");
    let _procman = site.start();
    site.wait_for_text("tested.1", "yes");
    let serving = site.wait_for_state("web", "running").pid.unwrap();
    assert_spread_over(&[serving], || served_by(port));
    assert_eq!(site.app("web").instances[1].state, "starting");
    site.write("serve.1", "");
    assert_spread_over(&site.ready_pids("web", 2), || served_by(port));
}

#[test]
fn an_instance_that_closes_its_listener_and_lingers_gets_no_more_traffic() {
    let (site, port) = web("command = './fixture serve linger'\ninstances = 2");
    let _procman = site.start();
    site.ready_pids("web", 2);
    let is_answered_soon = || {
        let stream = connect(port).unwrap();
        stream.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        read_pid(stream).is_ok()
    };
    site.write("close.1", "");
    wait_until("it has closed", || {
        is_answered_soon();
        site.path("closed.1").exists()
    });
    wait_until("every connection goes elsewhere", || (0..100).all(|_| is_answered_soon()));
}
