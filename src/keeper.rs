//! The process that the user starts. It reaps, passes signals on and keeps a supervisor running,
//! and does nothing else, so that there is little in it to fail. It never prints: that could block.

use crate::os::descriptors::{self, Inheritance};
use crate::os::reap::{self, Reaper};
use crate::os::succession::{self, RESUME_VARIABLE, Supervisor};
use crate::os::systemd::Herald;
use crate::os::table::{Family, Table};
use crate::os::{memory, peek, signals, tree};
use crate::store::Lock;
use nix::sys::signal::{SigSet, Signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A supervisor that lasts this long was not failing from the start.
const GOOD_RUN: Duration = Duration::from_secs(1);
/// A `KILL` comes from outside, and says less about the supervisor.
const GOOD_RUN_BEFORE_KILL: Duration = Duration::from_millis(50);
/// So many early deaths in a row are replaced at once.
const FREE_CRASHES: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(5);
const STRAY_PATIENCE: Duration = Duration::from_secs(2);

pub struct Keeper {
    table: &'static Table,
    estate: Estate,
    supervisor: Option<Supervisor>,
    reaper: Reaper,
    early_deaths: u32,
}

/// What the keeper knows beyond the table.
#[derive(Serialize, Deserialize)]
struct Estate {
    pid: u32,
    table_fd: i32,
    terminal: Terminal,
    /// As with `procman > >(tee log)`. Then not every child is procman's to end.
    inherited_children: bool,
    herald: Herald,
}

pub struct Parting {
    pub status: u8,
    pub left_nothing: bool,
}

impl Keeper {
    pub fn begin(lock: Option<Lock>) -> io::Result<Self> {
        signals::block_and_reset()?;
        nix::sys::prctl::set_child_subreaper(true)?;
        let (table, table_fd) = Table::create(lock.as_ref().map_or_else(Family::random, Lock::family))?;
        table.header.has_leftovers.store(lock.as_ref().is_some_and(Lock::was_abandoned), SeqCst);
        lock.into_iter().for_each(Lock::hold_for_good);
        descriptors::prepare(table)?;
        let inherited_children = !reap::own_descendants().is_empty();
        let estate = Estate {
            pid: std::process::id(),
            table_fd,
            terminal: Terminal::now(),
            inherited_children,
            herald: Herald::default(),
        };
        Ok(Self::new(table, estate))
    }

    /// `None` unless this process was a keeper before its `exec`. It comes with the options that it ran with.
    pub fn resume<T: DeserializeOwned>() -> Option<io::Result<(Self, T)>> {
        let (estate, options): (Estate, T) = serde_json::from_str(&std::env::var(RESUME_VARIABLE).ok()?).ok()?;
        (estate.pid == std::process::id()).then(|| {
            signals::block_and_reset()?;
            let table = Table::inherit(estate.table_fd)?;
            descriptors::set_surviving_exec(table, false)?;
            table.header.upgrades.fetch_add(1, SeqCst);
            // The word of any exit meanwhile went with the old signal settings.
            reap::reap_all(table);
            Ok((Self::new(table, estate), options))
        })
    }

    fn new(table: &'static Table, estate: Estate) -> Self {
        Self { table, estate, supervisor: None, reaper: Reaper::default(), early_deaths: 0 }
    }

    /// An upgrade goes on in `program`, with the same `options`.
    pub fn run(
        mut self,
        program: &Path,
        options: &impl Serialize,
        supervise: impl Fn(&'static Table, Inheritance) -> u8,
    ) -> Parting {
        let (table, header) = (self.table, &self.table.header);
        let status = loop {
            if let Some(status) = self.keep(&supervise) {
                break status;
            }
            // If this returns, the old program carries on.
            let _ = self.exec(program, options);
            let _ = descriptors::set_surviving_exec(table, false);
        };
        if !self.estate.inherited_children && std::process::id() != 1 {
            // Those that shed both their tag and their session, and so belong to no instance.
            tree::end_all(STRAY_PATIENCE, reap::own_descendants);
            reap::reap_all(table);
        }
        Parting { status, left_nothing: !header.has_leftovers.load(SeqCst) }
    }

    fn exec(&self, program: &Path, options: &impl Serialize) -> io::Result<()> {
        let estate = serde_json::to_string(&(&self.estate, options))?;
        descriptors::set_surviving_exec(self.table, true)?;
        Err(succession::exec_with_own_arguments(program, &estate))
    }

    /// Returns procman's exit status, or `None` when the supervisor has made way for an upgrade.
    fn keep(&mut self, supervise: &impl Fn(&'static Table, Inheritance) -> u8) -> Option<u8> {
        let (table, header) = (self.table, &self.table.header);
        let awaited = SigSet::from_iter(signals::HANDLED.into_iter().chain([Signal::SIGCHLD]));
        let mut start_at = Instant::now();
        loop {
            if self.supervisor.is_none() && Instant::now() >= start_at {
                memory::trim_heap();
                self.supervisor = succession::start_supervisor(table, |inheritance| supervise(table, inheritance)).ok();
                memory::unmap_idle_code();
                if self.supervisor.is_none() {
                    start_at = Instant::now() + self.pause_after(true);
                }
            }
            let deadline =
                self.supervisor.is_none().then_some(start_at).into_iter().chain(self.reaper.next_round()).min();
            match signals::wait(&awaited, deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))) {
                signal @ (Some(Signal::SIGCHLD) | None) => {
                    let Some(status) = self.reaper.reap(table, &mut self.supervisor, signal.is_some()) else {
                        continue;
                    };
                    header.crash_status.store(status.into_raw(), SeqCst);
                    if header.wants_upgrade.swap(false, SeqCst) {
                        return None;
                    }
                    if let Some(code) = status.code().filter(|_| header.finished.load(SeqCst)) {
                        return Some(code as u8);
                    }
                    start_at = Instant::now() + self.pause_after(is_early(status, start_at.elapsed()));
                    if self.early_deaths > FREE_CRASHES * 2 && header.stop_requests.load(SeqCst) > 0 {
                        return Some(1);
                    }
                }
                Some(signals::WAKE) => {
                    peek::run_errand(table);
                    self.estate.herald.pass_on(table);
                }
                Some(signal) => self.pass_on(signal),
            }
        }
    }

    fn pause_after(&mut self, is_early: bool) -> Duration {
        self.early_deaths = if is_early { self.early_deaths + 1 } else { 0 };
        match self.early_deaths.checked_sub(FREE_CRASHES + 1) {
            Some(doublings) => (Duration::from_millis(10) * (1 << doublings.min(16))).min(MAX_PAUSE),
            None => Duration::ZERO,
        }
    }

    /// Requests go into the header, so that they outlive a supervisor that dies before it acts.
    fn pass_on(&self, signal: Signal) {
        let header = &self.table.header;
        match signal {
            Signal::SIGINT => drop(header.stop_requests.fetch_add(1, SeqCst)),
            Signal::SIGHUP if !self.estate.terminal.is_lost() => drop(header.reloads_asked.fetch_add(1, SeqCst)),
            Signal::SIGTERM | Signal::SIGQUIT | Signal::SIGHUP => drop(header.stop_requests.fetch_max(1, SeqCst)),
            _ => {}
        }
        if let Some(supervisor) = &self.supervisor {
            supervisor.signal(if signal == Signal::SIGUSR1 { signal } else { signals::WAKE });
        }
    }
}

fn is_early(status: ExitStatus, run: Duration) -> bool {
    run < if status.signal() == Some(Signal::SIGKILL as i32) { GOOD_RUN_BEFORE_KILL } else { GOOD_RUN }
}

/// What standard output is connected to.
#[derive(PartialEq, PartialOrd, Serialize, Deserialize)]
enum Terminal {
    None,
    Other,
    Controlling,
}

impl Terminal {
    fn now() -> Self {
        match (io::stdout().is_terminal(), nix::unistd::tcgetpgrp(io::stdout())) {
            (false, _) => Self::None,
            (true, Err(_)) => Self::Other,
            (true, Ok(_)) => Self::Controlling,
        }
    }

    fn is_lost(&self) -> bool {
        Self::now() < *self
    }
}
