//! The probes of one run: when the next is due, and what the results add up to. Each runs on another thread.

use super::errand::{Errand, Recall};
use super::mailbox::Letter;
use super::{Start, Surroundings};
use crate::os::tcp::is_own_address;
use crate::plan::text::count;
use crate::plan::{App, Endpoint, Probe, ReadySign};
use crate::ports::Tenant;
use crate::probe;
use crate::report::{Ending, Life};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A readiness probe that hangs must leave time for another.
const READY_PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Ready,
    Healthy,
}

pub struct Examiner {
    pub question: Question,
    began: Instant,
    /// `None` while a probe is out.
    due: Option<Instant>,
    asked: Instant,
    failures: u32,
    recall: Arc<Recall>,
}

/// A probe that hangs must not outlive its run, or a crash loop would pile them up.
impl Drop for Examiner {
    fn drop(&mut self) {
        self.recall.issue();
    }
}

/// `asked` tells the answer to the present probe from that to an earlier run's.
pub struct Answer {
    asked: Instant,
    outcome: Result<(), String>,
}

pub enum Finding {
    Ready,
    NotYet(String),
    Unhealthy(String),
}

impl Question {
    pub fn about(life: &Life, app: &App) -> Option<Self> {
        match life.run().filter(|run| run.ending == Ending::NotBegun)?.ready_at {
            None => matches!(app.ready.sign.as_deref(), Some(ReadySign::Probe(_))).then_some(Self::Ready),
            Some(_) => app.health.is_some().then_some(Self::Healthy),
        }
    }
}

impl Examiner {
    pub fn new(question: Question, app: &App) -> Self {
        let now = Instant::now();
        // At a random phase, so that instances which started together are not all asked together.
        let wait = app
            .health
            .as_ref()
            .filter(|_| question == Question::Healthy)
            .map(|health| health.interval.min(YEAR).mul_f64(fastrand::f64()));
        let due = Some(now + wait.unwrap_or_default());
        Self { question, began: now, due, asked: now, failures: 0, recall: Arc::default() }
    }

    pub fn time_to_next(&self) -> Option<Duration> {
        self.due.map(|due| due.saturating_duration_since(Instant::now()))
    }

    pub fn ask_if_due(&mut self, surroundings: &'static Surroundings, start: &Start) {
        let asked = Instant::now();
        if self.due.take_if(|due| *due <= asked).is_none() {
            return;
        }
        self.asked = asked;
        let (app, index, tenant, mailbox, question) =
            (start.app.clone(), start.index, start.tenant, start.mailbox.clone(), self.question);
        let recall = self.recall.clone();
        let ask = move || {
            let outcome = match (question, app.ready.sign.as_deref(), &app.health) {
                (Question::Ready, Some(ReadySign::Probe(probe)), _) => {
                    run(surroundings, probe, READY_PROBE_TIMEOUT, &app, index, tenant, &recall)
                }
                (Question::Healthy, _, Some(health)) => {
                    run(surroundings, &health.probe, health.timeout.min(YEAR), &app, index, tenant, &recall)
                }
                _ => return,
            };
            mailbox.send(Letter::Answer(Box::new(Answer { asked, outcome })));
        };
        // That procman has no thread to spare says nothing about the app.
        if surroundings.pool.run(ask).is_err() {
            self.due = Some(asked + Duration::from_secs(1));
        }
    }

    pub fn weigh(&mut self, Answer { asked, outcome }: Answer, app: &App) -> Option<Finding> {
        if asked != self.asked {
            return None;
        }
        let Some(health) = app.health.as_ref().filter(|_| self.question == Question::Healthy) else {
            self.due = Some(
                Instant::now() + (self.began.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_secs(2)),
            );
            return Some(outcome.map_or_else(Finding::NotYet, |()| Finding::Ready));
        };
        self.due = Some(asked + health.interval.min(YEAR));
        self.failures = if outcome.is_ok() { 0 } else { self.failures + 1 };
        let cause = outcome.err().filter(|_| self.failures >= health.failures)?;
        Some(Finding::Unhealthy(format!("unhealthy after {}: {cause}", count(self.failures.into(), "failed check"))))
    }
}

/// Longer than this cannot be added to every clock.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn run(
    surroundings: &Surroundings,
    probe: &Probe,
    timeout: Duration,
    app: &App,
    index: u32,
    tenant: Option<Tenant>,
    recall: &Recall,
) -> Result<(), String> {
    let (identity, deadline) = (app.identity(index), Instant::now() + timeout);
    let (endpoint, path) = match probe {
        Probe::Command(argv) => {
            let examined = tenant.filter(|_| app.launch.shares_ports());
            return Errand { app, index, argv, variables: Vec::new(), timeout, outlet: None, examined, recall }
                .run(surroundings);
        }
        Probe::Tcp(endpoint) => (endpoint, None),
        Probe::Http { endpoint, path } => (endpoint, Some(path.render(identity))),
    };
    let Endpoint { host, port } = endpoint;
    let host = host.as_ref().map(|host| host.render(identity));
    let port = port.as_ref().map_or(identity.port, |port| port.render(identity).parse().ok());
    let is_local = host.as_deref().is_none_or(|host| host == "localhost" || host.parse().is_ok_and(is_own_address));
    let steered: Option<TcpStream> = tenant.filter(|_| is_local).and_then(|tenant| tenant.connect(port)).transpose()?;
    let is_steered = steered.is_some();
    let stream =
        steered.map_or_else(|| probe::connect(host.as_deref(), port.ok_or("it does not listen")?, deadline), Ok)?;
    match (path, tenant.filter(|_| is_steered)) {
        (Some(path), _) => {
            let (host, port) =
                (host.as_deref().unwrap_or("localhost"), stream.peer_addr().map_or(0, |peer| peer.port()));
            let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            probe::http(stream, &authority, &path, deadline)
        }
        (None, Some(tenant)) => probe::is_accepted(stream, || tenant.load().1 == 0, deadline),
        (None, None) => Ok(()),
    }
}
