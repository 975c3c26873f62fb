//! One child: the pure state machine, and the thread that carries out its effects.

mod launch;
pub mod machine;
#[cfg(test)]
mod tests;
mod thread;

pub use thread::{Handle, Report, Start, Surroundings};

use crate::report::Now;

pub fn now() -> Now {
    Now::new(crate::os::monotonic(), std::time::SystemTime::now())
}
