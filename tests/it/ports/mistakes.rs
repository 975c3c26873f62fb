//! Ports that are taken, asked for twice, or not the one that the app uses.

use super::{SERVE, web, web_on};
use crate::support::client::*;
use crate::support::*;

#[test]
fn a_port_that_another_program_holds_is_an_error_that_names_it() {
    for keys in [SERVE, "command = './fixture serve activated'\nport_mode = 'activation'"] {
        let (site, port) = web(&format!("{keys}\nautostart = false"));
        let holder = Bystander::spawn(site.program("./fixture").arg("serve").env("PORT", port.to_string()));
        wait_until("the holder listens", || served_by(port).is_some());
        let _procman = site.start();
        let complaint = site.fails("start web");
        assert_contains(&complaint, &port.to_string());
        assert_contains(&complaint, &holder.process.pid().to_string());
        assert_spread_over(&[holder.process.pid()], || served_by(port));

        drop(holder);
        site.ok("restart web");
        assert_spread_over(&site.ready_pids("web", 1), || served_by(port));
    }
}

#[test]
fn the_shared_port_of_another_procman_is_never_joined() {
    let (first, port) = web(&format!("{SERVE}\ninstances = 2"));
    let _first = first.start();
    let pids = first.ready_pids("web", 2);
    let second = web_on(port, &format!("{SERVE}\ninstances = 2\nautostart = false"));
    let _second = second.start();
    assert_contains(&second.fails("start web"), &port.to_string());
    assert_spread_over(&pids, || served_by(port));
}

#[test]
fn a_second_app_that_declares_the_port_is_refused_and_the_first_is_named() {
    let (site, port) = web(SERVE);
    let _procman = site.start();
    let pids = site.ready_pids("web", 1);
    site.edit(SERVE, &format!("{SERVE}\n[apps.rival]\n{SERVE}\nport = {port}"));
    let complaint = site.fails("reload");
    assert_contains(&complaint, &port.to_string());
    assert_contains(&complaint, "web");
    assert_spread_over(&pids, || served_by(port));
}

#[test]
fn a_second_app_that_binds_the_port_undeclared_gets_no_traffic() {
    let (site, port) = web(SERVE);
    site.edit(SERVE, &format!("{SERVE}\n[apps.rival]\ncommand = 'env PORT={port} ./fixture serve'\nautostart = false"));
    let _procman = site.start();
    let pids = site.ready_pids("web", 1);
    assert_contains(&site.fails("start rival"), "in use");
    assert_spread_over(&pids, || served_by(port));
}

#[test]
fn an_app_that_listens_on_another_port_is_told_so() {
    let actual = free_port();
    let (site, declared) =
        web(&format!("command = 'env PORT={actual} ./fixture serve'\nautostart = false\nready.timeout = '2s'"));
    let _procman = site.start();
    let complaint = site.fails("start web");
    assert_contains(&complaint, &actual.to_string());
    assert_contains(&complaint, &declared.to_string());
    assert_eq!(served_by(actual), site.instance("web").pid);
}
