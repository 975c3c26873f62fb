//! The kernel: spawning, process trees, credentials. All `unsafe` is here.

pub mod credentials;
