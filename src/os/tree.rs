//! Finding and signalling the processes of a record. No other code signals an app.
//!
//! A tree is the main process, the orphans that are its kin, and all below them.
//! Signals go through pidfds, so they cannot reach a process group or a reused pid.

use super::kinship::{self, Orphans, find_orphans};
use super::proc::{self, has_ended};
use super::table::{Family, Phase, Record, Table};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use procfs_core::process::Stat;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A process that was found to be procman's own. Only this module can make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pid: i32,
    start_ticks: u64,
}

impl Member {
    fn of(stat: &Stat) -> Self {
        Self { pid: stat.pid, start_ticks: stat.starttime }
    }

    pub fn pid(self) -> i32 {
        self.pid
    }

    fn stat(self) -> Option<Stat> {
        proc::stat(self.pid).filter(|stat| Self::of(stat) == self)
    }

    pub fn is_running(self) -> bool {
        self.stat().is_some_and(|stat| !has_ended(&stat))
    }

    pub fn signal(self, signals: &[i32]) {
        signal_if(self.pid, signals, || self.stat().is_some());
    }
}

/// A main process that has lost its tag, as `su` does through `pam_limits`, in terms that outlast procman.
#[derive(Serialize, Deserialize)]
pub struct Untagged {
    family: Family,
    /// Pids and start times repeat after a reboot, and in another container.
    world: String,
    pid: i32,
    start_ticks: u64,
}

impl Untagged {
    fn stat(&self, family: Family) -> Option<Stat> {
        let member = Member { pid: self.pid, start_ticks: self.start_ticks };
        member.stat().filter(|_| self.family == family && proc::world().as_ref() == Some(&self.world))
    }
}

/// The pidfd is opened before the check, so the signal reaches the process that passed it or none.
fn signal_if(pid: i32, signals: &[i32], is_ours: impl FnOnce() -> bool) {
    if let Some(pidfd) = open_pidfd(pid).filter(|_| pid > 1 && is_ours()) {
        signals.iter().for_each(|&signal| send_signal(pidfd.as_fd(), signal));
    }
}

pub(super) fn open_pidfd(pid: i32) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointer, and a descriptor that it returns is new.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
    }
}

pub(super) fn send_signal(pidfd: BorrowedFd, signal: i32) {
    // SAFETY: a null siginfo is allowed.
    unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, 0usize, 0) };
}

/// Whether the main process has ended, and the keeper has yet to ring for it.
pub fn awaits_keeper(record: &Record) -> bool {
    let has_ended = |pidfd: OwnedFd| poll(&mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)], 0_u8) == Ok(1);
    (record.phase() == Phase::Alive && open_pidfd(record.pid()).is_some_and(has_ended))
        || record.phase() == Phase::Reaped
}

/// Every running process on the machine that carries a tag of this family or is among `untagged`, and all below them.
pub fn family_members(family: Family, untagged: &[Untagged]) -> Vec<Member> {
    let is_tagged = |pid| proc::tag(pid).and_then(|tag| family.record_of(tag)).is_some();
    let tagged = proc::all_pids().into_iter().filter(|&pid| is_tagged(pid)).filter_map(proc::stat);
    let untagged = untagged.iter().filter_map(|process| process.stat(family));
    running_members(tagged.filter(|stat| is_tagged(stat.pid)).chain(untagged).collect())
}

pub(super) fn running_members(tops: Vec<Stat>) -> Vec<Member> {
    running(&with_descendants(tops))
}

fn running(tree: &[Stat]) -> Vec<Member> {
    tree.iter().filter(|stat| !has_ended(stat)).map(Member::of).collect()
}

fn with_descendants(mut found: Vec<Stat>) -> Vec<Stat> {
    let mut seen: HashSet<i32> = found.iter().map(|stat| stat.pid).collect();
    let mut next = 0;
    while let Some(&Stat { pid, num_threads, .. }) = found.get(next) {
        let children = proc::children(pid, num_threads).unwrap_or_default().into_iter();
        found.extend(
            children.filter(|&child| seen.insert(child)).filter_map(proc::stat).filter(|stat| stat.ppid == pid),
        );
        next += 1;
    }
    found
}

/// The supervisor's view of all trees.
pub struct Trees {
    pub(super) table: &'static Table,
    /// Listing orphans costs time for each child of the keeper, so callers that arrive together share one list.
    latest: Mutex<Option<(Instant, Arc<Orphans>)>>,
}

impl Trees {
    pub fn new(table: &'static Table) -> Self {
        Self { table, latest: Mutex::default() }
    }

    pub fn signal_main(&self, record: &Record, signals: &[i32]) {
        let pid = record.pid();
        // The keeper changes the phase before it reaps, so until then the pid cannot be reused.
        let phase_is_current = || self.table.keeper_is_alive() || proc::tag(pid) == Some(self.table.tag_of(record));
        signal_if(pid, signals, || record.phase() == Phase::Alive && record.pid() == pid && phase_is_current());
    }

    /// The record of the tree that a process is in.
    pub fn record_of(&self, pid: i32) -> Option<&'static Record> {
        kinship::record_of(self.table, pid)
    }

    /// `None` unless `pid` is a main process that has lost its tag. It comes with the number of its record.
    pub fn untagged(&self, pid: i32) -> Option<(usize, Untagged)> {
        let family = self.table.family();
        if family.record_of(proc::tag(pid).unwrap_or_default()).is_some() {
            return None;
        }
        let start_ticks = proc::stat(pid)?.starttime;
        let is_main = |record: &Record| record.pid() == pid && record.phase() == Phase::Alive;
        let number = self.table.records().iter().position(is_main)?;
        Some((number, Untagged { family, world: proc::world()?, pid, start_ticks }))
    }

    pub fn members(&self, record: &Record) -> Vec<Member> {
        running(&self.walk(record, &self.orphans()))
    }

    pub(super) fn walk(&self, record: &Record, orphans: &Orphans) -> Vec<Stat> {
        let tree = with_descendants(self.tops(record, orphans));
        kinship::note_sessions(self.table, record, &tree);
        tree
    }

    /// Looks below the main process, so that those who have lost their tag are known when it has gone.
    pub fn get_to_know(&self, record: &Record) {
        self.walk(record, &Orphans::new());
    }

    /// Does the keeper's part once it has died, as far as one who is not the parent can: exit statuses are lost.
    pub fn stand_in_for_keeper(&self) {
        let tagged = |record: &Record| proc::tag(record.pid()) == Some(self.table.tag_of(record));
        let is_running = |pid| proc::is_running(pid as u32);
        for record in self.table.records().iter().filter(|record| record.phase() == Phase::Alive) {
            if !(is_running(record.pid()) && tagged(record)) {
                record.end_main(Record::UNKNOWN_STATUS);
            }
        }
        super::reap::sweep(self.table, || proc::all_pids().into_iter().filter(|&pid| is_running(pid)).collect());
    }

    fn tops(&self, record: &Record, orphans: &Orphans) -> Vec<Stat> {
        let tag = self.table.tag_of(record);
        let is_ours = |stat: &Stat| stat.ppid == self.table.keeper() || proc::tag(stat.pid) == Some(tag);
        let main = proc::stat(record.pid()).filter(|_| record.phase() == Phase::Alive);
        let orphans =
            orphans.get(&self.table.number_of(record)).into_iter().flatten().filter_map(|&pid| proc::stat(pid));
        let still_belongs =
            |stat: &Stat| kinship::record_of_top(self.table, stat.pid).is_some_and(|its| std::ptr::eq(its, record));
        main.into_iter().chain(orphans.filter(still_belongs)).filter(is_ours).collect()
    }

    pub(super) fn orphans(&self) -> Arc<Orphans> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().unwrap();
        if let Some((_, orphans)) = latest.as_ref().filter(|(taken, _)| *taken >= asked) {
            return orphans.clone();
        }
        let taken = Instant::now();
        let candidates = match self.table.keeper_is_alive() {
            true => proc::children(self.table.keeper(), 1).unwrap_or_default(),
            false => proc::all_pids(),
        };
        let own_pid = std::process::id() as i32;
        let orphans =
            Arc::new(find_orphans(self.table, candidates.into_iter().filter(|&pid| pid != own_pid).collect()));
        *latest = Some((taken, orphans.clone()));
        orphans
    }
}

/// Asks whatever `find` returns to end, and kills it after `patience`. Returns those that outlived even that.
pub fn end_all(patience: Duration, find: impl Fn() -> Vec<Member>) -> Vec<Member> {
    const KILL_PATIENCE: Duration = Duration::from_secs(5);
    let began = Instant::now();
    let mut asked: HashSet<Member> = HashSet::new();
    loop {
        // One that was found through its parent must not escape when that has gone.
        let known: HashSet<Member> = find().into_iter().chain(asked.iter().copied()).collect();
        let members = running_members(known.into_iter().filter_map(Member::stat).collect());
        if members.is_empty() || began.elapsed() > patience + KILL_PATIENCE {
            return members;
        }
        for member in members {
            if began.elapsed() >= patience {
                member.signal(&[libc::SIGKILL]);
            } else if asked.insert(member) {
                member.signal(&[libc::SIGTERM, libc::SIGCONT]);
            }
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
