//! `process.send` in a Node app.

use super::installed::{NODES, Node};
use crate::support::client::*;
use crate::support::*;

fn site_for(node: Node, keys: &str) -> (Site, u16) {
    let port = free_port();
    (node.site(&format!("command = 'channel.cjs'\nport = {port}\nstdout = 'out'\n{keys}")), port)
}

/// Returns once `channel.cjs` has carried it out.
#[track_caller]
fn order(site: &Site, name: &str, instance: usize) {
    let file = format!("{name}.{instance}");
    site.write(&file, "");
    wait_until(&format!("{file} is obeyed"), || !site.path(&file).exists());
}

fn receipt(receiver: usize, sender: usize) -> String {
    format!("{receiver} got {{\"broadcast\":\"from {sender}\"}}")
}

#[test]
#[ignore = "needs tests/servers"]
fn a_broadcast_reaches_every_instance_of_the_app_once_and_no_other_app() {
    for node in NODES {
        let other = format!("[apps.other]\ncommand = 'other.cjs'\nport = {}\nstdout = 'other.out'", free_port());
        let (site, _) = site_for(node, &format!("instances = 3\n{other}"));
        site.write("other.cjs", "process.env.PROCMAN_INSTANCE = 9; require('./channel.cjs');");
        let _procman = site.start();
        site.ready_pids("web", 3);
        site.ready_pids("other", 1);
        order(&site, "broadcast", 1);
        let expected: Vec<String> = (0..3).map(|receiver| receipt(receiver, 1)).collect();
        expected.iter().for_each(|line| _ = site.wait_for_text("out", line));
        // A stray message would have come before this one.
        order(&site, "broadcast", 9);
        assert_eq!(site.wait_for_text("other.out", &receipt(9, 9)).lines().count(), 1);

        site.ok("stop web");
        assert_eq!(site.read("out").lines().count(), 3, "{}", site.read("out"));
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn only_an_instance_that_has_sent_ready_gets_traffic() {
    for node in NODES {
        let (site, port) = site_for(node, "instances = 2\nready.notify = true");
        let _procman = site.start();
        order(&site, "broadcast", 1);
        order(&site, "ready", 0);
        let first = site.wait_for_state("web", "running").pid.unwrap();
        assert_spread_over(&[first], || http_served_by(port));
        assert_eq!(site.app("web").instances[1].state, "starting");
        order(&site, "ready", 1);
        assert_spread_over(&site.ready_pids("web", 2), || http_served_by(port));
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn a_message_listener_does_not_keep_a_stopping_app_alive() {
    for node in NODES {
        let (site, _) = site_for(node, "");
        let script = "const server = require('node:http').createServer().listen(process.env.PORT);
            process.on('message', () => {}).on('SIGTERM', () => server.close());";
        site.write("channel.cjs", script);
        let _procman = site.start();
        site.ready_pids("web", 1);
        site.ok("stop web");
        assert_eq!(site.instance("web").last_exit.unwrap().code, Some(0));
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn garbage_harms_only_the_instance_that_sent_it() {
    let samples: [Vec<u8>; 6] = [
        b"not json\n\n\n".into(),
        b"\xff\xfe\0\n".into(),
        b"{\"broadcast\":\n{\"broadcast\":\"\xff\"}\n".into(),
        b"null\n[]\n{\"cmd\":7}\n{\"cmd\":\"NODE_HANDLE_ACK\"}\n{\"cmd\":\"NODE_HANDLE\",\"broadcast\":1}\n".into(),
        [b"[".repeat(100_000), b"\n".into()].concat(),
        b"x".repeat(20_000_000),
    ];
    for garbage in samples {
        println!("sending {}", garbage[..garbage.len().min(100)].escape_ascii());
        let (site, port) = site_for(Node::NEWEST, "instances = 2");
        std::fs::write(site.path("garbage"), garbage).unwrap();
        let procman = site.start();
        let (supervisor, spared) = (procman.supervisor(), site.ready_pids("web", 2)[1]);
        order(&site, "garbage", 0);
        order(&site, "broadcast", 1);
        site.wait_for_text("out", &receipt(1, 1));
        site.ok("stop web.0");
        assert_spread_over(&[spared], || http_served_by(port));
        assert!(supervisor.is_alive());
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn the_channel_and_the_port_outlive_a_killed_supervisor() {
    let (site, port) = site_for(Node::NEWEST, "instances = 2");
    let procman = site.start();
    let pids = site.ready_pids("web", 2);
    procman.supervisor().signal(SIGKILL);
    site.wait_for_log("a new supervisor took over");
    assert_spread_over(&pids, || http_served_by(port));
    order(&site, "broadcast", 0);
    site.wait_for_text("out", &receipt(1, 0));
    site.ok("restart web");
    assert_spread_over(&site.ready_pids("web", 2), || http_served_by(port));
}
