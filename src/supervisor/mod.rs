//! The loop that wires the rest together. It never blocks on anything but its inbox: files are read
//! and written, and clients answered, on other threads.

mod backlog;
mod commands;
mod crew;
mod fallbacks;
mod gathering;
mod handover;
mod hooks;
mod inputs;
mod leftovers;
mod meter;
mod own_log;
mod premises;
mod queue;
mod routines;
mod startup;
mod status;
mod upgrade;
mod watching;

pub use startup::{Options, run};
pub use upgrade::give_consent;

use crate::control::Request;
use crate::instance::{self, Report};
use crate::logs::Capture;
use crate::observe::{Annals, History, Metrics};
use crate::os::memory;
use crate::os::systemd::{self, Milestone};
use crate::os::table::Table;
use crate::os::tree::Member;
use crate::reconcile::{Fleet, Number, Service, Told};
use crate::report::{Event, Happening, Moment, State};
use crate::store::Journal;
use crew::Crew;
use crossbeam_channel::{Receiver, Sender};
use handover::Standing;
use queue::{Caller, Queue};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// After this long without work, freed memory goes back to the system.
const QUIET: Duration = Duration::from_millis(100);
/// A shutdown that takes longer says what it is waiting for.
const LAGGARD_PATIENCE: Duration = Duration::from_secs(1);
/// So that a flood of reports cannot put off decisions.
const MAX_BATCH: usize = 512;

enum Message {
    Report(Box<Report>),
    /// The shared header has changed.
    Wake,
    ReopenLogs,
    /// With the processes that it left.
    KeeperDied(Vec<Member>),
    /// The program on disk has agreed to take over.
    Upgrade(Caller),
    Tick(crate::trigger::schedule::Tick),
    Overweight(Box<routines::Overweight>),
    Request(Request, Caller),
    Read(Box<Result<commands::Reading, crate::config::EditError>>),
    Watched(crate::trigger::watch::News),
    Recalled(HashMap<String, Annals>),
}

struct Supervisor {
    options: Options,
    table: &'static Table,
    outbox: Sender<Message>,
    fleet: Fleet,
    crew: Crew,
    queue: Queue,
    gathering: gathering::Gathering<Box<Report>>,
    own_log: own_log::OwnLog,
    history: History,
    hooks: hooks::Hooks,
    routines: routines::Routines,
    metrics: Option<Metrics>,
    /// Its own service manager has yet to hear that a load has settled.
    owes_readiness: bool,
    annals: HashMap<Number, Annals>,
    watching: watching::Watching,
    standing: Standing,
    journal: Journal,
    /// What the journal has of each large app.
    told: HashMap<Number, Told>,
    journal_is_failing: bool,
    is_stopping: bool,
    /// A `HUP` counts as answered only once its reload is written down, so a successor repeats it.
    reloads_taken: u32,
    /// Those who wait for an upgrade that has been agreed.
    upgraders: Vec<Caller>,
    is_upgrading: bool,
    left_by_keeper: Vec<Member>,
    name_laggards_at: Option<Moment>,
    /// The loader has run since code was last unmapped.
    has_loaded: bool,
}

impl Supervisor {
    fn supervise(&mut self, inbox: &Receiver<Message>) {
        let mut trim_at = Some(instance::now().moment + QUIET);
        self.heed_header();
        loop {
            let now = instance::now().moment;
            self.take_gathered(|due| due <= now);
            self.act();
            self.upgrade_when_idle();
            if (self.is_stopping && self.fleet.is_down()) || (self.is_upgrading && !self.is_stopping) {
                return;
            }
            let now = instance::now().moment;
            if trim_at.take_if(|moment| *moment <= now).is_some() {
                memory::trim_heap();
                if self.fleet.services().all(Service::is_settled) && std::mem::take(&mut self.has_loaded) {
                    memory::unmap_idle_code();
                }
            }
            if self.name_laggards_at.take_if(|moment| *moment <= now).is_some() {
                let laggards: Vec<&str> =
                    self.fleet.services().filter(|service| !service.is_down()).map(Service::name).take(10).collect();
                log::info!("waiting for {} to stop; a second Ctrl-C or INT kills at once", laggards.join(", "));
            }
            let deadlines = [
                self.fleet.deadline(),
                self.queue.deadline(),
                self.crew.deadline(),
                self.gathering.deadline(),
                self.name_laggards_at,
                self.routines.weigh_at,
                trim_at,
            ];
            let first = match deadlines.into_iter().flatten().min() {
                Some(deadline) => inbox.recv_timeout(deadline.since(now)).ok(),
                None => inbox.recv().ok(),
            };
            for message in first.into_iter().chain(inbox.try_iter().take(MAX_BATCH)) {
                self.receive(message);
                trim_at = Some(instance::now().moment + QUIET);
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Report(report) => self.gather(report),
            Message::Tick(tick) => self.take_tick(tick),
            Message::Overweight(overweight) => self.take_overweight(*overweight),
            Message::Upgrade(caller) => self.upgraders.push(caller),
            Message::Wake => self.heed_header(),
            Message::ReopenLogs => self.crew.logs().reopen(),
            Message::KeeperDied(members) => {
                self.left_by_keeper = members;
                self.shut_down(Some("the keeper process was killed".into()));
            }
            Message::Request(request, caller) => self.take_request(request, caller),
            Message::Watched(news) => self.take_watched(news),
            Message::Recalled(by_name) => {
                for (name, earlier) in by_name {
                    let Some(service) = self.fleet.named(&name) else { continue };
                    self.annals.entry(service.number()).or_default().precede_with(earlier);
                }
            }
            Message::Read(reading) => {
                self.has_loaded = true;
                self.take_reading(*reading);
            }
        }
    }

    fn gather(&mut self, report: Box<Report>) {
        let Some(number) = self.crew.member(report.unit).map(|member| member.number) else { return };
        let instances = self.fleet.service(number).map_or(0, |service| service.slots().len());
        if let Some(report) = self.gathering.offer(number, instances, instance::now().moment, report) {
            self.take_report(*report);
        }
    }

    fn take_gathered(&mut self, is_due: impl Fn(Moment) -> bool) {
        self.gathering.take_if(is_due).into_iter().for_each(|report| self.take_report(*report));
    }

    fn take_report(&mut self, Report { unit, life, happenings }: Report) {
        let Some((number, index)) = self.crew.note(unit, &life, &happenings) else { return };
        if let State::Running(run) = &life.state
            && happenings.iter().any(|(_, what, _)| matches!(what, Happening::Ready))
        {
            self.remember_if_untagged(run.pid);
        }
        self.fleet.observe(number, index, unit, life);
        let app = self.fleet.service(number).map(|service| service.name().to_owned());
        // A launch that keeps failing in the same way is news once.
        let mut is_stale = false;
        for (time, what, output) in happenings {
            is_stale = match &what {
                Happening::Crash { exit, .. } => {
                    self.annals.get(&number).is_some_and(|annals| annals.repeats_launch_failure(exit))
                }
                Happening::Backoff { .. } => is_stale,
                _ => false,
            };
            if matches!(what, Happening::Crash { .. } | Happening::Exit { .. }) && !self.is_stopping {
                self.annals.entry(number).or_default().note(index, &what, output.as_ref());
            }
            if !is_stale {
                self.announce(Event::new(time, app.clone(), Some(index), what), output);
            }
        }
    }

    fn heed_header(&mut self) {
        let header = &self.table.header;
        match header.stop_requests.load(SeqCst) {
            0 => {
                let asked = header.reloads_asked.load(SeqCst);
                if std::mem::replace(&mut self.reloads_taken, asked) != asked {
                    self.take_request(Request::Reload, Caller::nobody());
                }
            }
            requests => {
                self.shut_down(None);
                if requests > 1 {
                    self.crew.kill_all("killed by a second interrupt");
                }
            }
        }
    }

    fn shut_down(&mut self, cause: Option<String>) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.table.header.stop_requests.fetch_max(1, SeqCst);
            self.tell(None, Happening::Shutdown { cause });
            self.name_laggards_at = Some(instance::now().moment + LAGGARD_PATIENCE);
            systemd::announce(self.table, Milestone::Stopping);
            self.fleet.shut_down();
            self.queue.abandon("procman is shutting down", |_| true);
        }
    }

    /// Decisions are written down before they are acted on, so that a successor knows of every child.
    fn act(&mut self) {
        loop {
            let now: Moment = instance::now().moment;
            let mut decisions = self.fleet.advance(now);
            for (app, what) in std::mem::take(&mut decisions.happenings) {
                self.tell(Some(app), what);
            }
            for failure in &decisions.failures {
                if failure.fails_reload {
                    self.standing.set_reload_error(Some(failure.cause.clone()));
                }
                let remembered = || self.annals.get(&failure.number)?.first_crash.as_ref()?.1.clone();
                let output = failure.unit.and_then(|unit| {
                    self.crew.member(unit).map_or_else(remembered, |member| member.last_output.clone())
                });
                self.queue.note_failure(failure, output);
            }
            if !decisions.touched.is_empty() {
                self.standing.forget_fallbacks(&self.fleet);
            }
            self.write_down(&decisions);
            for &number in decisions.touched.iter().filter(|&&number| self.fleet.service(number).is_none()) {
                self.annals.remove(&number);
                self.hooks.forget(number);
            }
            self.update_routines(&decisions.touched, now);
            self.update_watches(&decisions.touched);
            for &number in &decisions.touched {
                self.crew.ports().set_closing(number, self.fleet.service(number).is_none_or(|app| !app.is_to_run()));
            }
            self.crew.carry_out(decisions.orders, now, self.is_stopping);
            self.queue.finish_settled(&self.fleet);
            if let Some((cause, status)) = decisions.essential_exit.filter(|_| !self.is_stopping) {
                self.table.header.exit_status.store(status.into(), SeqCst);
                self.shut_down(Some(cause));
            } else if !self.begin_commands(now) {
                break;
            }
        }
        if !self.queue.is_reloading() {
            self.table.header.reloads_done.store(self.reloads_taken, SeqCst);
        }
        let is_loaded = || {
            !self.queue.is_reloading()
                && self.fleet.services().all(|service| service.is_settled() || service.app().launch.is_job)
        };
        if self.owes_readiness && !self.is_stopping && is_loaded() {
            self.owes_readiness = false;
            systemd::announce(self.table, Milestone::Ready);
        }
    }

    fn tell(&mut self, app: Option<String>, what: Happening) {
        self.announce(Event::new(std::time::SystemTime::now().into(), app, None, what), None);
    }

    fn announce(&mut self, event: Event, output: Option<Arc<Capture>>) {
        log::log!(if event.what.is_trouble() { log::Level::Warn } else { log::Level::Info }, "{event}");
        if let Some(service) = event.app.as_ref().and_then(|app| self.fleet.named(app)) {
            self.queue.show_progress(service.number(), &event);
            self.hooks.fire(self.crew.surroundings(), service.number(), service.app(), &event, output.clone());
        }
        self.history.record(event, output);
    }
}
