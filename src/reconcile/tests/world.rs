//! A fleet whose instances run the real state machine, with simulated children and a fake clock.

use crate::instance::machine::{Effect, Input, deadline, step};
use crate::plan::{App, Plan, RolloutOrder, Signal};
use crate::reconcile::{Amendment, Counters, Failure, Fleet, Number, Order, Service, Told};
use crate::report::{Life, Moment, Now, Termination, UnitId};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

const TIME_TO_WORK: Duration = Duration::from_millis(400);
const TIME_TO_STOP: Duration = Duration::from_millis(200);

/// What a release does when it is launched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    Good(u8),
    Missing,
    CrashesAfter(u64),
}

pub const BUILDS: [Build; 6] = [
    Build::Good(0),
    Build::Good(1),
    Build::Good(2),
    Build::Missing,
    Build::CrashesAfter(300),
    Build::CrashesAfter(1500),
];

pub fn app(name: &str, build: Build, instances: u32, order: RolloutOrder) -> Arc<App> {
    let mut app = App { name: name.into(), instances, autostart: true, ..App::default() };
    app.launch.cwd = format!("{build:?}").into();
    app.rollout.order = order;
    Arc::new(app)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub number: Number,
    pub index: u32,
    pub app: Arc<App>,
    pub life: Life,
    end: Option<(Moment, Termination)>,
}

impl Instance {
    pub fn build(&self) -> Build {
        BUILDS.into_iter().find(|build| format!("{build:?}") == self.app.launch.cwd.as_marked()).unwrap()
    }

    fn due(&self) -> Option<Moment> {
        self.end.map(|(moment, _)| moment).into_iter().chain(deadline(&self.life, &self.app)).min()
    }

    fn wake(&mut self, now: Moment) {
        match self.end.take_if(|(moment, _)| *moment <= now) {
            Some((_, termination)) => {
                self.give(Input::MainEnded { termination, leftovers: false }, now);
                self.give(Input::TreeGone, now);
            }
            None => self.give(Input::Timer, now),
        }
    }

    fn give(&mut self, input: Input, now: Moment) {
        for effect in step(&mut self.life, input, &self.app, Now { moment: now, ..Now::default() }, 0.5) {
            match (effect, self.build()) {
                (Effect::Launch, Build::Missing) => self.give(Input::LaunchFailed("no such program".into()), now),
                (Effect::Launch, build) => {
                    if let Build::CrashesAfter(milliseconds) = build {
                        self.end = Some((now + Duration::from_millis(milliseconds), Termination::Code(1)));
                    }
                    if self.app.launch.is_job && self.end.is_none() {
                        self.end = Some((now + TIME_TO_WORK, Termination::Code(0)));
                    }
                    self.give(Input::Launched { pid: 2 }, now);
                }
                (Effect::AskToStop(_), _) => self.end = Some((now + TIME_TO_STOP, Termination::Code(0))),
                (Effect::KillTree | Effect::Tell(_), _) => {}
            }
        }
    }
}

#[derive(Default)]
pub struct World {
    pub fleet: Fleet,
    pub file: Plan,
    /// Those whose lives are not over.
    pub instances: BTreeMap<UnitId, Instance>,
    /// The app that each order was for.
    pub ordered: Vec<String>,
    pub failures: Vec<Failure>,
    /// Whether the fleet is written down and restored after each of its decisions.
    pub is_forgetful: bool,
    now: Moment,
    /// What a successor would read, and what the writer remembers of it.
    journal: BTreeMap<Number, (Option<Service>, Told)>,
    reports: VecDeque<(UnitId, Instance)>,
}

impl World {
    pub fn reload(&mut self, apps: Vec<Arc<App>>) {
        self.file.apps = apps;
        self.fleet.apply(&self.file, true);
        self.decide();
    }

    /// Crashes one of the running children, if there is any.
    pub fn crash(&mut self, choice: usize) {
        let mut running: Vec<_> = self.instances.values_mut().filter(|one| one.life.run().is_some()).collect();
        if let Some(place) = choice.checked_rem(running.len()) {
            running[place].end = Some((self.now, Termination::Signal(Signal::KILL)));
        }
    }

    /// Long enough for any rollout and its rollback.
    pub fn settle(&mut self, check: impl FnMut(&Self)) {
        self.wait(Duration::from_secs(40), check);
        assert!(self.fleet.services().all(Service::is_settled), "{:#?}", self.fleet);
    }

    /// Calls `check` after every step.
    pub fn wait(&mut self, span: Duration, mut check: impl FnMut(&Self)) {
        let end = self.now + span;
        for _ in 0..100_000 {
            check(self);
            // Instances that are due go first, so that the fleet also decides on stale reports.
            let next = self.instances.iter().filter_map(|(&unit, instance)| Some((instance.due()?, unit))).min();
            if let Some((_, unit)) = next.filter(|&(due, _)| due <= self.now) {
                self.touch(unit, Instance::wake);
            } else if let Some((unit, Instance { number, index, life, .. })) = self.reports.pop_front() {
                self.fleet.observe(number, index, unit, life);
                self.decide();
            } else if self.fleet.deadline().is_some_and(|due| due <= self.now) {
                self.decide();
            } else if self.now < end {
                self.now = next.map(|(due, _)| due).into_iter().chain(self.fleet.deadline()).fold(end, Moment::min);
            } else {
                return;
            }
        }
        panic!("it never comes to rest: {:#?}", self.fleet);
    }

    pub fn decide(&mut self) {
        let counters = self.advance();
        if self.is_forgetful {
            self.fleet = Fleet::restore(self.journal.values().filter_map(|(service, _)| service.clone()), counters);
            self.advance();
        }
    }

    fn advance(&mut self) -> Counters {
        let decisions = self.fleet.advance(self.now);
        if self.is_forgetful {
            decisions.touched.iter().for_each(|&number| self.write_down(number));
        }
        self.failures.extend(decisions.failures);
        decisions.orders.into_iter().for_each(|order| self.carry_out(order));
        decisions.counters
    }

    fn write_down(&mut self, number: Number) {
        let (earlier, mut told) = self.journal.remove(&number).unwrap_or_default();
        let Some(service) = self.fleet.service(number) else { return };
        let line = serde_json::to_string(&told.catch_up_with(service)).unwrap();
        let read = serde_json::from_str::<Amendment>(&line).unwrap().applied_to(earlier);
        assert_eq!(read.slots(), service.slots());
        self.journal.insert(number, (Some(read), told));
    }

    fn carry_out(&mut self, order: Order) {
        let (Order::Launch { unit, .. } | Order::Update { unit, .. } | Order::Stop { unit, .. }) = order;
        if let Order::Launch { number, index, app, life, .. } = order.clone() {
            assert!(self.instances.insert(unit, Instance { number, index, app, life: *life, end: None }).is_none());
        }
        self.ordered.extend(self.instances.get(&unit).map(|instance| instance.app.name.clone()));
        self.touch(unit, |instance, now| match order {
            Order::Launch { .. } => {}
            Order::Update { app, .. } => {
                assert_eq!(app.launch, instance.app.launch, "an update cannot change what runs");
                instance.app = app;
                instance.give(Input::PolicyChanged, now);
            }
            Order::Stop { reason, .. } => instance.give(Input::Stop { reason }, now),
        });
    }

    fn touch(&mut self, unit: UnitId, change: impl FnOnce(&mut Instance, Moment)) {
        let Some(instance) = self.instances.get_mut(&unit) else { return };
        let before = instance.life.clone();
        change(instance, self.now);
        if instance.life != before {
            self.reports.push_back((unit, instance.clone()));
        }
        if instance.life.is_over() {
            self.instances.remove(&unit);
        }
    }
}
