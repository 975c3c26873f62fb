//! The watcher's loop: from events and polls to bursts, and from bursts to news.

use super::burst::{Burst, Clue};
use super::echo::Echo;
use super::own_files::OwnFiles;
use super::sensor::{Sensed, Sensor, TreeId};
use super::tree::{Ground, Tree, Wish};
use super::{Brief, Change, News};
use crate::plan::{App, WatchPolicy};
use crossbeam_channel::{Receiver, Select, TryRecvError};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After this part of the quiet time, a burst has probably ended and the app is read afresh.
const PREPARE_AFTER: f32 = 0.1;

struct Vigil {
    brief: Brief,
    ground: Ground,
    /// Each with the names of the apps that it serves.
    trees: BTreeMap<TreeId, (Tree, Vec<String>)>,
    last_tree: TreeId,
    polled: Vec<TreeId>,
    policies: HashMap<String, WatchPolicy>,
    pending: BTreeMap<String, Pending>,
    echoes: HashMap<String, Echo>,
    /// The trees whose trouble has been reported.
    troubles: BTreeMap<TreeId, String>,
    has_new_troubles: bool,
}

struct Pending {
    burst: Burst,
    delay: Duration,
    /// Whether `definition` was read after the last change.
    is_prepared: bool,
    definition: Option<Arc<App>>,
}

impl Pending {
    fn deadline(&self) -> Instant {
        self.burst.quiet_for(if self.is_prepared { self.delay } else { self.delay.mul_f32(PREPARE_AFTER) })
    }
}

pub fn run(briefs: &Receiver<Brief>, report: &dyn Fn(News)) {
    let Ok(brief) = briefs.recv() else { return };
    let (sender, events) = crossbeam_channel::unbounded();
    let ground = Ground { sensor: Sensor::new(sender), own_files: OwnFiles::default() };
    let (trees, last_tree, polled, policies, pending, echoes, troubles, has_new_troubles) = Default::default();
    let mut vigil =
        Vigil { brief, ground, trees, last_tree, polled, policies, pending, echoes, troubles, has_new_troubles };
    vigil.follow_brief();
    let mut inputs = Select::new();
    inputs.recv(briefs);
    inputs.recv(&events);
    loop {
        // Counted first: the brief that names a new log is sent before the log is written.
        let (now, queued) = (Instant::now(), events.len());
        loop {
            match briefs.try_recv() {
                Ok(brief) => vigil.brief = brief,
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
            vigil.follow_brief();
        }
        events.try_iter().take(queued).for_each(|sensed| vigil.sense(sensed));
        vigil.poll(now);
        vigil.prepare(now);
        vigil.news(now).for_each(report);
        match vigil.deadline() {
            Some(deadline) => drop(inputs.ready_deadline(deadline)),
            None => drop(inputs.ready()),
        }
    }
}

impl Vigil {
    /// Trees that are still wanted stay as they are, so that a reload loses no event.
    fn follow_brief(&mut self) {
        let Brief { apps, own_paths, since, .. } = &self.brief;
        let since = *since;
        self.ground.own_files.update(apps, own_paths);
        self.policies = apps.iter().filter_map(|app| Some((app.name.clone(), *app.watch.clone()?))).collect();
        self.pending.retain(|app, _| self.policies.contains_key(app));
        self.echoes.retain(|app, _| self.policies.contains_key(app));
        self.pending.values_mut().for_each(|pending| pending.is_prepared = false);
        let mut wishes: HashMap<Wish, Vec<String>> = HashMap::new();
        for (app, WatchPolicy { base, paths, ignore, poll, .. }) in &self.policies {
            for entry in paths {
                let wish = Wish { base: base.clone(), entry: entry.clone(), ignore: ignore.clone(), poll: *poll };
                wishes.entry(wish).or_default().push(app.clone());
            }
        }
        for (id, (tree, _)) in std::mem::take(&mut self.trees) {
            match wishes.remove(&tree.wish) {
                Some(apps) => drop(self.trees.insert(id, (tree, apps))),
                None => tree.uproot(&mut self.ground),
            }
        }
        // The limit may have been raised, or watches freed.
        for id in std::mem::take(&mut self.troubles).into_keys() {
            self.has_new_troubles = true;
            self.visit(id, Instant::now(), |tree, ground| {
                tree.survey_all(ground);
                None
            });
        }
        for (wish, apps) in wishes {
            self.last_tree += 1;
            self.trees.insert(self.last_tree, (Tree::new(self.last_tree, wish), apps));
            self.visit(self.last_tree, Instant::now(), |tree, ground| tree.plant(since, ground));
        }
        self.polled = self.trees.iter().filter(|(_, (tree, _))| tree.wish.poll.is_some()).map(|(&id, _)| id).collect();
    }

    fn sense(&mut self, sensed: Sensed) {
        match sensed {
            Sensed::Path(path, touch, at) => {
                for id in self.ground.sensor.concerned(&path, touch) {
                    self.visit(id, at, |tree, ground| tree.notice(&path, touch, ground));
                }
            }
            Sensed::Overflow => {
                for id in self.trees.keys().copied().filter(|id| !self.polled.contains(id)).collect::<Vec<_>>() {
                    self.visit(id, Instant::now(), |tree, ground| {
                        tree.survey_all(ground);
                        Some(Clue::Unknown)
                    });
                }
            }
        }
    }

    /// Also just before a burst would end, as only a poll can tell that it has.
    fn poll(&mut self, now: Instant) {
        let is_ending =
            |app| self.pending.get(app).is_some_and(|pending| pending.is_prepared && pending.deadline() <= now);
        let is_due = |id: &TreeId| {
            let (tree, apps) = &self.trees[id];
            tree.next_poll.is_some_and(|moment| moment <= now) || apps.iter().any(is_ending)
        };
        for id in self.polled.iter().copied().filter(is_due).collect::<Vec<_>>() {
            self.visit(id, Instant::now(), Tree::poll);
        }
    }

    /// Runs `look` on a tree, and passes what it finds on to the tree's apps.
    fn visit(&mut self, id: TreeId, at: Instant, look: impl FnOnce(&mut Tree, &mut Ground) -> Option<Clue>) {
        let Some((tree, apps)) = self.trees.get_mut(&id) else { return };
        let clue = look(tree, &mut self.ground);
        if tree.trouble.as_ref() != self.troubles.get(&id) {
            self.has_new_troubles = true;
            self.troubles.remove(&id);
            self.troubles.extend(tree.trouble.clone().map(|trouble| (id, trouble)));
        }
        let Some(clue) = clue else { return };
        for app in apps {
            let echo = self.echoes.entry(app.clone()).or_default();
            echo.note_change(at);
            let delay = self.policies[app].delay + echo.pause().unwrap_or_default();
            if let Some(pending) = self.pending.get_mut(app) {
                pending.burst.add(clue.clone(), at);
                (pending.delay, pending.is_prepared) = (delay, false);
            } else {
                let burst = Burst::new(clue.clone(), at);
                self.pending.insert(app.clone(), Pending { burst, delay, is_prepared: false, definition: None });
            }
        }
    }

    fn prepare(&mut self, now: Instant) {
        if self.pending.values().any(|pending| !pending.is_prepared && pending.deadline() <= now) {
            let apps = (self.brief.define_afresh)(self.pending.keys().cloned().collect());
            let by_name: HashMap<&String, &Arc<App>> = apps.iter().map(|app| (&app.name, app)).collect();
            for (name, pending) in &mut self.pending {
                pending.definition = by_name.get(name).map(|&app| app.clone());
                pending.is_prepared = true;
            }
        }
    }

    fn news(&mut self, now: Instant) -> impl Iterator<Item = News> + use<> {
        let troubles = std::mem::take(&mut self.has_new_troubles).then(|| {
            let by_app = self
                .troubles
                .iter()
                .flat_map(|(id, trouble)| self.trees[id].1.iter().map(move |app| (app.clone(), trouble.clone())));
            News::Troubles(by_app.collect::<BTreeSet<_>>().into_iter().collect())
        });
        let ended = self.pending.extract_if(.., |_, pending| pending.is_prepared && pending.deadline() <= now);
        let to_change = |(app, Pending { burst, definition, .. }): (String, Pending)| {
            let shorten = |file: PathBuf| match file.strip_prefix(&self.policies[&app].base) {
                Ok(below) if !below.is_empty() => below.into(),
                _ => file,
            };
            let echo = self.echoes.entry(app.clone()).or_default();
            let is_echo = echo.pause().is_some();
            echo.note_restart(now);
            Change { file: burst.into_file().map(shorten), is_echo, app, definition, edition: self.brief.edition }
        };
        let changes: Vec<Change> = ended.map(to_change).collect();
        troubles.into_iter().chain((!changes.is_empty()).then_some(News::Changes(changes)))
    }

    fn deadline(&self) -> Option<Instant> {
        let polls = self.polled.iter().filter_map(|id| self.trees[id].0.next_poll);
        self.pending.values().map(Pending::deadline).chain(polls).min()
    }
}
