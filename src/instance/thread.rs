//! The thread that answers for one instance. It sleeps on its record's bell, which the keeper rings
//! for an exit and the supervisor for an order, so a restart waits for no other thread.

use super::launch::Recipe;
use super::machine::{self, Effect, Input};
use super::now;
use crate::logs::{Capture, Logs, Outlet};
use crate::os::spawn::Spawner;
use crate::os::table::{Phase, Record, Table};
use crate::os::tree::{Member, Trees};
use crate::os::{self, memory};
use crate::plan::{App, Scope, Signal, Stdin};
use crate::report::{Happening, Life, State, Termination, Timestamp, UnitId};
use nix::libc;
use std::collections::{HashSet, VecDeque};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What every instance's thread uses.
pub struct Surroundings {
    pub table: &'static Table,
    pub spawner: Spawner,
    pub trees: Trees,
    pub logs: Logs,
    pub report: Box<dyn Fn(Report) + Send + Sync>,
}

pub struct Report {
    pub unit: UnitId,
    pub life: Life,
    /// Each with the output of the run that it is about.
    pub happenings: Vec<(Timestamp, Happening, Option<Arc<Capture>>)>,
}

#[derive(Clone)]
pub struct Start {
    pub unit: UnitId,
    pub index: u32,
    pub app: Arc<App>,
    pub life: Life,
    pub record: &'static Record,
    pub outlet: Arc<Outlet>,
    /// The output of a run that is taken over.
    pub capture: Option<Arc<Capture>>,
}

enum Order {
    Stop(Box<str>),
    Kill(Box<str>),
    Update(Arc<App>),
}

/// The bell does the waking, and a channel would cost each instance half a kilobyte.
type Orders = Arc<Mutex<VecDeque<Order>>>;

pub struct Handle {
    orders: Orders,
    record: &'static Record,
}

impl Handle {
    pub fn spawn(surroundings: &'static Surroundings, start: Start) -> io::Result<Self> {
        let inbox = Orders::default();
        let handle = Self { orders: inbox.clone(), record: start.record };
        let name = format!("{}.{}", start.app.name, start.index);
        let instance = Box::new(Instance {
            recipe: Recipe::new(&start.app, start.index),
            surroundings,
            start,
            inbox,
            asked_to_stop: HashSet::new(),
            untold: Vec::new(),
        });
        std::thread::Builder::new().name(name).stack_size(memory::SMALL_STACK).spawn(move || instance.run())?;
        Ok(handle)
    }

    pub fn stop(&self, reason: &str) {
        self.send(Order::Stop(reason.into()));
    }

    pub fn kill(&self, reason: &str) {
        self.send(Order::Kill(reason.into()));
    }

    pub fn update(&self, app: Arc<App>) {
        self.send(Order::Update(app));
    }

    fn send(&self, order: Order) {
        self.orders.lock().unwrap().push_back(order);
        self.record.ring();
    }
}

struct Instance {
    surroundings: &'static Surroundings,
    start: Start,
    recipe: Recipe,
    inbox: Orders,
    /// A second `stop_signal` makes many programs quit without cleaning up.
    asked_to_stop: HashSet<i32>,
    untold: Vec<(Timestamp, Happening, Option<Arc<Capture>>)>,
}

impl Instance {
    fn run(mut self: Box<Self>) {
        let record = self.start.record;
        self.catch_up();
        loop {
            let rings = record.rings();
            let timeout = self.work();
            if self.start.life.is_over() {
                return;
            }
            if timeout.is_none() {
                memory::trim_stack();
            }
            record.wait(rings, timeout);
        }
    }

    /// The last supervisor may have launched without living to write it down.
    #[inline(never)]
    fn catch_up(&mut self) {
        let Start { record, life, .. } = &mut self.start;
        let pid = record.pid();
        if record.phase() != Phase::Gone && life.run().is_none_or(|run| run.pid != pid) {
            life.state = State::Backoff { until: now().moment };
            self.feed(Input::Launched { pid });
        }
        if let Some(reason) = self.start.life.stop_reason.clone() {
            self.feed(Input::Stop { reason });
        }
    }

    /// Acts on all that is due, and returns how long to sleep.
    #[inline(never)]
    fn work(&mut self) -> Option<Duration> {
        let mut changed = !self.untold.is_empty();
        while let Some(input) = self.next_input() {
            self.feed(input);
            changed = true;
            // A loop of launches that fail at once must still be seen.
            if self.untold.len() > 8 {
                self.report();
            }
        }
        if changed {
            self.report();
        }
        machine::deadline(&self.start.life, &self.start.app).map(|deadline| deadline.since(now().moment))
    }

    fn report(&mut self) {
        let happenings = std::mem::take(&mut self.untold);
        (self.surroundings.report)(Report { unit: self.start.unit, life: self.start.life.clone(), happenings });
    }

    fn next_input(&mut self) -> Option<Input> {
        let Start { record, life, app, .. } = &mut self.start;
        if life.is_over() {
            return None;
        }
        let from_tree = life.run().and_then(|run| match (record.phase(), run.main_end) {
            (phase @ (Phase::Gone | Phase::Lingering), None) => {
                Some(Input::MainEnded { termination: termination(record), leftovers: phase == Phase::Lingering })
            }
            (Phase::Gone, Some(_)) => Some(Input::TreeGone),
            (Phase::Alive | Phase::Reaped, _) | (Phase::Lingering, Some(_)) => None,
        });
        let from_order = || match self.inbox.lock().unwrap().pop_front()? {
            Order::Stop(reason) => Some(Input::Stop { reason: reason.into() }),
            Order::Kill(reason) => Some(Input::Kill { reason: reason.into() }),
            Order::Update(update) => {
                *app = update;
                Some(Input::PolicyChanged)
            }
        };
        let input = from_tree.or_else(from_order);
        input
            .or_else(|| machine::deadline(life, app).filter(|&deadline| deadline <= now().moment).map(|_| Input::Timer))
    }

    fn feed(&mut self, input: Input) {
        let now = now();
        for effect in machine::step(&mut self.start.life, input, &self.start.app, now, fastrand::f64()) {
            match effect {
                Effect::Launch => {
                    let outcome = self.launch().map_or_else(Input::LaunchFailed, |pid| Input::Launched { pid });
                    self.feed(outcome);
                }
                Effect::AskToStop(scope) => self.ask_to_stop(scope),
                Effect::KillTree => self.signal(Scope::Tree, &[libc::SIGKILL], |_| true),
                Effect::Tell(happening) => self.untold.push((now.wall, happening, self.start.capture.clone())),
            }
        }
    }

    fn launch(&mut self) -> Result<i32, String> {
        let Surroundings { spawner, logs, .. } = self.surroundings;
        let Start { unit, app, record, outlet, capture, .. } = &mut self.start;
        self.asked_to_stop = HashSet::new();
        *capture = None;
        if let Some(obstacle) = &app.launch.obstacle {
            return Err(obstacle.clone());
        }
        let no_pipe = |error| format!("cannot make its pipes: {}", os::describe(&error));
        let owner = app.launch.account.as_ref().map(|account| account.uid);
        let pipes = logs.pipes(*unit, owner).map_err(no_pipe)?;
        let stdin =
            (app.launch.stdin == Stdin::Open).then(os::descriptors::endless_pipe).transpose().map_err(no_pipe)?;
        let stdin = stdin.as_ref().map_or(spawner.null(), AsFd::as_fd);
        let pid = self.recipe.spawn(spawner, record, app, &[stdin, pipes.stdout(), pipes.stderr()])?;
        *capture = Some(logs.attach(outlet, pipes.into_readers()));
        Ok(pid)
    }

    fn ask_to_stop(&mut self, scope: Scope) {
        let mut asked = std::mem::take(&mut self.asked_to_stop);
        // A frozen process would not act on the signal.
        self.signal(scope, &[self.start.app.stop.signal.number(), libc::SIGCONT], |pid| asked.insert(pid));
        self.asked_to_stop = asked;
    }

    fn signal(&self, scope: Scope, signals: &[i32], mut include: impl FnMut(i32) -> bool) {
        let (trees, record) = (&self.surroundings.trees, self.start.record);
        // The whole tree is listed first: once a parent dies, its children are harder to find.
        let mut others: Vec<Member> = if scope == Scope::Tree { trees.members(record) } else { Vec::new() };
        if record.phase() == Phase::Alive && include(record.pid()) {
            others.retain(|member| member.pid() != record.pid());
            trees.signal_main(record, signals);
        }
        others.into_iter().filter(|member| include(member.pid())).for_each(|member| member.signal(signals));
    }
}

fn termination(record: &Record) -> Termination {
    let status = record.exit_status();
    let by_signal = status.signal().and_then(Signal::from_number).map(Termination::Signal);
    by_signal.or(status.code().map(|code| Termination::Code(code as u8))).unwrap_or(Termination::Unknown)
}
