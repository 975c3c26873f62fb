//! Which paths one entry of `watch` takes in, going by their names alone. Pure.

use globset::{GlobBuilder, GlobMatcher};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

#[rustfmt::skip]
const NEVER_SOURCE: &[&str] = &[
    ".git", ".hg", ".svn", "node_modules", "__pycache__", ".DS_Store", ".nfs????????*",
    // Vim makes 4913 to see whether it may write in a folder.
    "*~", ".*.sw[a-px]", "4913",
    // Emacs, JetBrains, Kate, GNOME.
    ".#*", "\\#*#", ".idea", "*___jb_tmp___", "*___jb_old___", "*.kate-swp", ".goutputstream-*",
];

static BUILT_IN: LazyLock<Gitignore> = LazyLock::new(|| patterns(Path::new("/"), NEVER_SOURCE.iter().copied()));

/// Lines in the syntax of `.gitignore`. Like git, it passes over those that make no sense.
pub fn patterns<'a>(folder: &Path, lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

pub struct Rules {
    /// The entry up to its first wildcard. Being named, it counts whatever would ignore it.
    pub root: PathBuf,
    glob: Option<Glob>,
    ignore: Gitignore,
}

struct Glob {
    whole: GlobMatcher,
    /// For the levels above the first `**`, to stay out of folders that can hold no match.
    levels: Vec<GlobMatcher>,
    parts: Vec<String>,
}

impl Glob {
    fn new(text: &str) -> Option<Self> {
        let compile = |text: &str| Some(GlobBuilder::new(text).literal_separator(true).build().ok()?.compile_matcher());
        let levels = text.split('/').take_while(|&part| part != "**").map_while(compile).collect();
        Some(Self { whole: compile(text)?, levels, parts: text.split('/').map(String::from).collect() })
    }
}

impl Rules {
    pub fn new(base: &Path, named: &str, glob: Option<&str>, ignore: &[String]) -> Self {
        let mut root = PathBuf::new();
        for component in base.join(named).components() {
            if component == Component::ParentDir {
                root.pop();
            } else {
                root.push(component);
            }
        }
        let lines = ignore.iter().map(|line| anchored(base, line)).collect::<Vec<_>>();
        Self { root, glob: glob.and_then(Glob::new), ignore: patterns(base, lines.iter().map(String::as_str)) }
    }

    pub fn has_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// For an entry of a folder that was admitted. `gitignores` has the nearest first.
    pub fn admits<'a>(&self, path: &Path, is_folder: bool, gitignores: impl Iterator<Item = &'a Gitignore>) -> bool {
        let (Ok(below), Some(name)) = (path.strip_prefix(&self.root), path.file_name()) else { return false };
        let is_covered = |glob: &Glob| match is_folder {
            true => glob.levels.iter().zip(below).all(|(level, name)| level.is_match(name)),
            false => below.ancestors().any(|part| !part.is_empty() && glob.whole.is_match(part)),
        };
        if !self.glob.as_ref().is_none_or(is_covered) {
            return false;
        }
        let is_named = self.glob.iter().flat_map(|glob| &glob.parts).any(|part| name == part.as_str());
        match self.ignore.matched(path, is_folder) {
            Match::Ignore(_) => false,
            Match::Whitelist(_) => true,
            Match::None if is_named => true,
            Match::None => !BUILT_IN.matched(name, is_folder).is_ignore() && !lists(gitignores, path, is_folder),
        }
    }
}

/// People write `./tmp` and full paths, which mean nothing in a `.gitignore`.
fn anchored(base: &Path, line: &str) -> String {
    let in_base = || line.strip_prefix(base.to_str()?)?.strip_prefix('/');
    line.strip_prefix("./").or_else(in_base).map_or_else(|| line.into(), |below| format!("/{below}"))
}

fn lists<'a>(gitignores: impl Iterator<Item = &'a Gitignore>, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = gitignores.map(|gitignore| gitignore.matched(path, is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}
