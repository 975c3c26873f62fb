//! The folders that one entry of `watch` covers, kept in step with the disk.

use super::burst::Clue;
use super::own_files::{OwnFiles, real};
use super::rules::{Rules, patterns};
use super::sensor::{Sensor, Touch, TreeId, at_or_below};
use crate::plan::WatchPolicy;
use ignore::gitignore::Gitignore;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs::{self, FileType, Metadata};
use std::io::ErrorKind::PermissionDenied;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const MAX_GITIGNORE_BYTES: u64 = 1_000_000;

/// Apps that ask for the same share one tree.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Wish {
    pub base: PathBuf,
    pub entry: String,
    pub ignore: Vec<String>,
    pub poll: Option<Duration>,
}

/// What all trees share.
pub struct Ground {
    pub sensor: Sensor,
    pub own_files: OwnFiles,
}

pub struct Tree {
    id: TreeId,
    pub wish: Wish,
    rules: Rules,
    /// The root with its symlinks resolved.
    real_root: PathBuf,
    /// Each with whether a file that counts was seen in it.
    folders: BTreeMap<PathBuf, bool>,
    /// Folders outside the tree that show when the root comes, goes or is replaced.
    lookouts: Vec<PathBuf>,
    root_is_file: bool,
    gitignores: BTreeMap<PathBuf, Gitignore>,
    /// Sockets and pipes, which cannot be told from files once they are gone.
    specials: HashSet<PathBuf>,
    /// The files at the last poll.
    stamps: HashMap<PathBuf, Stamp>,
    pub next_poll: Option<Instant>,
    pub trouble: Option<String>,
}

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: Option<SystemTime>,
    changed: SystemTime,
}

impl Stamp {
    fn of(file: &Path) -> Option<Self> {
        let meta = fs::metadata(file).or_else(|_| fs::symlink_metadata(file)).ok()?;
        let changed = SystemTime::UNIX_EPOCH + Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
        Some(Self { inode: meta.ino(), size: meta.len(), modified: meta.modified().ok(), changed })
    }
}

impl Tree {
    pub fn new(id: TreeId, wish: Wish) -> Self {
        // A name such as `pages/[id]` is no glob if it exists.
        let is_literal = wish.base.join(&wish.entry).exists();
        let (named, glob) = if is_literal { (&*wish.entry, None) } else { WatchPolicy::split(&wish.entry) };
        let rules = Rules::new(&wish.base, named, glob, &wish.ignore);
        let (real_root, folders, lookouts, root_is_file, gitignores, specials, stamps, next_poll, trouble) =
            Default::default();
        Self {
            id,
            wish,
            rules,
            real_root,
            folders,
            lookouts,
            root_is_file,
            gitignores,
            specials,
            stamps,
            next_poll,
            trouble,
        }
    }

    /// Sets the watches, and returns a file that changed between `since` and then.
    pub fn plant(&mut self, since: SystemTime, ground: &mut Ground) -> Option<Clue> {
        let files = self.survey_all(ground);
        let stamps = files.into_iter().filter_map(|file| Some((Stamp::of(&file)?, file)));
        let mut missed = None;
        for (stamp, file) in stamps {
            if stamp.changed > since && stamp.changed <= SystemTime::now() {
                missed = Some(Clue::Written(file.clone()));
            }
            if self.wish.poll.is_some() {
                self.stamps.insert(file, stamp);
            }
        }
        self.schedule_poll();
        missed
    }

    pub fn uproot(self, ground: &mut Ground) {
        self.folders.keys().chain(&self.lookouts).for_each(|folder| ground.sensor.release(folder, self.id));
    }

    pub fn poll(&mut self, ground: &mut Ground) -> Option<Clue> {
        let files = self.survey_all(ground).into_iter();
        let stamps = files.filter_map(|file| Stamp::of(&file).map(|stamp| (file, stamp))).collect();
        let before = std::mem::replace(&mut self.stamps, stamps);
        self.schedule_poll();
        let written = self.stamps.iter().find(|&(file, stamp)| before.get(file) != Some(stamp));
        // One that has only come to be ignored is still there.
        let is_removed = |file: &PathBuf| !self.stamps.contains_key(file) && !file.exists();
        written
            .map(|(file, _)| Clue::Written(file.clone()))
            .or_else(|| before.into_keys().find(is_removed).map(Clue::Removed))
    }

    /// Follows an event, and returns the change that it amounts to.
    pub fn notice(&mut self, path: &Path, touch: Touch, ground: &mut Ground) -> Option<Clue> {
        if self.rules.root.starts_with(path) || self.real_root == path {
            return self.notice_root(path, touch, ground);
        }
        let folder = path.parent()?;
        if path.ends_with(".gitignore") && self.rules.root.starts_with(folder) {
            self.survey_all(ground);
        } else if path.ends_with(".gitignore") && self.folders.contains_key(folder) {
            self.survey(folder, ground);
        }
        if !self.folders.contains_key(folder) || self.is_own(path, ground) {
            return None;
        }
        let kind = fs::symlink_metadata(path).ok().as_ref().map(Metadata::file_type);
        if self.folders.contains_key(path) || kind.is_some_and(|kind| kind.is_dir()) {
            if touch == Touch::Edited {
                return None;
            }
            // The files of a deleted folder have had events of their own.
            let took_files = touch == Touch::Replaced && self.has_files(path);
            let found = self.survey(path, ground).pop();
            return found.map(Clue::Written).or_else(|| took_files.then(|| Clue::Removed(path.into())));
        }
        match kind {
            Some(kind) => self.take_file(path, kind).then(|| Clue::Written(path.into())),
            None if touch != Touch::Edited && self.specials.remove(path) => None,
            None => (!self.specials.contains(path) && self.admits(path, false)).then(|| Clue::Removed(path.into())),
        }
    }

    /// Returns the files that count.
    pub fn survey_all(&mut self, ground: &mut Ground) -> Vec<PathBuf> {
        let root = self.rules.root.clone();
        self.trouble = None;
        self.real_root = real(&root);
        self.post_lookouts(ground);
        self.read_outer_gitignores();
        self.root_is_file = !self.rules.has_glob() && root.is_file();
        let mut files = self.survey(&root, ground);
        files.extend(self.root_is_file.then_some(root));
        files
    }

    fn notice_root(&mut self, path: &Path, touch: Touch, ground: &mut Ground) -> Option<Clue> {
        let root = self.rules.root.clone();
        if touch == Touch::Edited {
            return (self.root_is_file && (path == root || path == self.real_root)).then_some(Clue::Written(root));
        }
        let took_files = self.root_is_file || (touch == Touch::Replaced && self.has_files(&root));
        self.survey_all(ground).pop().map(Clue::Written).or_else(|| took_files.then_some(Clue::Removed(root)))
    }

    /// Watches and lists the folders from `top` down, forgets those that are gone, and returns the files that count.
    fn survey(&mut self, top: &Path, ground: &mut Ground) -> Vec<PathBuf> {
        let former: Vec<PathBuf> = at_or_below(&self.folders, top).map(|(folder, _)| folder.clone()).collect();
        for folder in &former {
            self.folders.remove(folder);
            self.gitignores.remove(folder);
        }
        let is_root = top == self.rules.root;
        let is_wanted = top.is_dir() && (is_root || (!top.is_symlink() && self.admits(top, true)));
        // Breadth first, so that if watches run out it is the deepest folders that go without.
        let mut queue: VecDeque<PathBuf> = is_wanted.then(|| top.into()).into_iter().collect();
        let mut files = Vec::new();
        while let Some(folder) = queue.pop_front() {
            // Before the listing, so that every file is either listed or reported.
            self.hold(&folder, ground);
            self.read_gitignore(&folder);
            self.folders.insert(folder.clone(), false);
            let listing = fs::read_dir(&folder);
            if folder == self.rules.root && listing.as_ref().is_err_and(|error| error.kind() == PermissionDenied) {
                self.trouble = Some("procman may not read a folder that `watch` names".into());
            }
            for entry in listing.into_iter().flatten().flatten() {
                let path = entry.path();
                match entry.file_type() {
                    _ if self.is_own(&path, ground) => {}
                    Ok(kind) if kind.is_dir() => queue.extend(self.admits(&path, true).then_some(path)),
                    Ok(kind) if self.take_file(&path, kind) => files.push(path),
                    Ok(_) | Err(_) => {}
                }
            }
        }
        former.iter().for_each(|folder| self.release_unless_needed(folder, ground));
        files
    }

    /// Returns whether it counts.
    fn take_file(&mut self, path: &Path, kind: FileType) -> bool {
        if !self.admits(path, false) {
            return false;
        }
        if !kind.is_file() && !kind.is_symlink() {
            self.specials.insert(path.into());
            return false;
        }
        if let Some(has_files) = path.parent().and_then(|folder| self.folders.get_mut(folder)) {
            *has_files = true;
        }
        true
    }

    /// A file is watched through its folder, since a save may replace it. What lies around the app's
    /// own folder is left alone while possible: it may be as busy as `/tmp`.
    fn post_lookouts(&mut self, ground: &mut Ground) {
        let root = self.rules.root.clone();
        let former = std::mem::take(&mut self.lookouts);
        // Until nothing is new, as the next folder on the way may appear before the watch on the last is set.
        loop {
            let within_base = root.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.wish.base));
            let ends = [&root, &self.real_root].into_iter().filter(|end| end.is_symlink() || !end.is_dir());
            let nearest = ends.filter_map(|end| end.ancestors().skip(1).find(|folder| folder.is_dir()));
            let is_new = |folder: &&Path| folder.is_dir() && !self.lookouts.iter().any(|known| known == folder);
            let Some(folder) = within_base.chain(nearest).find(is_new).map(Path::to_path_buf) else { break };
            self.hold(&folder, ground);
            self.lookouts.push(folder);
        }
        former.iter().for_each(|folder| self.release_unless_needed(folder, ground));
    }

    /// Those up to the top of the repository, or without one, up to the app's folder.
    fn read_outer_gitignores(&mut self) {
        let (root, base) = (self.rules.root.clone(), self.wish.base.clone());
        self.gitignores.clear();
        let top = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&base);
        root.ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(top))
            .for_each(|folder| self.read_gitignore(folder));
    }

    fn read_gitignore(&mut self, folder: &Path) {
        let file = folder.join(".gitignore");
        if !fs::symlink_metadata(&file).is_ok_and(|meta| meta.is_file() && meta.len() <= MAX_GITIGNORE_BYTES) {
            return;
        }
        let bytes = fs::read(file).unwrap_or_default();
        let gitignore = patterns(folder, String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines());
        // `watch = "dist"` overrules a file that lists `dist` or `dist/*`, but `watch = true` not the app's own.
        let root = &self.rules.root;
        let may_overrule = root.starts_with(folder) && (folder != root || *root != self.wish.base);
        if !(may_overrule && gitignore.matched_path_or_any_parents(root.join("\u{1}"), false).is_ignore()) {
            self.gitignores.insert(folder.into(), gitignore);
        }
    }

    fn admits(&self, path: &Path, is_folder: bool) -> bool {
        self.rules.admits(path, is_folder, path.ancestors().skip(1).filter_map(|folder| self.gitignores.get(folder)))
    }

    fn is_own(&self, path: &Path, ground: &Ground) -> bool {
        let is_own_really = |below| ground.own_files.contains(&self.real_root.join(below));
        ground.own_files.contains(path)
            || (self.real_root != self.rules.root && path.strip_prefix(&self.rules.root).is_ok_and(is_own_really))
    }

    fn has_files(&self, top: &Path) -> bool {
        at_or_below(&self.folders, top).any(|(_, &has_files)| has_files)
    }

    fn hold(&mut self, folder: &Path, ground: &mut Ground) {
        if self.wish.poll.is_none()
            && let Err(trouble) = ground.sensor.hold(folder, self.id)
        {
            self.trouble = Some(trouble);
        }
    }

    fn release_unless_needed(&self, folder: &PathBuf, ground: &mut Ground) {
        if !self.folders.contains_key(folder) && !self.lookouts.contains(folder) {
            ground.sensor.release(folder, self.id);
        }
    }

    fn schedule_poll(&mut self) {
        self.next_poll = self.wish.poll.map(|interval| Instant::now() + interval);
    }
}
