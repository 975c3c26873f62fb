//! Arguments, and everything that a person sees.

pub mod args;
mod check;

use clap::Parser;
use std::process::ExitCode;

pub fn main() -> ExitCode {
    let cli = args::Cli::parse();
    match &cli.command {
        Some(args::Command::Check(args)) => check::run(cli.config.as_deref().unwrap_or("apps.toml".as_ref()), args),
        _ => ExitCode::SUCCESS,
    }
}
