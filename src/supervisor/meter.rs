//! The CPU and memory figures of a status.

use crate::instance::{self, Surroundings};
use crate::os::table::Record;
use crate::report::{InstanceStatus, Moment};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(10);
/// The kernel counts CPU time in ticks, so a query that comes sooner than this gets the last one's figure.
const SHORTEST_SPAN: Duration = Duration::from_millis(250);

pub struct Meter {
    surroundings: &'static Surroundings,
    /// By the address of the record, so that restarts add none.
    readings: Mutex<HashMap<usize, Reading>>,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    started: Moment,
    at: Moment,
    cpu: Duration,
    percent: f64,
    /// What the tree showed last, and what processes took with them that nobody in it waited for.
    shown: Duration,
    departed: Duration,
}

impl Meter {
    pub fn new(surroundings: &'static Surroundings) -> Self {
        Self { surroundings, readings: Mutex::default() }
    }

    /// `runs` has the record and the start of each instance that has a pid.
    pub fn fill_in<'a>(&self, all: impl Iterator<Item = &'a mut InstanceStatus>, runs: &[(&'static Record, Moment)]) {
        let mut readings = self.readings.lock().unwrap();
        let Surroundings { trees, gauge, .. } = self.surroundings;
        let usages = gauge.usage(trees, runs.iter().map(|&(record, _)| record));
        let now = instance::now().moment;
        for ((instance, usage), &(record, started)) in all.filter(|one| one.pid.is_some()).zip(usages).zip(runs) {
            let birth = Reading { started, at: started, ..Reading::default() };
            let last = readings.entry(std::ptr::from_ref(record).addr()).or_insert(birth);
            if last.started != started {
                *last = birth;
            }
            // Prometheus takes any fall of a total for a new start.
            last.departed += std::mem::replace(&mut last.shown, usage.cpu).saturating_sub(usage.cpu);
            let cpu = usage.cpu + last.departed;
            let span = now.since(last.at);
            if span >= SHORTEST_SPAN || last.at == started {
                let permille = cpu.saturating_sub(last.cpu).as_micros() * 1000 / span.max(TICK).as_micros();
                last.percent = permille as f64 / 10.0;
            }
            if span >= SHORTEST_SPAN {
                (last.at, last.cpu) = (now, cpu);
            }
            instance.cpu_percent = Some(last.percent);
            instance.cpu_seconds = Some(cpu.as_secs_f64());
            instance.memory_bytes = Some(usage.resident_bytes);
        }
    }
}
