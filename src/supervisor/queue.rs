//! Commands that take time: their turn, their progress and their outcome.

use super::status::Snapshot;
use crate::control::Reply;
use crate::logs::Capture;
use crate::plan::Edit;
use crate::reconcile::{Failure, Fleet, Number, Selection, Starting};
use crate::report::{Event, Moment};
use crossbeam_channel::{Receiver, Sender};
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

/// More failures than this tell a caller nothing new.
const MAX_SETBACKS: usize = 10;

/// What went wrong, and the output of the run that it is about.
pub type Setback = (String, Option<Arc<Capture>>);

pub enum Update {
    Taken,
    Queued,
    Progress(Event),
    /// Each of the rest ends the conversation.
    Status(Box<Snapshot>),
    Reply(Reply),
    Failed(Vec<Setback>),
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

    pub fn is_someone(&self) -> bool {
        self.0.is_some()
    }

    /// A caller that has left changes nothing about what it asked for.
    pub fn send(&self, update: Update) {
        let _ = self.0.as_ref().map(|sender| sender.send(update));
    }

    pub fn reply(&self, reply: Result<Reply, String>) {
        self.send(Update::Reply(reply.unwrap_or_else(Reply::failed)));
    }
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Plan,
    Reload,
    Edit(Box<Edit>),
    Start(Starting),
    /// Apps that were named are started if they are stopped; those of `all` are not.
    Restart {
        starts: bool,
    },
    /// It waits its turn until then, and no longer.
    Stop {
        overtakes_at: Moment,
    },
}

pub struct Command {
    pub action: Action,
    pub selections: BTreeSet<Selection>,
    pub caller: Caller,
    /// The apps that it waits for.
    pub apps: BTreeSet<Number>,
    /// The app that an edit was about.
    pub subject: Option<String>,
    setbacks: Vec<Setback>,
}

impl Command {
    pub fn new(action: Action, selections: BTreeSet<Selection>, caller: Caller) -> Self {
        let apps = selections.iter().map(|selection| selection.number).collect();
        Self { action, selections, caller, apps, subject: None, setbacks: Vec::new() }
    }

    pub fn overtakes_at(&self) -> Option<Moment> {
        if let Action::Stop { overtakes_at } = self.action { Some(overtakes_at) } else { None }
    }
}

#[derive(Default)]
pub struct Queue {
    pub waiting: VecDeque<Command>,
    /// Files are being read for these, on another thread. Reloads share one reading.
    pub loading: Vec<Command>,
    pub under_way: Vec<Command>,
}

impl Queue {
    pub fn add(&mut self, command: Command) {
        if self.under_way.iter().chain(&self.waiting).any(|earlier| !earlier.apps.is_disjoint(&command.apps)) {
            command.caller.send(Update::Queued);
        }
        self.waiting.push_back(command);
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.waiting.iter().filter_map(Command::overtakes_at).min()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.loading.is_empty() && self.under_way.is_empty()
    }

    pub fn is_reloading(&self) -> bool {
        self.waiting.iter().chain(&self.loading).any(|command| command.action == Action::Reload)
    }

    pub fn show_progress(&self, number: Number, event: &Event) {
        for command in self.under_way.iter().filter(|command| command.apps.contains(&number)) {
            command.caller.send(Update::Progress(event.clone()));
        }
    }

    pub fn note_failure(&mut self, failure: &Failure, output: Option<Arc<Capture>>) {
        let is_affected =
            |command: &&mut Command| command.apps.contains(&failure.number) && command.overtakes_at().is_none();
        for command in self.under_way.iter_mut().filter(is_affected) {
            if command.setbacks.len() < MAX_SETBACKS
                && command.setbacks.iter().all(|(cause, _)| *cause != failure.cause)
            {
                command.setbacks.push((failure.cause.clone(), output.clone()));
            }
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
            command.caller.send(match std::mem::take(&mut command.setbacks) {
                setbacks if setbacks.is_empty() => Update::Reply(Reply::Done(command.subject.take())),
                setbacks => Update::Failed(setbacks),
            });
            false
        });
    }

    /// Fails the commands, other than stops, that `concerns` picks.
    pub fn abandon(&mut self, why: &str, concerns: impl Fn(&Command) -> bool) {
        let is_abandoned = |command: &Command| command.overtakes_at().is_none() && concerns(command);
        let all = self.waiting.iter().chain(&self.loading).chain(&self.under_way);
        all.filter(|command| is_abandoned(command)).for_each(|command| command.caller.reply(Err(why.into())));
        self.waiting.retain(|command| !is_abandoned(command));
        self.under_way.retain(|command| !is_abandoned(command));
        // Those being loaded stay in place until the reading ends, but do nothing then.
        self.loading.iter_mut().filter(|command| is_abandoned(command)).for_each(|command| command.selections.clear());
    }

    /// The first waiting command that no earlier one on the same apps holds up.
    pub fn next_ready(&mut self, now: Moment) -> Option<Command> {
        let mut taken: Vec<_> = self.loading.iter().chain(&self.under_way).map(|command| &command.apps).collect();
        let place = self.waiting.iter().position(|command| {
            let is_free = taken.iter().all(|apps| apps.is_disjoint(&command.apps));
            taken.push(&command.apps);
            command.overtakes_at().map_or(is_free && self.loading.is_empty(), |moment| is_free || moment <= now)
        })?;
        self.waiting.remove(place)
    }
}
