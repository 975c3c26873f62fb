//! The threads that move output. One waits for any pipe; before it writes, which may block, it
//! makes sure that another is waiting. Spare threads end when the output does.

use super::buffers::Lender;
use super::capture::Capture;
use super::file::Target;
use super::format::Stream;
use super::outlet::Outlet;
use super::sink::{Job, Sink};
use super::source::{Flow, GATHER_TIME, Source};
use crate::os::descriptors::{Inheritance, Kept, Role, as_file};
use crate::os::table::Table;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const TIMER: u64 = 0;
const CHORE: u64 = 1;
/// How long threads and buffers are kept after the last work.
const LINGER_MILLISECONDS: u16 = 300;

pub struct Pump {
    table: &'static Table,
    epoll: Epoll,
    timer: TimerFd,
    /// Counts `chores`.
    chore_count: EventFd,
    chores: Mutex<VecDeque<(Arc<Sink>, Job)>>,
    due: Mutex<BTreeSet<(Instant, u64)>>,
    sources: Mutex<HashMap<u64, Arc<Source>>>,
    file_buffers: Lender,
    console_buffers: Lender,
    next_token: AtomicU64,
    waiting_threads: AtomicUsize,
    /// Jobs that are queued or under way, and jobs ever done.
    unfinished_jobs: AtomicUsize,
    finished_jobs: AtomicU64,
    is_closing: AtomicBool,
    /// Reading has stopped for an upgrade.
    is_freezing: AtomicBool,
    /// From before an upgrade, by the descriptor of their pipes.
    unfinished_lines: Mutex<HashMap<u32, Vec<u8>>>,
}

impl Pump {
    pub fn start(table: &'static Table, inheritance: &mut Inheritance) -> io::Result<&'static Self> {
        let read_line = |(pipe, file): (u32, Kept)| {
            Some((pipe, std::fs::read(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())).ok()?))
        };
        let pump: &'static Self = Box::leak(Box::new(Self {
            table,
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            timer: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?,
            chore_count: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_SEMAPHORE)?,
            chores: Mutex::default(),
            due: Mutex::default(),
            sources: Mutex::default(),
            file_buffers: Lender::for_files(),
            console_buffers: Lender::unlimited(),
            next_token: (CHORE + 1).into(),
            waiting_threads: 0.into(),
            unfinished_jobs: 0.into(),
            finished_jobs: 0.into(),
            is_closing: false.into(),
            is_freezing: false.into(),
            unfinished_lines: Mutex::new(
                inheritance.take_all(Role::Unfinished).into_iter().filter_map(read_line).collect(),
            ),
        }));
        pump.epoll.add(&pump.timer, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, TIMER))?;
        pump.epoll.add(&pump.chore_count, EpollEvent::new(EpollFlags::EPOLLIN, CHORE))?;
        pump.add_thread()?;
        Ok(pump)
    }

    /// Writes out all that is in the pipes. It gives up on destinations that take nothing for `patience`.
    pub fn flush(&self, patience: Duration) {
        self.is_closing.store(true, SeqCst);
        let sources: Vec<_> = self.sources.lock().unwrap().values().cloned().collect();
        for source in sources {
            self.add_chore(source.outlet.route(source.stream)[0].sink.clone(), Job::Read(source));
        }
        self.wait_for_jobs(patience);
    }

    /// For an upgrade: stops reading, finishes what was read, and leaves unfinished lines to the next supervisor.
    pub fn freeze(&self, patience: Duration) {
        self.is_freezing.store(true, SeqCst);
        self.wait_for_jobs(patience);
        for source in self.sources.lock().unwrap().values() {
            let Some(line) = source.take_unfinished().filter(|line| !line.is_empty()) else { continue };
            let Ok(file) = memfd_create(c"procman-line", MFdFlags::MFD_CLOEXEC) else { continue };
            let _ = as_file(file.as_fd(), |mut file| file.write_all(&line));
            std::mem::forget(Kept::new(self.table, file, Role::Unfinished, source.pipe.as_fd().as_raw_fd() as u32));
        }
    }

    /// At a takeover, once every pipe is attached: their descriptors' numbers will be used again.
    pub fn forget_unclaimed_lines(&self) {
        *self.unfinished_lines.lock().unwrap() = HashMap::new();
    }

    fn wait_for_jobs(&self, patience: Duration) {
        let mut progress = (self.finished_jobs.load(SeqCst), Instant::now());
        while self.unfinished_jobs.load(SeqCst) > 0 && progress.1.elapsed() < patience {
            std::thread::sleep(Duration::from_micros(100));
            let finished = self.finished_jobs.load(SeqCst);
            if finished != progress.0 {
                progress = (finished, Instant::now());
            }
        }
    }

    pub fn watch(
        &self,
        pipe: Box<dyn AsFd + Send + Sync>,
        stream: Stream,
        outlet: Arc<Outlet>,
        capture: Option<Arc<Capture>>,
    ) -> io::Result<()> {
        let token = self.next_token.fetch_add(1, SeqCst);
        let source = Arc::new(Source::new(token, pipe, stream, outlet, capture));
        let unfinished = self.unfinished_lines.lock().unwrap().remove(&(source.pipe.as_fd().as_raw_fd() as u32));
        let needs_timer = unfinished.map(|line| source.resume(line)).is_some();
        self.sources.lock().unwrap().insert(token, source.clone());
        let added = self.await_output(&source);
        if needs_timer {
            self.job_for(source.clone()).into_iter().for_each(|job| self.hand_over(job));
        }
        Ok(added.inspect_err(|_| self.forget(&source))?)
    }

    fn await_output(&self, source: &Source) -> nix::Result<()> {
        let mut event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, source.token);
        match source.is_listed.swap(true, SeqCst) {
            true => self.epoll.modify(source.pipe.as_fd(), &mut event),
            false => self.epoll.add(source.pipe.as_fd(), event),
        }
    }

    fn forget(&self, source: &Source) {
        // Closing would not be enough while a child that is being made holds a copy.
        let _ = self.epoll.delete(source.pipe.as_fd());
        self.sources.lock().unwrap().remove(&source.token);
    }

    pub fn discard_ended_pipes(&self, outlet: &Arc<Outlet>) {
        let sources = self.sources.lock().unwrap();
        let stuck: Vec<_> = sources.values().filter(|source| Arc::ptr_eq(&source.outlet, outlet)).cloned().collect();
        drop(sources);
        for source in stuck.iter().filter(|source| source.discard()) {
            let removed = outlet.route(source.stream)[0].sink.withdraw(source);
            self.unfinished_jobs.fetch_sub(removed, SeqCst);
            self.forget(source);
        }
    }

    /// For threads that must not block.
    pub fn add_chore(&self, sink: Arc<Sink>, job: Job) {
        self.unfinished_jobs.fetch_add(1, SeqCst);
        self.chores.lock().unwrap().push_back((sink, job));
        let _ = self.chore_count.write(1);
    }

    fn add_thread(&'static self) -> io::Result<()> {
        self.waiting_threads.fetch_add(1, SeqCst);
        let spawned = std::thread::Builder::new().name("logs".into()).stack_size(256 << 10).spawn(|| self.work());
        spawned.map(drop).inspect_err(|_| _ = self.waiting_threads.fetch_sub(1, SeqCst))
    }

    fn work(&'static self) {
        // A restart should not wait for a CPU behind another app's flood.
        crate::os::thread::give_way();
        let mut has_worked = false;
        loop {
            let mut events = [EpollEvent::empty()];
            let timeout = if has_worked { LINGER_MILLISECONDS.into() } else { EpollTimeout::NONE };
            match self.epoll.wait(&mut events, timeout) {
                Ok(0) if self.waiting_threads.try_update(SeqCst, SeqCst, |n| (n > 1).then(|| n - 1)).is_ok() => {
                    return;
                }
                Ok(0) => {
                    has_worked = false;
                    self.file_buffers.free_spares();
                    self.console_buffers.free_spares();
                }
                Ok(_) => {
                    has_worked = true;
                    self.dispatch(events[0].data());
                }
                Err(_) => {}
            }
        }
    }

    fn dispatch(&'static self, token: u64) {
        let next = match token {
            TIMER => return self.fire_timers(),
            CHORE => self.chore_count.read().ok().and_then(|_| self.chores.lock().unwrap().pop_front()),
            _ => self.source(token).and_then(|source| self.job_for(source)),
        };
        let Some((sink, job)) = next else { return };
        if !sink.enqueue(job) {
            return;
        }
        if self.waiting_threads.fetch_sub(1, SeqCst) == 1 {
            // With no thread to spare, logs share this one until there is.
            let _ = self.add_thread();
        }
        while let Some((job, is_alone)) = sink.next_job() {
            match job {
                Job::Open => sink.open(),
                Job::Read(source) => self.read(source, &sink, is_alone),
            }
            self.finished_jobs.fetch_add(1, SeqCst);
            self.unfinished_jobs.fetch_sub(1, SeqCst);
        }
        self.waiting_threads.fetch_add(1, SeqCst);
    }

    fn source(&self, token: u64) -> Option<Arc<Source>> {
        self.sources.lock().unwrap().get(&token).cloned()
    }

    fn job_for(&self, source: Arc<Source>) -> Option<(Arc<Sink>, Job)> {
        if source.is_queued.swap(true, SeqCst) {
            return None;
        }
        self.unfinished_jobs.fetch_add(1, SeqCst);
        Some((source.outlet.route(source.stream)[0].sink.clone(), Job::Read(source)))
    }

    fn read(&self, source: Arc<Source>, sink: &Arc<Sink>, is_alone: bool) {
        source.is_queued.store(false, SeqCst);
        if self.is_freezing.load(SeqCst) {
            return;
        }
        let is_to_files =
            source.outlet.route(source.stream).iter().all(|leg| matches!(leg.sink.target, Target::Path(_)));
        let lender = if is_to_files { &self.file_buffers } else { &self.console_buffers };
        let (flow, due) = lender.lend(|buffers| source.serve(buffers, self.is_closing.load(SeqCst)));
        if let Some(due) = due {
            let mut timers = self.due.lock().unwrap();
            timers.insert((due, source.token));
            self.arm_timer(&timers);
        }
        match flow {
            Flow::Ended => self.forget(&source),
            Flow::Idle if self.await_output(&source).is_ok() => {}
            Flow::Idle | Flow::Trickling | Flow::Pouring => {
                // While a pipe is listed, each write to it pays for a call into epoll.
                if source.is_listed.swap(false, SeqCst) {
                    let _ = self.epoll.delete(source.pipe.as_fd());
                }
                if flow != Flow::Pouring && is_alone {
                    std::thread::sleep(GATHER_TIME);
                }
                match self.job_for(source) {
                    Some((next, job)) if Arc::ptr_eq(&next, sink) => drop(sink.enqueue(job)),
                    Some(rerouted) => self.hand_over(rerouted),
                    None => {}
                }
            }
        }
    }

    fn hand_over(&self, (sink, job): (Arc<Sink>, Job)) {
        self.add_chore(sink, job);
        self.unfinished_jobs.fetch_sub(1, SeqCst);
    }

    fn fire_timers(&self) {
        let mut timers = self.due.lock().unwrap();
        let later = timers.split_off(&(Instant::now(), 0));
        let fired = std::mem::replace(&mut *timers, later);
        self.arm_timer(&timers);
        drop(timers);
        for source in fired.into_iter().filter_map(|(_, token)| self.source(token)) {
            source.timer_fired();
            self.job_for(source).into_iter().for_each(|job| self.hand_over(job));
        }
    }

    fn arm_timer(&self, timers: &BTreeSet<(Instant, u64)>) {
        if let Some((first, _)) = timers.first() {
            // Zero would disarm it.
            let wait = first.saturating_duration_since(Instant::now()).max(Duration::from_micros(1));
            let _ = self.timer.set(Expiration::OneShot(wait.into()), TimerSetTimeFlags::empty());
        }
    }
}
