//! How a command fails.

use crate::config::{EditError, Problems};
use crate::logs::colour_is_wanted;
use crate::plan::text::inert;
use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

pub type Result<T = ExitCode> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Failed,
    HangUp,
    Silent,
    Usage,
    NoSupervisor,
}

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: Kind::Failed }
    }

    pub fn hang_up(message: String) -> Self {
        Self { message, kind: Kind::HangUp }
    }

    pub fn silent(message: String) -> Self {
        Self { message, kind: Kind::Silent }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: Kind::Usage }
    }

    pub fn no_supervisor(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: Kind::NoSupervisor }
    }

    pub fn unexpected_reply() -> Self {
        Self::failed("the supervisor's answer does not fit the question; is it another release of procman?")
    }

    pub fn is_hang_up(&self) -> bool {
        self.kind == Kind::HangUp
    }

    pub fn is_silent(&self) -> bool {
        self.kind == Kind::Silent
    }

    pub fn report(self) -> ExitCode {
        let label = if colour_is_wanted(&io::stderr()) { "\x1b[1;31merror:\x1b[0m" } else { "error:" };
        let _ = writeln!(io::stderr(), "{label} {self}");
        ExitCode::from(match self.kind {
            Kind::Failed | Kind::HangUp | Kind::Silent => 1,
            Kind::Usage => 2,
            Kind::NoSupervisor => 3,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let message = self.message.trim_prefix("error: ");
        f.write_str(&message.lines().map(inert).collect::<Vec<_>>().join("\n"))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::failed(crate::os::describe(&error))
    }
}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        Self::failed(problems.render(false))
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Invalid(problems) => problems.into(),
            EditError::Other(message) => Self::failed(message),
        }
    }
}
