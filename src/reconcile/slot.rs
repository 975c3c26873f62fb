//! One instance number of an app, and the lives that fill it.

use super::{Decisions, Order};
use crate::report::{Exit, History, Life, State, UnitId};
use serde::{Deserialize, Serialize};

/// Tells apart the definitions of one app that differ in what is launched.
pub type Release = u32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub unit: Option<Unit>,
    /// In a start-first rollout, the one that is to go.
    pub outgoing: Option<Box<Unit>>,
    /// How the last outgoing unit ended.
    pub(super) outgoing_exit: Option<Box<Exit>>,
    pub hold: Option<Hold>,
    /// For a job, that it is to run.
    pub is_due: bool,
}

/// Why an instance that the file asks for is not wanted up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    Autostart,
    Hand,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub id: UnitId,
    pub(super) release: Release,
    /// As last reported.
    pub life: Life,
    /// Why it has been told to stop.
    pub(super) dismissal: Option<String>,
    /// To be replaced although its release is the current one.
    pub(super) is_condemned: bool,
    pub(super) trial: Option<Trial>,
}

/// A new unit has to prove itself, or the command that asked for it fails.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trial {
    Start,
    Rollout,
}

impl Unit {
    pub(super) fn dismiss(&mut self, reason: &str, decisions: &mut Decisions) {
        self.trial = None;
        if self.dismissal.is_none() {
            self.dismissal = Some(reason.into());
            self.repeat_stop(decisions);
        }
    }

    pub(super) fn repeat_stop(&self, decisions: &mut Decisions) {
        if let Some(reason) = self.dismissal.clone().filter(|_| !self.life.is_over()) {
            decisions.orders.push(Order::Stop { unit: self.id, reason });
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.dismissal.is_some() && !self.life.is_over()
    }

    /// Whether replacing it could cost anything.
    pub(super) fn is_healthy(&self) -> bool {
        self.dismissal.is_none()
            && match self.life.state {
                State::Running(_) => true,
                State::Starting(_) | State::Backoff { .. } => self.life.setbacks == 0 && !self.life.is_overdue(),
                State::Stopped(_) => false,
            }
    }
}

impl Slot {
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.unit.iter().chain(self.outgoing.as_deref())
    }

    pub(super) fn units_mut(&mut self) -> impl Iterator<Item = &mut Unit> {
        self.unit.iter_mut().chain(self.outgoing.as_deref_mut())
    }

    /// Whether something in it is ready, or has finished as it should.
    pub fn is_up(&self) -> bool {
        self.units().any(|unit| unit.life.ready_at().is_some() || unit.life.has_succeeded)
    }

    /// A job counts as ready while it runs, which says nothing of how it will end.
    pub(super) fn has_succeeded(&self) -> bool {
        self.units().any(|unit| unit.life.has_succeeded)
    }

    pub fn last_exit(&self) -> Option<&Exit> {
        let own = self.unit.as_ref().and_then(|unit| unit.life.history.last_exit.as_ref());
        self.outgoing_exit.as_deref().into_iter().chain(own).max_by_key(|exit| exit.at)
    }

    /// What the next unit starts with.
    pub(super) fn legacy(&self) -> History {
        let restarts = self.unit.as_ref().map_or(0, |unit| unit.life.history.restarts + 1);
        let shares_port = self.unit.as_ref().is_some_and(|unit| unit.life.history.shares_port);
        History { restarts, last_exit: self.last_exit().cloned(), shares_port }
    }

    pub(super) fn is_vacant(&self) -> bool {
        self.unit.as_ref().is_none_or(|unit| unit.dismissal.is_some() && unit.life.is_over())
    }

    pub(super) fn bury_outgoing(&mut self) {
        if let Some(outgoing) = self.outgoing.take_if(|unit| unit.life.is_over()) {
            self.outgoing_exit = outgoing.life.history.last_exit.map(Box::new);
        }
    }

    /// Ends a start-first replacement that the old unit has not yet made way for.
    pub(super) fn keep_outgoing(&mut self, reason: &str, decisions: &mut Decisions) {
        if let (Some(unit), Some(outgoing)) = (&mut self.unit, self.outgoing.as_deref_mut())
            && outgoing.dismissal.is_none()
        {
            unit.dismiss(reason, decisions);
            std::mem::swap(unit, outgoing);
        }
    }
}
