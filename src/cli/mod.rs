//! Arguments, and everything that a person sees.

pub mod args;
mod check;
mod error;
mod remote;
mod status;
mod supervise;

use crate::control::Request;
use args::{Cli, Command, Targets};
use clap::Parser;
use error::{Error, Result};
use remote::Remote;
use std::path::PathBuf;
use std::process::ExitCode;

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(Error::report)
}

fn run(cli: Cli) -> Result {
    let from_environment = || std::env::var_os("PROCMAN_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
    let file = cli.config.or_else(from_environment).unwrap_or("apps.toml".into());
    let Some(command) = cli.command else { return supervise::in_foreground(&file) };
    if !matches!(command, Command::Check(_)) {
        crate::os::signals::end_on_closed_pipe();
    }
    match command {
        Command::Check(args) => Ok(check::run(&file, &args)),
        Command::Status(args) => status::run(&Remote::find(&file)?, &args),
        Command::Reload => Remote::find(&file)?.carry_out(&Request::Reload),
        Command::Start(Targets { targets }) => Remote::find(&file)?.carry_out(&Request::Start { targets }),
        Command::Stop(Targets { targets }) => Remote::find(&file)?.carry_out(&Request::Stop { targets }),
        Command::Restart(Targets { targets }) => Remote::find(&file)?.carry_out(&Request::Restart { targets }),
        Command::Pid => {
            println!("{}", Remote::find(&file)?.keeper()?);
            Ok(ExitCode::SUCCESS)
        }
    }
}
