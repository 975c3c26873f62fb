//! The kernel: spawning, process trees, credentials. All `unsafe` is here.

pub mod acceptor;
pub mod bell;
pub mod credentials;
mod crowds;
pub mod descriptors;
mod helper;
mod kinship;
pub mod memory;
pub mod peek;
pub mod proc;
pub mod reap;
pub mod seccomp;
pub mod signals;
pub mod spawn;
pub mod succession;
pub mod systemd;
pub mod table;
pub mod tcp;
pub mod thread;
pub mod tree;
pub mod usage;

use nix::time::{ClockId, clock_gettime};
use std::time::Duration;

// The unwinder is linked in, for loading libgcc_s would add a tenth to the time of every command.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// The monotonic clock, in a form that means the same to the next supervisor.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}

/// The first file of that name on this process's `PATH`.
pub fn on_path(program: &str) -> Option<std::path::PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// An error in the system's words, without Rust's "(os error 2)".
pub fn describe(error: &std::io::Error) -> String {
    match error.raw_os_error() {
        Some(code) => nix::errno::Errno::from_raw(code).desc().into(),
        None => error.to_string(),
    }
}

/// For system calls to which a null timeout means none.
fn pointer_to(timeout: &Option<nix::sys::time::TimeSpec>) -> *const nix::libc::timespec {
    timeout.as_ref().map_or(std::ptr::null(), |timeout| timeout.as_ref())
}
