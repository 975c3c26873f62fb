//! Arguments, and everything that a person sees.

pub mod args;

use clap::Parser;
use std::process::ExitCode;

pub fn main() -> ExitCode {
    args::Cli::parse();
    ExitCode::SUCCESS
}
