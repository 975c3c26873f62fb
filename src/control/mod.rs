//! The protocol and the socket between a command and the supervisor: one line of JSON asks, and
//! lines of JSON answer.

mod client;
mod protocol;
mod server;

pub use client::{Client, ClientError};
pub use protocol::*;
pub use server::{Answer, Server, serve};

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

const SOCKET_NAME: &str = "control.sock";

/// A socket's address holds 107 bytes, so it is named through a descriptor of its folder.
fn with_address<T>(folder: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    work(Path::new(&format!("/proc/self/fd/{}/{SOCKET_NAME}", folder.as_raw_fd())))
}
