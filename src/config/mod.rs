//! Text to [`Plan`]. Every reader records what is wrong and goes on, so one pass finds every problem.
//!
//! A new key is a row in [`keys::KEYS`] and a call to a typed reader in `app`, `launch` or `policy`.

mod account;
mod app;
mod checks;
mod claims;
mod command;
mod edit;
mod env_file;
mod environment;
mod expand;
mod fields;
mod findings;
pub mod keys;
mod launch;
mod loader;
mod machine;
mod mask;
mod node;
mod policy;
mod problems;
mod program;
mod reader;
mod relations;
mod shell;
mod sources;
mod suggest;
mod survey;
#[cfg(test)]
mod tests;
mod values;
mod variables;

pub use edit::{EditError, Edited, default_name, edit, fit_name, sketch_sources};
pub use env_file::parse as parse_env_file;
pub use expand::{escape, is_name as is_variable_name};
pub use findings::{Fault, fault};
pub use problems::{Excerpt, Problem, Problems, Severity};
pub use program::by_extension;
pub use sources::{MAX_BYTES, Sources, read_text, unreadable};
pub use suggest::nearest;
pub use survey::{IMAGE_PATH, Origins, Survey, survey, survey_for_image};

use crate::plan::Plan;
use loader::Loader;
use std::collections::HashSet;
use std::path::Path;

/// What to do about things that the file needs from this machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// They hold up the app that needs them, and no other.
    Run,
    /// They are errors.
    Check,
    /// They are not looked for.
    SyntaxOnly,
}

#[derive(Debug)]
pub struct Loaded {
    pub plan: Plan,
    pub sources: Sources,
    pub warnings: Problems,
}

/// Reads the file at an absolute `path`, with its includes and env files.
pub fn load(path: &Path, mode: Mode) -> Result<Loaded, Problems> {
    Loader::new(mode).load(path)
}

/// Builds the plan again from texts read earlier, with env files, users and symlinks as they are now.
/// `only` names the apps that are wanted, if not all are.
pub fn resolve(sources: &Sources, only: Option<HashSet<String>>) -> Result<Loaded, Problems> {
    Loader::new(Mode::Run).reading_only(only).replay(sources)
}

/// Runs the pure parsers on `text`.
#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let lookup = |name: &str, _| Ok((name.len() % 2 == 0).then(|| "${value}".into()));
    let _ = expand::expand(text, &lookup);
    if let Ok(literal) = expand::expand(&expand::escape(text), &lookup) {
        assert_eq!(literal, text);
    }
    let _ = (env_file::parse(text), shell::analyse(text, false), shell::assigned_values(text));
    assert_eq!((mask::toml(text).len(), mask::env_file(text).len()), (text.len(), text.len()));
}
