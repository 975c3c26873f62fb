//! A supervisor's beginning and end. Every start is a takeover: the first one finds nothing.

use super::crew::Crew;
use super::handover::{self, Standing};
use super::own_log::OwnLog;
use super::queue::Queue;
use super::watching::Watching;
use super::{Message, Supervisor, inputs, own_log, premises};
use crate::config::{self, Mode, Sources};
use crate::instance::Surroundings;
use crate::logs::{Defaults, Logs, Target, colour_is_wanted};
use crate::node::Preloads;
use crate::observe::History;
use crate::os::descriptors::Inheritance;
use crate::os::spawn::Spawner;
use crate::os::table::Table;
use crate::os::tree::Trees;
use crate::os::{self, memory};
use crate::plan::{Settings, Signal};
use crate::report::Happening;
use crate::store::{Place, pid_file};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// At exit, how long a log may take nothing before the rest is given up.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);
const HOOK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Options {
    pub config: PathBuf,
    pub place: Place,
    /// In place of the file, for `procman run`.
    pub sources: Option<Sources>,
    pub is_background: bool,
    /// As PID 1 with nowhere to write, it runs without its place.
    pub has_place: bool,
    /// What an upgrade switches to.
    pub program: PathBuf,
}

impl Options {
    fn own_log_file(&self, settings: &Settings) -> Option<PathBuf> {
        self.is_background.then(|| settings.log_file.clone().unwrap_or_else(|| self.place.path().join("procman.log")))
    }

    pub(super) fn own_log(&self, settings: &Settings) -> Target {
        self.own_log_file(settings).map_or_else(Target::stderr, Target::Path)
    }

    fn log_defaults(&self, settings: &Settings, is_init: bool) -> Defaults {
        let folder = (!is_init && self.sources.is_none()).then(|| self.place.logs());
        Defaults { folder, console: !self.is_background, instead_of_console: self.own_log_file(settings) }
    }
}

/// Ends the process with nothing dropped, since that would close what the next supervisor needs.
/// With apps running, the keeper tries again.
pub(super) fn give_up(table: &Table, error: &io::Error) -> ! {
    eprintln!("error: the supervisor cannot start: {}", os::describe(error));
    table.header.finished.store(table.records().iter().all(|record| record.owner().is_none()), SeqCst);
    std::process::exit(1)
}

/// Returns procman's exit status.
pub fn run(table: &'static Table, mut inheritance: Inheritance, options: &Options) -> u8 {
    // In any thread and any build, a panic must not unwind, for the same reason.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort()
    }));
    macro_rules! vital {
        ($result:expr) => {
            $result.unwrap_or_else(|error| give_up(table, &error))
        };
    }
    memory::use_one_arena();
    let spawner = vital!(Spawner::new(table));
    let (journal, mut fleet, standing) = vital!(handover::take_over(table, &mut inheritance));
    let mut first_load = None;
    let standing = match standing {
        Some(standing) => standing,
        None => match options
            .sources
            .as_ref()
            .map_or_else(|| config::load(&options.config, Mode::Run), |sources| config::resolve(sources, None))
        {
            Ok(loaded) => {
                fleet.apply(&loaded.plan, false);
                let standing = Standing::new(loaded.sources, loaded.plan.settings.clone());
                first_load = Some((loaded.plan, loaded.warnings));
                standing
            }
            Err(problems) => {
                eprintln!("{}", problems.render(colour_is_wanted(&io::stderr())));
                table.header.finished.store(true, SeqCst);
                return 1;
            }
        },
    };
    let logs =
        vital!(Logs::start(table, options.log_defaults(&standing.settings, table.keeper() == 1), &mut inheritance));
    let own_log = vital!(OwnLog::start(logs, options.own_log(&standing.settings)));
    let (outbox, inbox) = crossbeam_channel::unbounded();
    let reports = outbox.clone();
    let report = Box::new(move |report| drop(reports.send(Message::Report(Box::new(report)))));
    let surroundings = Box::leak(Box::new(Surroundings {
        table,
        spawner,
        trees: Trees::new(table),
        gauge: Default::default(),
        logs,
        pool: Default::default(),
        activity: Default::default(),
        preloads: Preloads::new(table, options.place.path()),
        report,
    }));
    vital!(inputs::watch_signals(surroundings, outbox.clone()));
    match options.has_place {
        true => vital!(premises::open(surroundings, options, outbox.clone(), &mut inheritance)),
        false => log::warn!(
            "there is no folder to write to, so commands such as `procman status` cannot reach this supervisor"
        ),
    }
    let mut supervisor = Supervisor {
        options: options.clone(),
        table,
        outbox,
        crew: Crew::resume(surroundings, &fleet, inheritance),
        fleet,
        queue: Queue::default(),
        gathering: super::gathering::Gathering::new(),
        own_log,
        history: vital!(History::start(if options.has_place { options.place.events() } else { "/dev/null".into() })),
        hooks: Default::default(),
        routines: Default::default(),
        metrics: None,
        owes_readiness: true,
        annals: Default::default(),
        watching: Watching::new(&options.place),
        standing,
        journal,
        told: Default::default(),
        journal_is_failing: false,
        is_stopping: false,
        reloads_taken: table.header.reloads_done.load(SeqCst),
        upgraders: Vec::new(),
        is_upgrading: false,
        left_by_keeper: Vec::new(),
        name_laggards_at: None,
        has_loaded: true,
    };
    supervisor.apply_settings();
    match first_load {
        Some((plan, warnings)) => {
            own_log::problems(log::Level::Warn, &warnings);
            let subject = match (&options.sources, &plan.apps[..]) {
                (Some(_), [app]) => app.name.clone(),
                _ => options.config.display().to_string(),
            };
            log::info!("supervising {subject}, pid {}", table.keeper());
            supervisor.end_leftovers(plan.longest_stop());
        }
        None => {
            let outbox = supervisor.outbox.clone();
            supervisor.history.recall(move |annals| drop(outbox.send(Message::Recalled(annals))));
            supervisor.tell(None, Happening::Takeover { cause: last_crash(table) });
        }
    }
    supervisor.supervise(&inbox);
    inputs::finish_answers();
    if !supervisor.is_stopping {
        supervisor.take_last_reports(&inbox);
        supervisor.history.flush(FLUSH_PATIENCE);
        logs.pump.freeze(FLUSH_PATIENCE);
        table.header.wants_upgrade.store(true, SeqCst);
        std::process::exit(0);
    }
    pid_file::remove(supervisor.standing.settings.pid_file.as_deref());
    supervisor.hooks.wait(if table.header.stop_requests.load(SeqCst) > 1 { Duration::ZERO } else { HOOK_PATIENCE });
    let longest_stop = supervisor.fleet.services().map(|service| service.app().stop.timeout).max();
    supervisor.end_leftovers(longest_stop.unwrap_or_default());
    supervisor.history.flush(FLUSH_PATIENCE);
    logs.pump.flush(FLUSH_PATIENCE);
    // The kernel frees it all faster.
    std::mem::forget(supervisor);
    table.header.finished.store(true, SeqCst);
    table.header.exit_status.load(SeqCst) as u8
}

fn last_crash(table: &Table) -> String {
    let status = ExitStatus::from_raw(table.header.crash_status.load(SeqCst));
    match status.signal().and_then(Signal::from_number) {
        None if status.success() => format!("procman {} is in charge, after an upgrade", env!("CARGO_PKG_VERSION")),
        Some(signal) => format!("the last one died of signal {signal}"),
        None => format!("the last one exited with code {}", status.code().unwrap_or_default()),
    }
}
