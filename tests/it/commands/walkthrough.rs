//! What someone who comes from forever or pm2 types first, in an empty folder.

use super::SLEEPER;
use crate::servers::installed::Node;
use crate::support::*;

fn listed_pid(site: &Site) -> Option<i32> {
    site.ok("list").lines().nth(1)?.split_whitespace().nth(3)?.parse().ok()
}

fn walk_through(site: &Site, script: &str) {
    site.ok(&format!("start {script}"));
    assert_eq!(site.read("apps.toml"), format!("[apps.simple-server]\ncommand = \"{script}\"\n"));
    let procman = site.background();
    let first = listed_pid(site).unwrap();
    procman.process(first).signal(SIGTERM);
    let second = procman.process(wait_for("another is listed", || listed_pid(site).filter(|&pid| pid != first)));
    site.ok("stop 0");
    assert!(!second.is_alive());
    site.ok("stopall");
    assert_eq!(site.instance("simple-server").state, "stopped");
    site.ok("shutdown");
    assert_eq!(site.run("list").code, Some(3));
}

fn site_with_node() -> Site {
    let path = format!("{}/bin:{}", Node::NEWEST.folder(), std::env::var("PATH").unwrap());
    let site = Site::empty().with_procman(&format!("env PATH={path} {}", env!("CARGO_BIN_EXE_procman")));
    let server = "require('http').createServer((_, answer) => answer.end(`${process.pid}`))";
    for script in ["simple-server.js", "app.js"] {
        site.write(script, &format!("{server}.listen(process.env.PORT ?? 0, '127.0.0.1')"));
    }
    site
}

#[test]
fn with_a_shell_script() {
    let site = Site::empty();
    site.write("simple-server.sh", SLEEPER);
    walk_through(&site, "simple-server.sh");
}

#[test]
#[ignore = "needs tests/servers"]
fn with_node() {
    walk_through(&site_with_node(), "simple-server.js");
}

#[test]
#[ignore = "needs tests/servers"]
fn with_python() {
    let site = Site::empty();
    site.write("script.py", "import time\nprint('awake', file=open('said', 'w'), flush=True)\ntime.sleep(600)\n");
    site.ok("start script.py --interpreter python3");
    site.wait_for_text("said", "awake");
    assert_contains(&site.read("apps.toml"), "interpreter = \"python3\"");
}

#[test]
#[ignore = "needs tests/servers"]
fn four_node_instances_share_a_port() {
    let (site, port) = (site_with_node(), free_port());
    site.ok(&format!("start app.js -i 4 -p {port}"));
    client::assert_spread_over(&site.ready_pids("app", 4), || client::http_served_by(port));
}

#[test]
fn four_instances_of_any_server_share_a_port() {
    let (site, port) = (Site::empty().with_fixture(), free_port());
    site.ok(&format!("start fixture -i 4 -p {port} -- serve"));
    client::assert_spread_over(&site.ready_pids("fixture", 4), || served_by(port));
}
