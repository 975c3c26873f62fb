//! What the file and the commands change about an app.

use super::{Farewell, Service};
use crate::plan::App;
use crate::reconcile::slot::{Hold, Slot, Trial, Unit};
use crate::reconcile::{Decisions, Failure, Order, Starting};
use crate::report::Happening;
use std::sync::Arc;

impl Service {
    /// Takes note of a file that asks for no change. Returns whether anything was noted.
    pub(in crate::reconcile) fn agree_with_file(&mut self, app: &Arc<App>) -> bool {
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

    pub(in crate::reconcile) fn reload(&mut self, app: Arc<App>, is_reload: bool, decisions: &mut Decisions) {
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
        self.needs_jobs = true;
        match (self.app().launch.is_job, &self.app().schedule) {
            (false, _) => self.begin_rollout(format!("replaced for a change to {}", keys.join(", ")), decisions),
            (true, None) => self.run_again(None),
            (true, Some(_)) => self.needs_jobs = false,
        }
    }

    pub(in crate::reconcile) fn restart(
        &mut self,
        index: Option<u32>,
        app: Option<Arc<App>>,
        cause: &str,
        decisions: &mut Decisions,
    ) {
        if app.is_some_and(|app| !self.adopt(app, true, decisions)) {
            return;
        }
        self.needs_jobs |= index.is_none();
        if self.app().launch.is_job {
            return self.run_again(index);
        }
        for slot in self.chosen(index) {
            slot.units_mut().for_each(|unit| unit.is_condemned = true);
        }
        self.begin_rollout(cause.into(), decisions);
    }

    pub(in crate::reconcile) fn start(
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

    pub(in crate::reconcile) fn hold(&mut self, index: Option<u32>) {
        self.set_hold(index, |_| Some(Hold::Hand));
    }

    pub(in crate::reconcile) fn remove(&mut self) {
        self.farewell = Some(Farewell::Removed);
    }

    pub(in crate::reconcile) fn shut_down(&mut self) {
        self.farewell.get_or_insert(Farewell::Shutdown);
    }

    /// A definition that is known not to launch is refused while it could cost a healthy instance.
    pub(in crate::reconcile) fn refusal<'a>(&self, app: &'a App, replaces: bool) -> Option<&'a String> {
        app.launch.obstacle.as_ref().or(app.doubt()).filter(|_| replaces && self.units().any(Unit::is_healthy))
    }

    /// Makes `app` the current definition. Units that it launches alike take on its policy.
    pub(in crate::reconcile) fn adopt(&mut self, app: Arc<App>, replaces: bool, decisions: &mut Decisions) -> bool {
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
        // A job is not rolled out.
        self.rollout.take_if(|_| app.launch.is_job);
        self.releases.push((self.current, app));
        self.rejection = None;
        true
    }

    pub(in crate::reconcile) fn chosen(&mut self, index: Option<u32>) -> impl Iterator<Item = &mut Slot> {
        let (first, count) = index.map_or((0, usize::MAX), |index| (index as usize, 1));
        self.slots.iter_mut().skip(first).take(count)
    }

    pub(in crate::reconcile) fn set_hold(&mut self, index: Option<u32>, change: impl Fn(Option<Hold>) -> Option<Hold>) {
        if index.is_none() {
            self.hold = change(self.hold);
        }
        self.chosen(index).for_each(|slot| slot.hold = change(slot.hold));
    }
}
