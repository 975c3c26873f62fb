//! Signals by name or number.

use nix::sys::signal::Signal as Named;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A signal from 1 to 64. It prints without `SIG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Signal(u8);

impl Signal {
    pub const TERM: Self = Self(Named::SIGTERM as u8);
    pub const KILL: Self = Self(Named::SIGKILL as u8);

    pub fn from_number(number: i32) -> Option<Self> {
        u8::try_from(number).ok().filter(|n| (1..=64).contains(n)).map(Self)
    }

    /// Those that have a name.
    pub fn named() -> impl Iterator<Item = Self> {
        Named::iterator().map(|named| Self(named as u8))
    }

    pub fn number(self) -> i32 {
        self.0.into()
    }
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        let name = format!("SIG{}", upper.trim_prefix("SIG"));
        let number = upper.parse().ok().or_else(|| Some(name.parse::<Named>().ok()? as i32));
        number
            .and_then(Self::from_number)
            .ok_or_else(|| "not a signal: write a name such as TERM, INT or HUP, or a number from 1 to 64".into())
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match Named::try_from(self.number()) {
            Ok(named) => f.write_str(named.as_str().trim_start_matches("SIG")),
            Err(_) => write!(f, "{}", self.0),
        }
    }
}

impl From<Signal> for String {
    fn from(signal: Signal) -> Self {
        signal.to_string()
    }
}

impl TryFrom<String> for Signal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
