//! Under wrk, rolling restarts, scaling and broken releases fail no request.

use super::installed::{Node, installed, restarts, site_with};
use super::wrk::Connections::{self, KeptAlive, OnePerRequest};
use super::wrk::Wrk;
use crate::support::client::*;
use crate::support::*;

/// `make_site` is given the keys that set the port and the instances, and the port.
fn assert_no_request_fails(connections: Connections, make_site: impl FnOnce(&str, u16) -> Site) {
    let _turn = wait_for_turn_at_load();
    let port = free_port();
    let site = make_site(&format!("port = {port}\ninstances = 4"), port);
    let procman = site.start();
    let mut pids = site.ready_pids("web", 4);
    // Some servers listen before their workers have loaded.
    assert_eq!(get(connect(port).unwrap(), "/").unwrap().0, 200);
    let wrk = Wrk::start(&site, port, connections);
    for _ in 0..restarts() {
        site.ok("restart web");
        let old = std::mem::replace(&mut pids, site.ready_pids("web", 4));
        assert!(pids.iter().all(|pid| !old.contains(pid)), "{old:?} became {pids:?}");
    }
    let surplus: Vec<Process> = pids[1..].iter().map(|&pid| procman.process(pid)).collect();
    for (old, new) in [(4, 1), (1, 4)] {
        site.edit(&format!("instances = {old}"), &format!("instances = {new}"));
        procman.signal(SIGHUP);
        assert_eq!(site.ready_pids("web", new)[0], pids[0]);
        wait_until("the surplus has stopped", || !surplus.iter().any(Process::is_alive));
    }
    wrk.assert_none_failed();
    site.ok("stop web");
    assert_free(port);
}

macro_rules! node_tests {
    ($($module:ident: $major:literal),*) => {$(
        mod $module {
            use super::*;
            node_tests!($major, directly_with_keep_alive, "node server.cjs", KeptAlive);
            node_tests!($major, directly_without_keep_alive, "node server.cjs", OnePerRequest);
            node_tests!($major, through_npm_with_keep_alive, "npm start", KeptAlive);
            node_tests!($major, through_npm_without_keep_alive, "npm start", OnePerRequest);
        }
    )*};
    ($major:literal, $name:ident, $command:literal, $connections:expr) => {
        #[test]
        #[ignore = "needs tests/servers"]
        fn $name() {
            assert_no_request_fails($connections, |keys, _| Node($major).site(&format!("command = '{}'\n{keys}", $command)));
        }
    };
}

node_tests!(node_20: "20", node_22: "22", node_24: "24", node_26: "26");

#[test]
#[ignore = "needs tests/servers"]
fn node_with_no_port_in_the_file() {
    assert_no_request_fails(KeptAlive, |_, port| {
        Node::NEWEST.site(&format!("command = 'server.cjs {port}'\ninstances = 4"))
    });
}

fn assert_no_request_fails_in_python(program: &str, args: &str) {
    let command = format!("'{}' {args}", installed(&format!("python/bin/{program}")));
    assert_no_request_fails(OnePerRequest, |keys, _| {
        let site = site_with("python", &format!("command = {command:?}\nenv.HOME = '.'\nstdout = 'web.log'\n{keys}"));
        site.write("index.html", "hello");
        site
    });
}

#[test]
#[ignore = "needs tests/servers"]
fn gunicorn() {
    assert_no_request_fails_in_python("gunicorn", "--bind 127.0.0.1:$PORT app:wsgi");
}

#[test]
#[ignore = "needs tests/servers"]
fn uvicorn() {
    assert_no_request_fails_in_python("uvicorn", "--port $PORT --lifespan off --no-access-log app:asgi");
}

#[test]
#[ignore = "needs tests/servers"]
fn python_http_server() {
    assert_no_request_fails_in_python("python", "-m http.server --bind 127.0.0.1 $PORT 2> /dev/null");
}

#[test]
#[ignore = "needs tests/servers"]
fn go() {
    let command = [installed("bin/go-server")];
    assert_no_request_fails(OnePerRequest, |keys, _| site_with("go", &format!("command = {command:?}\n{keys}")));
}

#[test]
#[ignore = "needs tests/servers"]
fn nginx() {
    let command = format!("exec '{}' -p \"$PWD\" -e stderr -c nginx.conf -g \"pid $$.pid;\"", installed("bin/nginx"));
    assert_no_request_fails(OnePerRequest, |keys, port| {
        let site = site_with("nginx", &format!("command = 'start.sh'\n{keys}"));
        site.write("start.sh", &command);
        site.write("listen.conf", &format!("listen 127.0.0.1:{port};"));
        site
    });
}

#[test]
#[ignore = "needs tests/servers"]
fn a_node_release_that_throws_at_start() {
    for command in ["node server.cjs", "npm start"] {
        let _turn = wait_for_turn_at_load();
        let port = free_port();
        let site = Node::NEWEST.site(&format!("command = '{command}'\nport = {port}\ninstances = 2"));
        let _procman = site.start();
        let before = site.ready_pids("web", 2);
        let wrk = Wrk::start(&site, port, KeptAlive);
        site.write("server.cjs", "throw new Error('no ' + 'database');");
        for _ in 0..2 {
            assert_contains(&site.fails("restart web"), "no database");
            assert_eq!(site.ready_pids("web", 2), before);
        }
        wrk.assert_none_failed();
    }
}
