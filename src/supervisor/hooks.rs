//! `on_event`: a command for an event, which reaches it only as variables.

use crate::instance::{Errand, Surroundings};
use crate::logs::Capture;
use crate::plan::App;
use crate::reconcile::Number;
use crate::report::{Event, Happening};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(30);
/// So many may come at once, and after that one for each [`REFILL`].
const BURST: u32 = 3;
const REFILL: Duration = Duration::from_secs(60);
const MAX_RUNNING: usize = 64;

#[derive(Default)]
pub struct Hooks {
    /// By app, event and, since each instance's `ready` is news, instance.
    allowances: BTreeMap<(Number, &'static str, Option<u32>), Allowance>,
    /// Each hook that runs holds a copy.
    running: Arc<()>,
}

struct Allowance {
    /// It is whole again at this time.
    spent_until: Instant,
    skipped: u32,
}

impl Hooks {
    pub fn fire(
        &mut self,
        surroundings: &'static Surroundings,
        number: Number,
        app: &Arc<App>,
        event: &Event,
        output: Option<Arc<Capture>>,
    ) {
        let Some(name) = name_of(&event.what) else { return };
        let Some(hook) = app.hooks.iter().position(|hook| hook.event == name) else { return };
        let now = Instant::now();
        let key = (number, name, event.instance.filter(|_| name == "ready"));
        let allowance = self.allowances.entry(key).or_insert(Allowance { spent_until: now, skipped: 0 });
        if allowance.spent_until > now + REFILL * (BURST - 1) || Arc::strong_count(&self.running) > MAX_RUNNING {
            allowance.skipped = allowance.skipped.saturating_add(1);
            return;
        }
        allowance.spent_until = allowance.spent_until.max(now) + REFILL;
        let (skipped, index) = (std::mem::take(&mut allowance.skipped), event.instance.unwrap_or(0));
        let (app, event, running) = (app.clone(), event.clone(), self.running.clone());
        let run = move || {
            let (variables, outlet) =
                (variables(name, &event, skipped, output), Some(surroundings.logs.outlet(&app, index, number)));
            let errand = Errand {
                app: &app,
                index,
                argv: &app.hooks[hook].argv,
                variables,
                timeout: TIMEOUT,
                outlet,
                examined: None,
                recall: &Default::default(),
            };
            if let Err(why) = errand.run(surroundings) {
                log::warn!("{}'s on_event.{name} failed: {why}", app.name);
            }
            drop(running);
        };
        if let Err(error) = surroundings.pool.run(run) {
            log::warn!("cannot run on_event.{name}: {}", crate::os::describe(&error));
        }
    }

    pub fn forget(&mut self, number: Number) {
        self.allowances.retain(|&(other, ..), _| other != number);
    }

    /// At exit, so that the last word about a crash still gets out.
    pub fn wait(&self, patience: Duration) {
        let began = Instant::now();
        while Arc::strong_count(&self.running) > 1 && began.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn name_of(what: &Happening) -> Option<&'static str> {
    match what {
        Happening::Ready => Some("ready"),
        Happening::Crash { .. } => Some("crash"),
        Happening::Unhealthy { .. } => Some("unhealthy"),
        Happening::GaveUp { .. } => Some("gave_up"),
        Happening::RolloutFailed { .. } => Some("rollout_failed"),
        _ => None,
    }
}

fn variables(name: &str, event: &Event, skipped: u32, output: Option<Arc<Capture>>) -> Vec<Vec<u8>> {
    let exit = if let Happening::Crash { exit, .. } = &event.what { Some(exit) } else { None };
    let values = [
        ("", Some(name.into())),
        ("_APP", event.app.clone()),
        ("_INSTANCE", event.instance.map(|index| index.to_string())),
        ("_TIME", Some(event.time.to_string())),
        ("_MESSAGE", Some(event.to_string())),
        ("_CODE", exit.and_then(|exit| exit.code).map(|code| code.to_string())),
        ("_SIGNAL", exit.and_then(|exit| exit.signal).map(|signal| signal.to_string())),
        ("_OUTPUT", output.map(|output| output.last_lines().join("\n"))),
        ("_SKIPPED", Some(skipped.to_string())),
    ];
    values
        .map(|(suffix, value)| format!("PROCMAN_EVENT{suffix}={}", value.unwrap_or_default().replace('\0', "")).into())
        .into()
}
