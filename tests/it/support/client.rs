//! Clients of the servers in `tests/fixture`, which answer with their pid. Each reaches loopback only.

use super::PATIENCE;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write, read_to_string};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;

/// Connects to `127.0.0.host`.
pub fn connect_to(host: u8, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&(Ipv4Addr::new(127, 0, 0, host), port).into(), PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

pub fn connect(port: u16) -> io::Result<TcpStream> {
    connect_to(1, port)
}

/// Connects from `127.0.1.source`.
pub fn connect_from(source: u8, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::from(socket::socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?);
    stream.set_read_timeout(Some(PATIENCE))?;
    socket::bind(stream.as_raw_fd(), &SockaddrIn::new(127, 0, 1, source, 0))?;
    socket::connect(stream.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, port))?;
    Ok(stream)
}

/// What `fixture serve` says on a connection.
pub fn read_pid(stream: impl Read) -> io::Result<i32> {
    let text = read_to_string(stream)?;
    text.parse().map_err(|_| io::Error::other(format!("the answer was {text:?}")))
}

/// The pid of the `fixture serve` that answers on this port.
pub fn served_by(port: u16) -> Option<i32> {
    connect(port).and_then(read_pid).ok()
}

/// The status and body of an HTTP answer.
pub fn get(mut stream: impl Read + Write, path: &str) -> io::Result<(u16, String)> {
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let text = read_to_string(stream)?;
    let parse = || Some((text.split(' ').nth(1)?.parse().ok()?, text.split_once("\r\n\r\n")?.1.into()));
    parse().ok_or_else(|| io::Error::other(format!("the answer was {text:?}")))
}

/// The pid of the HTTP server that answers on this port.
pub fn http_served_by(port: u16) -> Option<i32> {
    get(connect(port).ok()?, "/").ok()?.1.parse().ok()
}

/// Every request must be answered, by these processes alone, and each must get its share.
#[track_caller]
pub fn assert_spread_over(pids: &[i32], mut request: impl FnMut() -> Option<i32>) {
    const SHARE: usize = 200;
    // Over five standard deviations.
    const TOLERANCE: usize = 75;
    let mut counts: BTreeMap<i32, usize> = pids.iter().map(|&pid| (pid, 0)).collect();
    for _ in 0..SHARE * pids.len() {
        let pid = request().expect("the request is answered");
        *counts.get_mut(&pid).unwrap_or_else(|| panic!("{pid} answered, which is none of {pids:?}")) += 1;
    }
    assert!(counts.values().all(|count| count.abs_diff(SHARE) <= TOLERANCE), "uneven: {counts:?}");
}

/// Whether nothing listens on `127.0.0.host`.
pub fn is_refused(host: u8, port: u16) -> bool {
    connect_to(host, port).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

#[track_caller]
pub fn assert_free(port: u16) {
    assert!(is_refused(1, port), "port {port} still takes connections");
    TcpListener::bind(("127.0.0.1", port)).expect("another program can bind the port");
}
