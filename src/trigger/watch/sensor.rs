//! The one inotify instance, and which trees need each of its watches.

use crossbeam_channel::Sender;
use notify::event::ModifyKind;
use notify::{Config, ErrorKind, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Past this many, events are lost as they are in the kernel's queue.
const MAX_QUEUED: usize = 100_000;

pub type TreeId = u64;

#[derive(Clone, Copy, PartialEq)]
pub enum Touch {
    Edited,
    Deleted,
    /// Created, or moved here or away.
    Replaced,
}

pub enum Sensed {
    Path(PathBuf, Touch, Instant),
    Overflow,
}

pub struct Sensor {
    /// Made when first needed, which with polling alone is never.
    inotify: Option<RecommendedWatcher>,
    events: Sender<Sensed>,
    holders: BTreeMap<PathBuf, BTreeSet<TreeId>>,
}

impl Sensor {
    pub fn new(events: Sender<Sensed>) -> Self {
        Self { inotify: None, events, holders: BTreeMap::new() }
    }

    /// The watch is set even if it is held already, as the folder may be a new one of the same name.
    /// The error is for people.
    pub fn hold(&mut self, folder: &Path, tree: TreeId) -> Result<(), String> {
        self.holders.entry(folder.into()).or_default().insert(tree);
        let inotify = match &mut self.inotify {
            Some(inotify) => inotify,
            None => self.inotify.insert(open(self.events.clone()).map_err(explain)?),
        };
        inotify.watch(folder, RecursiveMode::NonRecursive).or_else(|error| match &error.kind {
            ErrorKind::PathNotFound => Ok(()),
            ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::NotADirectory => Ok(()),
            // The walk cannot read it either, and says so if that matters.
            ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            _ => Err(explain(error)),
        })
    }

    pub fn release(&mut self, folder: &Path, tree: TreeId) {
        if self.holders.get_mut(folder).is_some_and(|trees| trees.remove(&tree) && trees.is_empty()) {
            self.holders.remove(folder);
            // It fails for a folder that is gone, whose watch went with it.
            let _ = self.inotify.as_mut().map(|inotify| inotify.unwatch(folder));
        }
    }

    /// The trees that watch the folder of `path`, and those that lose watches if it goes.
    pub fn concerned(&self, path: &Path, touch: Touch) -> BTreeSet<TreeId> {
        let inside = at_or_below(&self.holders, path).take_while(|_| touch != Touch::Edited).map(|(_, trees)| trees);
        path.parent().and_then(|folder| self.holders.get(folder)).into_iter().chain(inside).flatten().copied().collect()
    }
}

pub fn at_or_below<'a, T>(map: &'a BTreeMap<PathBuf, T>, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    map.range::<Path, _>((Bound::Included(top), Bound::Unbounded)).take_while(move |(path, _)| path.starts_with(top))
}

fn open(events: Sender<Sensed>) -> notify::Result<RecommendedWatcher> {
    let forward = move |event: notify::Result<notify::Event>| {
        let Ok(mut event) = event else { return };
        let touch = match event.kind {
            EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => Touch::Edited,
            EventKind::Remove(_) => Touch::Deleted,
            _ => Touch::Replaced,
        };
        let queued = events.len();
        let sensed = match event.paths.pop() {
            _ if queued > MAX_QUEUED => return,
            _ if queued == MAX_QUEUED || event.need_rescan() => Sensed::Overflow,
            // An event with both names of a rename repeats the two before it.
            Some(path) if event.paths.is_empty() => Sensed::Path(path, touch, Instant::now()),
            _ => return,
        };
        let _ = events.send(sensed);
    };
    // Without opens and reads, which the kernel then does not even report.
    RecommendedWatcher::new(forward, Config::default().with_event_kinds(EventKindMask::CORE))
}

fn explain(error: notify::Error) -> String {
    match &error.kind {
        ErrorKind::MaxFilesWatch => "inotify has run out of watches; raise fs.inotify.max_user_watches and reload, \
                                     or set `watch_ignore` or `watch_poll`"
            .into(),
        ErrorKind::Io(cause) if cause.raw_os_error() == Some(nix::libc::EMFILE) => {
            "inotify has run out of instances; raise fs.inotify.max_user_instances and reload, or set `watch_poll`"
                .into()
        }
        ErrorKind::Io(cause) => format!("inotify failed: {}", crate::os::describe(cause)),
        _ => format!("inotify failed: {error}"),
    }
}
