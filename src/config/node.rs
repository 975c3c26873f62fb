//! Whether the process that procman starts is Node itself, running the app.

use super::program::Finder;
use crate::plan::{Launch, Template};
use std::path::Path;

/// With these, Node runs the app in a child.
const DELEGATING_OPTIONS: [&str; 4] = ["--watch", "--watch-path", "--run", "--test"];

pub fn is_started_directly(launch: &Launch, finder: &Finder) -> bool {
    let words: Vec<&str> = launch.interpreter.iter().map(Template::as_marked).chain(launch.words()).collect();
    let Some((program, rest)) = words.split_first() else { return false };
    if is_node(program) {
        let mut options = rest.iter().take_while(|word| word.starts_with('-'));
        return !options.any(|option| DELEGATING_OPTIONS.contains(&option.split('=').next().unwrap_or_default()));
    }
    // A tool such as `node_modules/.bin/next` may serve from a child, which only capturing `bind` reaches.
    let is_script = Path::new(program).extension().is_some() || launch.port.is_none();
    is_script && finder.shebang_of(program).is_some_and(|line| line.split_whitespace().any(is_node))
}

fn is_node(program: &str) -> bool {
    Path::new(program).file_name().is_some_and(|name| name == "node" || name == "nodejs")
}
