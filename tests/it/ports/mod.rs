//! Shared ports, tried with the Rust fixture. `servers` tries them with real servers.

mod draining;
mod mistakes;
mod nesting;
mod rollouts;
mod steering;
mod survival;

use crate::support::*;

const SERVE: &str = "command = './fixture serve'";

/// A site whose app `web` has these keys and a port.
fn web(keys: &str) -> (Site, u16) {
    let port = free_port();
    (web_on(port, keys), port)
}

fn web_on(port: u16, keys: &str) -> Site {
    Site::new(&format!("[defaults]\nrollout_soak = '50ms'\n[apps.web]\nport = {port}\n{keys}\n")).with_fixture()
}
