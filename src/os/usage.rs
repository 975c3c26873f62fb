//! The CPU time and memory of process trees.

use super::kinship::Orphans;
use super::proc;
use super::table::Record;
use super::tree::Trees;
use nix::time::ClockId;
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub cpu: Duration,
    pub resident_bytes: u64,
}

/// What a walk through a tree found. It holds until one of the processes runs, as none can fork or exit in its sleep.
struct Survey {
    /// Sorted.
    pids: Vec<i32>,
    /// Of `pids`, from before the walk. `None` if the walk found others than were expected.
    run_times: Option<Vec<Duration>>,
    cpu: Duration,
}

#[derive(Default)]
pub struct Gauge {
    /// By record number. A walk reads a file for each thread, and most trees are asleep.
    surveys: Mutex<HashMap<usize, Arc<Survey>>>,
}

impl Gauge {
    pub fn usage(&self, trees: &'static Trees, records: impl Iterator<Item = &'static Record>) -> Vec<Usage> {
        let orphans = trees.orphans();
        let measure = move |(record, last): &(&Record, Option<Arc<Survey>>)| {
            let survey = survey(trees, record, &orphans, last.as_ref());
            // The kernel takes pages from a sleeping process too.
            let usage = Usage { cpu: survey.cpu, resident_bytes: survey.pids.iter().copied().map(resident).sum() };
            (trees.table.number_of(record), survey, usage)
        };
        let with_last = |record| (record, self.surveys.lock().unwrap().get(&trees.table.number_of(record)).cloned());
        let keep = |(number, survey, usage)| {
            self.surveys.lock().unwrap().insert(number, survey);
            usage
        };
        super::helper::map_with_help(records.map(with_last).collect(), measure).into_iter().map(keep).collect()
    }
}

/// As [`Usage::resident_bytes`], but pages that its processes share count once. It reads all their page tables.
pub fn bytes_held(trees: &Trees, record: &Record) -> u64 {
    let tree = trees.walk(record, &trees.orphans());
    let pids = || tree.iter().map(|stat| stat.pid);
    let shares = pids().map(|pid| super::peek::proportional_bytes(pid).unwrap_or_else(|| resident(pid)));
    // Shares leave out the part of a library that falls to strangers.
    pids().map(resident).fold(shares.sum(), u64::max)
}

fn survey(trees: &Trees, record: &Record, orphans: &Orphans, last: Option<&Arc<Survey>>) -> Arc<Survey> {
    let main = [record.pid()];
    let tops = orphans.get(&trees.table.number_of(record)).map_or(&[][..], Vec::as_slice);
    let last = last.filter(|last| main.iter().chain(tops).all(|top| last.pids.binary_search(top).is_ok()));
    let expected = last.map_or(&main[..], |last| &last.pids);
    let run_times: Option<Vec<Duration>> = expected.iter().copied().map(run_time).collect();
    if let Some(last) = last.filter(|last| run_times.is_some() && last.run_times == run_times) {
        return last.clone();
    }
    let tree = trees.walk(record, orphans);
    let ticks: u64 = tree.iter().map(|stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64).sum();
    let mut pids: Vec<i32> = tree.iter().map(|stat| stat.pid).collect();
    pids.sort_unstable();
    Arc::new(Survey {
        run_times: run_times.filter(|_| pids == expected),
        pids,
        cpu: Duration::from_millis(ticks * 1000 / setting(SysconfVar::CLK_TCK)),
    })
}

/// To the nanosecond, for all its threads.
fn run_time(pid: i32) -> Option<Duration> {
    ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).and_then(ClockId::now).ok().map(Duration::from)
}

fn resident(pid: i32) -> u64 {
    proc::resident_pages(pid).unwrap_or_default() * setting(SysconfVar::PAGE_SIZE)
}

fn setting(name: SysconfVar) -> u64 {
    sysconf(name).ok().flatten().expect("Linux knows this setting") as u64
}
