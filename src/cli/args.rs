//! The command line. These definitions also feed `--help` and procman(1).

use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;

/// Keeps the apps of one TOML file running
///
/// With no command, procman supervises the file's apps in the foreground. Edit the file and send
/// SIGHUP to apply the edit: only what changed is touched.
#[derive(Parser, Debug)]
#[command(name = "procman", version)]
pub struct Cli {
    /// The file that describes the apps [default: $PROCMAN_CONFIG, then ./apps.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand, Debug)]
pub enum Command {
    /// Report every problem in the file, without starting or writing anything
    Check(CheckArgs),
    /// Show what is running
    #[command(visible_aliases = ["list", "ls", "ps"])]
    Status(StatusArgs),
    /// Apply the file as SIGHUP does, wait for the outcome, and fail if the reload did
    Reload,
    /// Start apps, and wait until they are ready
    Start(Targets),
    /// Stop apps; they stay stopped across reloads
    Stop(Targets),
    /// Replace the instances of apps, with env files and symlinks read afresh
    Restart(Targets),
    /// Print the pid to send signals to
    Pid,
}

#[derive(Args, Debug)]
pub struct CheckArgs {
    /// The file to check, in place of -c
    pub file: Option<PathBuf>,
    /// Do not look for programs, folders, env files and users on this machine
    #[arg(long)]
    pub syntax_only: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct StatusArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct Targets {
    /// An app (web), an instance (web.2), a glob ('api-*'), all, or an app's number in status
    #[arg(required = true, value_name = "TARGET")]
    pub targets: Vec<String>,
}
