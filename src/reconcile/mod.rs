//! From a plan and the instances' reports, the next orders. Pure.
//!
//! Commands and reports only change what is wanted or known. [`Fleet::advance`] then compares the
//! two, for the apps that were touched, and says what to do.

mod dependencies;
mod job;
mod rollout;
mod service;
mod slot;
mod targets;
#[cfg(test)]
mod tests;

pub use service::{Amendment, Service, Told};
pub use slot::Unit;

use crate::plan::{App, Change, Plan};
use crate::report::{Happening, Life, Moment, UnitId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// An app's number in `status`.
pub type Number = u32;

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Launch { unit: UnitId, number: Number, index: u32, app: Arc<App>, life: Box<Life> },
    Update { unit: UnitId, app: Arc<App> },
    Stop { unit: UnitId, reason: String },
}

/// An instance that was started or rolled out did not come up.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub number: Number,
    pub unit: Option<UnitId>,
    pub cause: String,
    pub fails_reload: bool,
}

#[derive(Debug, Default)]
pub struct Decisions {
    pub orders: Vec<Order>,
    pub happenings: Vec<(String, Happening)>,
    pub failures: Vec<Failure>,
    /// The apps whose state may have changed, or that are gone.
    pub touched: BTreeSet<Number>,
    pub counters: Counters,
    /// How an essential app has stopped for good or can never start, and the status to exit with.
    pub essential_exit: Option<(String, u8)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    next_number: Number,
    last_unit: UnitId,
}

/// An app, or one of its instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub number: Number,
    pub index: Option<u32>,
}

/// How a `start` was asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Starting {
    /// The supervisor was started for it, so what has ended already is its outcome, and is not run again.
    pub is_first: bool,
    /// Otherwise it leaves out apps whose `autostart` is off.
    pub is_by_name: bool,
    /// Also those that have succeeded, or have a schedule.
    pub repeats_jobs: bool,
}

#[derive(Debug, Default)]
pub struct Fleet {
    services: BTreeMap<Number, Box<Service>>,
    numbers: HashMap<String, Number>,
    /// By an app's name, those that have depended on it.
    dependents: HashMap<String, BTreeSet<Number>>,
    /// Some app has other dependencies now, so its former ones may be lingering for nothing.
    is_rewired: bool,
    wakeups: BTreeSet<(Moment, Number)>,
    pending: Decisions,
}

impl Fleet {
    /// For a takeover. The orders repeat any stop that the last supervisor may not have passed on.
    pub fn restore(services: impl IntoIterator<Item = Service>, counters: Counters) -> Self {
        let mut fleet = Self::default();
        fleet.pending.counters = counters;
        for service in services {
            service.repeat_stops(&mut fleet.pending);
            fleet.insert(service);
        }
        fleet
    }

    pub fn counters(&self) -> Counters {
        self.pending.counters
    }

    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.services.values().map(Box::as_ref)
    }

    pub fn service(&self, number: Number) -> Option<&Service> {
        self.services.get(&number).map(Box::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<&Service> {
        self.service(*self.numbers.get(name)?)
    }

    /// What [`Self::apply`] would do.
    pub fn preview(&self, plan: &Plan) -> Vec<Change> {
        let planned: HashSet<&str> = plan.apps.iter().map(|app| app.name.as_str()).collect();
        let change_of = |app: &Arc<App>| match self.named(&app.name).filter(|service| !service.is_removed()) {
            None => Some(Change::Add { app: app.name.clone(), instances: app.instances, starts: app.autostart }),
            Some(service) => {
                let difference = service.difference_to(app);
                let refusal = service.refusal(app, !difference.launch.is_empty()).cloned();
                (!difference.is_empty()).then(|| Change::Edit { app: app.name.clone(), difference, refusal })
            }
        };
        let removed = self.services().filter(|service| !service.is_removed() && !planned.contains(service.name()));
        let removals = removed.map(|service| Change::Remove { app: service.name().into() });
        plan.apps.iter().filter_map(change_of).chain(removals).collect()
    }

    /// Returns each change with its app's number.
    pub fn apply(&mut self, plan: &Plan, is_reload: bool) -> Vec<(Number, Change)> {
        let changes = self.preview(plan);
        let apps: HashMap<&str, &Arc<App>> = plan.apps.iter().map(|app| (app.name.as_str(), app)).collect();
        for service in self.services.values_mut() {
            if apps.get(service.name()).is_some_and(|app| service.agree_with_file(app)) {
                self.pending.touched.insert(service.number());
            }
        }
        let carry_out = |change: Change| {
            let (Change::Add { app: name, .. } | Change::Remove { app: name } | Change::Edit { app: name, .. }) =
                &change
            else {
                return None;
            };
            if !self.numbers.contains_key(name) {
                let number = self.pending.counters.next_number;
                self.pending.counters.next_number += 1;
                self.insert(Service::new(number, apps[name.as_str()].clone()));
            }
            let number = self.numbers[name];
            self.edit(number, |service, decisions| match apps.get(name.as_str()) {
                Some(&app) => service.reload(app.clone(), is_reload, decisions),
                None => service.remove(),
            });
            Some((number, change))
        };
        let changes: Vec<_> = changes.into_iter().filter_map(carry_out).collect();
        let changed: HashSet<Number> = changes.iter().map(|&(number, _)| number).collect();
        let unchanged = self.services.values().filter(|service| !changed.contains(&service.number()));
        self.pending.failures.extend(unchanged.filter_map(|service| service.standing_failure()));
        changes
    }

    pub fn observe(&mut self, number: Number, index: u32, unit: UnitId, life: Life) {
        self.edit(number, |service, _| service.observe(index, unit, life));
    }

    /// `app` is the definition, read afresh.
    pub fn start(&mut self, selection: Selection, app: Option<Arc<App>>, starting: Starting) {
        self.edit(selection.number, |service, decisions| service.start(selection.index, app, starting, decisions));
        if self.service(selection.number).is_some_and(|service| starting.is_by_name || service.app().autostart) {
            self.start_dependencies(selection, starting.is_first);
        }
    }

    pub fn stop(&mut self, selection: Selection) {
        self.edit(selection.number, |service, _| service.hold(selection.index));
    }

    /// Replaces the instances that are wanted up, and if it `starts`, also those that are held.
    pub fn restart(&mut self, selection: Selection, app: Option<Arc<App>>, cause: &str, starts: bool) {
        let was_stopped = self.service(selection.number).is_some_and(|service| !service.is_wanted_at_all());
        self.edit(selection.number, |service, decisions| {
            service.restart(selection.index, app, cause, decisions);
            if starts {
                service.set_hold(selection.index, |_| None);
            }
        });
        if starts && was_stopped {
            self.start_dependencies(selection, false);
        }
    }

    /// For an app that has been restarted with its last good definition, which is still not the file's.
    pub fn uphold_rejection(&mut self, number: Number, cause: String) {
        self.edit(number, |service, _| service.rejection = Some(cause));
    }

    /// Gives a job the definition for its next run.
    pub fn refresh_job(&mut self, number: Number, app: Arc<App>) {
        self.edit(number, |service, decisions| _ = service.adopt(app, false, decisions));
    }

    /// A time of the app's schedule has come.
    pub fn keep_schedule(&mut self, number: Number) {
        self.edit(number, |service, decisions| match service.app().launch.is_job {
            true => service.run_on_schedule(decisions),
            false => service.restart(None, None, "restarted on schedule", decisions),
        });
    }

    pub fn shut_down(&mut self) {
        for service in self.services.values_mut() {
            service.shut_down();
            self.pending.touched.insert(service.number());
        }
    }

    /// Whether no process is left that can be waited for.
    pub fn is_down(&self) -> bool {
        self.services().all(Service::is_down)
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.wakeups.first().map(|&(moment, _)| moment)
    }

    pub fn advance(&mut self, now: Moment) -> Decisions {
        while let Some(&(_, number)) = self.wakeups.first().filter(|(moment, _)| *moment <= now) {
            self.wakeups.pop_first();
            self.pending.touched.insert(number);
        }
        let mut unseen = self.pending.touched.clone();
        while !unseen.is_empty() {
            for number in self.dependencies_first(&unseen) {
                unseen.remove(&number);
                self.pending.touched.insert(number);
                unseen.extend(self.advance_one(number, now));
            }
            if std::mem::take(&mut self.is_rewired) {
                unseen.extend(self.services().filter(|service| service.is_lingering).map(Service::number));
            }
        }
        self.pending.touched.clone().into_iter().for_each(|number| self.forget(number));
        let counters = self.pending.counters;
        std::mem::replace(&mut self.pending, Decisions { counters, ..Decisions::default() })
    }

    /// Returns the apps that this one's new state concerns.
    fn advance_one(&mut self, number: Number, now: Moment) -> Vec<Number> {
        let gate = self.service(number).map(|service| self.gate_of(service));
        let Some((service, gate)) = self.services.get_mut(&number).zip(gate) else { return Vec::new() };
        service.deadline.inspect(|&moment| _ = self.wakeups.remove(&(moment, number)));
        let release = service.current;
        service.advance(now, gate, &mut self.pending);
        self.wakeups.extend(service.deadline.map(|moment| (moment, number)));
        let aspect = service.aspect();
        let former = service.known_aspect.replace(aspect);
        let has_rolled_back = service.current != release;
        if has_rolled_back {
            self.is_rewired = true;
            self.note_dependencies(number);
        }
        let service = &self.services[&number];
        let mut concerned =
            if former == Some(aspect) { self.misled_by(service) } else { self.relatives(service, former) };
        // The definition that it has rolled back to may depend on other apps.
        concerned.extend(has_rolled_back.then_some(number));
        concerned
    }

    /// A removed app that is gone still passes on the order of stopping, until its dependents are gone too.
    fn forget(&mut self, number: Number) {
        let is_gone = |service: &Service| service.is_removed() && service.slots().is_empty();
        if self.service(number).is_some_and(|service| is_gone(service) && !self.is_outlasted(service)) {
            self.numbers.remove(self.services[&number].name());
            self.services.remove(&number);
            self.dependents.retain(|_, dependents| !dependents.remove(&number) || !dependents.is_empty());
        }
    }

    fn insert(&mut self, service: Service) {
        self.pending.touched.insert(service.number());
        self.numbers.insert(service.name().into(), service.number());
        let number = service.number();
        self.services.insert(number, Box::new(service));
        self.follow_dependencies(number);
    }

    fn edit(&mut self, number: Number, edit: impl FnOnce(&mut Service, &mut Decisions)) {
        if let Some(service) = self.services.get_mut(&number) {
            let former = service.app().clone();
            edit(service, &mut self.pending);
            self.is_rewired |= former.depends_on != service.app().depends_on;
            self.pending.touched.insert(number);
            self.follow_dependencies(number);
        }
    }
}
