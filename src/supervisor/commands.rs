//! Requests that take time: their turn, their progress and their outcome.

use super::status::Snapshot;
use super::{Message, Supervisor, own_log};
use crate::config::{self, Loaded, Mode, Problems};
use crate::control::Request;
use crate::instance;
use crate::logs::Capture;
use crate::reconcile::{Failure, Fleet, Number, Selection};
use crate::report::{Event, Happening, Moment};
use crate::store::pid_file;
use crossbeam_channel::{Receiver, Sender};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// A stop waits its turn this long, and then overtakes what it was waiting for.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// More failures than this tell a caller nothing new.
const MAX_SETBACKS: usize = 10;

/// What went wrong, and the output of the run that it is about.
pub type Setback = (String, Option<Arc<Capture>>);

pub enum Update {
    Taken,
    Progress(Event),
    Status(Box<Snapshot>),
    Outcome(Vec<Setback>),
}

/// Whoever waits for a request.
pub struct Caller(Option<Sender<Update>>);

impl Caller {
    pub fn new() -> (Self, Receiver<Update>) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        (Self(Some(sender)), receiver)
    }

    pub fn nobody() -> Self {
        Self(None)
    }

    fn send(&self, update: Update) {
        // A caller that has left changes nothing about what it asked for.
        let _ = self.0.as_ref().map(|sender| sender.send(update));
    }

    fn fail(&self, message: impl Into<String>) {
        self.send(Update::Outcome(vec![(message.into(), None)]));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Reload,
    Start,
    Stop {
        overtakes_at: Moment,
    },
    /// Apps that were named are started if they are stopped; those of `all` are not.
    Restart {
        starts: bool,
    },
}

struct Command {
    action: Action,
    selections: BTreeSet<Selection>,
    caller: Caller,
    /// The apps that it still waits for.
    apps: BTreeSet<Number>,
    setbacks: Vec<Setback>,
}

#[derive(Default)]
pub struct Commands {
    queued: VecDeque<Command>,
    /// Waiting for files to be read, on another thread. Reloads share one reading.
    loading: Vec<Command>,
    under_way: Vec<Command>,
}

impl Commands {
    pub fn deadline(&self) -> Option<Moment> {
        let overtakes_at = |command: &Command| match command.action {
            Action::Stop { overtakes_at } => Some(overtakes_at),
            Action::Reload | Action::Start | Action::Restart { .. } => None,
        };
        self.queued.iter().filter_map(overtakes_at).min()
    }

    pub fn show_progress(&self, number: Number, event: &Event) {
        for command in self.under_way.iter().filter(|command| command.apps.contains(&number)) {
            command.caller.send(Update::Progress(event.clone()));
        }
    }

    pub fn note_failure(&mut self, failure: &Failure, output: Option<Arc<Capture>>) {
        let is_affected =
            |command: &&mut Command| command.apps.contains(&failure.number) && command.setbacks.len() < MAX_SETBACKS;
        for command in self.under_way.iter_mut().filter(is_affected) {
            command.setbacks.push((failure.cause.clone(), output.clone()));
        }
    }

    pub fn finish_settled(&mut self, fleet: &Fleet) {
        self.under_way.retain_mut(|command| {
            while let Some(&number) = command.apps.first() {
                match fleet.service(number) {
                    Some(service) if !service.is_settled() => return true,
                    Some(service) if service.has_unkillable() => {
                        command.setbacks.push((format!("a process of {} cannot be killed", service.name()), None));
                    }
                    Some(_) | None => {}
                }
                command.apps.pop_first();
            }
            command.caller.send(Update::Outcome(std::mem::take(&mut command.setbacks)));
            false
        });
    }

    pub fn abandon_all(&mut self, why: &str) {
        self.abandon(why, |command| !matches!(command.action, Action::Stop { .. }));
    }

    fn abandon(&mut self, why: &str, is_abandoned: impl Fn(&Command) -> bool) {
        let all = self.queued.iter().chain(&self.loading).chain(&self.under_way);
        all.filter(|command| is_abandoned(command)).for_each(|command| command.caller.fail(why));
        let keep = |command: &Command| !is_abandoned(command);
        self.queued.retain(keep);
        self.under_way.retain(keep);
        // Those being loaded stay in place until the reading ends, but do nothing then.
        for command in self.loading.iter_mut().filter(|command| !keep(command)) {
            command.selections.clear();
        }
    }

    /// The first queued command that no earlier one on the same apps holds up.
    fn next_ready(&mut self, now: Moment) -> Option<Command> {
        let mut taken: Vec<&BTreeSet<Number>> =
            self.loading.iter().chain(&self.under_way).map(|command| &command.apps).collect();
        let place = self.queued.iter().position(|command| {
            let is_free = taken.iter().all(|apps| apps.is_disjoint(&command.apps));
            taken.push(&command.apps);
            match command.action {
                Action::Stop { overtakes_at } => is_free || overtakes_at <= now,
                Action::Reload | Action::Start | Action::Restart { .. } => is_free && self.loading.is_empty(),
            }
        })?;
        self.queued.remove(place)
    }
}

impl Supervisor {
    pub(super) fn take_request(&mut self, request: Request, caller: Caller) {
        let (action, targets) = match request {
            Request::Status => return caller.send(Update::Status(Box::new(self.snapshot()))),
            _ if self.is_stopping => return caller.fail("procman is shutting down"),
            Request::Reload => (Action::Reload, Vec::new()),
            Request::Start { targets } => (Action::Start, targets),
            Request::Stop { targets } => {
                (Action::Stop { overtakes_at: instance::now().moment + STOP_PATIENCE }, targets)
            }
            Request::Restart { targets } => {
                (Action::Restart { starts: !targets.iter().any(|target| target == "all") }, targets)
            }
        };
        match self.fleet.select(&targets) {
            Ok(selections) => {
                caller.send(Update::Taken);
                let apps = selections.iter().map(|selection| selection.number).collect();
                self.commands.queued.push_back(Command { action, selections, caller, apps, setbacks: Vec::new() });
            }
            Err(message) => caller.fail(message),
        }
    }

    /// Returns whether the fleet has something new to act on.
    pub(super) fn begin_commands(&mut self, now: Moment) -> bool {
        while let Some(command) = self.commands.next_ready(now) {
            if matches!(command.action, Action::Stop { .. }) {
                let is_overtaken = |other: &Command| {
                    !matches!(other.action, Action::Stop { .. }) && !other.apps.is_disjoint(&command.apps)
                };
                if matches!(command.action, Action::Stop { overtakes_at } if overtakes_at <= now) {
                    self.commands.abandon("a stop overtook this command", is_overtaken);
                }
                command.selections.iter().for_each(|&selection| self.fleet.stop(selection));
                self.commands.under_way.push(command);
                return true;
            }
            self.begin_loading(command);
        }
        false
    }

    fn begin_loading(&mut self, command: Command) {
        let (config, sources, outbox) = (self.config.clone(), self.standing.sources.clone(), self.outbox.clone());
        let is_reload = command.action == Action::Reload;
        let load = move || {
            let loaded = if is_reload { config::load(&config, Mode::Run) } else { config::resolve(&sources) };
            let _ = outbox.send(Message::Loaded(Box::new(loaded)));
        };
        if let Err(error) = std::thread::Builder::new().name("loader".into()).spawn(load) {
            let cause = format!("there is no thread to read the file with: {}", crate::os::describe(&error));
            return self.refuse(vec![command], cause.clone(), cause);
        }
        self.commands.loading.push(command);
        if is_reload {
            let (reloads, others) =
                self.commands.queued.drain(..).partition(|command| command.action == Action::Reload);
            self.commands.queued = others;
            self.commands.loading.extend::<VecDeque<_>>(reloads);
        }
    }

    pub(super) fn take_loaded(&mut self, loaded: Result<Loaded, Problems>) {
        let mut commands = std::mem::take(&mut self.commands.loading);
        match loaded {
            _ if self.is_stopping => return,
            Err(problems) => {
                own_log::problems(log::Level::Error, &problems);
                return self.refuse(commands, problems.summary(), problems.render(false));
            }
            Ok(loaded) if commands[0].action == Action::Reload => {
                let apps = self.reload(loaded);
                commands.iter_mut().for_each(|command| command.apps = apps.clone());
            }
            Ok(loaded) => self.start_or_restart(&commands[0], &loaded),
        }
        self.commands.under_way.extend(commands.into_iter().filter(|command| command.caller.0.is_some()));
    }

    fn refuse(&mut self, commands: Vec<Command>, summary: String, details: String) {
        commands.iter().for_each(|command| command.caller.fail(&details));
        if commands[0].action == Action::Reload {
            self.standing.set_reload_error(Some(summary.clone()));
            self.tell(None, Happening::ReloadFailed { cause: summary });
        }
    }

    /// Returns the apps that it touches.
    fn reload(&mut self, Loaded { plan, sources, warnings }: Loaded) -> BTreeSet<Number> {
        own_log::problems(log::Level::Warn, &warnings);
        let former =
            std::mem::replace(&mut self.standing, super::handover::Standing::new(sources, plan.settings.clone()));
        if plan.settings.pid_file != former.settings.pid_file {
            // Or the new file would count as a change.
            self.update_watches(&BTreeSet::new());
            pid_file::remove(former.settings.pid_file.as_deref());
            pid_file::write(self.table.keeper(), plan.settings.pid_file.as_deref());
        }
        let (mut apps, changes): (BTreeSet<_>, Vec<_>) = self.fleet.apply(&plan, true).into_iter().unzip();
        // An earlier reload that is still rolling out decides whether the file is in force.
        apps.extend(
            self.fleet
                .services()
                .filter(|service| service.is_reloading() || service.standing_failure().is_some())
                .map(|service| service.number()),
        );
        self.tell(None, Happening::Reload { changes: changes.iter().map(ToString::to_string).collect() });
        apps
    }

    fn start_or_restart(&mut self, command: &Command, loaded: &Loaded) {
        let apps: HashMap<&str, _> = loaded.plan.apps.iter().map(|app| (app.name.as_str(), app)).collect();
        for &selection in &command.selections {
            let app = self
                .fleet
                .service(selection.number)
                .and_then(|service| apps.get(service.name()))
                .map(|&app| app.clone());
            match command.action {
                Action::Restart { starts } => self.fleet.restart(selection, app, "restarted by hand", starts),
                Action::Start | Action::Reload | Action::Stop { .. } => self.fleet.start(selection, app),
            }
        }
    }
}
