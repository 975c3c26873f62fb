//! Whether an instance that gets no new connections has finished with its old ones.

use crate::os::tree::Member;
use crate::os::{peek, tcp};
use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// The kernel does not say whose a half-open connection is, and some never complete.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Drain {
    began: Instant,
    /// The connections of the first look. Any later one went to another instance.
    earlier: Option<HashSet<(SocketAddr, SocketAddr)>>,
    was_clear: bool,
}

impl Drain {
    pub fn new() -> Self {
        Self { began: Instant::now(), earlier: None, was_clear: false }
    }

    /// Read `queued` before calling, so that a connection which is accepted meanwhile is seen here.
    pub fn is_done(&mut self, ports: &[u16], queued: u32, tree: impl FnOnce() -> Vec<Member>) -> bool {
        let Ok(connections) = ports.iter().map(|&port| tcp::connections(port)).collect::<Result<Vec<_>, _>>() else {
            return false;
        };
        let mut connections = connections.concat();
        let earlier =
            self.earlier.get_or_insert_with(|| connections.iter().map(|entry| (entry.local, entry.remote)).collect());
        connections.retain(|entry| earlier.contains(&(entry.local, entry.remote)));
        if queued == 0 && connections.is_empty() {
            return true;
        }
        let open: HashSet<u64> = connections.iter().map(|entry| entry.inode).collect();
        let has_one =
            |member: Member| !matches!(peek::find_socket(member.pid(), |inode| open.contains(&inode)), Ok(None));
        let awaits_handshake = open.contains(&0) && self.began.elapsed() < HANDSHAKE_PATIENCE;
        let is_clear = queued == 0 && !awaits_handshake && !tree().into_iter().any(has_one);
        // Twice, because a connection on its way between two processes is in neither.
        std::mem::replace(&mut self.was_clear, is_clear) && is_clear
    }
}
