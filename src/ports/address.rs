//! An address to listen on, and who else has it.

use crate::os::{peek, tcp};
use socket2::{Domain, SockRef, Socket, Type};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub socket: SocketAddr,
    /// For `::`, that IPv4 clients are left out.
    pub is_v6_only: bool,
}

impl Address {
    pub fn new(socket: SocketAddr, is_v6_only: bool) -> Self {
        let is_v6_only = match socket.ip() {
            IpAddr::V6(ip) if ip.is_unspecified() => is_v6_only,
            ip => ip.to_canonical().is_ipv6(),
        };
        Self { socket, is_v6_only }
    }

    pub fn of(socket: SockRef) -> io::Result<Self> {
        let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self::new(address, socket.only_v6().unwrap_or(false)))
    }

    pub fn port(self) -> u16 {
        self.socket.port()
    }

    /// Whether some client could reach both.
    pub fn overlaps(self, other: Self) -> bool {
        self.port() == other.port() && (self.covers(other) || other.covers(self))
    }

    fn covers(self, other: Self) -> bool {
        match (self.socket.ip().to_canonical(), other.socket.ip().to_canonical()) {
            (IpAddr::V4(Ipv4Addr::UNSPECIFIED), other) => other.is_ipv4(),
            (own, other) if own.is_unspecified() => other.is_ipv6() || !self.is_v6_only,
            (own, other) => own == other,
        }
    }

    /// A socket that can join this address's group.
    pub fn bind(self) -> io::Result<Socket> {
        self.bind_with(true)
    }

    /// With `SO_REUSEPORT` procman could join another program's port without noticing.
    pub fn check_free(self) -> io::Result<()> {
        self.bind_with(false).map(drop)
    }

    fn bind_with(self, reuse_port: bool) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(self.socket), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(reuse_port)?;
        if self.socket.is_ipv6() {
            socket.set_only_v6(self.is_v6_only)?;
        }
        socket.bind(&self.socket.into())?;
        Ok(socket)
    }
}

/// Says which program listens on `port`.
pub fn name_holder(port: u16) -> String {
    let listeners = tcp::listeners(Some(port)).unwrap_or_default();
    match listeners.iter().find_map(|listener| peek::holder_of(listener.inode)) {
        Some((name, pid)) => format!("port {port} is in use by {name} (pid {pid})"),
        None => format!("port {port} is in use by a program that this user cannot see; try `sudo ss -ltnp`"),
    }
}
