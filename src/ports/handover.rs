//! Answering what Node says over its channel.

use super::local::LocalSocket;
use super::{Address, Book, Desk, Notice, Token};
use crate::node::{Grant, Message};
use crate::report::UnitId;
use nix::sys::epoll::EpollFlags;
use socket2::SockRef;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

/// Below it, a port takes a privilege that procman must not lend unless the file says so.
const FIRST_COMMON_PORT: u16 = 1024;

impl Desk {
    pub(super) fn serve_channel(&self, app: u32, unit: UnitId) -> Option<()> {
        let mut book = self.book();
        let run = book.houses.get_mut(&app)?.run_of(unit)?;
        let Some(messages) = run.channel.as_mut()?.receive() else {
            self.means.unwatch(&run.channel.take()?);
            return None;
        };
        let mut has_broadcast = false;
        for message in messages {
            match message {
                Message::Ready => book.houses.get(&app)?.notify(unit, Notice::SaidReady),
                Message::Broadcast(line) => {
                    has_broadcast = true;
                    let channels = book
                        .houses
                        .get_mut(&app)?
                        .tenancies
                        .values_mut()
                        .filter_map(|tenancy| tenancy.run.channel.as_mut());
                    channels.for_each(|channel| channel.pass_on(&line));
                }
                Message::Listen { id, host, port, is_v6_only } => {
                    let mut seat = |ip| {
                        self.seat_for_node(&mut book, app, unit, Address::new(SocketAddr::new(ip, port), is_v6_only))
                    };
                    // As Node does for an app that names no host.
                    let ip = host.unwrap_or(Ipv6Addr::UNSPECIFIED.into());
                    let grant =
                        seat(ip).or_else(|error| match host.is_none() && error.kind() != io::ErrorKind::AddrInUse {
                            true => seat(Ipv4Addr::UNSPECIFIED.into()),
                            false => Err(error),
                        });
                    self.grant(&mut book, app, unit, id, grant);
                }
                Message::ListenOnPath { id, path } => {
                    let grant = self.local_for_node(&mut book, app, unit, &path);
                    let house = book.houses.get(&app)?;
                    if matches!(grant, Ok(Some(_))) && house.tenancies.get(&unit)?.declared_port().is_none() {
                        house.notify(unit, Notice::Listening { port: 0, is_shared: true });
                    }
                    self.grant(&mut book, app, unit, id, grant);
                }
                Message::Listening { address, is_v6_only } => {
                    book.edit(&self.means, app, |house| {
                        house.note_listening(&self.means, unit, Address::new(address, is_v6_only), false)
                    });
                }
                Message::Closed { address, is_v6_only } => {
                    book.edit(&self.means, app, |house| house.note_closed(unit, Address::new(address, is_v6_only)));
                }
            }
        }
        for (&other, tenancy) in
            book.houses.get_mut(&app)?.tenancies.iter_mut().filter(|(other, _)| has_broadcast || **other == unit)
        {
            if let Some(channel) = &mut tenancy.run.channel {
                let events =
                    if channel.flush() { EpollFlags::EPOLLIN } else { EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT };
                self.means.watch(channel, Token::Channel { app, unit: other }, events);
            }
        }
        Some(())
    }

    /// `Ok(None)` leaves Node to bind by itself.
    fn seat_for_node(&self, book: &mut Book, app: u32, unit: UnitId, address: Address) -> io::Result<Option<OwnedFd>> {
        let Some(tenancy) = book.houses.get(&app).and_then(|house| house.tenancies.get(&unit)) else { return Ok(None) };
        let is_other_user =
            tenancy.app.launch.account.as_ref().is_some_and(|account| account.uid != nix::unistd::geteuid().as_raw());
        let is_borrowed =
            is_other_user && address.port() < FIRST_COMMON_PORT && tenancy.declared_port() != Some(address.port());
        if is_borrowed || address.port() == 0 || !tenancy.app.launch.shares_ports() {
            return Ok(None);
        }
        book.check_free(app, unit, address)?;
        let seat = book.edit(&self.means, app, |house| {
            lend(house.seat(&self.means, unit, address, || address.bind())?.socket.as_fd())
        });
        seat.transpose()
    }

    fn local_for_node(&self, book: &mut Book, app: u32, unit: UnitId, path: &Path) -> io::Result<Option<OwnedFd>> {
        let Some(house) = book.houses.get_mut(&app).filter(|_| path.is_absolute()) else { return Ok(None) };
        house.local.retain(|local| local.path != path || local.restore_path().is_ok());
        if house.local.iter().all(|local| local.path != path) {
            let account = house.tenancies.get(&unit).and_then(|tenancy| tenancy.app.launch.account.clone());
            house.local.push(LocalSocket::bind(self.means.table, app, path, account)?);
        }
        house.local.iter().find(|local| local.path == path).map(|local| lend(local.socket.as_fd())).transpose()
    }

    fn grant(&self, book: &mut Book, app: u32, unit: UnitId, id: u32, socket: io::Result<Option<OwnedFd>>) {
        let grant = match socket {
            Ok(Some(socket)) => Grant::Socket(socket),
            Ok(None) => Grant::Nothing,
            Err(error) => Grant::Error(error.raw_os_error().unwrap_or(nix::libc::EINVAL)),
        };
        if let Some(channel) = book.houses.get_mut(&app).and_then(|house| house.run_of(unit)?.channel.as_mut()) {
            channel.grant(id, grant);
        }
    }
}

/// Node assumes that a socket it receives does not block.
fn lend(socket: std::os::fd::BorrowedFd) -> io::Result<OwnedFd> {
    SockRef::from(&socket).set_nonblocking(true)?;
    socket.try_clone_to_owned()
}
