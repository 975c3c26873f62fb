//! The instances' threads, and the reconciler's orders to them.

use crate::instance::{Handle, Report, Start, Surroundings};
use crate::logs::{Capture, Logs, Outlet, Stream};
use crate::os::descriptors::{Inheritance, Role};
use crate::os::table::Record;
use crate::plan::App;
use crate::reconcile::{Fleet, Number, Order};
use crate::report::{Happening, Life, Moment, Rest, State, Timestamp, UnitId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(500);

pub struct Crew {
    surroundings: &'static Surroundings,
    members: HashMap<UnitId, Member>,
    /// Those for which the system had no thread.
    stalled: BTreeMap<UnitId, Start>,
    retry_at: Option<Moment>,
    /// Their records are freed once the journal says that they are over.
    finished: Vec<UnitId>,
}

pub struct Member {
    number: Number,
    index: u32,
    pub record: &'static Record,
    pub outlet: Arc<Outlet>,
    handle: Option<Handle>,
    last_output: Option<Arc<Capture>>,
}

impl Crew {
    /// Gives a thread to each unit that the last supervisor left.
    pub fn resume(surroundings: &'static Surroundings, fleet: &Fleet, mut inheritance: Inheritance) -> Self {
        let mut crew = Self {
            surroundings,
            members: HashMap::new(),
            stalled: BTreeMap::new(),
            retry_at: None,
            finished: Vec::new(),
        };
        let records = surroundings.table.records().iter();
        let mut records: HashMap<UnitId, &Record> =
            records.filter_map(|record| Some((record.owner()?, record))).collect();
        for service in fleet.services() {
            for (index, slot) in (0..).zip(service.slots()) {
                for unit in slot.units().filter(|unit| !unit.life.is_over()) {
                    let (app, record) = (service.app_of(unit).clone(), records.remove(&unit.id));
                    let mut start = crew.enlist(unit.id, service.number(), index, app, unit.life.clone(), record);
                    let pipes = [(Stream::Stdout, Role::Stdout), (Stream::Stderr, Role::Stderr)];
                    let pipes = pipes.map(|(stream, role)| {
                        inheritance.take(role, unit.id).into_iter().map(move |pipe| (stream, pipe))
                    });
                    start.capture = Some(surroundings.logs.attach(&start.outlet, pipes.into_iter().flatten()));
                    crew.set_to_work(start);
                }
            }
        }
        records.into_values().for_each(Record::release);
        crew
    }

    pub fn logs(&self) -> Logs {
        self.surroundings.logs
    }

    pub fn member(&self, unit: UnitId) -> Option<&Member> {
        self.members.get(&unit)
    }

    pub fn last_output(&self, unit: UnitId) -> Option<Arc<Capture>> {
        self.members.get(&unit)?.last_output.clone()
    }

    /// Returns whose report it is.
    pub fn note(
        &mut self,
        unit: UnitId,
        life: &Life,
        happenings: &[(Timestamp, Happening, Option<Arc<Capture>>)],
    ) -> Option<(Number, u32)> {
        let member = self.members.get_mut(&unit)?;
        for (_, what, output) in happenings {
            if matches!(what, Happening::Crash { .. } | Happening::Exit { .. }) {
                member.last_output = output.clone();
            }
        }
        if life.is_over() {
            self.finished.push(unit);
        }
        Some((member.number, member.index))
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.retry_at
    }

    pub fn carry_out(&mut self, orders: Vec<Order>, now: Moment) {
        for order in orders {
            match order {
                Order::Launch { unit, number, index, app, life } => {
                    let start = self.enlist(unit, number, index, app, *life, None);
                    self.set_to_work(start);
                }
                Order::Update { unit, app } => self.update(unit, app),
                Order::Stop { unit, reason } => self.stop(unit, reason),
            }
        }
        // Only now, so that a replacement finds the log files still open.
        for member in self.finished.drain(..).filter_map(|unit| self.members.remove(&unit)) {
            member.record.release();
        }
        if self.retry_at.take_if(|moment| *moment <= now).is_some() {
            let stalled: Vec<Start> = self.stalled.values().cloned().collect();
            stalled.into_iter().for_each(|start| self.set_to_work(start));
        }
        if !self.stalled.is_empty() {
            self.retry_at.get_or_insert(now + RETRY);
        }
    }

    pub fn kill_all(&self, reason: &str) {
        self.members.values().filter_map(|member| member.handle.as_ref()).for_each(|handle| handle.kill(reason));
    }

    fn enlist(
        &mut self,
        unit: UnitId,
        number: Number,
        index: u32,
        app: Arc<App>,
        life: Life,
        record: Option<&'static Record>,
    ) -> Start {
        let record = record.or_else(|| self.surroundings.table.claim(unit, self.members.len()));
        let record = record.expect("the table has room for several times the most instances");
        let outlet = self.logs().outlet(&app, index, (number * 3 + index) as usize);
        self.members
            .insert(unit, Member { number, index, record, outlet: outlet.clone(), handle: None, last_output: None });
        Start { unit, index, app, life, record, outlet, capture: None }
    }

    fn set_to_work(&mut self, start: Start) {
        match Handle::spawn(self.surroundings, start.clone()) {
            Ok(handle) => {
                self.stalled.remove(&start.unit);
                self.members.entry(start.unit).and_modify(|member| member.handle = Some(handle));
            }
            Err(error) => {
                if self.stalled.is_empty() {
                    log::error!(
                        "{}.{} waits for a thread: {}",
                        start.app.name,
                        start.index,
                        crate::os::describe(&error)
                    );
                }
                self.stalled.insert(start.unit, start);
            }
        }
    }

    fn update(&mut self, unit: UnitId, app: Arc<App>) {
        let Some(member) = self.members.get(&unit) else { return };
        self.surroundings.logs.reroute(&member.outlet, &app);
        match (&member.handle, self.stalled.get_mut(&unit)) {
            (Some(handle), _) => handle.update(app),
            (None, Some(start)) => start.app = app,
            (None, None) => {}
        }
    }

    fn stop(&mut self, unit: UnitId, reason: String) {
        if let Some(handle) = self.members.get(&unit).and_then(|member| member.handle.as_ref()) {
            return handle.stop(&reason);
        }
        let Some(mut start) = self.stalled.remove(&unit) else { return };
        start.life.stop_reason = Some(reason);
        if start.life.run().is_some() {
            self.stalled.insert(unit, start);
        } else {
            let life = Life { state: State::Stopped(Rest::Asked), ..start.life };
            (self.surroundings.report)(Report { unit, life, happenings: Vec::new() });
        }
    }
}
