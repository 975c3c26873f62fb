//! A short command beside an app, such as a probe or a hook, with the app's folder, user and environment.

use super::Surroundings;
use super::launch::{Extras, Recipe, why_no_capture};
use super::thread::termination;
use crate::logs::{Capture, Outlet};
use crate::os::describe;
use crate::os::spawn::Capturing;
use crate::os::table::{Phase, Record};
use crate::plan::{App, Template};
use crate::ports::Tenant;
use crate::report::{Termination, UnitId};
use nix::libc::SIGKILL;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The owner of its record and pipes. No unit has this id.
const OWNER: UnitId = UnitId::MAX;

pub struct Errand<'a> {
    pub app: &'a App,
    pub index: u32,
    pub argv: &'a [Template],
    pub variables: Vec<Vec<u8>>,
    pub timeout: Duration,
    /// Without one, only its last line is kept, to explain a failure.
    pub outlet: Option<Arc<Outlet>>,
    /// The instance that its connections to a shared port are to reach.
    pub examined: Option<Tenant>,
    pub recall: &'a Recall,
}

/// Lets another thread end an errand whose outcome is no longer wanted.
#[derive(Default)]
pub struct Recall {
    is_issued: AtomicBool,
    /// It may have passed to another owner, for whom a ring is harmless.
    record: Mutex<Option<&'static Record>>,
}

impl Recall {
    pub fn issue(&self) {
        self.is_issued.store(true, SeqCst);
        self.record.lock().unwrap().inspect(|record| record.bell.ring());
    }
}

impl Errand<'_> {
    /// Blocks until its whole tree is gone. An error says how it failed.
    pub fn run(self, surroundings: &Surroundings) -> Result<(), String> {
        let record = surroundings.table.claim(OWNER, 0).ok_or("there are too many processes")?;
        let deadline = Instant::now() + self.timeout.min(Duration::from_secs(1 << 30));
        let recall = self.recall;
        *recall.record.lock().unwrap() = Some(record);
        let outcome = self.launch(surroundings, record).map(|output| (wait_for_main(record, deadline, recall), output));
        end_tree(surroundings, record);
        let (outcome, output) = outcome?;
        outcome.map_err(|why| {
            output
                .last_lines()
                .pop()
                .into_iter()
                .fold(why, |why, line| format!("{why}, saying {:?}", String::from_iter(line.chars().take(200))))
        })
    }

    fn launch(
        self,
        Surroundings { spawner, logs, .. }: &Surroundings,
        record: &Record,
    ) -> Result<Arc<Capture>, String> {
        let Self { app, index, argv, variables, outlet, examined, .. } = self;
        app.launch.obstacle.clone().map_or(Ok(()), Err)?;
        let pipes = logs
            .pipes(OWNER, app.launch.account.as_ref().map(|account| account.uid))
            .map_err(|error| describe(&error))?;
        let capturing = examined.map_or(Capturing::No, |_| Capturing::Connections);
        let descriptors = [spawner.null(), pipes.stdout(), pipes.stderr()];
        let extras = Extras { variables, capturing, ..Extras::default() };
        let child = Recipe::for_errand(app, index, argv).spawn(spawner, record, app, &descriptors, &extras)?;
        if let Some((tenant, filter)) = examined.zip(child.capture) {
            tenant.attach_probe(filter.map_err(why_no_capture));
        }
        Ok(logs.attach(&outlet.unwrap_or_else(|| logs.nowhere()), pipes.into_readers(), None))
    }
}

fn wait_for_main(record: &Record, deadline: Instant, recall: &Recall) -> Result<(), String> {
    loop {
        let rings = record.bell.rings();
        match (record.phase(), termination(record)) {
            _ if recall.is_issued.load(SeqCst) => return Err("the command was no longer needed".into()),
            (Phase::Alive | Phase::Reaped, _) => {}
            (_, Termination::Code(0)) => return Ok(()),
            (_, Termination::Code(code)) => return Err(format!("the command exited with code {code}")),
            (_, Termination::Signal(signal)) => return Err(format!("the command died of signal {signal}")),
            (_, Termination::Unknown) => return Err("the command ended".into()),
        }
        record
            .bell
            .wait(rings, Some(deadline.checked_duration_since(Instant::now()).ok_or("the command ran out of time")?));
    }
}

/// Kills what is left of a record's tree, and frees the record.
pub fn end_tree(surroundings: &Surroundings, record: &Record) {
    let began = Instant::now();
    loop {
        let rings = record.bell.rings();
        if record.phase() == Phase::Gone {
            return record.release();
        }
        surroundings.trees.members(record).into_iter().for_each(|member| member.signal(&[SIGKILL]));
        record.bell.wait(rings, Some(Duration::from_millis(20) + began.elapsed() / 4));
    }
}
