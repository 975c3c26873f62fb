//! How and why a run ended.

use super::Timestamp;
use crate::plan::Signal;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<u8>,
    pub signal: Option<Signal>,
    /// `exited`, `failed` or `crashed` when it ended by itself, else what procman did and why.
    pub reason: String,
    pub at: Timestamp,
}

/// The kernel's word on a main process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Termination {
    Code(u8),
    Signal(Signal),
    /// The keeper died, and only a parent learns how a child ended.
    Unknown,
}

impl Exit {
    pub fn new(termination: Option<Termination>, reason: String, at: Timestamp) -> Self {
        let (code, signal) = match termination {
            Some(Termination::Code(code)) => (Some(code), None),
            Some(Termination::Signal(signal)) => (None, Some(signal)),
            Some(Termination::Unknown) | None => (None, None),
        };
        Self { code, signal, reason, at }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "{} (exit code {code})", self.reason),
            (None, Some(signal)) => write!(f, "{} (signal {signal})", self.reason),
            (None, None) => f.write_str(&self.reason),
        }
    }
}
