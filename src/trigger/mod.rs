//! What restarts an app from outside it.

pub mod schedule;
pub mod watch;
