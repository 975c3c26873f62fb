//! What an instance's thread has to look for, because the kernel sends no word of it: a port that
//! the app opens by itself, and the end of its connections.

use crate::os::table::Record;
use crate::os::tree::Trees;
use crate::os::{peek, tcp};
use crate::ports::{self, Drain, Notice, Tenant};
use std::collections::HashMap;
use std::time::{Duration, Instant};

pub struct Lookout {
    began: Instant,
    next: Instant,
    pub sought: Sought,
}

pub enum Sought {
    /// A listener on `port` that was not there at the launch. It may be outside the tree, as Docker's is.
    Listener {
        port: u16,
        earlier: Vec<u64>,
    },
    Drained(Drain),
}

pub enum Sighting {
    Notice(Notice),
    Drained,
}

impl Lookout {
    /// Call it before the launch.
    pub fn for_listener(port: u16, is_new_run: bool) -> Self {
        let earlier = if is_new_run { tcp::listeners(Some(port)).unwrap_or_default() } else { Vec::new() };
        Self::new(Sought::Listener { port, earlier: earlier.iter().map(|listener| listener.inode).collect() })
    }

    pub fn for_drain() -> Self {
        Self::new(Sought::Drained(Drain::new()))
    }

    fn new(sought: Sought) -> Self {
        Self { began: Instant::now(), next: Instant::now(), sought }
    }

    pub fn time_to_next(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    /// Looks if it is time to. The longer it has looked, the less often.
    pub fn look(&mut self, trees: &Trees, record: &Record, tenant: Option<Tenant>) -> Option<Sighting> {
        let now = Instant::now();
        if now < self.next {
            return None;
        }
        let (least, most) = match self.sought {
            Sought::Listener { .. } => (10, 2000),
            Sought::Drained(_) => (2, 100),
        };
        self.next = now + ((now - self.began) / 8).clamp(Duration::from_millis(least), Duration::from_millis(most));
        match &mut self.sought {
            Sought::Drained(drain) => {
                let (ports, queued) = tenant.map_or_default(Tenant::load);
                drain.is_done(&ports, queued, || trees.members(record)).then_some(Sighting::Drained)
            }
            Sought::Listener { port, earlier } => {
                let is_early = now - self.began < Duration::from_secs(1);
                find_listener(*port, earlier, is_early, trees, record, tenant).map(Sighting::Notice)
            }
        }
    }
}

fn find_listener(
    port: u16,
    earlier: &mut Vec<u64>,
    is_early: bool,
    trees: &Trees,
    record: &Record,
    tenant: Option<Tenant>,
) -> Option<Notice> {
    let mut listeners = tcp::listeners(is_early.then_some(port)).ok()?;
    let held = tenant.map_or_default(Tenant::held);
    listeners.retain(|listener| !held.contains(&listener.inode));
    let (on_port, elsewhere): (Vec<tcp::Entry>, Vec<_>) =
        listeners.into_iter().partition(|listener| listener.local.port() == port);
    if on_port.iter().any(|listener| !earlier.contains(&listener.inode)) {
        return Some(Notice::Listening { port, is_shared: false });
    }
    // Zero, which is no inode, notes that the holder has been named.
    if !on_port.is_empty() && !earlier.contains(&0) {
        earlier.push(0);
        return Some(Notice::Trouble(ports::name_holder(port)));
    }
    let ports: HashMap<u64, u16> = elsewhere.iter().map(|listener| (listener.inode, listener.local.port())).collect();
    let members = if ports.is_empty() { Vec::new() } else { trees.members(record) };
    members.into_iter().find_map(|member| {
        let fd = peek::find_socket(member.pid(), |inode| ports.contains_key(&inode)).ok()??;
        Some(Notice::Listening { port: *ports.get(&peek::socket_inode(member.pid(), fd)?)?, is_shared: false })
    })
}
