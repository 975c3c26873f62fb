//! `examples/configs/stack.toml`, with the real Redis and Node.

use crate::servers::installed::{Node, installed};
use crate::support::*;
use std::fs;
use std::path::Path;

/// Returns once procman answers. Its apps find Node and Redis on their `PATH`.
#[track_caller]
pub fn start_with_programs(site: &Site) -> Procman<'_> {
    Procman::spawn(site, site.foreground().env("PATH", search_path()))
}

pub fn search_path() -> String {
    format!("{}/bin:{}:{}", Node::NEWEST.folder(), installed("bin"), std::env::var("PATH").unwrap())
}

#[track_caller]
pub fn page(port: u16) -> String {
    client::get(client::connect(port).unwrap(), "/").unwrap().1
}

#[track_caller]
fn assert_in_order(log: &str, earlier: &str, later: &str) {
    let places = log.rfind(earlier).zip(log.find(later));
    assert!(places.is_some_and(|(earlier, later)| earlier < later), "{earlier:?} is not before {later:?} in:\n{log}");
}

#[test]
#[ignore = "needs Redis and Node"]
fn the_stack_starts_in_order_outlives_a_failed_migration_and_stops_in_reverse() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/configs");
    let (site, port) = (Site::new(&fs::read_to_string(examples.join("stack.toml")).unwrap()), free_port());
    for name in ["stack/migrate.sh", "stack/web.cjs", "stack/worker.sh"] {
        site.write(name, &fs::read_to_string(examples.join(name)).unwrap());
    }
    site.edit("8000", &port.to_string());
    site.edit("6380", &free_port().to_string());
    let mut procman = start_with_programs(&site);
    let pids = site.ready_pids("web", 3);
    assert_eq!(page(port), "release 1\n");
    site.wait_for_log("visit 1");
    let log = site.wait_for_log("worker.0 ready");
    assert_in_order(&log, "redis.0 ready", "migrate.0 started");
    for instance in ["web.0", "web.1", "web.2", "worker.0"] {
        assert_in_order(&log, "migrate.0 exited", &format!("{instance} started"));
    }

    let migration = site.read("stack/migrate.sh");
    site.write("stack/migrate.sh", &migration.replace("setnx", "nonsense"));
    site.edit("RELEASE = 1", "RELEASE = 2");
    assert_contains(&site.fails("reload"), "unknown command");
    assert_eq!((site.pids("web"), page(port)), (pids, "release 1\n".into()));
    site.write("stack/migrate.sh", &migration);
    site.ok("reload");
    assert_eq!(page(port), "release 2\n");

    procman.signal(SIGTERM);
    assert_eq!(procman.wait().code(), Some(0));
    let log = site.wait_for_log("redis.0 stopped");
    for instance in ["web.0", "web.1", "web.2", "worker.0"] {
        assert_in_order(&log, &format!("{instance} stopped for shutdown (exit code 0)"), "Received SIGTERM");
    }
}
