//! The threads that move output. One waits for any pipe; before it writes, which may block, it
//! makes sure that another is waiting. Spare threads end when the output does.

use super::capture::{Capture, LineListener};
use super::file::{Target, Terms};
use super::format::{Stream, colour_is_wanted};
use super::outlet::{Defaults, Destination, Leg, Outlet, Route};
use super::sink::{Job, Sink};
use super::source::{Buffers, Flow, GATHER_TIME, Source};
use crate::os::descriptors::{Inheritance, Kept, Role, as_file, output_pipe};
use crate::os::table::Table;
use crate::plan::{App, LogFormat, Rotation};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

const TIMER: u64 = 0;
const CHORE: u64 = 1;
/// How long a thread keeps its buffers after its last work.
const LINGER_MILLISECONDS: u16 = 300;
/// A crash loop behind a stuck log must not use up descriptors.
const MAX_PIPES_PER_INSTANCE: u32 = 16;

#[derive(Clone, Copy)]
pub struct Logs(&'static Pump);

struct Pump {
    table: &'static Table,
    defaults: Defaults,
    epoll: Epoll,
    timer: TimerFd,
    /// Counts `chores`.
    chore_count: EventFd,
    chores: Mutex<VecDeque<(Arc<Sink>, Job)>>,
    due: Mutex<BTreeSet<(Instant, u64)>>,
    sources: Mutex<HashMap<u64, Arc<Source>>>,
    sinks: Mutex<HashMap<Target, Weak<Sink>>>,
    last_terms: Mutex<Option<Arc<Terms>>>,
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
    colour: bool,
}

/// A run's two pipes, before the child has them.
pub struct Pipes {
    readers: [Kept; 2],
    writers: [OwnedFd; 2],
}

impl Pipes {
    pub fn stdout(&self) -> BorrowedFd<'_> {
        self.writers[0].as_fd()
    }

    pub fn stderr(&self) -> BorrowedFd<'_> {
        self.writers[1].as_fd()
    }

    pub fn into_readers(self) -> impl Iterator<Item = (Stream, Kept)> {
        [Stream::Stdout, Stream::Stderr].into_iter().zip(self.readers)
    }
}

impl Logs {
    pub fn start(table: &'static Table, defaults: Defaults, inheritance: &mut Inheritance) -> io::Result<Self> {
        let read_line = |(pipe, file): (u32, Kept)| {
            Some((pipe, std::fs::read(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())).ok()?))
        };
        let pump: &'static Pump = Box::leak(Box::new(Pump {
            table,
            defaults,
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            timer: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?,
            chore_count: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_SEMAPHORE)?,
            chores: Mutex::default(),
            due: Mutex::default(),
            sources: Mutex::default(),
            sinks: Mutex::default(),
            last_terms: Mutex::default(),
            next_token: (CHORE + 1).into(),
            waiting_threads: 0.into(),
            unfinished_jobs: 0.into(),
            finished_jobs: 0.into(),
            is_closing: false.into(),
            is_freezing: false.into(),
            unfinished_lines: Mutex::new(
                inheritance.take_all(Role::Unfinished).into_iter().filter_map(read_line).collect(),
            ),
            colour: colour_is_wanted(&io::stdout()),
        }));
        pump.epoll.add(&pump.timer, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, TIMER))?;
        pump.epoll.add(&pump.chore_count, EpollEvent::new(EpollFlags::EPOLLIN, CHORE))?;
        pump.add_thread()?;
        Ok(Self(pump))
    }

    pub fn outlet(&self, app: &App, index: u32, number: u32) -> Arc<Outlet> {
        Arc::new(Outlet::new(&app.name, index, number, self.routes(app, index)))
    }

    /// For output that belongs in no log, nor to any app.
    pub fn nowhere(&self) -> Arc<Outlet> {
        Arc::new(Outlet::new(
            "",
            0,
            u32::MAX,
            self.own_routes(Target::named("/dev/null"), Rotation { max_size: None, keep: 0 }),
        ))
    }

    pub fn reroute(&self, outlet: &Outlet, app: &App) {
        outlet.set_routes(self.routes(app, outlet.index()));
    }

    /// A pipe for procman's own lines, so that writing one never blocks. A full pipe drops them.
    pub fn own_pipe(&self, target: Target, rotation: Rotation) -> io::Result<(std::fs::File, Arc<Outlet>)> {
        use nix::fcntl::{FcntlArg, OFlag, fcntl};
        let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let _ = fcntl(&reader, FcntlArg::F_SETPIPE_SZ(1 << 20));
        let outlet = Arc::new(Outlet::new("", 0, 0, self.own_routes(target, rotation)));
        self.0.watch(Box::new(reader), Stream::Stdout, outlet.clone(), None)?;
        Ok((writer.into(), outlet))
    }

    pub fn redirect_own(&self, outlet: &Outlet, target: Target, rotation: Rotation) {
        outlet.set_routes(self.own_routes(target, rotation));
    }

    fn own_routes(&self, target: Target, rotation: Rotation) -> [Route; 2] {
        let route =
            self.0.route(vec![Destination { target, format: LogFormat::Raw, terms: Terms::own(rotation).into() }]);
        [route.clone(), route]
    }

    pub fn defaults(&self) -> &'static Defaults {
        &self.0.defaults
    }

    /// `owner` may open them again, as a program that logs to `/dev/stdout` does.
    pub fn pipes(&self, unit: u32, owner: Option<u32>) -> io::Result<Pipes> {
        let [(out, out_writer), (err, err_writer)] = [output_pipe()?, output_pipe()?];
        for pipe in [&out, &err].into_iter().filter(|_| owner.is_some()) {
            // Without CAP_CHOWN the app still has its descriptors.
            let _ = std::os::unix::fs::fchown(pipe, owner, None);
        }
        let keep = |fd, role| Kept::new(self.0.table, fd, role, unit);
        Ok(Pipes { readers: [keep(out, Role::Stdout), keep(err, Role::Stderr)], writers: [out_writer, err_writer] })
    }

    pub fn attach(
        &self,
        outlet: &Arc<Outlet>,
        readers: impl Iterator<Item = (Stream, Kept)>,
        listener: Option<LineListener>,
    ) -> Arc<Capture> {
        let capture = Arc::new(Capture::new(listener));
        if outlet.open_pipes.load(SeqCst) >= MAX_PIPES_PER_INSTANCE {
            self.0.discard_ended_pipes(outlet);
        }
        for (stream, reader) in readers {
            reader.set_detail(outlet.address());
            if let Err(error) = self.0.watch(Box::new(reader), stream, outlet.clone(), Some(capture.clone())) {
                log::error!("cannot watch an app's output: {}", crate::os::describe(&error));
            }
        }
        capture
    }

    pub fn reopen(&self) {
        let sinks: Vec<_> = self.0.sinks.lock().unwrap().values().filter_map(Weak::upgrade).collect();
        for sink in sinks {
            sink.mark_for_reopening();
            self.0.add_chore(sink, Job::Open);
        }
    }

    /// Writes out all that is in the pipes. It gives up on destinations that take nothing for `patience`.
    pub fn flush(&self, patience: Duration) {
        let pump = self.0;
        pump.is_closing.store(true, SeqCst);
        let sources: Vec<_> = pump.sources.lock().unwrap().values().cloned().collect();
        for source in sources {
            pump.add_chore(source.outlet.route(source.stream)[0].sink.clone(), Job::Read(source));
        }
        self.wait_for_jobs(patience);
    }

    /// For an upgrade: stops reading, finishes what was read, and leaves unfinished lines to the next supervisor.
    pub fn freeze(&self, patience: Duration) {
        self.0.is_freezing.store(true, SeqCst);
        self.wait_for_jobs(patience);
        for source in self.0.sources.lock().unwrap().values() {
            let Some(line) = source.take_unfinished().filter(|line| !line.is_empty()) else { continue };
            let Ok(file) = memfd_create(c"procman-line", MFdFlags::MFD_CLOEXEC) else { continue };
            let _ = as_file(file.as_fd(), |mut file| file.write_all(&line));
            std::mem::forget(Kept::new(self.0.table, file, Role::Unfinished, source.pipe.as_fd().as_raw_fd() as u32));
        }
    }

    /// At a takeover, once every pipe is attached: their descriptors' numbers will be used again.
    pub fn forget_unclaimed_lines(&self) {
        *self.0.unfinished_lines.lock().unwrap() = HashMap::new();
    }

    fn wait_for_jobs(&self, patience: Duration) {
        let pump = self.0;
        let mut progress = (pump.finished_jobs.load(SeqCst), Instant::now());
        while pump.unfinished_jobs.load(SeqCst) > 0 && progress.1.elapsed() < patience {
            std::thread::sleep(Duration::from_micros(100));
            let finished = pump.finished_jobs.load(SeqCst);
            if finished != progress.0 {
                progress = (finished, Instant::now());
            }
        }
    }

    fn routes(&self, app: &App, index: u32) -> [Route; 2] {
        let route = |stream| self.0.route(self.0.defaults.destinations(app, index, stream));
        let stdout = route(Stream::Stdout);
        let stderr = if app.logs.stderr.is_some() { route(Stream::Stderr) } else { stdout.clone() };
        [stdout, stderr]
    }
}

impl Pump {
    fn route(&self, destinations: Vec<Destination>) -> Route {
        let leg = |Destination { target, format, terms }| {
            let is_coloured = self.colour && target == Target::Stdout;
            Leg { sink: self.sink(target, terms), format, is_coloured }
        };
        destinations.into_iter().map(leg).collect()
    }

    fn sink(&self, target: Target, terms: Arc<Terms>) -> Arc<Sink> {
        let mut sinks = self.sinks.lock().unwrap();
        // Most apps have the same, and each copy would cost memory.
        let terms = match &mut *self.last_terms.lock().unwrap() {
            Some(last) if *last == terms => last.clone(),
            last => last.insert(terms).clone(),
        };
        if let Some(sink) = sinks.get(&target).and_then(Weak::upgrade) {
            sink.set_terms(terms);
            return sink;
        }
        if sinks.len() == sinks.capacity() {
            sinks.retain(|_, sink| sink.strong_count() > 0);
        }
        // A path that the user named should exist, or be reported, before there is output.
        let is_named = !terms.is_private;
        let sink = Arc::new(Sink::new(target.clone(), terms));
        sinks.insert(target, Arc::downgrade(&sink));
        if is_named {
            self.add_chore(sink.clone(), Job::Open);
        }
        sink
    }

    fn watch(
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
        let added = self.epoll.add(source.pipe.as_fd(), readable_once(token));
        if needs_timer {
            self.job_for(source.clone()).into_iter().for_each(|job| self.hand_over(job));
        }
        Ok(added.inspect_err(|_| self.forget(&source))?)
    }

    fn forget(&self, source: &Source) {
        // Closing would not be enough while a child that is being made holds a copy.
        let _ = self.epoll.delete(source.pipe.as_fd());
        self.sources.lock().unwrap().remove(&source.token);
    }

    fn discard_ended_pipes(&self, outlet: &Arc<Outlet>) {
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
    fn add_chore(&self, sink: Arc<Sink>, job: Job) {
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
        let mut buffers = None;
        loop {
            let mut events = [EpollEvent::empty()];
            let timeout = if buffers.is_some() { LINGER_MILLISECONDS.into() } else { EpollTimeout::NONE };
            match self.epoll.wait(&mut events, timeout) {
                Ok(0) if self.waiting_threads.fetch_update(SeqCst, SeqCst, |n| (n > 1).then(|| n - 1)).is_ok() => {
                    return;
                }
                Ok(0) => buffers = None,
                Ok(_) => self.dispatch(events[0].data(), buffers.get_or_insert_default()),
                Err(_) => {}
            }
        }
    }

    fn dispatch(&'static self, token: u64, buffers: &mut Buffers) {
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
                Job::Read(source) => self.read(source, &sink, is_alone, buffers),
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

    fn read(&self, source: Arc<Source>, sink: &Arc<Sink>, is_alone: bool, buffers: &mut Buffers) {
        source.is_queued.store(false, SeqCst);
        if self.is_freezing.load(SeqCst) {
            return;
        }
        let (flow, due) = source.serve(buffers, self.is_closing.load(SeqCst));
        if let Some(due) = due {
            let mut timers = self.due.lock().unwrap();
            timers.insert((due, source.token));
            self.arm_timer(&timers);
        }
        match flow {
            Flow::Ended => self.forget(&source),
            Flow::Idle => drop(self.epoll.modify(source.pipe.as_fd(), &mut readable_once(source.token))),
            Flow::Trickling | Flow::Pouring => {
                if flow == Flow::Trickling && is_alone {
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

fn readable_once(token: u64) -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, token)
}
