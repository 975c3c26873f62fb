//! The process that the user starts. It reaps, passes signals on and keeps a supervisor running,
//! and does nothing else, so that there is little in it to fail. It never prints: that could block.

use crate::os::descriptors::{self, Inheritance};
use crate::os::reap::{self, Supervisor};
use crate::os::systemd::Herald;
use crate::os::table::{Family, Table};
use crate::os::{memory, peek, signals, tree};
use crate::store::Lock;
use nix::sys::signal::{SigSet, Signal};
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A supervisor that lasts this long was not failing from the start.
const GOOD_RUN: Duration = Duration::from_secs(1);
/// So many early deaths in a row are replaced at once.
const FREE_CRASHES: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(5);
const STRAY_PATIENCE: Duration = Duration::from_secs(2);

/// Returns procman's exit status.
pub fn run(lock: Option<Lock>, supervise: impl Fn(&'static Table, Inheritance) -> u8) -> io::Result<u8> {
    signals::block_and_reset()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    let table = Table::create(lock.as_ref().map_or_else(Family::random, Lock::family))?;
    table.header.has_leftovers.store(lock.as_ref().is_some_and(Lock::was_abandoned), SeqCst);
    descriptors::prepare(table)?;
    // As with `procman > >(tee log)`. Then not every child is procman's to end.
    let inherited_children = !reap::own_descendants().is_empty();
    let status = Keeper { table, terminal: Terminal::now(), supervisor: None, early_deaths: 0 }.keep(supervise);
    if !inherited_children && std::process::id() != 1 {
        // Those that shed both their tag and their session, and so belong to no instance.
        tree::end_all(STRAY_PATIENCE, reap::own_descendants);
        reap::reap(table, &mut None);
    }
    if !table.header.has_leftovers.load(SeqCst) {
        lock.into_iter().for_each(Lock::release);
    }
    Ok(status)
}

struct Keeper {
    table: &'static Table,
    terminal: Terminal,
    supervisor: Option<Supervisor>,
    early_deaths: u32,
}

impl Keeper {
    fn keep(mut self, supervise: impl Fn(&'static Table, Inheritance) -> u8) -> u8 {
        let (table, header) = (self.table, &self.table.header);
        let awaited = SigSet::from_iter(signals::HANDLED.into_iter().chain([Signal::SIGCHLD]));
        let mut herald = Herald::default();
        let mut start_at = Instant::now();
        loop {
            if self.supervisor.is_none() && Instant::now() >= start_at {
                self.supervisor = reap::start_supervisor(table, |inheritance| supervise(table, inheritance)).ok();
                memory::unmap_idle_code();
                if self.supervisor.is_none() {
                    start_at = Instant::now() + self.pause_after(Duration::ZERO);
                }
            }
            let timeout = self.supervisor.is_none().then(|| start_at.saturating_duration_since(Instant::now()));
            match signals::wait(&awaited, timeout) {
                Some(Signal::SIGCHLD) => {
                    let Some(status) = reap::reap(table, &mut self.supervisor) else { continue };
                    if let Some(code) = status.code().filter(|_| header.finished.load(SeqCst)) {
                        return code as u8;
                    }
                    header.crash_status.store(status.into_raw(), SeqCst);
                    header.crashes.fetch_add(1, SeqCst);
                    start_at = Instant::now() + self.pause_after(start_at.elapsed());
                    if self.early_deaths > FREE_CRASHES && header.stop_requests.load(SeqCst) > 0 {
                        return 1;
                    }
                }
                Some(signals::WAKE) => {
                    peek::run_errand(table);
                    herald.pass_on(table);
                }
                Some(signal) => self.pass_on(signal),
                None => {}
            }
        }
    }

    fn pause_after(&mut self, run: Duration) -> Duration {
        self.early_deaths = if run < GOOD_RUN { self.early_deaths + 1 } else { 0 };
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
            Signal::SIGHUP if !self.terminal.is_lost() => header.reload_requested.store(true, SeqCst),
            Signal::SIGTERM | Signal::SIGQUIT | Signal::SIGHUP => drop(header.stop_requests.fetch_max(1, SeqCst)),
            _ => {}
        }
        if let Some(supervisor) = &self.supervisor {
            supervisor.signal(if signal == Signal::SIGUSR1 { signal } else { signals::WAKE });
        }
    }
}

/// What standard output is connected to.
#[derive(PartialEq, PartialOrd)]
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
