//! The keeper's reaping, in an order that keeps no app waiting behind another's mass exit.

use super::proc;
use super::succession::Supervisor;
use super::table::{Phase, Record, Table};
use super::tree::{self, Member};
use nix::libc;
use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A round takes so many children as the kernel offers them, oldest first, before it looks at whose they are.
const UNSORTED_MAINS: usize = 4;
const UNSORTED_ORPHANS: usize = 256;
/// An app with this many exits waiting is a crowd, and gets this many in a round.
const SMALLEST_SHARE: usize = 16;
/// A round costs time for each child, so shares of a fixed size would be quadratic. This also bounds a crowd's wait.
const MOST_SHARES: usize = 64;
/// What follows from a share, such as new launches, must leave CPU time for other apps.
const BETWEEN_SHARES: Duration = Duration::from_millis(8);
/// While a crowd dies, each death would wake the keeper.
const BETWEEN_LOOKS: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Reaper {
    /// Set while ended children may be waiting, of whom no signal will tell.
    pub next_round: Option<Instant>,
}

impl Reaper {
    /// Reaps children that have ended, and tells the records. Returns the supervisor's status if it was one.
    pub fn reap(&mut self, table: &Table, supervisor: &mut Option<Supervisor>) -> Option<ExitStatus> {
        let supervisor_pid = supervisor.as_ref().map(Supervisor::pid);
        let others = || own_children().into_iter().filter(|&pid| Some(pid) != supervisor_pid).collect();
        let mut supervisor_status = None;
        let mut collect = |child: Ended| {
            if supervisor.take_if(|supervisor| supervisor.pid() == child.pid).is_some() {
                supervisor_status = Some(ExitStatus::from_raw(child.status));
            }
            child.collect(table)
        };
        let is_due = self.next_round.take_if(|moment| *moment <= Instant::now()).is_some();
        if self.next_round.is_none() && collect_oldest(&mut collect) {
            sweep(table, others);
            return supervisor_status;
        }
        let share = (table.records().len() / MOST_SHARES).max(SMALLEST_SHARE);
        let (crowds, few): (Vec<_>, Vec<_>) = ended_mains_by_app(table, share).partition(|app| app.len() == share);
        let is_paced = !crowds.is_empty() && table.header.stop_requests.load(SeqCst) == 0;
        let served = few.into_iter().chain(crowds.into_iter().filter(|_| is_due || !is_paced)).flatten();
        let supervisor = supervisor_pid.and_then(|pid| Ended::peek(Some(pid)));
        let count = served.chain(ended_leftovers(table, others)).chain(supervisor).map(collect).count();
        sweep(table, others);
        self.next_round.get_or_insert(Instant::now() + if is_paced { BETWEEN_SHARES } else { Duration::ZERO });
        if is_paced && count == 0 {
            std::thread::sleep(BETWEEN_LOOKS);
        }
        supervisor_status
    }
}

/// For when there is no supervisor, and so nothing to leave time for.
pub fn reap_all(table: &Table) {
    while !collect_oldest(|child| child.collect(table)) {}
    sweep(table, own_children);
}

/// Returns whether none is left.
fn collect_oldest(mut collect: impl FnMut(Ended) -> bool) -> bool {
    let (mut mains, mut orphans) = (0, 0);
    while mains < UNSORTED_MAINS && orphans < UNSORTED_ORPHANS {
        let Some(child) = Ended::peek(None) else { return true };
        *if collect(child) { &mut mains } else { &mut orphans } += 1;
    }
    false
}

/// At most `share` for each app.
fn ended_mains_by_app(table: &Table, share: usize) -> impl Iterator<Item = Vec<Ended>> {
    let mut by_app: BTreeMap<u32, Vec<Ended>> = BTreeMap::new();
    for record in table.records().iter().filter(|record| record.phase() == Phase::Alive) {
        let ended = by_app.entry(table.app_of(record)).or_default();
        if ended.len() < share {
            ended.extend(Ended::peek(Some(record.pid())));
        }
    }
    by_app.into_values()
}

/// Those that outlived a main process, which has had its turn.
fn ended_leftovers(table: &Table, candidates: impl FnOnce() -> Vec<i32>) -> Vec<Ended> {
    let lingers = |record: &Record| record.phase() == Phase::Lingering;
    if !table.records().iter().any(lingers) {
        return Vec::new();
    }
    let orphans = tree::find_orphans(table, candidates()).into_iter();
    let leftovers = orphans.filter(|&(number, _)| table.records().get(number).is_some_and(lingers));
    leftovers.flat_map(|(_, pids)| pids).filter_map(|pid| Ended::peek(Some(pid))).collect()
}

/// Decides, for each record whose main process has ended, whether its tree is gone.
pub(super) fn sweep(table: &Table, candidates: impl FnOnce() -> Vec<i32>) {
    let ended = || table.records().iter().filter(|record| matches!(record.phase(), Phase::Reaped | Phase::Lingering));
    if ended().next().is_none() {
        return;
    }
    let orphans = tree::find_orphans(table, candidates());
    for record in ended() {
        let phase = if orphans.contains_key(&table.number_of(record)) { Phase::Lingering } else { Phase::Gone };
        if phase != record.phase() {
            record.set_phase(phase);
            record.bell.ring();
        }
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

    /// Returns whether it was a main process. Its record hears of it before the pid is free to be used again.
    fn collect(self, table: &Table) -> bool {
        let is_main = |record: &&Record| record.pid() == self.pid && record.phase() == Phase::Alive;
        let record = table.records().iter().find(is_main).inspect(|record| record.end_main(self.status));
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL) };
        record.is_some()
    }
}
