//! A program that a test runs beside procman. Dropping it leaves no process behind.

use super::{Process, SIGKILL, SIGSTOP, wait_for};
use std::process::{Child, Command, ExitStatus};

pub struct Bystander {
    child: Child,
    pub process: Process,
}

impl Bystander {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.spawn().unwrap();
        Self { process: Process::of_child(&child), child }
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the program exits", || self.child.try_wait().unwrap())
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        // Frozen, it replaces no child.
        self.process.signal(SIGSTOP);
        self.process.descendants().iter().for_each(|process| process.signal(SIGKILL));
        self.process.signal(SIGKILL);
        let _ = self.child.wait();
    }
}
