//! Status: a quick snapshot on the loop's thread, then the measuring on the client's.

use super::Supervisor;
use super::meter::Meter;
use crate::instance;
use crate::logs::{Capture, Stream};
use crate::os::peek;
use crate::os::table::Record;
use crate::plan::{App, Node, Port, PortMode};
use crate::reconcile::{Selection, Service, Unit};
use crate::report::{AppStatus, Details, InstanceStatus, Moment, StateName, Status, roughly};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Snapshot {
    status: Status,
    /// One for each instance that has a pid, in order, with the time of its start.
    trees: Vec<(&'static Record, Moment)>,
    /// One for each app that has details.
    first_crashes: Vec<Option<Arc<Capture>>>,
}

impl Supervisor {
    pub(super) fn snapshot(&self, chosen: &BTreeSet<Selection>, has_details: bool) -> Snapshot {
        let (now, mut trees, mut first_crashes) = (instance::now().moment, Vec::new(), Vec::new());
        let numbers: BTreeSet<_> = chosen.iter().map(|selection| selection.number).collect();
        let mut apps = Vec::with_capacity(numbers.len());
        for service in numbers.into_iter().filter_map(|number| self.fleet.service(number)) {
            let number = service.number();
            let is_chosen =
                |index| [None, Some(index)].into_iter().any(|index| chosen.contains(&Selection { number, index }));
            let mut app = self.app_status(service, is_chosen, now, &mut trees);
            if has_details {
                let annals = self.annals.get(&number).cloned().unwrap_or_default();
                let (first_crash, output) = annals.first_crash.unzip();
                first_crashes.push(output.flatten());
                app.details = Some(Box::new(Details {
                    recent_exits: annals.exits.into(),
                    first_crash,
                    ..self.details(service.app())
                }));
            }
            apps.push(app);
        }
        let (pid, config) = (self.table.keeper() as u32, self.options.config.clone());
        Snapshot {
            status: Status { pid, config, last_reload: self.standing.reload_error().cloned().into(), apps },
            trees,
            first_crashes,
        }
    }

    fn app_status(
        &self,
        service: &Service,
        is_chosen: impl Fn(u32) -> bool,
        now: Moment,
        trees: &mut Vec<(&'static Record, Moment)>,
    ) -> AppStatus {
        let (mut log_troubles, mut instances) = (BTreeSet::new(), Vec::new());
        let (mut wanted, mut down) = (0, 0);
        for (index, slot) in (0..).zip(service.slots()).filter(|(index, _)| is_chosen(*index)) {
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
            let is_idle = status.state == StateName::Stopped;
            let next_run = self.routines.next_time(service.number()).filter(|_| service.app().launch.is_job);
            match (service.unwanted_because(index as usize), service.wait(), next_run) {
                (Some(why), _, _) if is_idle => status.detail = Some(why.into()),
                (None, Some(wait), _) if is_idle => {
                    (status.state, status.detail) = (StateName::Starting, Some(wait.to_string()))
                }
                (None, _, Some(time)) if is_idle => {
                    let next = format!("next run in {}", roughly(time.since(instance::now().wall)));
                    status.detail =
                        Some(status.detail.into_iter().fold(next, |next, last| format!("{next}; the last {last}")));
                }
                _ => {}
            }
            if service.is_wanted(index as usize) {
                let is_yet_to_run = slot.unit.is_none() && service.app().launch.is_job && !slot.is_due;
                (wanted, down) = (wanted + 1, down + u32::from(!slot.is_up() && !is_yet_to_run));
            }
            instances.push(status);
            if let Some(mut outgoing) = slot.outgoing.as_deref().map(of_unit) {
                outgoing.detail.get_or_insert_with(|| "being replaced".into());
                instances.push(outgoing);
            }
        }
        let rejection =
            service.rejection().map(|cause| format!("differs from the file, whose definition failed: {cause}"));
        let rollout = service
            .is_rolling_out()
            .then(|| service.wait().map_or("rolling out".into(), |wait| format!("to roll out, it is {wait}")));
        let notes = rejection
            .into_iter()
            .chain(rollout)
            .chain(log_troubles)
            .chain(self.watching.note(service.name()))
            .collect();
        AppStatus {
            name: service.name().into(),
            number: service.number(),
            wanted,
            notes,
            down,
            instances,
            details: None,
        }
    }

    fn details(&self, app: &App) -> Details {
        let named = |stream| app.logs.stderr.as_ref().filter(|_| stream == Stream::Stderr).or(app.logs.stdout.as_ref());
        let mut logs = Vec::new();
        for (index, stream) in
            (0..app.instances.clamp(1, 4)).flat_map(|index| [(index, Stream::Stdout), (index, Stream::Stderr)])
        {
            let usual = || self.crew.logs().defaults().destinations(app, index, stream)[0].target.to_string();
            let log = named(stream).map_or_else(usual, |path| app.show_path(path, index));
            logs.extend(Some(log).filter(|log| !logs.contains(log)));
        }
        let port = app.launch.port.as_ref().map(|Port { number, mode }| match mode {
            PortMode::Shared if app.launch.node == Some(Node::Handover) => format!("{number}, shared"),
            PortMode::Shared => format!("{number}, {CAPTURED}"),
            PortMode::Activation { host } => format!("{number} on {host}, by socket activation"),
            PortMode::Increment => format!("{number} and up, one for each instance"),
            PortMode::Direct => format!("{number}, direct"),
        });
        let user = app.launch.account.as_ref().map(|account| account.name.clone());
        Details {
            command: app.shown_command.clone(),
            cwd: app.show_path(&app.launch.cwd, 0),
            user,
            port,
            logs,
            ..Details::default()
        }
    }
}

const CAPTURED: &str = "shared by capturing bind";

impl Snapshot {
    pub fn measure(self, meter: &Meter) -> Status {
        let Self { mut status, trees, first_crashes } = self;
        for (app, output) in status.apps.iter_mut().zip(first_crashes) {
            let Some(details) = &mut app.details else { continue };
            details.output_before_first_crash = output.map_or_default(|output| output.last_lines());
            let is_confined =
                app.instances.iter().find_map(|instance| instance.pid).is_some_and(peek::cannot_gain_privileges);
            for port in details.port.iter_mut().filter(|port| is_confined && port.ends_with(CAPTURED)) {
                *port += "; sudo and other setuid programs fail inside it, unless port_mode = \"direct\"";
            }
        }
        meter.fill_in(status.apps.iter_mut().flat_map(|app| &mut app.instances), &trees);
        status
    }
}
