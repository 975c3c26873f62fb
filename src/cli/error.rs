//! How a command fails.

use crate::config::inert;
use crate::logs::colour_is_wanted;
use std::io::{self, Write};
use std::process::ExitCode;

pub type Result<T = ExitCode> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    message: String,
    status: u8,
}

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: 1 }
    }

    pub fn no_supervisor(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: 3 }
    }

    pub fn report(self) -> ExitCode {
        let label = if colour_is_wanted(&io::stderr()) { "\x1b[1;31merror:\x1b[0m" } else { "error:" };
        let message = self.message.strip_prefix("error: ").unwrap_or(&self.message);
        let _ = writeln!(io::stderr(), "{label} {}", message.lines().map(inert).collect::<Vec<_>>().join("\n"));
        ExitCode::from(self.status)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::failed(crate::os::describe(&error))
    }
}
