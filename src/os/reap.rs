//! The keeper's reaping, in an order that keeps no app waiting behind another's mass exit.

use super::crowds::{Crowds, SMALLEST_CROWD, Streak};
use super::kinship::find_orphans;
use super::proc;
use super::succession::Supervisor;
use super::table::{Phase, Record, Table};
use super::tree::{self, Member};
use nix::libc;
use std::collections::{BTreeMap, VecDeque};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A round takes so many children as the kernel offers them, oldest first, before it looks at whose they are.
const UNSORTED_MAINS: usize = 4;
const UNSORTED_ORPHANS: usize = 256;
/// While a crowd dies, each death would wake the keeper.
const BETWEEN_LOOKS: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Reaper {
    crowds: Crowds<Exit>,
    streak: Streak,
    /// Ended children may be waiting, of whom no signal will tell.
    has_more: bool,
}

/// A main process in a crowd.
struct Exit {
    record: usize,
    pid: i32,
    /// Nothing of its tree outlived it. Orphans are listed once for a whole crowd, as that costs time for each child.
    was_alone: bool,
}

impl Reaper {
    pub fn next_round(&self) -> Option<Instant> {
        self.has_more.then(Instant::now).or(self.crowds.deadline())
    }

    /// Reaps children that have ended, and tells the records. Returns the supervisor's status if it was one.
    pub fn reap(&mut self, table: &Table, supervisor: &mut Option<Supervisor>, has_signal: bool) -> Option<ExitStatus> {
        let supervisor_pid = supervisor.as_ref().map(Supervisor::pid);
        let others = || own_children().into_iter().filter(|&pid| Some(pid) != supervisor_pid).collect();
        let mut supervisor_status = None;
        let mut collect = |child: Ended| {
            if supervisor.take_if(|supervisor| supervisor.pid() == child.pid).is_some() {
                supervisor_status = Some(ExitStatus::from_raw(child.status));
            }
            child.collect(table)
        };
        let (now, is_stopping) = (Instant::now(), table.header.stop_requests.load(SeqCst) > 0);
        if is_stopping {
            self.crowds = Crowds::default();
        }
        let takes_any = std::mem::take(&mut self.has_more) || self.crowds.deadline().is_none();
        let is_done = takes_any && collect_oldest(|child| collect(child).inspect(|&app| self.streak.extend(app, now)));
        if let Some(app) = self.streak.take_rush().filter(|_| !is_stopping) {
            self.crowds.expect(app, alive(table).filter(|record| table.app_of(record) == app).count(), now);
        }
        if is_done {
            sweep(table, others);
            return supervisor_status;
        }
        let mut needs_sweep = takes_any;
        if takes_any || has_signal {
            let mains = self.sort_out_crowds(table, is_stopping).into_iter();
            let supervisor = supervisor_pid.and_then(|pid| Ended::peek(Some(pid)));
            needs_sweep |= mains.chain(ended_leftovers(table, others)).chain(supervisor).map(collect).count() > 0;
        }
        let (shares, has_finished_one) = self.crowds.take_shares(Instant::now(), |app| exits_of(table, app, others));
        shares.iter().for_each(|exit| exit.collect(table));
        self.has_more = has_finished_one || self.crowds.deadline().is_none();
        if needs_sweep || shares.iter().any(|exit| !exit.was_alone) {
            sweep(table, others);
        } else if shares.is_empty() && !self.has_more {
            std::thread::sleep(BETWEEN_LOOKS);
        }
        supervisor_status
    }

    /// Returns the main processes that have ended and are of no crowd.
    fn sort_out_crowds(&mut self, table: &Table, is_stopping: bool) -> Vec<Ended> {
        let most = if is_stopping { usize::MAX } else { SMALLEST_CROWD };
        let mut by_app: BTreeMap<u32, (usize, Vec<Ended>)> = BTreeMap::new();
        for record in alive(table).filter(|record| !self.crowds.contains(table.app_of(record))) {
            let (instances, ended) = by_app.entry(table.app_of(record)).or_default();
            *instances += 1;
            if ended.len() < most {
                ended.extend(Ended::peek(Some(record.pid())));
            }
        }
        for (app, (instances, _)) in by_app.extract_if(.., |_, (_, ended)| ended.len() == most) {
            self.crowds.add(app, instances, Instant::now());
        }
        by_app.into_values().flat_map(|(_, ended)| ended).collect()
    }
}

impl Exit {
    /// Unless a round that took the oldest children has done so.
    fn collect(&self, table: &Table) {
        let record = &table.records()[self.record];
        let is_waiting = record.phase() == Phase::Alive && record.pid() == self.pid;
        if is_waiting && Ended::peek(Some(self.pid)).and_then(|child| child.collect(table)).is_some() && self.was_alone
        {
            settle(record, Phase::Gone);
        }
    }
}

fn alive(table: &Table) -> impl Iterator<Item = &Record> {
    table.records().iter().filter(|record| record.phase() == Phase::Alive)
}

fn exits_of(table: &Table, app: u32, candidates: impl FnOnce() -> Vec<i32>) -> VecDeque<Exit> {
    let ended = |record| Some((table.number_of(record), Ended::peek(Some(Record::pid(record)))?.pid));
    let ended: Vec<_> = alive(table).filter(|record| table.app_of(record) == app).filter_map(ended).collect();
    // Only now, since a process hands its children to the keeper as it ends.
    let orphans = find_orphans(table, candidates());
    ended.into_iter().map(|(record, pid)| Exit { record, pid, was_alone: !orphans.contains_key(&record) }).collect()
}

/// For when there is no supervisor, and so nothing to leave time for.
pub fn reap_all(table: &Table) {
    while !collect_oldest(|child| child.collect(table)) {}
    sweep(table, own_children);
}

/// Returns whether none is left.
fn collect_oldest(mut collect: impl FnMut(Ended) -> Option<u32>) -> bool {
    let (mut mains, mut orphans) = (0, 0);
    while mains < UNSORTED_MAINS && orphans < UNSORTED_ORPHANS {
        let Some(child) = Ended::peek(None) else { return true };
        *if collect(child).is_some() { &mut mains } else { &mut orphans } += 1;
    }
    false
}

/// Those that outlived a main process, which has had its turn.
fn ended_leftovers(table: &Table, candidates: impl FnOnce() -> Vec<i32>) -> Vec<Ended> {
    let lingers = |record: &Record| record.phase() == Phase::Lingering;
    if !table.records().iter().any(lingers) {
        return Vec::new();
    }
    let orphans = find_orphans(table, candidates()).into_iter();
    let leftovers = orphans.filter(|&(number, _)| table.records().get(number).is_some_and(lingers));
    leftovers.flat_map(|(_, pids)| pids).filter_map(|pid| Ended::peek(Some(pid))).collect()
}

/// Decides, for each record whose main process has ended, whether its tree is gone.
pub(super) fn sweep(table: &Table, candidates: impl FnOnce() -> Vec<i32>) {
    let ended = || table.records().iter().filter(|record| matches!(record.phase(), Phase::Reaped | Phase::Lingering));
    if ended().next().is_none() {
        return;
    }
    let orphans = find_orphans(table, candidates());
    for record in ended() {
        let phase = if orphans.contains_key(&table.number_of(record)) { Phase::Lingering } else { Phase::Gone };
        settle(record, phase);
    }
}

fn settle(record: &Record, phase: Phase) {
    if phase != record.phase() {
        record.set_phase(phase);
        record.bell.ring();
    }
}

fn own_children() -> Vec<i32> {
    proc::children(std::process::id() as i32, 1).unwrap_or_default()
}

/// The keeper's running children, and all below them.
pub fn own_descendants() -> Vec<Member> {
    tree::running_members(own_children().into_iter().filter_map(proc::stat).collect())
}

/// A child that is waiting to be reaped.
struct Ended {
    pid: i32,
    status: i32,
}

impl Ended {
    /// The `wanted` child, or else any. nix's `waitid` cannot report a real-time signal.
    fn peek(wanted: Option<i32>) -> Option<Self> {
        let (kind, id) = wanted.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid as u32));
        // SAFETY: zero is a valid siginfo, and after `waitid` it is a SIGCHLD one or still zero.
        let (code, pid, status) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(kind, id, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL);
            (info.si_code, info.si_pid(), info.si_status())
        };
        (pid != 0).then_some(Self { pid, status: if code == libc::CLD_EXITED { status << 8 } else { status } })
    }

    /// Returns its app if it was a main process. Its record hears of it before the pid is free to be used again.
    fn collect(self, table: &Table) -> Option<u32> {
        let is_main = |record: &&Record| record.pid() == self.pid && record.phase() == Phase::Alive;
        let record = table.records().iter().find(is_main);
        let app = record.map(|record| table.app_of(record));
        record.inspect(|record| record.end_main(self.status));
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL) };
        app
    }
}
