//! The thread that answers for one instance. It sleeps on its record's bell, which the keeper rings
//! for an exit and the supervisor for an order, so a restart waits for no other thread.

use super::examiner::{Examiner, Finding, Question};
use super::launch::Recipe;
use super::listening::{Lookout, Sighting, Sought};
use super::machine::{self, Effect, Input};
use super::mailbox::{Letter, Mailbox};
use super::{equip, now, turns};
use crate::logs::{Capture, Logs, Outlet};
use crate::node::Preloads;
use crate::os::spawn::Spawner;
use crate::os::table::{Phase, Record, Table};
use crate::os::tree::{self, Member, Trees};
use crate::os::usage::Gauge;
use crate::os::{memory, thread};
use crate::plan::{App, Scope, Signal};
use crate::ports::{Notice, Stage, Tenant};
use crate::probe::Pool;
use crate::report::{Ending, Happening, Life, State, Termination, Timestamp, UnitId};
use nix::libc;
use std::collections::HashSet;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

/// The keeper takes less for any crowd, but cannot reap a child that a debugger holds.
const REAPING_PATIENCE: Duration = Duration::from_secs(3);

/// What every instance's thread uses.
pub struct Surroundings {
    pub table: &'static Table,
    pub spawner: Spawner,
    pub trees: Trees,
    pub gauge: Gauge,
    pub logs: &'static Logs,
    pub preloads: Preloads,
    pub pool: Pool,
    /// Held for reading while a thread acts, so that an upgrade can bring all to rest.
    pub activity: RwLock<()>,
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
    pub mailbox: Mailbox,
    pub tenant: Option<Tenant>,
    /// The output of a run that is taken over.
    pub capture: Option<Arc<Capture>>,
    /// It was ordered together with many others.
    pub is_of_crowd: bool,
}

pub fn spawn(surroundings: &'static Surroundings, start: Start) -> io::Result<()> {
    let mut instance = Instance {
        recipe: Recipe::new(&start.app, start.index),
        stage: stage_of(&start.life),
        surroundings,
        start,
        has_turn: false,
        lookout: None,
        examiner: None,
        asked_to_stop: HashSet::new(),
        untold: Vec::new(),
    };
    thread::spawn_small(move || instance.run())
}

pub fn stage_of(life: &Life) -> Stage {
    match (&life.stop_reason, life.ready_at()) {
        (Some(_), _) => Stage::Draining,
        (None, Some(_)) => Stage::Serving,
        (None, None) => Stage::Starting,
    }
}

struct Instance {
    surroundings: &'static Surroundings,
    start: Start,
    recipe: Recipe,
    /// As the ports know it.
    stage: Stage,
    has_turn: bool,
    lookout: Option<Box<Lookout>>,
    examiner: Option<Box<Examiner>>,
    /// A second `stop_signal` makes many programs quit without cleaning up.
    asked_to_stop: HashSet<i32>,
    untold: Vec<(Timestamp, Happening, Option<Arc<Capture>>)>,
}

impl Instance {
    fn run(&mut self) {
        thread::set_own_name(format_args!("{}.{}", self.start.app.name, self.start.index));
        let (record, activity) = (self.start.record, &self.surroundings.activity);
        self.wait_if_unreaped();
        {
            let _acting = activity.read();
            self.catch_up();
            if self.start.is_of_crowd {
                let _turns = (turns::within_app(self.start.outlet.number()), turns::in_crowd());
                self.has_turn = true;
                self.work();
                self.has_turn = false;
            }
        }
        loop {
            let rings = record.bell.rings();
            self.wait_if_unreaped();
            let acting = activity.read();
            let timeout = self.work();
            drop(acting);
            if self.start.life.is_over() {
                return;
            }
            if timeout.is_none() && self.examiner.is_none() {
                memory::trim_stack();
            }
            record.bell.wait(rings, timeout);
        }
    }

    /// A process that has ended must not be taken for one that obeys a stop, or that has lived long enough.
    #[inline(never)]
    fn wait_if_unreaped(&self) {
        let (record, began) = (self.start.record, Instant::now());
        loop {
            let rings = record.bell.rings();
            let Some(patience) = REAPING_PATIENCE.checked_sub(began.elapsed()) else { return };
            if !tree::awaits_keeper(record) {
                return;
            }
            record.bell.wait(rings, Some(patience));
        }
    }

    /// The last supervisor may have launched or signalled without living to write it down.
    #[inline(never)]
    fn catch_up(&mut self) {
        let Start { record, life, app, .. } = &mut self.start;
        let (pid, last_end, now) = (record.pid(), termination(record), now());
        if record.phase() != Phase::Gone && life.run().is_none_or(|run| run.pid != pid) {
            // The record keeps the last run's status for as long as this one lives.
            if record.phase() == Phase::Alive {
                let missed = machine::end_missed_run(life, last_end, app, now);
                self.untold.extend(missed.map(|happening| (now.wall, happening, None)));
            }
            life.state = State::Backoff { until: now.moment };
            self.feed(Input::Launched { pid });
        }
        let ordered = self.start.mailbox.reason_to_stop().filter(|_| self.start.life.run().is_some());
        if let Some(reason) = self.start.life.stop_reason.clone().or(ordered) {
            self.feed(Input::Stop { reason });
            if self.start.record.phase() != Phase::Alive {
                self.feed(Input::Drained);
            }
        }
        if self.start.life.run().is_some() {
            self.lookout = self.listener_lookout(false);
            self.follow_life();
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
        let deadline =
            machine::deadline(&self.start.life, &self.start.app).map(|deadline| deadline.since(now().moment));
        let next_probe = self.examiner.as_mut().and_then(|examiner| {
            examiner.ask_if_due(self.surroundings, &self.start);
            examiner.time_to_next()
        });
        [deadline, next_probe, self.lookout.as_ref().map(|lookout| lookout.time_to_next())].into_iter().flatten().min()
    }

    fn report(&mut self) {
        let happenings = std::mem::take(&mut self.untold);
        (self.surroundings.report)(Report { unit: self.start.unit, life: self.start.life.clone(), happenings });
    }

    fn next_input(&mut self) -> Option<Input> {
        if self.start.life.is_over() {
            return None;
        }
        // A notice may explain an exit, so it goes first.
        let notice = self.next_letter(|letter| matches!(letter, Letter::Notice(_)));
        let input = notice.or_else(|| self.news_of_tree()).or_else(|| self.next_letter(|_| true));
        let Start { record, life, app, tenant, .. } = &self.start;
        let timer = || machine::deadline(life, app).filter(|&deadline| deadline <= now().moment).map(|_| Input::Timer);
        input.or_else(timer).or_else(|| {
            match self.lookout.as_mut()?.look(&self.surroundings.trees, record, *tenant)? {
                Sighting::Notice(notice) => Some(Input::Heard(notice)),
                Sighting::Drained => Some(Input::Drained),
            }
        })
    }

    fn next_letter(&mut self, is_wanted: fn(&Letter) -> bool) -> Option<Input> {
        Some(match self.start.mailbox.take_if(is_wanted)? {
            Letter::Stop(reason) => Input::Stop { reason: reason.into() },
            Letter::Kill(reason) => Input::Kill { reason: reason.into() },
            Letter::Notice(notice) => Input::Heard(notice),
            Letter::Unfit(cause) => Input::Unfit { cause: cause.into(), is_unhealthy: false },
            Letter::Answer(answer) => {
                match self.examiner.as_mut().and_then(|examiner| examiner.weigh(*answer, &self.start.app)) {
                    Some(Finding::Ready) => Input::Heard(Notice::PassedCheck),
                    Some(Finding::NotYet(cause)) => Input::NotYet(cause),
                    Some(Finding::Unhealthy(cause)) => Input::Unfit { cause, is_unhealthy: true },
                    None => return self.next_letter(|_| true),
                }
            }
            Letter::Update(app) => {
                self.examiner.take_if(|_| (&app.health, &app.ready) != (&self.start.app.health, &self.start.app.ready));
                self.start.tenant.inspect(|tenant| tenant.update(&app));
                self.start.app = app;
                Input::PolicyChanged
            }
        })
    }

    fn news_of_tree(&self) -> Option<Input> {
        let record = self.start.record;
        match (record.phase(), self.start.life.run()?.main_end) {
            (phase @ (Phase::Gone | Phase::Lingering), None) => {
                Some(Input::MainEnded { termination: termination(record), leftovers: phase == Phase::Lingering })
            }
            (Phase::Gone, Some(_)) => Some(Input::TreeGone),
            (Phase::Alive | Phase::Reaped, _) | (Phase::Lingering, Some(_)) => None,
        }
    }

    fn feed(&mut self, input: Input) {
        let now = now();
        let ends_run = matches!(input, Input::TreeGone | Input::LaunchFailed(_));
        let effects = machine::step(&mut self.start.life, input, &self.start.app, now, fastrand::f64());
        self.follow_life();
        self.start.tenant.filter(|_| ends_run).inspect(|tenant| tenant.end_run());
        for effect in effects {
            match effect {
                Effect::Launch => {
                    let outcome = self.launch();
                    self.feed(outcome);
                }
                Effect::AskToStop(scope) => self.ask_to_stop(scope),
                Effect::KillTree => self.signal(Scope::Tree, &[libc::SIGKILL], |_| true),
                Effect::Tell(happening) => self.untold.push((now.wall, happening, self.start.capture.clone())),
            }
        }
    }

    /// Keeps the instance's traffic, and what its thread looks out for, in step with its state.
    fn follow_life(&mut self) {
        let Start { life, tenant, app, .. } = &self.start;
        let question = Question::about(life, app);
        if question != self.examiner.as_ref().map(|examiner| examiner.question) {
            self.examiner = question.map(|question| Box::new(Examiner::new(question, app)));
        }
        let stage = stage_of(life);
        if std::mem::replace(&mut self.stage, stage) != stage {
            tenant.inspect(|tenant| tenant.set_stage(stage));
        }
        match (life.run().map(|run| (run.ending, run.ready_at)), self.lookout.as_ref().map(|lookout| &lookout.sought)) {
            (Some((Ending::Draining { .. }, _)), Some(Sought::Drained(_))) => {}
            (Some((Ending::Draining { .. }, _)), _) => self.lookout = Some(Box::new(Lookout::for_drain())),
            (Some((Ending::NotBegun, None)), _) => {}
            _ => self.lookout = None,
        }
    }

    fn listener_lookout(&self, is_new_run: bool) -> Option<Box<Lookout>> {
        let Start { app, index, .. } = &self.start;
        let port = app
            .identity(*index)
            .port
            .filter(|_| app.ready.sign.is_none() && !app.is_activated() && !app.launch.is_job)?;
        Some(Box::new(Lookout::for_listener(port, is_new_run)))
    }

    fn launch(&mut self) -> Input {
        let _turn = (!self.has_turn).then(|| turns::within_app(self.start.outlet.number()));
        let _shared_turn = (!self.has_turn && self.start.life.bad_streak > 1).then(turns::in_crowd);
        self.asked_to_stop = HashSet::new();
        self.lookout = self.listener_lookout(true);
        let launched = equip::launch(self.surroundings, &self.start, &self.recipe);
        self.start.capture = launched.as_ref().ok().map(|(_, capture)| capture.clone());
        launched.map_or_else(Input::LaunchFailed, |(pid, _)| Input::Launched { pid })
    }

    fn ask_to_stop(&mut self, scope: Scope) {
        let mut asked = std::mem::take(&mut self.asked_to_stop);
        // A frozen process would not act on the signal.
        self.signal(scope, &[self.start.app.stop.signal.number(), libc::SIGCONT], |pid| asked.insert(pid));
        self.asked_to_stop = asked;
        self.start.tenant.inspect(|tenant| tenant.close_channel());
    }

    fn signal(&self, scope: Scope, signals: &[i32], mut include: impl FnMut(i32) -> bool) {
        let (trees, record) = (&self.surroundings.trees, self.start.record);
        // The whole tree is listed first: once a parent dies, its children are harder to find.
        let mut others: Vec<Member> = if scope == Scope::Tree {
            trees.members(record)
        } else {
            trees.get_to_know(record);
            Vec::new()
        };
        if record.phase() == Phase::Alive && include(record.pid()) {
            others.retain(|member| member.pid() != record.pid());
            trees.signal_main(record, signals);
        }
        others.into_iter().filter(|member| include(member.pid())).for_each(|member| member.signal(signals));
    }
}

pub(super) fn termination(record: &Record) -> Termination {
    let status = record.exit_status();
    let by_signal = status.signal().and_then(Signal::from_number).map(Termination::Signal);
    by_signal.or(status.code().map(|code| Termination::Code(code as u8))).unwrap_or(Termination::Unknown)
}
