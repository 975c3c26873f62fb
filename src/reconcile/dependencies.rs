//! The order among apps: each starts after those it depends on, and stops before them.

use super::slot::Slot;
use super::{Fleet, Number, Selection, Service, Starting};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// What an app's relatives need to know of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aspect {
    prospect: Prospect,
    is_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Prospect {
    Ready,
    Coming,
    Stopped,
    Failing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    app: String,
    prospect: Prospect,
}

impl Wait {
    /// It may still end, but no command should count on that.
    pub fn is_hopeless(&self) -> bool {
        self.prospect > Prospect::Coming
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let why = match self.prospect {
            Prospect::Ready | Prospect::Coming => "",
            Prospect::Stopped => ", which is stopped",
            Prospect::Failing => ", which has failed",
        };
        write!(f, "waiting for {}{why}", self.app)
    }
}

/// What other apps allow one to do.
#[derive(Default)]
pub struct Gate {
    pub wait: Option<Wait>,
    /// It is to stop, but something that needs it has yet to.
    pub must_linger: bool,
}

impl Service {
    pub(super) fn aspect(&self) -> Aspect {
        Aspect { prospect: self.prospect(), is_leaving: self.is_on_its_way_out() }
    }

    fn is_on_its_way_out(&self) -> bool {
        !self.is_wanted_at_all() && !self.is_down()
    }

    fn prospect(&self) -> Prospect {
        let is_job = self.app().launch.is_job;
        let is_coming = |slot: &Slot| match &slot.unit {
            _ if is_job && slot.is_due => true,
            Some(unit) if is_job => !unit.life.is_over() && unit.life.setbacks == 0,
            Some(unit) => unit.dismissal.is_some() || (unit.trial.is_some() && unit.life.ready_at().is_none()),
            None => true,
        };
        let is_new = self.slots.is_empty() && self.app().instances > 0 && !self.is_removed();
        let has_succeeded = || !self.slots.is_empty() && self.slots.iter().all(|slot| slot.is_up() && !slot.is_due);
        match self.wait.as_deref() {
            Some(wait) if wait.is_hopeless() => Prospect::Failing,
            _ if is_new || self.rollout.is_some() || self.wanted_slots().any(is_coming) => Prospect::Coming,
            _ if is_job && has_succeeded() => Prospect::Ready,
            _ if !is_job && self.wanted_slots().any(Slot::is_up) => Prospect::Ready,
            _ if !self.is_wanted_at_all() => Prospect::Stopped,
            _ => Prospect::Failing,
        }
    }
}

impl Fleet {
    /// All that these apps depend on, at any depth.
    pub fn dependencies_of(&self, apps: impl IntoIterator<Item = Number>) -> BTreeSet<Number> {
        self.reach(apps, |_| true)
    }

    /// The jobs that run before these apps roll out.
    pub fn jobs_of(&self, apps: impl IntoIterator<Item = Number>) -> BTreeSet<Number> {
        self.reach(apps, |service| service.app().launch.is_job)
    }

    pub(super) fn gate_of(&self, service: &Service) -> Gate {
        let wait_for = |name: &String| Wait {
            app: name.clone(),
            prospect: self.named(name).map_or(Prospect::Stopped, Service::prospect),
        };
        let waits = service.app().depends_on.iter().map(wait_for).filter(|wait| wait.prospect != Prospect::Ready);
        // After a rollback, old and new definitions can make a cycle, which must not hold a shutdown up.
        let is_mutual = |other: &Service| self.dependencies_of([service.number()]).contains(&other.number());
        let must_linger = service.is_on_its_way_out()
            && self.dependents(service).any(|other| other.is_on_its_way_out() && !is_mutual(other));
        Gate { wait: waits.rev().max_by_key(|wait| wait.prospect), must_linger }
    }

    pub(super) fn relatives(&self, service: &Service) -> Vec<Number> {
        self.direct_dependencies(service).chain(self.dependents(service)).map(Service::number).collect()
    }

    /// After any command on an app: notes what it depends on, and asks for its jobs if it has begun a rollout.
    pub(super) fn follow_dependencies(&mut self, number: Number) {
        let Some(service) = self.services.get_mut(&number) else { return };
        for name in &service.app().depends_on {
            self.dependents.entry(name.clone()).or_default().insert(number);
        }
        if std::mem::take(&mut service.needs_jobs) {
            for job in self.jobs_of([number]) {
                self.services.entry(job).and_modify(|job| job.run_again(None));
                self.pending.touched.insert(job);
            }
        }
    }

    pub(super) fn start_dependencies(&mut self, Selection { number, .. }: Selection, is_first: bool) {
        let starting = Starting { is_first, is_by_name: true, repeats_jobs: false };
        for number in self.dependencies_of([number]) {
            let is_needed = self.service(number).is_some_and(|service| service.prospect() > Prospect::Coming);
            if is_needed {
                self.edit(number, |service, decisions| service.start(None, None, starting, decisions));
            }
        }
    }

    fn direct_dependencies<'a>(&'a self, service: &'a Service) -> impl Iterator<Item = &'a Service> {
        service.app().depends_on.iter().filter_map(|name| self.named(name))
    }

    fn dependents<'a>(&'a self, service: &'a Service) -> impl Iterator<Item = &'a Service> {
        let known =
            self.dependents.get(service.name()).into_iter().flatten().filter_map(|&number| self.service(number));
        known.filter(|other| other.app().depends_on.iter().any(|name| name == service.name()))
    }

    fn reach(&self, apps: impl IntoIterator<Item = Number>, passes: impl Fn(&Service) -> bool) -> BTreeSet<Number> {
        let (mut reached, mut frontier) = (BTreeSet::new(), Vec::from_iter(apps));
        while let Some(number) = frontier.pop() {
            let next = self.service(number).into_iter().flat_map(|service| self.direct_dependencies(service));
            frontier.extend(
                next.filter(|service| passes(service)).map(Service::number).filter(|&number| reached.insert(number)),
            );
        }
        reached
    }
}
