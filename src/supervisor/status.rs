//! Status: a quick snapshot on the loop's thread, then the measuring on the client's.

use super::Supervisor;
use crate::instance;
use crate::os::table::Record;
use crate::os::tree::Trees;
use crate::reconcile::{Service, Unit};
use crate::report::{AppStatus, InstanceStatus, Moment, StateName, Status};
use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::Duration;

pub struct Snapshot {
    status: Status,
    /// One for each instance that has a pid, in order, with the time of its start.
    trees: Vec<(&'static Record, Moment)>,
}

impl Supervisor {
    pub(super) fn snapshot(&self) -> Snapshot {
        let (now, mut trees) = (instance::now().moment, Vec::new());
        let apps = self.fleet.services().map(|service| self.app_status(service, now, &mut trees)).collect();
        let last_reload = self.standing.reload_error().cloned().into();
        Snapshot {
            status: Status { pid: self.table.keeper() as u32, config: self.config.clone(), last_reload, apps },
            trees,
        }
    }

    fn app_status(&self, service: &Service, now: Moment, trees: &mut Vec<(&'static Record, Moment)>) -> AppStatus {
        let mut log_troubles = BTreeSet::new();
        let mut instances = Vec::new();
        for (index, slot) in (0..).zip(service.slots()) {
            let mut of_unit = |unit: &Unit| {
                let mut status = InstanceStatus::of(index, &unit.life, slot.last_exit(), now);
                let member = self.crew.member(unit.id);
                status.pid = status.pid.filter(|_| member.is_some());
                if let Some(member) = member {
                    status.dropped_log_lines = member.outlet.lost_lines();
                    log_troubles.extend(member.outlet.troubles());
                    trees.extend(unit.life.run().map(|run| (member.record, run.started.moment)));
                }
                status
            };
            let mut status =
                slot.unit.as_ref().map_or(InstanceStatus { index, ..InstanceStatus::default() }, &mut of_unit);
            if let Some(why) = service.unwanted_because(index as usize).filter(|_| status.state == StateName::Stopped) {
                status.detail = Some(why.into());
            }
            instances.push(status);
            let outgoing = slot.outgoing.as_deref().map(of_unit);
            instances.extend(
                outgoing
                    .map(|status| InstanceStatus { detail: status.detail.or(Some("being replaced".into())), ..status }),
            );
        }
        let rejection =
            service.rejection().map(|cause| format!("differs from the file, whose definition failed: {cause}"));
        let rollout = service.is_rolling_out().then(|| "rolling out".into());
        AppStatus {
            name: service.name().into(),
            number: service.number(),
            wanted: (0..service.slots().len()).filter(|&index| service.is_wanted(index)).count() as u32,
            notes: rejection
                .into_iter()
                .chain(rollout)
                .chain(log_troubles)
                .chain(self.watching.note(service.name()))
                .collect(),
            instances,
        }
    }
}

pub struct Meter {
    trees: &'static Trees,
    /// By pid and start: when it was last asked about, and its CPU time then.
    previous: Mutex<HashMap<(i32, Moment), (Moment, Duration)>>,
}

impl Meter {
    pub fn new(trees: &'static Trees) -> Self {
        Self { trees, previous: Mutex::default() }
    }

    pub fn measure(&self, Snapshot { mut status, trees }: Snapshot) -> Status {
        let mut previous = self.previous.lock().unwrap();
        let usages = self.trees.usage(trees.iter().map(|&(record, _)| record));
        let now = instance::now().moment;
        let mut latest = HashMap::with_capacity(trees.len());
        let running = status
            .apps
            .iter_mut()
            .flat_map(|app| &mut app.instances)
            .filter_map(|instance| Some((instance.pid?, instance)));
        for (((pid, instance), usage), (_, started)) in running.zip(usages).zip(trees) {
            let (since, cpu_then) = previous.get(&(pid, started)).copied().unwrap_or((started, Duration::ZERO));
            // The kernel counts in ticks of 10 ms, so a shorter span would show noise.
            let span = now.since(since).max(Duration::from_millis(10));
            instance.cpu_percent =
                Some((usage.cpu.saturating_sub(cpu_then).as_micros() * 1000 / span.as_micros()) as f64 / 10.0);
            instance.memory_bytes = Some(usage.resident_bytes);
            latest.insert((pid, started), (now, usage.cpu));
        }
        *previous = latest;
        status
    }
}
