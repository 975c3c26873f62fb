//! One app: what is wanted of it, what it has, and the orders that close the gap.

use super::dependencies::{Aspect, Gate, Wait};
use super::rollout::Rollout;
use super::slot::{Hold, Release, Slot, Trial, Unit};
use super::{Decisions, Failure, Number, Order, Starting};
use crate::plan::{App, Difference};
use crate::report::{Exit, Happening, Life, Moment, UnitId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// A start has succeeded when the instance is ready and has lived this long.
const START_TRIAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    number: Number,
    /// The definitions that are current, last good or still running.
    releases: Vec<(Release, Arc<App>)>,
    pub(super) current: Release,
    pub(super) last_good: Option<Release>,
    /// Why the file's definition is not the one that runs.
    pub(super) rejection: Option<String>,
    pub(super) rollout: Option<Rollout>,
    /// The number of instances in force. It lags the definition's while a release proves itself.
    pub(super) count: u32,
    pub(super) slots: Vec<Slot>,
    /// What a new slot starts with.
    hold: Option<Hold>,
    farewell: Option<Farewell>,
    /// What is under way was asked for by a reload.
    is_reloading: bool,
    /// A reload started it and it has not come up since, so reloading again is no success either.
    has_failed_reload: bool,
    /// What keeps it from launching, while it has something to launch.
    pub(super) wait: Option<Box<Wait>>,
    /// It is to stop, once what depends on it has.
    is_lingering: bool,
    /// It has begun a rollout, and its jobs have yet to be told.
    #[serde(skip)]
    pub(super) needs_jobs: bool,
    #[serde(skip)]
    pub(super) known_aspect: Option<Aspect>,
    #[serde(skip)]
    pub(super) deadline: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Farewell {
    Removed,
    Shutdown,
}

impl Service {
    pub(super) fn new(number: Number, app: Arc<App>) -> Self {
        Self {
            number,
            current: 0,
            last_good: None,
            rejection: None,
            rollout: None,
            count: 0,
            slots: Vec::new(),
            hold: (!app.autostart).then_some(Hold::Autostart),
            farewell: None,
            is_reloading: false,
            has_failed_reload: false,
            wait: None,
            is_lingering: false,
            needs_jobs: false,
            known_aspect: None,
            deadline: None,
            releases: vec![(0, app)],
        }
    }

    pub fn number(&self) -> Number {
        self.number
    }

    pub fn name(&self) -> &str {
        &self.app().name
    }

    /// The definition in force.
    pub fn app(&self) -> &Arc<App> {
        self.release(self.current)
    }

    pub fn app_of(&self, unit: &Unit) -> &Arc<App> {
        self.release(unit.release)
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn rejection(&self) -> Option<&str> {
        self.rejection.as_deref()
    }

    pub fn is_removed(&self) -> bool {
        self.farewell == Some(Farewell::Removed)
    }

    pub fn is_wanted(&self, index: usize) -> bool {
        self.unwanted_because(index).is_none()
    }

    pub fn is_reloading(&self) -> bool {
        self.is_reloading
    }

    /// How an earlier reload's failure still stands.
    pub fn standing_failure(&self) -> Option<Failure> {
        let mut wanted = (0..self.slots.len()).filter(|&index| self.has_failed_reload && self.is_wanted(index));
        let failure = wanted.find_map(|index| self.verdict(index, self.slots[index].unit.as_ref()?))?;
        Some(Failure { fails_reload: true, ..failure })
    }

    pub fn has_unkillable(&self) -> bool {
        self.units().any(|unit| unit.life.is_unkillable())
    }

    pub fn is_down(&self) -> bool {
        self.units().all(|unit| unit.life.is_over() || unit.life.is_unkillable())
    }

    /// Whether the outcome of all that was asked of it is known.
    pub fn is_settled(&self) -> bool {
        self.rollout.is_none()
            && !self.is_lingering
            && self.wait.as_deref().is_none_or(Wait::is_hopeless)
            && self.units().all(|unit| unit.trial.is_none() && (!unit.is_leaving() || unit.life.is_unkillable()))
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.wait.as_deref()
    }

    pub fn is_wanted_at_all(&self) -> bool {
        self.wanted_slots().next().is_some()
    }

    pub(super) fn wanted_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().enumerate().filter(|&(index, _)| self.is_wanted(index)).map(|(_, slot)| slot)
    }

    pub(super) fn units(&self) -> impl Iterator<Item = &Unit> {
        self.slots.iter().flat_map(Slot::units)
    }

    pub(super) fn release(&self, release: Release) -> &Arc<App> {
        &self.releases.iter().find(|(id, _)| *id == release).expect("a release is kept while it is in use").1
    }

    /// Instances that a failed rollback left on another release count as differing too.
    pub(super) fn difference_to(&self, app: &App) -> Difference {
        let mut difference = Difference::between(self.app(), app);
        let straggler =
            self.units().find(|unit| unit.release != self.current && unit.dismissal.is_none() && !app.launch.is_job);
        if let Some(unit) = straggler.filter(|_| difference.launch.is_empty() && self.rollout.is_none()) {
            difference.launch = Difference::between(self.app_of(unit), app).launch;
        }
        difference
    }

    /// Takes note of a file that asks for no change. Returns whether anything was noted.
    pub(super) fn agree_with_file(&mut self, app: &Arc<App>) -> bool {
        let has_news = self.rejection.is_some()
            || self.app().shown_command != app.shown_command
            || self.app().remarks != app.remarks;
        let agrees = has_news && self.difference_to(app).is_empty();
        if agrees {
            self.rejection = None;
            self.releases
                .iter_mut()
                .filter(|(id, _)| *id == self.current)
                .for_each(|(_, current)| *current = app.clone());
        }
        agrees
    }

    pub(super) fn reload(&mut self, app: Arc<App>, is_reload: bool, decisions: &mut Decisions) {
        let keys = self.difference_to(&app).launch;
        self.is_reloading = is_reload;
        if self.farewell.take_if(|farewell| *farewell == Farewell::Removed).is_some() {
            self.set_hold(None, |_| (!app.autostart).then_some(Hold::Autostart));
        } else if app.autostart {
            self.set_hold(None, |hold| hold.filter(|&hold| hold != Hold::Autostart));
        }
        if !self.adopt(app, !keys.is_empty(), decisions) || keys.is_empty() {
            return;
        }
        self.needs_jobs = self.is_wanted_at_all();
        match (self.app().launch.is_job, &self.app().schedule) {
            (false, _) => self.begin_rollout(format!("replaced for a change to {}", keys.join(", ")), decisions),
            (true, None) => self.run_again(None),
            (true, Some(_)) => self.needs_jobs = false,
        }
    }

    pub(super) fn restart(
        &mut self,
        index: Option<u32>,
        app: Option<Arc<App>>,
        cause: &str,
        decisions: &mut Decisions,
    ) {
        if app.is_some_and(|app| !self.adopt(app, true, decisions)) {
            return;
        }
        self.needs_jobs = index.is_none() && self.is_wanted_at_all();
        if self.app().launch.is_job {
            return self.run_again(index);
        }
        for slot in self.chosen(index) {
            slot.units_mut().for_each(|unit| unit.is_condemned = true);
        }
        self.begin_rollout(cause.into(), decisions);
    }

    pub(super) fn start(
        &mut self,
        index: Option<u32>,
        app: Option<Arc<App>>,
        starting: Starting,
        decisions: &mut Decisions,
    ) {
        if !starting.is_by_name && !self.app().autostart {
            return;
        }
        if let Some(app) = app.filter(|app| self.rejection.is_none() && app.launch != self.app().launch) {
            self.reload(app, false, decisions);
        }
        self.set_hold(index, |_| None);
        // So that the command hears again of a wait that has no hope.
        self.wait = None;
        if self.app().launch.is_job && !(starting.is_first && self.app().schedule.is_none()) {
            return self.start_job(index, starting.repeats_jobs);
        }
        if starting.is_first {
            let units = self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.unit.as_ref()?)));
            return decisions.failures.extend(units.filter_map(|(index, unit)| self.verdict(index, unit)));
        }
        for unit in self
            .chosen(index)
            .filter_map(|slot| slot.unit.as_mut())
            .filter(|unit| !unit.is_healthy() && !unit.life.is_overdue())
        {
            unit.dismiss("started by hand", decisions);
        }
        // It may be on its way up, and the command is to wait for that.
        let is_unproven = |unit: &&mut Unit| unit.dismissal.is_none() && unit.life.ready_at().is_none();
        self.chosen(index)
            .filter_map(|slot| slot.unit.as_mut())
            .filter(is_unproven)
            .for_each(|unit| _ = unit.trial.get_or_insert(Trial::Start));
    }

    pub(super) fn hold(&mut self, index: Option<u32>) {
        self.set_hold(index, |_| Some(Hold::Hand));
    }

    pub(super) fn remove(&mut self) {
        self.farewell = Some(Farewell::Removed);
    }

    pub(super) fn shut_down(&mut self) {
        self.farewell.get_or_insert(Farewell::Shutdown);
    }

    pub(super) fn observe(&mut self, index: u32, id: UnitId, life: Life) {
        let slot = self.slots.get_mut(index as usize);
        if let Some(unit) = slot.and_then(|slot| slot.units_mut().find(|unit| unit.id == id)) {
            unit.life = life;
        }
    }

    pub(super) fn repeat_stops(&self, decisions: &mut Decisions) {
        self.units().for_each(|unit| unit.repeat_stop(decisions));
    }

    pub(super) fn advance(&mut self, now: Moment, gate: Gate, decisions: &mut Decisions) {
        self.deadline = None;
        let failures = decisions.failures.len();
        self.judge_starts(now, decisions);
        self.judge_rollout(now, gate.wait.as_ref(), decisions);
        self.slots.iter_mut().for_each(Slot::bury_outgoing);
        self.is_lingering = gate.must_linger;
        self.scale(decisions);
        let vacancies =
            if self.app().launch.is_job { self.prepare_runs(decisions) } else { self.prepare_launches(decisions) };
        self.heed_wait(gate.wait, !vacancies.is_empty(), decisions);
        for index in if self.wait.is_none() { vacancies } else { Vec::new() } {
            (self.slots[index].unit, self.slots[index].is_due) = (Some(self.launch(index, decisions)), false);
        }
        self.judge_essential(decisions);
        self.has_failed_reload |= self.is_reloading && decisions.failures.len() > failures;
        self.has_failed_reload &= self.last_good != Some(self.current);
        self.is_reloading &= !self.is_settled();
        let releases = std::mem::take(&mut self.releases).into_iter();
        let in_use =
            |id| id == self.current || Some(id) == self.last_good || self.units().any(|unit| unit.release == id);
        self.releases = releases.filter(|&(id, _)| in_use(id)).collect();
    }

    /// Returns the slots that need a unit.
    fn prepare_launches(&mut self, decisions: &mut Decisions) -> Vec<usize> {
        self.continue_rollout(decisions);
        self.scale(decisions);
        let is_port_taken = self.is_port_taken();
        (0..self.slots.len())
            .filter(|&index| self.is_wanted(index) && self.slots[index].is_vacant() && !is_port_taken)
            .collect()
    }

    /// Once a release is up or on its way, more of it need not wait.
    fn heed_wait(&mut self, wait: Option<Wait>, has_vacancies: bool, decisions: &mut Decisions) {
        let is_held_up = match &self.rollout {
            Some(rollout) => rollout.is_waiting(),
            None => has_vacancies && !self.units().any(Unit::is_healthy),
        };
        let wait = wait.filter(|_| is_held_up).map(Box::new);
        if let Some(wait) = wait.as_deref().filter(|&wait| wait.is_hopeless() && self.wait() != Some(wait)) {
            decisions.failures.push(self.failure_to_wait(wait));
        }
        self.wait = wait;
    }

    pub(super) fn failure_to_wait(&self, wait: &Wait) -> Failure {
        Failure {
            number: self.number,
            unit: None,
            cause: format!("{} is {wait}", self.name()),
            fails_reload: self.is_reloading,
        }
    }

    fn judge_essential(&self, decisions: &mut Decisions) {
        let has_ended =
            |slot: &Slot| slot.units().all(|unit| unit.life.is_over() && unit.dismissal.is_none()) && !slot.is_due;
        if !self.app().essential || self.rollout.is_some() || !self.wanted_slots().all(has_ended) {
            return;
        }
        let status = |exit: &Exit| exit.code.or(exit.signal.map(|signal| 128 + signal.number() as u8)).unwrap_or(1);
        let statuses = self.wanted_slots().filter_map(|slot| {
            let life = &slot.unit.as_ref()?.life;
            // One that was ended as unhealthy may well have exited 0.
            Some(status(life.history.last_exit.as_ref()?).max((!life.has_succeeded).into()))
        });
        decisions.essential_exit =
            decisions.essential_exit.take().or(statuses.max().map(|status| (self.name().into(), status)));
    }

    pub(super) fn launch(&self, index: usize, decisions: &mut Decisions) -> Unit {
        let id = decisions.counters.last_unit % (UnitId::MAX - 1) + 1;
        decisions.counters.last_unit = id;
        // A replacement that fails waits before its restart, which leaves time to call the rollout off.
        let life = Life { bad_streak: self.rollout.is_some().into(), ..Life::new(self.slots[index].legacy()) };
        let (number, app) = (self.number, self.app().clone());
        decisions.orders.push(Order::Launch { unit: id, number, index: index as u32, app, life: life.clone().into() });
        let trial = Some(if self.rollout.is_some() { Trial::Rollout } else { Trial::Start });
        Unit { id, release: self.current, life, dismissal: None, is_condemned: false, trial }
    }

    /// The failure of a unit that is on trial, if it has failed.
    pub(super) fn verdict(&self, index: usize, unit: &Unit) -> Option<Failure> {
        let exit = unit
            .life
            .history
            .last_exit
            .as_ref()
            .filter(|_| unit.life.setbacks > 0 && !unit.life.has_succeeded)
            .map(ToString::to_string);
        let lateness = || unit.life.run().filter(|_| unit.life.is_overdue())?.lateness();
        let cause = format!("{}.{index} {}", self.name(), exit.or_else(lateness)?);
        Some(Failure { number: self.number, unit: Some(unit.id), cause, fails_reload: self.is_reloading })
    }

    /// By instances of a release that used it in another way, all of which have to go first.
    pub(super) fn is_port_taken(&self) -> bool {
        let is_in_the_way = |unit: &Unit| {
            unit.release != self.current && !unit.life.is_over() && self.app().clashes_with(self.app_of(unit))
        };
        self.rollout.is_some() && self.units().any(is_in_the_way)
    }

    pub(super) fn wake_at(&mut self, moment: Moment) {
        self.deadline = Some(self.deadline.map_or(moment, |earlier| earlier.min(moment)));
    }

    /// A definition that is known not to launch is refused while it could cost a healthy instance.
    pub(super) fn refusal<'a>(&self, app: &'a App, replaces: bool) -> Option<&'a String> {
        app.launch.obstacle.as_ref().or(app.doubt()).filter(|_| replaces && self.units().any(Unit::is_healthy))
    }

    /// Makes `app` the current definition. Units that it launches alike take on its policy.
    pub(super) fn adopt(&mut self, app: Arc<App>, replaces: bool, decisions: &mut Decisions) -> bool {
        if let Some(obstacle) = self.refusal(&app, replaces) {
            let cause = format!("{} is left as it was: {obstacle}", self.name());
            self.rejection = Some(cause.clone());
            decisions.happenings.push((self.name().into(), Happening::RolloutFailed { cause: obstacle.clone() }));
            decisions.failures.push(Failure {
                number: self.number,
                unit: None,
                cause,
                fails_reload: self.is_reloading,
            });
            return false;
        }
        if self.rollout.is_none() && self.units().any(|unit| unit.release == self.current && unit.is_healthy()) {
            self.last_good = Some(self.current);
        }
        let alike = self.releases.iter().position(|(_, known)| known.launch == app.launch);
        let unused = self.releases.iter().map(|(id, _)| id + 1).max().unwrap_or_default();
        self.current = alike.map_or(unused, |place| self.releases.remove(place).0);
        let updated = self.units().filter(|unit| unit.release == self.current && !unit.life.is_over());
        decisions.orders.extend(updated.map(|unit| Order::Update { unit: unit.id, app: app.clone() }));
        self.releases.push((self.current, app));
        self.rejection = None;
        true
    }

    pub(super) fn chosen(&mut self, index: Option<u32>) -> impl Iterator<Item = &mut Slot> {
        let (first, count) = index.map_or((0, usize::MAX), |index| (index as usize, 1));
        self.slots.iter_mut().skip(first).take(count)
    }

    pub(super) fn set_hold(&mut self, index: Option<u32>, change: impl Fn(Option<Hold>) -> Option<Hold>) {
        if index.is_none() {
            self.hold = change(self.hold);
        }
        self.chosen(index).for_each(|slot| slot.hold = change(slot.hold));
    }

    pub fn unwanted_because(&self, index: usize) -> Option<&'static str> {
        match (self.farewell, self.slots[index].hold) {
            (Some(Farewell::Shutdown), _) => Some("stopped for shutdown"),
            (Some(Farewell::Removed), _) => Some("removed from the file"),
            (None, _) if index >= self.count as usize => Some("scaled down"),
            (None, Some(Hold::Hand)) => Some("stopped by hand"),
            (None, Some(Hold::Autostart)) => Some("autostart is off"),
            (None, None) => None,
        }
    }

    fn judge_starts(&mut self, now: Moment, decisions: &mut Decisions) {
        for index in 0..self.slots.len() {
            let Some(unit) = &self.slots[index].unit else { continue };
            let proven_at = unit.life.ready_at().and(unit.life.run()).map(|run| run.started.moment + START_TRIAL);
            let proven_at = proven_at.filter(|_| !self.app_of(unit).launch.is_job);
            let is_proven = proven_at.is_some_and(|moment| moment <= now) || unit.life.has_succeeded;
            if is_proven && self.rollout.is_none() && unit.release == self.current && unit.dismissal.is_none() {
                self.last_good = Some(self.current);
            }
            if unit.trial != Some(Trial::Start) {
                continue;
            }
            let failure = self.verdict(index, unit);
            if is_proven || failure.is_some() || unit.life.is_over() {
                decisions.failures.extend(failure);
                self.slots[index].unit.iter_mut().for_each(|unit| unit.trial = None);
            } else if let Some(moment) = proven_at {
                self.wake_at(moment);
            }
        }
    }

    fn scale(&mut self, decisions: &mut Decisions) {
        if self.is_removed() {
            self.count = 0;
        } else if !self.rollout.as_ref().is_some_and(Rollout::is_proving) || self.is_port_taken() {
            self.count = self.app().instances;
        }
        let missing = (self.count as usize).saturating_sub(self.slots.len());
        let is_due = self.app().launch.is_job && self.app().schedule.is_none();
        self.slots.reserve_exact(missing);
        self.slots.extend(std::iter::repeat_n(Slot { hold: self.hold, is_due, ..Slot::default() }, missing));
        for index in (0..self.slots.len()).rev() {
            if let Some(reason) = self.unwanted_because(index).filter(|_| !self.is_lingering) {
                self.slots[index].units_mut().for_each(|unit| unit.dismiss(reason, decisions));
            }
        }
        let is_empty = |slot: &Slot| slot.units().all(|unit| unit.life.is_over());
        while self.slots.len() > self.count as usize && self.slots.last().is_some_and(is_empty) {
            self.slots.pop();
        }
    }
}
