//! Threads for work that may block. No job ever waits for another, and none is kept while there is no work.

use crossbeam_channel::{Receiver, Sender};
use std::io;
use std::time::Duration;

const LINGER: Duration = Duration::from_secs(3);

type Job = Box<dyn FnOnce() + Send>;

pub struct Pool {
    /// It holds nothing, so a send succeeds only if a thread is waiting.
    jobs: Sender<Job>,
    idle: Receiver<Job>,
}

impl Default for Pool {
    fn default() -> Self {
        let (jobs, idle) = crossbeam_channel::bounded(0);
        Self { jobs, idle }
    }
}

impl Pool {
    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let Err(unsent) = self.jobs.try_send(Box::new(job)) else { return Ok(()) };
        let (first, idle) = (unsent.into_inner(), self.idle.clone());
        let work = move || {
            [first].into_iter().chain(std::iter::from_fn(|| idle.recv_timeout(LINGER).ok())).for_each(|job| job())
        };
        std::thread::Builder::new().name("errand".into()).stack_size(512 << 10).spawn(work).map(drop)
    }
}
