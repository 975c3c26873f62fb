//! How procman judges an instance, and how it tells others.

mod health;
mod hooks;
mod memory;
mod metrics;
mod mistakes;
mod ready;
mod systemd;

use crate::support::*;

/// A command that never ends, and whose child leaves the session. It writes the child's pid to `hung`.
const HANG: &str = "./fixture escape /bin/sleep 600 & echo $! >> hung; wait";

/// The app `web`, an HTTP server on a shared port.
fn web_site(keys: &str) -> (Site, u16) {
    let port = free_port();
    let config = format!("[apps.web]\ncommand = './fixture serve http'\nport = {port}\n{keys}");
    (Site::new(&config).with_fixture(), port)
}

/// The app `a`, which does nothing.
fn idle_site(keys: &str) -> Site {
    Site::new(&format!("[apps.a]\ncommand = 'sleep 600'\n{keys}")).with_fixture()
}

#[track_caller]
fn remove(site: &Site, name: &str) {
    std::fs::remove_file(site.path(name)).unwrap();
}

#[track_caller]
fn wait_for_lines(site: &Site, name: &str, count: usize) -> Vec<String> {
    wait_until(&format!("{name} has {count} lines"), || site.read(name).matches('\n').count() >= count);
    site.read(name).lines().map(String::from).collect()
}

#[track_caller]
fn wait_for_detail(site: &Site, app: &str, part: &str) {
    wait_until(&format!("{app}'s status says {part:?}"), || {
        site.instance(app).detail.is_some_and(|detail| detail.contains(part))
    });
}

/// Returns the reason for this instance's last exit.
#[track_caller]
fn wait_for_exit(site: &Site, app: &str, index: usize) -> String {
    wait_for(&format!("{app}.{index} exits"), || site.app(app).instances.into_iter().nth(index)?.last_exit).reason
}

fn has_descendant(procman: &Procman, pid: &str) -> bool {
    procman.descendants().iter().any(|process| process.pid().to_string() == pid)
}
