//! What the file asks to have done by the clock: cron lines, and the watch on memory.

use super::{Message, Supervisor};
use crate::instance::Surroundings;
use crate::os::usage::bytes_held;
use crate::plan::Schedule;
use crate::reconcile::{Number, Selection};
use crate::report::{Moment, Timestamp, UnitId, size};
use crate::trigger::schedule::{Scheduler, Tick};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const WEIGHING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Routines {
    /// Once an app has needed it.
    scheduler: Option<Scheduler>,
    schedules: BTreeMap<Number, (Schedule, Option<Timestamp>)>,
    /// The apps that have `max_memory`.
    limited: BTreeSet<Number>,
    pub weigh_at: Option<Moment>,
}

pub struct Overweight {
    selection: Selection,
    unit: UnitId,
    cause: String,
}

impl Routines {
    pub fn next_time(&self, number: Number) -> Option<Timestamp> {
        self.schedules.get(&number)?.1
    }
}

impl Supervisor {
    pub(super) fn update_routines(&mut self, touched: &BTreeSet<Number>, now: Moment) {
        let routines = &mut self.routines;
        for &number in touched {
            let app = self.fleet.service(number).map(|service| service.app());
            match app.and_then(|app| app.max_memory) {
                Some(_) => routines.limited.insert(number),
                None => routines.limited.remove(&number),
            };
            let schedule = app.and_then(|app| app.schedule.as_deref());
            if schedule == routines.schedules.get(&number).map(|(known, _)| known) {
                continue;
            }
            if routines.scheduler.is_none() {
                let outbox = self.outbox.clone();
                let started = Scheduler::start(move |tick| drop(outbox.send(Message::Tick(tick))));
                routines.scheduler = started
                    .inspect_err(|error| log::error!("cannot keep schedules: {}", crate::os::describe(error)))
                    .ok();
            }
            let Some(scheduler) = &routines.scheduler else { continue };
            scheduler.set(number, schedule.cloned());
            routines.schedules.remove(&number);
            routines.schedules.extend(schedule.map(|schedule| (number, (schedule.clone(), None))));
        }
        if routines.weigh_at.take_if(|moment| *moment <= now).is_some() {
            self.weigh();
        }
        if !self.routines.limited.is_empty() {
            self.routines.weigh_at.get_or_insert(now + WEIGHING_INTERVAL);
        }
    }

    pub(super) fn take_tick(&mut self, Tick { app, is_due, next }: Tick) {
        let Some((_, next_time)) = self.routines.schedules.get_mut(&app) else { return };
        *next_time = next.map(Into::into);
        if is_due && !self.is_stopping {
            self.fleet.keep_schedule(app);
        }
    }

    fn weigh(&self) {
        let mut candidates = Vec::new();
        for service in self.routines.limited.iter().filter_map(|&number| self.fleet.service(number)) {
            for (index, unit) in
                (0..).zip(service.slots()).filter_map(|(index, slot)| Some((index, slot.unit.as_ref()?)))
            {
                let record =
                    self.crew.member(unit.id).filter(|_| unit.life.run().is_some()).map(|member| member.record);
                let selection = Selection { number: service.number(), index: Some(index) };
                candidates.extend(
                    record
                        .zip(service.app().max_memory)
                        .map(|(record, limit)| (selection, unit.id, record, limit.get())),
                );
            }
        }
        let (surroundings, outbox) = (self.crew.surroundings(), self.outbox.clone());
        let weigh = move || {
            let Surroundings { trees, gauge, .. } = surroundings;
            let usages = gauge.usage(trees, candidates.iter().map(|&(_, _, record, _)| record));
            for ((selection, unit, record, limit), usage) in candidates.into_iter().zip(usages) {
                // The quick figure is too high for a tree of forks, and the true one is slow.
                let held = (usage.resident_bytes > limit).then(|| bytes_held(trees, record));
                let Some(held) = held.filter(|&held| held > limit) else { continue };
                let cause = format!("using {}, more than max_memory of {}", size(held), size(limit));
                let _ = outbox.send(Message::Overweight(Box::new(Overweight { selection, unit, cause })));
            }
        };
        // Without a thread, the next turn tries again.
        let _ = surroundings.pool.run(weigh);
    }

    /// One that is serving is replaced as in a rollout, one at a time. Any other is simply ended.
    pub(super) fn take_overweight(&mut self, Overweight { selection, unit, cause }: Overweight) {
        let Some(service) = self.fleet.service(selection.number).filter(|_| !self.is_stopping) else { return };
        let slot = selection.index.and_then(|index| service.slots().get(index as usize));
        let Some(unit) = slot.and_then(|slot| slot.unit.as_ref()).filter(|current| current.id == unit) else { return };
        if service.app().launch.is_job || unit.life.ready_at().is_none() {
            self.crew.condemn(unit.id, format!("ended for {cause}"));
        } else if !service.is_rolling_out() {
            self.fleet.restart(selection, None, &format!("replaced for {cause}"), false);
        }
    }
}
