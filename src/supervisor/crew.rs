//! The instances' threads, and the reconciler's orders to them.

use super::backlog::{Backlog, FEW};
use super::startup::give_up;
use crate::instance::{self, Mailbox, Report, Start, Surroundings};
use crate::logs::{Capture, Logs, Outlet, Stream};
use crate::os::descriptors::{Inheritance, Role};
use crate::os::table::Record;
use crate::plan::{App, Signal};
use crate::ports::{Ports, Tenant};
use crate::reconcile::{Fleet, Number, Order};
use crate::report::{Happening, Life, Moment, Rest, State, Timestamp, UnitId};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(500);
/// Between the shares of a mass stop, which would otherwise leave no CPU time for other apps.
const BETWEEN_STOPS: Duration = Duration::from_millis(5);

pub struct Crew {
    surroundings: &'static Surroundings,
    ports: Ports,
    members: HashMap<UnitId, Member>,
    /// Those that have no thread yet. If the system has none to give, they wait here.
    waiting: BTreeMap<UnitId, Box<Start>>,
    to_start: Backlog,
    lacks_threads: bool,
    /// They have been told to stop, and have not been woken for it.
    to_stop: Backlog,
    /// Their records are freed once the journal says that they are over.
    finished: Vec<UnitId>,
}

pub struct Member {
    pub number: Number,
    index: u32,
    pub record: &'static Record,
    pub outlet: Arc<Outlet>,
    mailbox: Mailbox,
    tenant: Option<Tenant>,
    /// Of the last run that ended or was late.
    pub last_output: Option<Arc<Capture>>,
}

impl Crew {
    /// Takes on each unit that the last supervisor left.
    pub fn resume(surroundings: &'static Surroundings, fleet: &Fleet, mut inheritance: Inheritance) -> Self {
        let ports = Ports::new(surroundings.table, &surroundings.trees, &mut inheritance);
        let mut crew = Self {
            surroundings,
            ports,
            members: HashMap::new(),
            waiting: BTreeMap::new(),
            to_start: Backlog::default(),
            lacks_threads: false,
            to_stop: Backlog::default(),
            finished: Vec::new(),
        };
        let mut records: Vec<&Record> =
            surroundings.table.records().iter().filter(|record| record.owner().is_some()).collect();
        let by_owner: HashMap<UnitId, &Record> =
            records.iter().filter_map(|&record| Some((record.owner()?, record))).collect();
        for service in fleet.services() {
            for (index, slot) in (0..).zip(service.slots()) {
                for unit in slot.units().filter(|unit| !unit.life.is_over()) {
                    let (app, record) = (service.app_of(unit).clone(), by_owner.get(&unit.id).copied());
                    let start = crew.enlist(unit.id, service.number(), index, app, unit.life.clone(), record);
                    let pipes = [(Stream::Stdout, Role::Stdout), (Stream::Stderr, Role::Stderr)];
                    let pipes = pipes.map(|(stream, role)| {
                        inheritance.take(role, unit.id).into_iter().map(move |pipe| (stream, pipe))
                    });
                    start.capture = Some(surroundings.logs.attach(
                        &start.outlet,
                        pipes.into_iter().flatten(),
                        instance::line_listener(start),
                    ));
                    crew.find_tenancy(unit.id).unwrap_or_else(|error| give_up(surroundings.table, &error));
                }
            }
        }
        for (stream, role) in [(Stream::Stdout, Role::Stdout), (Stream::Stderr, Role::Stderr)] {
            for (_, pipe) in inheritance.take_all(role) {
                let (number, index) = ((pipe.detail() >> 32) as Number, pipe.detail() as u32);
                let outlet = fleet.service(number).map(|service| crew.logs().outlet(service.app(), index, number));
                outlet.map(|outlet| crew.logs().attach(&outlet, [(stream, pipe)].into_iter(), None));
            }
        }
        crew.to_start.put_back(crew.waiting.keys().copied(), Moment::default());
        crew.logs().pump.forget_unclaimed_lines();
        crew.ports.adopt(&mut inheritance, |unit| instance::stage_of(&crew.waiting[&unit].life));
        // Those of probes and hooks, whose outcome nobody waits for any more.
        records.retain(|record| !record.owner().is_some_and(|owner| crew.members.contains_key(&owner)));
        if !records.is_empty() {
            let _ = surroundings
                .pool
                .run(move || records.into_iter().for_each(|record| instance::end_tree(surroundings, record)));
        }
        crew
    }

    pub fn surroundings(&self) -> &'static Surroundings {
        self.surroundings
    }

    pub fn condemn(&self, unit: UnitId, cause: String) {
        self.members.get(&unit).into_iter().for_each(|member| member.mailbox.condemn(cause.clone()));
    }

    pub fn logs(&self) -> &'static Logs {
        self.surroundings.logs
    }

    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    pub fn member(&self, unit: UnitId) -> Option<&Member> {
        self.members.get(&unit)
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
            if matches!(what, Happening::Crash { .. } | Happening::Exit { .. } | Happening::NotReady { .. }) {
                member.last_output = output.clone();
            }
        }
        if life.is_over() {
            self.finished.push(unit);
        }
        Some((member.number, member.index))
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.to_start.deadline().into_iter().chain(self.to_stop.deadline()).min()
    }

    pub fn carry_out(&mut self, orders: Vec<Order>, now: Moment, is_shutdown: bool) {
        let (mut newcomers, mut leavers) = (Vec::new(), Vec::new());
        let is_crowd = orders.iter().filter(|order| matches!(order, Order::Launch { .. })).count() > FEW;
        for order in orders {
            match order {
                Order::Launch { unit, number, index, app, life } => {
                    self.enlist(unit, number, index, app, *life, None).is_of_crowd = is_crowd;
                    newcomers.push(unit);
                    // A failure shows when it is tried again, below.
                    let _ = self.find_tenancy(unit);
                }
                Order::Update { unit, app } => self.update(unit, app),
                Order::Stop { unit, reason } => {
                    self.stop(unit, reason);
                    leavers.push(unit);
                }
            }
        }
        let pause = if is_shutdown { Duration::ZERO } else { BETWEEN_STOPS };
        for unit in self.to_stop.next(leavers, now, pause) {
            self.members.get(&unit).inspect(|member| member.record.bell.ring());
        }
        // After replacements are enlisted, so that sockets and log files stay open for them, and
        // before they start, so that a port which they bind by themselves is free.
        for member in self.finished.drain(..).filter_map(|unit| self.members.remove(&unit)) {
            member.tenant.inspect(|tenant| tenant.release());
            member.record.release();
        }
        let mut starting = self.to_start.next(newcomers, now, Duration::ZERO).into_iter().peekable();
        while let Some(&unit) = starting.peek() {
            if let Err(error) = self.start_thread(unit) {
                if !std::mem::replace(&mut self.lacks_threads, true) {
                    log::error!("instances are waiting to start: {}", crate::os::describe(&error));
                }
                return self.to_start.put_back(starting, now + RETRY);
            }
            starting.next();
        }
        self.lacks_threads &= !self.waiting.is_empty();
    }

    pub fn signal(&self, unit: UnitId, signal: Signal) {
        self.members
            .get(&unit)
            .inspect(|member| self.surroundings.trees.signal_main(member.record, &[signal.number()]));
    }

    pub fn kill_all(&self, reason: &str) {
        self.members.values().for_each(|member| member.mailbox.kill(reason));
    }

    fn enlist(
        &mut self,
        unit: UnitId,
        number: Number,
        index: u32,
        app: Arc<App>,
        life: Life,
        record: Option<&'static Record>,
    ) -> &mut Start {
        let record = record.or_else(|| self.surroundings.table.claim(unit, self.members.len()));
        let record = record.expect("the table has room for several times the most instances");
        self.surroundings.table.set_app(record, number);
        let (outlet, mailbox) = (self.logs().outlet(&app, index, number), Mailbox::new(record));
        let member = Member {
            number,
            index,
            record,
            outlet: outlet.clone(),
            mailbox: mailbox.clone(),
            tenant: None,
            last_output: None,
        };
        self.members.insert(unit, member);
        let start =
            Start { unit, index, app, life, record, outlet, mailbox, tenant: None, capture: None, is_of_crowd: false };
        self.waiting.entry(unit).or_insert(Box::new(start))
    }

    fn find_tenancy(&mut self, unit: UnitId) -> io::Result<()> {
        let (Some(member), Some(start)) = (self.members.get_mut(&unit), self.waiting.get_mut(&unit)) else {
            return Ok(());
        };
        if member.tenant.is_none() {
            let mailbox = member.mailbox.clone();
            let notify = move |notice| mailbox.notify(notice);
            member.tenant =
                self.ports.enlist((member.number, unit, member.index), &start.app, member.record, notify)?;
            start.tenant = member.tenant;
        }
        Ok(())
    }

    fn start_thread(&mut self, unit: UnitId) -> io::Result<()> {
        self.find_tenancy(unit)?;
        if let Some(start) = self.waiting.get(&unit) {
            instance::spawn(self.surroundings, Start::clone(start))?;
            self.waiting.remove(&unit);
        }
        Ok(())
    }

    fn update(&mut self, unit: UnitId, app: Arc<App>) {
        if let Some(member) = self.members.get(&unit) {
            self.surroundings.logs.reroute(&member.outlet, &app);
            member.mailbox.update(app);
        }
    }

    fn stop(&mut self, unit: UnitId, reason: String) {
        let has_no_process =
            |start: &Start| start.life.run().is_none() && start.record.phase() == crate::os::table::Phase::Gone;
        if self.waiting.get(&unit).is_some_and(|start| has_no_process(start)) {
            let life = self.waiting.remove(&unit).expect("seen above").life;
            let life = Life { state: State::Stopped(Rest::Asked), stop_reason: Some(reason), ..life };
            (self.surroundings.report)(Report { unit, life, happenings: Vec::new() });
        } else if let Some(member) = self.members.get(&unit) {
            member.mailbox.leave_stop(&reason);
        }
    }
}
