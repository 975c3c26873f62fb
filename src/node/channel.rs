//! procman's end of Node's IPC channel: a line of JSON for each message. It never blocks.

use super::Message;
use crate::os::descriptors::{Kept, Role};
use crate::os::table::Table;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde_json::json;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// A longer message is dropped, and so are broadcasts to an instance that has this much unread.
const MAX_BYTES: usize = 16 << 20;
/// An app that asks for sockets and takes none must not use up descriptors.
const MAX_UNSENT_GRANTS: usize = 64;

pub struct Channel {
    socket: Kept,
    /// The start of a line. `None` while the rest of one that is too long is being skipped.
    unfinished: Option<Vec<u8>>,
    unsent: VecDeque<(Vec<u8>, Option<OwnedFd>)>,
    unsent_bytes: usize,
    has_dropped: bool,
}

/// The answer to a request for a socket.
pub enum Grant {
    Socket(OwnedFd),
    /// Node is to bind by itself.
    Nothing,
    Error(i32),
}

impl Channel {
    pub fn open(table: &'static Table, unit: u32) -> io::Result<(Self, OwnedFd)> {
        let (own, apps) = UnixStream::pair()?;
        own.set_nonblocking(true)?;
        Ok((Self::adopt(Kept::new(table, own, Role::Channel, unit)), apps.into()))
    }

    pub fn adopt(socket: Kept) -> Self {
        Self { socket, unfinished: Some(Vec::new()), unsent: VecDeque::new(), unsent_bytes: 0, has_dropped: false }
    }

    /// `None` once the app has closed its end.
    pub fn receive(&mut self) -> Option<Vec<Message>> {
        let mut buffer = [0; 16 << 10];
        let length = match nix::unistd::read(&self.socket, &mut buffer) {
            Err(Errno::EAGAIN | Errno::EINTR) => 0,
            Ok(0) | Err(_) => return None,
            Ok(length) => length,
        };
        let mut messages = Vec::new();
        for piece in buffer[..length].split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.take_if(|line| line.len() + piece.len() > MAX_BYTES);
            self.unfinished.iter_mut().for_each(|line| line.extend_from_slice(piece));
            if piece.ends_with(b"\n") {
                messages
                    .extend(self.unfinished.replace(Vec::new()).and_then(|line| Message::parse(line.trim_ascii_end())));
            }
        }
        Some(messages)
    }

    pub fn pass_on(&mut self, line: &[u8]) {
        if self.unsent_bytes < MAX_BYTES {
            self.push(line.into(), None);
        } else if !std::mem::replace(&mut self.has_dropped, true) {
            log::warn!("an instance is not reading its channel, so broadcasts to it are dropped");
        }
    }

    pub fn grant(&mut self, id: u32, grant: Grant) {
        let answer = |errno: i32| json!({ "cmd": "NODE_PROCMAN_GRANT", "id": id, "errno": -errno });
        let (message, socket) = match grant {
            Grant::Socket(socket) => {
                (json!({ "cmd": "NODE_HANDLE", "type": "net.Native", "msg": answer(0) }), Some(socket))
            }
            Grant::Nothing => (answer(0), None),
            Grant::Error(errno) => (answer(errno), None),
        };
        // The preload asks again after a while.
        if self.unsent.len() < MAX_UNSENT_GRANTS {
            self.push(format!("{message}\n").into(), socket);
        }
    }

    /// Returns whether all is sent.
    pub fn flush(&mut self) -> bool {
        while let Some((line, socket)) = self.unsent.front_mut() {
            let fds: Vec<_> = socket.iter().map(AsRawFd::as_raw_fd).collect();
            let rights = [ControlMessage::ScmRights(&fds)];
            let own = self.socket.as_fd().as_raw_fd();
            let sent =
                match sendmsg::<()>(own, &[IoSlice::new(line)], &rights[..fds.len()], MsgFlags::MSG_NOSIGNAL, None) {
                    Err(Errno::EAGAIN | Errno::EINTR) => return false,
                    result => result.unwrap_or(line.len()),
                };
            (self.unsent_bytes, *socket) = (self.unsent_bytes - sent, None);
            line.drain(..sent);
            if line.is_empty() {
                self.unsent.pop_front();
            }
        }
        true
    }

    fn push(&mut self, line: Vec<u8>, socket: Option<OwnedFd>) {
        self.unsent_bytes += line.len();
        self.unsent.push_back((line, socket));
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
