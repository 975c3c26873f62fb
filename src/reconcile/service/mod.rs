//! One app: what is wanted of it, and what it has.

mod advance;
mod amendment;
mod requests;

pub use amendment::{Amendment, Told};

use super::dependencies::{Aspect, Wait};
use super::rollout::Rollout;
use super::slot::{Hold, Release, Slot, Unit};
use super::{Decisions, Failure, Number};
use crate::plan::{App, Difference};
use crate::report::{Life, Moment, UnitId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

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
    pub(super) is_lingering: bool,
    /// It has a new release or a rollout, and its jobs have yet to be told. They are not while it is stopped.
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

    /// Also before it has the slots for that.
    pub fn is_to_run(&self) -> bool {
        self.is_wanted_at_all() || (self.farewell.is_none() && self.hold.is_none() && self.app().instances > self.count)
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

    pub(super) fn observe(&mut self, index: u32, id: UnitId, life: Life) {
        let slot = self.slots.get_mut(index as usize);
        if let Some(unit) = slot.and_then(|slot| slot.units_mut().find(|unit| unit.id == id)) {
            unit.life = life;
        }
    }

    pub(super) fn repeat_stops(&self, decisions: &mut Decisions) {
        self.units().for_each(|unit| unit.repeat_stop(decisions));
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
}
