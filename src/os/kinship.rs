//! Which record a process belongs to, once its parent no longer tells.
//!
//! The tag in `RLIMIT_LOCKS` settles it for most. But `su -c` resets that through `pam_limits` and starts a session, so
//! there are two more signs: the timer slack, which only `CAP_SYS_NICE` may read, and the sessions seen in a tree.

use super::proc;
use super::table::{Phase, Record, Table};
use nix::sys::prctl::get_timerslack;
use procfs_core::process::Stat;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;

/// In nanoseconds. A tree's is one more for each record number, which is too little to matter to a timer.
static OWN_SLACK: LazyLock<u64> = LazyLock::new(|| get_timerslack().unwrap_or_default() as u64);

/// The tops of trees other than main processes, by record number.
pub(super) type Orphans = HashMap<usize, Vec<i32>>;

/// What the first process of a tree takes on.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub tag: u64,
    pub timer_slack: u64,
}

/// Also forgets the sessions of the record's last tree.
pub(super) fn new_tree(table: &Table, record: &Record) -> Marks {
    table.sessions_of(record).iter().for_each(|session| session.store(0, SeqCst));
    Marks { tag: table.tag_of(record), timer_slack: *OWN_SLACK + 1 + table.number_of(record) as u64 }
}

/// `tree` is known to be the record's.
pub(super) fn note_sessions(table: &Table, record: &Record, tree: &[Stat]) {
    let slots = table.sessions_of(record);
    for stat in tree.iter().filter(|stat| stat.session > 0 && stat.session != record.pid()) {
        if proc::tag(stat.pid) != Some(table.tag_of(record)) {
            let fitting = slots.iter().find(|slot| [0, stat.session].contains(&slot.load(SeqCst)));
            fitting.unwrap_or(&slots[stat.session as usize % slots.len()]).store(stat.session, SeqCst);
        }
    }
}

/// For any process on the machine. One that bears no sign itself goes by its ancestors.
pub(super) fn record_of(table: &Table, pid: i32) -> Option<&Record> {
    by_tag(table, proc::tag(pid)).or_else(|| {
        let mut line = std::iter::successors(proc::stat(pid), |stat| proc::stat(stat.ppid));
        record_of_top(table, line.find(|stat| stat.ppid == table.keeper())?.pid)
    })
}

/// For a main process or an orphan. Signs other than the tag count only for a child of the keeper, which is procman's.
pub(super) fn record_of_top(table: &Table, pid: i32) -> Option<&Record> {
    let tag = proc::tag(pid);
    by_tag(table, tag).or_else(|| {
        let stat = proc::stat(pid).filter(|stat| stat.ppid == table.keeper())?;
        let by_slack = || {
            // One with another procman's tag has that one's slack too.
            let slack = tag.is_none().then(|| proc::timer_slack(pid))??;
            table.records().get(slack.checked_sub(*OWN_SLACK + 1)? as usize)
        };
        let has_seen =
            |record: &&Record| table.sessions_of(record).iter().any(|seen| seen.load(SeqCst) == stat.session);
        by_main_session(table, &stat)
            .or_else(by_slack)
            .or_else(|| in_use(table).find(has_seen).filter(|_| stat.session > 0))
    })
}

fn by_tag(table: &Table, tag: Option<u64>) -> Option<&Record> {
    table.records().get(table.family().record_of(tag?)?)
}

/// A main process's pid names its session, and stays taken while that lasts.
fn by_main_session<'a>(table: &'a Table, stat: &Stat) -> Option<&'a Record> {
    in_use(table).find(|record| record.pid() == stat.session)
}

fn in_use(table: &Table) -> impl Iterator<Item = &Record> {
    table.records().iter().filter(|record| record.phase() != Phase::Gone)
}

/// Tells which record each candidate belongs to.
pub(super) fn find_orphans(table: &Table, candidates: Vec<i32>) -> Orphans {
    let mut mains: Vec<i32> = in_use(table).filter(|record| record.phase() == Phase::Alive).map(Record::pid).collect();
    mains.sort_unstable();
    let mut orphans = Orphans::new();
    for pid in candidates.into_iter().filter(|pid| mains.binary_search(pid).is_err()) {
        if let Some(record) = record_of_top(table, pid) {
            orphans.entry(table.number_of(record)).or_default().push(pid);
        }
    }
    orphans
}
