//! `procman import`.

use super::{Error, Result};
use crate::config::{self, Severity, Sources};
use crate::convert::import::{Refusal, Source};
use crate::plan::text::inert;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "Examples:\n  procman import ecosystem.config.js --env production > apps.toml\n  procman import /etc/supervisor/supervisord.conf > apps.toml\n  procman import Procfile > apps.toml"
)]
pub struct Args {
    /// The other tool's file
    file: PathBuf,
    /// For pm2: also set the variables of env_NAME
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
}

pub fn run(Args { file, env }: &Args) -> Result {
    let target = redirection();
    if target.is_some() && target == file.canonicalize().ok() {
        return Err(Error::usage(format!(
            "the output goes to {} itself, and `>` empties a file\n  help: restore it if need be, and send the output to another",
            inert(&file.to_string_lossy())
        )));
    }
    // Any other file only captures the result, for saving here.
    let target = target.filter(|file| file.extension().is_some_and(|extension| extension == "toml"));
    let target = target.map_or_else(|| std::path::absolute("apps.toml"), Ok)?;
    let source = Source::read(file)?;
    if source.is_code() {
        print_notes([format!("evaluating {} with node", inert(&file.to_string_lossy()))])?;
    }
    let imported = source.import(env.as_deref(), &target.with_file_name(""))?;
    io::stdout().write_all(imported.toml.as_bytes())?;
    print_notes(imported.notes)?;
    print_notes(unmet_needs(&target, &imported.toml))?;
    Ok(ExitCode::SUCCESS)
}

/// The file that the shell has made standard output.
fn redirection() -> Option<PathBuf> {
    std::fs::canonicalize("/proc/self/fd/1").ok().filter(|path| path.is_file())
}

pub fn print_notes(notes: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut stderr = BufWriter::new(io::stderr());
    notes.into_iter().try_for_each(|note| writeln!(stderr, "note: {note}"))?;
    stderr.flush()
}

/// What would keep procman from loading the result, such as a variable that is not set.
fn unmet_needs(path: &Path, toml: &str) -> Vec<String> {
    let problems = config::resolve(&Sources::of_text(path, toml), None).err().unwrap_or_default();
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error);
    Vec::from_iter(errors.map(|problem| {
        let line = problem.excerpt.as_ref().map_or_default(|excerpt| format!("line {} of ", excerpt.line));
        format!("{line}the result does not load yet: {}; {}", problem.message, problem.fix)
    }))
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::failed(refusal.to_string())
    }
}
