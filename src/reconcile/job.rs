//! An app that runs to its end. It is never rolled out: a run finishes as it began, and the next
//! one has the new definition.

use super::slot::Slot;
use super::{Decisions, Service};
use crate::report::Happening;

fn is_running(slot: &Slot) -> bool {
    slot.units().any(|unit| !unit.life.is_over())
}

impl Service {
    /// After the present run, if there is one.
    pub(super) fn run_again(&mut self, index: Option<u32>) {
        self.chosen(index).for_each(|slot| slot.is_due = true);
    }

    pub(super) fn start_job(&mut self, index: Option<u32>, repeats: bool) {
        let is_scheduled = self.app().schedule.is_some();
        for slot in self.chosen(index).filter(|slot| !slot.units().any(|unit| unit.is_healthy())) {
            slot.is_due |= repeats || !(is_scheduled || slot.has_succeeded());
        }
    }

    pub(super) fn run_on_schedule(&mut self, decisions: &mut Decisions) {
        if self.slots.iter().any(is_running) {
            return decisions.happenings.push((self.name().into(), Happening::Skipped));
        }
        for index in 0..self.slots.len() {
            self.slots[index].is_due |= self.is_wanted(index);
        }
    }

    /// Returns the slots that are due and free.
    pub(super) fn prepare_runs(&mut self, decisions: &mut Decisions) -> Vec<usize> {
        self.rollout = None;
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            // A server that the file has made a job would never end, nor a run that keeps being retried.
            let is_in_the_way =
                slot.units().any(|unit| !self.app_of(unit).launch.is_job || (slot.is_due && unit.life.setbacks > 0));
            if is_in_the_way {
                self.slots[index].units_mut().for_each(|unit| unit.dismiss("stopped for a new run", decisions));
            }
        }
        let is_free =
            |&index: &usize| self.is_wanted(index) && self.slots[index].is_due && !is_running(&self.slots[index]);
        (0..self.slots.len()).filter(is_free).collect()
    }
}
