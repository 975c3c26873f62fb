//! Keeps the watcher in step with the fleet, and turns its news into rollouts.

use super::{Message, Supervisor, own_log};
use crate::config::{self, Sources};
use crate::plan::App;
use crate::plan::text::inert;
use crate::reconcile::{Number, Selection, Service};
use crate::store::Place;
use crate::trigger::watch::{Brief, Change, News, Watcher};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

pub struct Watching {
    home: PathBuf,
    /// Only while some app has `watch`.
    watcher: Option<Watcher>,
    /// What the watcher was last told.
    apps: BTreeMap<Number, Arc<App>>,
    sources: Weak<Sources>,
    /// Counts reloads, so that a definition that was read before one is not taken after it.
    edition: u64,
    troubles: BTreeMap<String, String>,
}

impl Watching {
    pub fn new(place: &Place) -> Self {
        let home = place.path().parent().unwrap_or(place.path()).into();
        let (watcher, apps, sources, edition, troubles) = Default::default();
        Self { home, watcher, apps, sources, edition, troubles }
    }

    /// For `status`, if some of the app's files go unwatched.
    pub fn note(&self, app: &str) -> Option<String> {
        self.troubles.get(app).map(|trouble| format!("some files are not watched: {trouble}"))
    }

    /// A trouble is logged once, however many apps and folders it touches.
    fn set_troubles(&mut self, troubles: BTreeMap<String, String>) {
        let known: BTreeSet<&String> = self.troubles.values().collect();
        let first_apps: BTreeMap<&String, &String> = troubles.iter().rev().map(|(app, why)| (why, app)).collect();
        for (trouble, app) in first_apps.into_iter().filter(|(trouble, _)| !known.contains(trouble)) {
            let others = troubles.values().filter(|&other| other == trouble).count() - 1;
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            log::warn!("some files of {app}{others} are not watched: {trouble}");
        }
        self.troubles = troubles;
    }
}

fn is_alike_to_watcher(old: &App, new: &App) -> bool {
    (&old.watch, &old.logs, old.instances, &old.launch.port) == (&new.watch, &new.logs, new.instances, &new.launch.port)
}

impl Supervisor {
    /// Must come before the orders that make a new log, so that the watcher knows it for one.
    pub(super) fn update_watches(&mut self, touched: &BTreeSet<Number>) {
        let (fleet, watching) = (&self.fleet, &mut self.watching);
        let is_reloaded = !std::ptr::eq(watching.sources.as_ptr(), &*self.standing.sources);
        let differs = |number: &Number| match (watching.apps.get(number), fleet.service(*number).map(Service::app)) {
            (Some(old), Some(new)) => !Arc::ptr_eq(old, new) && !is_alike_to_watcher(old, new),
            (None, Some(new)) => !watching.apps.is_empty() || new.watch.is_some(),
            (old, None) => old.is_some(),
        };
        if self.is_stopping || !(is_reloaded || touched.iter().any(differs)) {
            return;
        }
        watching.edition += u64::from(is_reloaded);
        watching.sources = Arc::downgrade(&self.standing.sources);
        let watchers = || fleet.services().filter(|service| service.app().watch.is_some());
        if watchers().next().is_none() {
            (watching.watcher, watching.apps, watching.troubles) = Default::default();
            return;
        }
        watching.apps = fleet.services().map(|service| (service.number(), service.app().clone())).collect();
        if watching.watcher.is_none() {
            let outbox = self.outbox.clone();
            let started = Watcher::start(move |news| drop(outbox.send(Message::Watched(news))));
            let trouble = started.as_ref().err().map(|error| format!("no thread: {}", crate::os::describe(error)));
            let troubles = watchers().filter_map(|service| Some((service.name().into(), trouble.clone()?)));
            watching.set_troubles(troubles.collect());
            watching.watcher = started.ok();
        }
        self.watching.watcher.iter().for_each(|watcher| watcher.brief(self.brief()));
    }

    fn brief(&self) -> Brief {
        let sources = self.standing.sources.clone();
        let written = [self.watching.home.clone()]
            .into_iter()
            .chain(self.standing.settings.pid_file.clone())
            .chain(self.standing.settings.log_file.clone());
        Brief {
            apps: self.watching.apps.values().cloned().collect(),
            own_paths: sources.paths().map(PathBuf::from).chain(written).collect(),
            since: SystemTime::now(),
            edition: self.watching.edition,
            define_afresh: Box::new(move |names| {
                let loaded = config::resolve(&sources, Some(names));
                let loaded = loaded.inspect_err(|problems| own_log::problems(log::Level::Error, problems));
                loaded.map_or_default(|loaded| loaded.plan.apps)
            }),
        }
    }

    pub(super) fn take_watched(&mut self, news: News) {
        match news {
            _ if self.watching.watcher.is_none() => {}
            News::Troubles(troubles) => self.watching.set_troubles(troubles.into_iter().collect()),
            News::Changes(changes) => changes.into_iter().for_each(|change| self.restart_for(change)),
        }
    }

    fn restart_for(&mut self, Change { app, file, is_echo, definition, edition }: Change) {
        let Some(service) = self.fleet.named(&app).filter(|service| service.is_wanted_at_all()) else { return };
        let hint = if is_echo { "; if the app writes it, list it in watch_ignore" } else { "" };
        let cause = match file {
            Some(file) => format!("restarted because {} changed{hint}", inert(&file.to_string_lossy())),
            None => "restarted because more files changed than inotify could report".into(),
        };
        let is_current =
            edition == self.watching.edition && std::ptr::eq(self.watching.sources.as_ptr(), &*self.standing.sources);
        let selection = Selection { number: service.number(), index: None };
        self.has_loaded = true;
        self.fleet.restart(selection, definition.filter(|_| is_current), &cause, false);
    }
}
