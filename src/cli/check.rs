//! `procman check`.

use super::args::CheckArgs;
use crate::config::{self, Mode, Problems, Severity};
use crate::plan::Plan;
use serde_json::json;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

/// `file` is the one that `-c` or its default names. An argument overrides it.
pub fn run(file: &Path, args: &CheckArgs) -> ExitCode {
    let file = args.file.as_deref().unwrap_or(file);
    let path = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let (plan, problems) = match config::load(&path, if args.syntax_only { Mode::SyntaxOnly } else { Mode::Check }) {
        Ok(loaded) => (Some(loaded.plan), loaded.warnings),
        Err(problems) => (None, problems),
    };
    // The exit status holds the verdict, even if nobody reads the rest.
    let _ = if args.json {
        let report = json!({ "ok": plan.is_some(), "config": path.to_string_lossy(), "problems": problems });
        writeln!(io::stdout(), "{report:#}")
    } else {
        print(file, plan.as_ref(), &problems)
    };
    if plan.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn print(file: &Path, plan: Option<&Plan>, problems: &Problems) -> io::Result<()> {
    if !problems.is_empty() {
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        writeln!(io::stderr(), "{}\n", problems.render(colour))?;
    }
    let file = config::inert(&file.to_string_lossy());
    let Some(plan) = plan else {
        return writeln!(io::stderr(), "{file} has {}", counted(problems.count(Severity::Error), "error"));
    };
    let instances = plan.apps.iter().map(|app| app.instances as usize).sum();
    writeln!(io::stdout(), "{file} is valid: {}, {}", counted(plan.apps.len(), "app"), counted(instances, "instance"))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
