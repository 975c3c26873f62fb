//! Answering the `bind` and `listen` of a program that knows nothing of procman.
//!
//! At `bind` it gets a socket that is only bound, so that a test of the port takes no traffic. At
//! `listen` that socket joins the group, or gives way to one on which connections already wait.

use super::tenancy::Bound;
use super::{Address, Desk, Notice};
use crate::os::descriptors::{Kept, Role};
use crate::os::seccomp::{Call, Kind};
use crate::os::table::Table;
use crate::os::{peek, tcp};
use crate::report::UnitId;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use socket2::{SockRef, Socket};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

/// A program that tests its port again and again must not pile sockets up.
const MAX_BOUND: usize = 8;

impl Desk {
    pub(super) fn answer_call(&self, app: u32, unit: UnitId, call: Call) {
        let outcome = self.carry_out(app, unit, &call);
        call.answer(outcome.map(|result| result.map_err(|error| Errno::try_from(error).unwrap_or(Errno::EIO))));
    }

    /// `None` leaves the call to the kernel.
    fn carry_out(&self, app: u32, unit: UnitId, call: &Call) -> Option<io::Result<()>> {
        let inode = || peek::socket_inode(call.thread, call.fd);
        let read = |address, length| {
            let memory = peek::open_memory(self.means.table, call.thread);
            let note = |error: &io::Error| match call.kind {
                _ if error.kind() != io::ErrorKind::PermissionDenied => {}
                Kind::Connect { .. } => self.note_blind_probe(app, unit, "procman may not read its memory"),
                _ => _ = self.note_unreadable(app, unit),
            };
            let memory = memory.inspect_err(note).ok()?;
            let mut bytes = vec![0; length];
            memory.read_exact_at(&mut bytes, address).ok()?;
            let inode = inode()?;
            // Last, to show that both were read from the caller and not from an heir of its pid.
            call.is_waiting().then_some((bytes, inode))
        };
        match call.kind {
            Kind::SetV6Only { value } => {
                let (value, inode) = read(value, size_of::<i32>())?;
                let is_set = value.iter().any(|&byte| byte != 0);
                self.book().houses.get_mut(&app)?.run_of(unit)?.v6_only = Some((inode, is_set));
                None
            }
            Kind::Bind { address, length } => {
                let (address, inode) = read(address, length.min(128))?;
                self.bind(app, unit, call, inode, &address)
            }
            Kind::Connect { address, length } => {
                let (address, inode) = read(address, length.min(128))?;
                self.connect(app, unit, call, inode, &address).map(Err)
            }
            Kind::Listen => self.listen(app, unit, call, inode()?),
        }
    }

    /// Otherwise all that shows is a second instance's "address in use".
    fn note_unreadable(&self, app: u32, unit: UnitId) -> Option<()> {
        let mut book = self.book();
        let tenancy = book.houses.get_mut(&app)?.tenancies.get_mut(&unit).filter(|tenancy| tenancy.is_expected())?;
        if !std::mem::replace(&mut tenancy.run.is_unreadable, true) {
            log::warn!(
                "{}.{} binds its port by itself: procman may not read its memory (kernel.yama.ptrace_scope is above 1, \
                 or the program forbids it); for several instances, set port_mode to \"increment\" or \"activation\"",
                tenancy.app.name,
                tenancy.index
            );
        }
        Some(())
    }

    fn bind(&self, app: u32, unit: UnitId, call: &Call, inode: u64, address: &[u8]) -> Option<io::Result<()>> {
        static V6_ONLY_BY_DEFAULT: LazyLock<bool> =
            LazyLock::new(|| std::fs::read("/proc/sys/net/ipv6/bindv6only").is_ok_and(|value| value.starts_with(b"1")));
        let address = tcp::parse_address(address)
            .filter(|address| address.port() != 0 && peek::is_tcp_socket(call.thread, call.fd))?;
        let mut book = self.book();
        let tenancy = book.houses.get_mut(&app)?.tenancies.get_mut(&unit)?;
        if tenancy.declared_port() != Some(address.port()) {
            tenancy.run.stray = Some((inode, address.port()));
            return None;
        }
        // A signal interrupted the call after the socket was in place, and it has begun again.
        if tenancy.run.bound.iter().any(|bound| bound.inode == inode) {
            return Some(Ok(()));
        }
        let is_v6_only = tenancy
            .run
            .v6_only
            .filter(|&(set_on, _)| set_on == inode)
            .map_or(*V6_ONLY_BY_DEFAULT, |(_, is_set)| is_set);
        let address = Address::new(address, is_v6_only);
        let bound = book.check_free(app, unit, address).map_err(io::Error::from).and_then(|()| {
            let socket = address.bind()?;
            inherit_options(self.means.table, call, &socket);
            let socket = Kept::new(self.means.table, socket, Role::Bound, unit);
            hand_over(call, socket.as_fd())?;
            Ok(Bound { inode: nix::sys::stat::fstat(&socket)?.st_ino, socket, address })
        });
        let all = &mut book.houses.get_mut(&app)?.run_of(unit)?.bound;
        all.drain(..all.len().saturating_sub(MAX_BOUND));
        Some(bound.map(|bound| all.push(bound)))
    }

    /// It never runs the call on procman's socket, where it would shorten the queue.
    fn listen(&self, app: u32, unit: UnitId, call: &Call, inode: u64) -> Option<io::Result<()>> {
        let mut book = self.book();
        let house = book.houses.get_mut(&app)?;
        let seated = house
            .groups
            .iter()
            .find(|group| group.seats.iter().any(|seat| seat.inode == inode))
            .map(|group| group.address);
        let run = house.run_of(unit)?;
        if let Some((_, port)) = run.stray.filter(|&(stray, _)| stray == inode) {
            house.notify(unit, Notice::Listening { port, is_shared: false });
            return None;
        }
        let address = seated.or_else(|| Some(run.bound.iter().find(|bound| bound.inode == inode)?.address))?;
        if let Err(error) = book.check_free(app, unit, address) {
            return Some(Err(error.into()));
        }
        book.edit(&self.means, app, |house| {
            if seated.is_none() {
                let bound = house.run_of(unit).and_then(|run| run.bound.iter().find(|bound| bound.inode == inode));
                let bound = bound.ok_or(Errno::EBADF)?.socket.as_fd().try_clone_to_owned()?;
                let seat = house.seat(&self.means, unit, address, || Ok(Socket::from(bound.try_clone()?)))?;
                if seat.inode != inode {
                    tcp::copy_options(&bound, &seat.socket);
                    hand_over(call, seat.socket.as_fd())?;
                }
            }
            house.note_listening(&self.means, unit, address, false);
            Ok(())
        })
    }
}

pub(super) fn hand_over(call: &Call, socket: BorrowedFd) -> io::Result<()> {
    let flags = peek::descriptor_flags(call.thread, call.fd).ok_or(Errno::EBADF)?;
    SockRef::from(&socket).set_nonblocking(flags.contains(OFlag::O_NONBLOCK))?;
    call.replace_socket(socket, flags.contains(OFlag::O_CLOEXEC))
}

/// Where the app's socket cannot be read, as in Docker, it gets the two options that servers ask for.
fn inherit_options(table: &Table, call: &Call, socket: &Socket) {
    match peek::copy_descriptor(table, call.thread, call.fd) {
        Ok(original) => tcp::copy_options(original, socket),
        Err(_) => drop(socket.set_tcp_nodelay(true).and(socket.set_keepalive(true))),
    }
}
