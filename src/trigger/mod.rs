//! What restarts an app from outside it.

pub mod watch;
