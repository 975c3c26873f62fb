//! Whose turn it is to launch.

use crate::os::spawn::LANES;
use std::sync::{Condvar, Mutex};

/// Apps whose numbers are this far apart share their turns. Gates that are never used cost no memory.
const GATES: usize = 1 << 14;

/// Lets so many through at a time.
struct Gate {
    inside: Mutex<u32>,
    freed: Condvar,
}

pub struct Turn(&'static Gate);

impl Gate {
    const fn new() -> Self {
        Self { inside: Mutex::new(0), freed: Condvar::new() }
    }

    fn pass(&'static self, width: usize) -> Turn {
        *self.freed.wait_while(self.inside.lock().unwrap(), |inside| *inside as usize == width).unwrap() += 1;
        Turn(self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.0.inside.lock().unwrap() -= 1;
        self.0.freed.notify_one();
    }
}

/// An app's instances queue among themselves, so a thousand that crash at once leave lanes for other apps.
pub fn within_app(number: u32) -> Turn {
    static BY_APP: [Gate; GATES] = [const { Gate::new() }; GATES];
    BY_APP[number as usize % GATES].pass(LANES / 2)
}

/// A mass start and all crash loops together leave lanes for other restarts. And if a thousand had their buffers at
/// once, the heap would be left full of holes.
pub fn in_crowd() -> Turn {
    static CROWD: Gate = Gate::new();
    CROWD.pass(LANES - 2)
}
