//! Replacing an app's instances: one proves the release, then the rest follow a quarter at a time.

use super::dependencies::Wait;
use super::slot::{Slot, Trial, Unit};
use super::{Decisions, Failure, Service};
use crate::plan::RolloutOrder;
use crate::report::{Happening, Moment, Rest, State};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// It becomes the exit reason of each instance that is replaced.
    cause: String,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// For the apps that it depends on.
    Waiting,
    Proving,
    Spreading,
    /// To the last good release, which needs no soak, and from which there is no way back.
    Returning,
}

impl Rollout {
    pub(super) fn is_proving(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Proving)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.stage == Stage::Waiting
    }
}

fn is_on_trial(slot: &Slot) -> bool {
    slot.unit.as_ref().is_some_and(|unit| unit.trial == Some(Trial::Rollout))
}

/// A program that is allowed to finish may do so before it is ready.
fn has_finished(unit: &Unit) -> bool {
    unit.life.state == State::Stopped(Rest::Ended)
}

fn has_come_up(unit: &Unit) -> bool {
    unit.life.ready_at().is_some() || has_finished(unit)
}

/// Between the first step of its replacement and the last.
fn is_in_transit(slot: &Slot) -> bool {
    let is_unready = |unit: &Unit| unit.dismissal.is_some() || (is_on_trial(slot) && !has_come_up(unit));
    slot.outgoing.is_some() || slot.unit.as_ref().is_none_or(is_unready)
}

impl Service {
    pub fn is_rolling_out(&self) -> bool {
        self.rollout.is_some()
    }

    /// It takes the place of any rollout under way, whose unproven replacements go first.
    pub(super) fn begin_rollout(&mut self, cause: String, decisions: &mut Decisions) {
        let is_proving = self.rollout.as_ref().is_some_and(Rollout::is_proving);
        for index in 0..self.slots.len() {
            let is_superseded = is_on_trial(&self.slots[index]) && self.is_outdated(index);
            let slot = &mut self.slots[index];
            if is_superseded {
                slot.keep_outgoing(&cause, decisions);
            }
            for unit in slot.unit.iter_mut().filter(|unit| is_superseded && unit.trial == Some(Trial::Rollout)) {
                unit.trial = None;
                if is_proving || !has_come_up(unit) {
                    unit.dismiss(&cause, decisions);
                }
            }
        }
        let has_work = |index| self.is_wanted(index) && (self.is_outdated(index) || is_in_transit(&self.slots[index]));
        if self.rollout.is_some() || (0..self.slots.len()).any(has_work) {
            self.tell(Happening::Rollout { cause: cause.clone() }, decisions);
            self.rollout = Some(Rollout { cause, stage: Stage::Waiting });
        }
    }

    pub(super) fn judge_rollout(&mut self, now: Moment, wait: Option<&Wait>, decisions: &mut Decisions) {
        // An app that has been stopped waits for nothing, and its release has not failed.
        let wait = wait.filter(|_| self.is_wanted_at_all());
        let Some(rollout) = &mut self.rollout else { return };
        match wait.filter(|_| rollout.is_waiting()) {
            Some(wait) if wait.is_hopeless() => {
                return self.fail_rollout(self.failure_to_wait(wait), Stage::Waiting, decisions);
            }
            None if rollout.is_waiting() => rollout.stage = Stage::Proving,
            Some(_) | None => {}
        }
        let stage = rollout.stage;
        let on_trial = || self.slots.iter().enumerate().filter(|(_, slot)| is_on_trial(slot));
        let on_trial = || on_trial().filter_map(|(index, slot)| Some((index, slot.unit.as_ref()?)));
        if let Some(failure) = on_trial().find_map(|(index, unit)| self.verdict(index, unit)) {
            return self.fail_rollout(failure, stage, decisions);
        }
        let soak = self.app().rollout.soak;
        let proven_at = |unit: &Unit| if has_finished(unit) { Some(now) } else { Some(unit.life.ready_at()? + soak) };
        match on_trial().filter_map(|(_, unit)| proven_at(unit)).min().filter(|_| stage == Stage::Proving) {
            Some(moment) if moment <= now => {
                self.rollout.iter_mut().for_each(|rollout| rollout.stage = Stage::Spreading)
            }
            Some(moment) => self.wake_at(moment),
            None => {}
        }
    }

    pub(super) fn continue_rollout(&mut self, decisions: &mut Decisions) {
        let Some(Rollout { cause, stage }) =
            self.rollout.clone().filter(|rollout| !rollout.is_waiting() || !self.is_wanted_at_all())
        else {
            return;
        };
        // Those that the new definition has no place for stay as they are until it is proven.
        let places = self.slots.len().min(self.app().instances as usize);
        let wanted: Vec<usize> = (0..places).filter(|&index| self.is_wanted(index)).collect();
        let is_port_taken = self.is_port_taken();
        for &index in &wanted {
            let is_outdated = self.is_outdated(index);
            let Slot { unit: Some(unit), outgoing, .. } = &mut self.slots[index] else { continue };
            if is_outdated && (is_port_taken || !unit.is_healthy()) {
                unit.dismiss(&cause, decisions);
            } else if let Some(outgoing) = outgoing.as_mut().filter(|_| stage != Stage::Proving && has_come_up(unit)) {
                outgoing.dismiss(&cause, decisions);
            }
        }
        let is_busy = |slot: &Slot| is_in_transit(slot) || (stage == Stage::Proving && is_on_trial(slot));
        let busy = wanted.iter().filter(|&&index| is_busy(&self.slots[index])).count();
        let at_a_time = if stage == Stage::Proving { 1 } else { wanted.len().div_ceil(4) };
        let waiting = wanted.iter().filter(|&&index| self.is_outdated(index) && !is_busy(&self.slots[index]));
        let waiting: Vec<usize> = waiting.copied().collect();
        for &index in waiting.iter().take(at_a_time.saturating_sub(busy)) {
            self.replace(index, &cause, decisions);
        }
        if busy == 0 && waiting.is_empty() {
            if stage == Stage::Spreading {
                self.last_good = Some(self.current);
            }
            self.end_rollout(decisions);
            match stage {
                Stage::Returning => self.tell(Happening::RolledBack, decisions),
                // A stop has cut it short.
                _ if wanted.is_empty() => {}
                _ => self.tell(Happening::RolloutDone, decisions),
            }
        }
    }

    fn is_outdated(&self, index: usize) -> bool {
        let unit = self.slots[index].unit.as_ref();
        unit.is_some_and(|unit| unit.dismissal.is_none() && (unit.is_condemned || unit.release != self.current))
    }

    fn replace(&mut self, index: usize, cause: &str, decisions: &mut Decisions) {
        let old = self.slots[index].unit.as_ref().expect("it is outdated");
        let starts_first = match self.app().rollout.order {
            RolloutOrder::Automatic => self.slots.len() > 1 && old.life.history.shares_port,
            RolloutOrder::StartFirst => true,
            RolloutOrder::StopFirst => false,
        };
        if starts_first && self.app().can_run_beside(self.app_of(old)) {
            let new = self.launch(index, decisions);
            self.slots[index].outgoing = self.slots[index].unit.replace(new).map(Box::new);
        } else {
            self.slots[index].unit.iter_mut().for_each(|unit| unit.dismiss(cause, decisions));
        }
    }

    fn fail_rollout(&mut self, failure: Failure, stage: Stage, decisions: &mut Decisions) {
        const REASON: &str = "stopped because the rollout failed";
        self.tell(Happening::RolloutFailed { cause: failure.cause.clone() }, decisions);
        // An only instance that is slow to become ready may be recovering its data.
        let is_spared = matches!(&self.slots[..], [Slot { unit: Some(unit), outgoing: None, .. }] if unit.life.is_overdue() && unit.life.setbacks == 0);
        let fallback = self.last_good.filter(|&good| good != self.current && stage != Stage::Returning && !is_spared);
        for slot in &mut self.slots {
            slot.keep_outgoing(REASON, decisions);
            // Caught between a crash and its restart, it would pass for healthy.
            let has_failed = |unit: &&mut Unit| {
                fallback.is_some_and(|good| unit.release != good) && unit.trial.is_some() && !has_come_up(unit)
            };
            slot.unit.iter_mut().filter(has_failed).for_each(|unit| unit.dismiss(REASON, decisions));
        }
        self.end_rollout(decisions);
        if let Some(good) = fallback {
            self.current = good;
            self.rejection = Some(failure.cause.clone());
            let cause = String::from("rolled back to the last good definition");
            self.tell(Happening::Rollout { cause: cause.clone() }, decisions);
            self.rollout = Some(Rollout { cause, stage: Stage::Returning });
        }
        decisions.failures.push(failure);
    }

    fn end_rollout(&mut self, decisions: &mut Decisions) {
        let cause = self.rollout.take().map_or_default(|rollout| rollout.cause);
        for slot in &mut self.slots {
            slot.outgoing.iter_mut().for_each(|outgoing| outgoing.dismiss(&cause, decisions));
            for unit in slot.units_mut() {
                unit.is_condemned = false;
                // Those that scaling added late have yet to show that they start.
                unit.trial = unit
                    .trial
                    .filter(|_| !has_come_up(unit) && unit.life.setbacks == 0 && !unit.life.is_overdue())
                    .map(|_| Trial::Start);
            }
        }
    }

    fn tell(&self, happening: Happening, decisions: &mut Decisions) {
        decisions.happenings.push((self.name().into(), happening));
    }
}
