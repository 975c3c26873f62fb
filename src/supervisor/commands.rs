//! What each request does.

use super::fallbacks::Fallbacks;
use super::handover::Standing;
use super::queue::{Action, Caller, Command, Update};
use super::{Message, Supervisor, own_log};
use crate::config::{self, EditError, Edited, Loaded, Mode, Sources};
use crate::control::{Reply, Request};
use crate::instance;
use crate::os::systemd::{self, Milestone};
use crate::plan::{Change, Edit, Plan, Signal};
use crate::reconcile::{Number, Selection, Starting};
use crate::report::{Definition, Event, Happening, Moment};
use crate::store::pid_file;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

/// A stop waits its turn this long, and then overtakes what it was waiting for.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reading {
    edited: Edited,
    /// The apps that were read from an earlier text, which differs from the file.
    fallen_back: HashSet<String>,
}

impl Supervisor {
    pub(super) fn take_request(&mut self, request: Request, caller: Caller) {
        let stop = Action::Stop { overtakes_at: instance::now().moment + STOP_PATIENCE };
        let (action, selections) = match request {
            Request::Status { targets } => {
                let snapshot = self.fleet.select(&targets).map(|chosen| self.snapshot(&chosen, !targets.is_empty()));
                caller.send(
                    snapshot.map_or_else(
                        |why| Update::Reply(Reply::failed(why)),
                        |snapshot| Update::Status(snapshot.into()),
                    ),
                );
                return;
            }
            Request::Definitions { targets } => {
                return caller.reply(self.fleet.definitions(&targets).map(Reply::Definitions));
            }
            Request::LogFolder => {
                return caller.reply(Ok(Reply::LogFolder(self.crew.logs().defaults().folder.clone())));
            }
            Request::Variables { target } => {
                let variables = |all: Vec<Definition>| instance::variables(&all[0].app, all[0].index.unwrap_or(0));
                return caller.reply(self.fleet.definitions(&[target]).map(variables).map(Reply::Variables));
            }
            Request::Signal { signal, targets } => return caller.reply(self.signal(signal, &targets)),
            // The next supervisor is to answer.
            Request::Upgrades if self.is_upgrading => return,
            Request::Upgrades => {
                let (count, version) = (self.table.header.upgrades.load(SeqCst), env!("CARGO_PKG_VERSION").into());
                return caller.reply(Ok(Reply::Upgrades { count, version }));
            }
            Request::Upgrade => return self.ask_successor(caller),
            Request::Shutdown => {
                self.shut_down(None);
                caller.send(Update::Taken);
                let mut command = Command::new(stop, BTreeSet::new(), caller);
                command.apps = self.fleet.services().map(|service| service.number()).collect();
                return self.queue.under_way.push(command);
            }
            _ if self.is_stopping => return caller.reply(Err("procman is shutting down".into())),
            Request::Edit(_) if self.options.sources.is_some() => {
                return caller.reply(Err("`procman run` has no file to edit".into()));
            }
            Request::Plan => (Action::Plan, Ok(BTreeSet::new())),
            Request::Reload => {
                systemd::announce(self.table, Milestone::Reloading);
                self.owes_readiness = true;
                (Action::Reload, Ok(BTreeSet::new()))
            }
            Request::Edit(edit) => {
                // It takes its turn among the commands for the app that it is about.
                let turn = if let Edit::Scale { app, .. } = &edit {
                    self.fleet.select(std::slice::from_ref(app)).ok()
                } else {
                    None
                };
                (Action::Edit(edit.into()), Ok(turn.unwrap_or_default()))
            }
            Request::Start { targets, is_first } => {
                let repeats_jobs = !targets.is_empty() && !targets.iter().any(|target| target == "all");
                (
                    Action::Start(Starting { is_first, is_by_name: !targets.is_empty(), repeats_jobs }),
                    self.fleet.select(&targets),
                )
            }
            Request::Stop { targets } => (stop, self.fleet.select(&targets)),
            Request::Restart { targets } => {
                (Action::Restart { starts: !targets.iter().any(|target| target == "all") }, self.fleet.select(&targets))
            }
        };
        match selections {
            Ok(selections) => {
                caller.send(Update::Taken);
                // Signals that arrive faster than the file can be read need only one reading more.
                let is_repeat =
                    |waiting: &Command| action == Action::Reload && waiting.action == action && !caller.is_someone();
                if !self.queue.waiting.iter().any(is_repeat) {
                    let mut command = Command::new(action, selections, caller);
                    if matches!(command.action, Action::Start(_) | Action::Restart { .. }) {
                        command.apps.extend(self.fleet.dependencies_of(command.apps.clone()));
                    }
                    self.queue.add(command);
                }
            }
            Err(message) => caller.reply(Err(message)),
        }
    }

    fn signal(&self, signal: Signal, targets: &[String]) -> Result<Reply, String> {
        let mut units = BTreeSet::new();
        for Selection { number, index } in self.fleet.select(targets)? {
            let slots = (0..).zip(self.fleet.service(number).into_iter().flat_map(|service| service.slots()));
            let chosen =
                slots.filter(|(place, _)| index.is_none_or(|index| index == *place)).flat_map(|(_, slot)| slot.units());
            units.extend(chosen.filter(|unit| unit.life.run().is_some()).map(|unit| unit.id));
        }
        units.iter().for_each(|&unit| self.crew.signal(unit, signal));
        if units.is_empty() {
            Err(format!("nothing of {} is running", targets.join(", ")))
        } else {
            Ok(Reply::Done(None))
        }
    }

    /// Returns whether the fleet has something new to act on.
    pub(super) fn begin_commands(&mut self, now: Moment) -> bool {
        while let Some(command) = self.queue.next_ready(now) {
            let Some(overtakes_at) = command.overtakes_at() else {
                self.begin_loading(command);
                continue;
            };
            if overtakes_at <= now {
                self.queue.abandon("a stop overtook this command", |other| !other.apps.is_disjoint(&command.apps));
            }
            command.selections.iter().for_each(|&selection| self.fleet.stop(selection));
            self.queue.under_way.push(command);
            return true;
        }
        false
    }

    fn begin_loading(&mut self, command: Command) {
        let (action, outbox, sources) = (command.action.clone(), self.outbox.clone(), self.standing.sources.clone());
        let file = self.options.sources.is_none().then(|| self.options.config.clone());
        let names =
            command.apps.iter().filter_map(|&number| Some(self.fleet.service(number)?.name().to_owned())).collect();
        let restarted = command.selections.iter().filter(|_| matches!(action, Action::Restart { .. }));
        let fallbacks = self.standing.fallbacks.of(restarted.filter_map(|chosen| self.fleet.service(chosen.number)));
        let load = move || {
            let reading = read(&action, file.as_deref(), &sources, &fallbacks, names);
            drop(outbox.send(Message::Read(Box::new(reading))))
        };
        if command.action == Action::Reload {
            let (reloads, others): (VecDeque<_>, _) =
                self.queue.waiting.drain(..).partition(|other| other.action == Action::Reload);
            self.queue.waiting = others;
            self.queue.loading.extend(reloads);
        }
        self.queue.loading.push(command);
        // With no thread to be had, a reload must still get through, to free some.
        if std::thread::Builder::new().name("loader".into()).spawn(load.clone()).is_err() {
            load();
        }
    }

    pub(super) fn take_reading(&mut self, reading: Result<Reading, EditError>) {
        let mut commands = std::mem::take(&mut self.queue.loading);
        let Reading { edited: Edited { loaded, app }, fallen_back } = match reading {
            _ if self.is_stopping => return,
            Ok(reading) => reading,
            Err(error) => return self.refuse(&commands, &error),
        };
        match commands[0].action {
            Action::Plan => return commands[0].caller.reply(Ok(Reply::Plan(self.preview(&loaded.plan)))),
            Action::Reload | Action::Edit(_) => {
                let is_deserted = loaded.plan.apps.is_empty();
                let (apps, event) = self.reload(loaded, commands[0].action == Action::Reload);
                for command in &mut commands {
                    (command.apps, command.subject) = (apps.clone(), app.clone());
                    command.caller.send(Update::Progress(event.clone()));
                }
                if is_deserted {
                    self.shut_down(Some("the last app was deleted".into()));
                }
            }
            Action::Start(_) | Action::Restart { .. } | Action::Stop { .. } => {
                self.start_or_restart(&commands[0], &loaded.plan, &fallen_back)
            }
        }
        self.queue.under_way.extend(commands.into_iter().filter(|command| command.caller.is_someone()));
    }

    fn refuse(&mut self, commands: &[Command], error: &EditError) {
        let (summary, details) = match error {
            EditError::Invalid(problems) => (problems.summary(), problems.render(false)),
            EditError::Other(message) => (message.clone(), message.clone()),
        };
        commands.iter().for_each(|command| command.caller.reply(Err(details.clone())));
        if commands[0].action == Action::Reload {
            details.lines().for_each(|line| log::error!("{line}"));
            self.standing.set_reload_error(Some(summary.clone()));
            self.tell(None, Happening::ReloadFailed { cause: summary });
        }
    }

    fn preview(&self, plan: &Plan) -> Vec<Change> {
        self.fleet.preview(plan).into_iter().chain(self.standing.settings.change_to(&plan.settings)).collect()
    }

    /// Returns the apps whose outcome is the reload's, and what it changed. An edit answers only for what it changes.
    fn reload(&mut self, Loaded { plan, sources, warnings }: Loaded, is_for_all: bool) -> (BTreeSet<Number>, Event) {
        own_log::problems(log::Level::Warn, &warnings);
        let former = std::mem::replace(&mut self.standing, Standing::new(sources, plan.settings.clone()));
        let settings_change = former.settings.change_to(&plan.settings);
        if settings_change.is_some() {
            // Or the new files would count as changes.
            self.update_watches(&BTreeSet::new());
            pid_file::remove(former.settings.pid_file.as_deref());
            self.apply_settings();
        }
        let (mut apps, changes): (BTreeSet<_>, Vec<_>) = self.fleet.apply(&plan, true).into_iter().unzip();
        self.standing.fallbacks = former.fallbacks;
        self.standing.fallbacks.note_reload(former.sources, &self.fleet);
        // An earlier reload that is still rolling out, or still failing, decides whether the file is in force.
        let unsettled =
            self.fleet.services().filter(|service| service.is_reloading() || service.standing_failure().is_some());
        apps.extend(unsettled.filter(|_| is_for_all).map(|service| service.number()));
        apps.extend(self.fleet.jobs_of(apps.clone()));
        let changes = changes.iter().chain(&settings_change).map(ToString::to_string).collect();
        let event = Event::new(SystemTime::now().into(), None, None, Happening::Reload { changes });
        self.announce(event.clone(), None);
        (apps, event)
    }

    pub(super) fn apply_settings(&mut self) {
        pid_file::write(self.table.keeper(), self.standing.settings.pid_file.as_deref());
        let address = self.standing.settings.metrics;
        if self.metrics.as_ref().map(|metrics| metrics.address) != address {
            self.metrics = None;
            self.metrics = address.and_then(|address| {
                super::inputs::serve_metrics(self.crew.surroundings(), address, self.outbox.clone())
            });
        }
        self.own_log.redirect(self.options.own_log(&self.standing.settings));
    }

    fn start_or_restart(&mut self, command: &Command, plan: &Plan, fallen_back: &HashSet<String>) {
        let apps: HashMap<&str, _> = plan.apps.iter().map(|app| (app.name.as_str(), app)).collect();
        // A job that runs before a restart has to be of the same release.
        for number in self.fleet.jobs_of(command.selections.iter().map(|selection| selection.number)) {
            let job = self.fleet.service(number).and_then(|service| apps.get(service.name()));
            job.into_iter().for_each(|&job| self.fleet.refresh_job(number, job.clone()));
        }
        for &selection in &command.selections {
            let service = self.fleet.service(selection.number);
            let is_job = service.is_some_and(|service| service.app().launch.is_job);
            let app = service.and_then(|service| apps.get(service.name())).map(|&app| app.clone());
            let rejection = service.filter(|service| fallen_back.contains(service.name()));
            let rejection = rejection.and_then(|service| service.rejection().map(String::from));
            match command.action {
                Action::Restart { starts: false } if is_job => {}
                Action::Restart { starts } => self.fleet.restart(selection, app, "restarted by hand", starts),
                Action::Start(starting) => self.fleet.start(selection, app, starting),
                Action::Plan | Action::Reload | Action::Edit(_) | Action::Stop { .. } => {}
            }
            rejection.into_iter().for_each(|cause| self.fleet.uphold_rejection(selection.number, cause));
        }
    }
}

/// Runs on the loader's thread. `procman run` has no file.
fn read(
    action: &Action,
    file: Option<&Path>,
    sources: &Sources,
    fallbacks: &Fallbacks,
    names: HashSet<String>,
) -> Result<Reading, EditError> {
    let unedited = |loaded| Edited { loaded, app: None };
    let mut edited = match (action, file) {
        (Action::Edit(edit), Some(file)) => config::edit(file, edit)?,
        (Action::Plan | Action::Reload, Some(file)) => unedited(config::load(file, Mode::Run)?),
        (Action::Plan | Action::Reload | Action::Edit(_), None) => unedited(config::resolve(sources, None)?),
        (Action::Start(_) | Action::Restart { .. } | Action::Stop { .. }, _) => {
            unedited(config::resolve(sources, Some(names))?)
        }
    };
    Ok(Reading { fallen_back: fallbacks.put_into(&mut edited.loaded.plan)?, edited })
}
