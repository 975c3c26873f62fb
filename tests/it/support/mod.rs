//! Runs the real program in a scratch folder. Tests wait for conditions, never for a fixed time.

mod bystander;
pub mod client;
mod fixture;
mod process;
mod procman;
mod site;
mod status;
mod traffic;

pub use bystander::Bystander;
pub use client::served_by;
pub use fixture::free_port;
pub use nix::sys::signal::Signal::*;
pub use process::Process;
pub use procman::Procman;
pub use site::{Outcome, Site};
pub use traffic::{Traffic, wait_for_turn_at_load};

use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(30);

/// Returns the probe's first answer.
#[track_caller]
pub fn wait_for<T>(description: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(answer) = poll(PATIENCE, probe) else { panic!("timed out waiting until {description}") };
    answer
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        match probe() {
            None if began.elapsed() < limit => std::thread::sleep(Duration::from_millis(20)),
            answer => return answer,
        }
    }
}
