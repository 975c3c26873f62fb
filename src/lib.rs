//! A process manager. `docs/architecture.md` shows how the modules fit together.

pub mod cli;
pub mod config;
#[allow(unsafe_code)]
pub mod os;
pub mod plan;
