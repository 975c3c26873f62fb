//! What an instance does next. Pure: time is an argument, and a timeout is an input like any other.

use crate::plan::{App, ReadySign, Restart, RestartPolicy, Scope};
use crate::ports::Notice;
use crate::report::{Ending, Exit, Happening, Life, MainEnd, Moment, Now, Rest, Run, State, Termination, Trouble};
use std::time::Duration;

/// An app with no other sign of readiness is ready when it has lived this long.
pub const ALIVE_FOR: Duration = Duration::from_secs(1);
/// Trouble that lasts this long is logged. A server may well open a second port before its first.
const TROUBLE_PATIENCE: Duration = Duration::from_secs(1);
const PROBE_FAILS: &str = "the readiness probe fails: ";
/// A tree that outlives `KILL` this long is reported, and no longer waited for.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// The [`deadline`] has passed.
    Timer,
    Launched {
        pid: i32,
    },
    LaunchFailed(String),
    /// `leftovers` says whether others of its tree live on. If not, `TreeGone` follows at once.
    MainEnded {
        termination: Termination,
        leftovers: bool,
    },
    TreeGone,
    Heard(Notice),
    /// It has no more connections.
    Drained,
    /// A readiness probe has failed, which is to be expected for a while.
    NotYet(String),
    /// It is to be ended as a failure.
    Unfit {
        cause: String,
        is_unhealthy: bool,
    },
    Stop {
        reason: String,
    },
    /// A stop with no patience.
    Kill {
        reason: String,
    },
    PolicyChanged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Answered by `Launched` or `LaunchFailed`, before any other input.
    Launch,
    /// Sends `stop_signal` to those in the scope that have not had it.
    AskToStop(Scope),
    KillTree,
    Tell(Happening),
}

/// A Node app that names no port is expected to listen if it has before.
fn is_ready_by_living(life: &Life, app: &App) -> bool {
    let must_listen = app.launch.port.is_some() && !app.is_activated();
    app.ready.sign.is_none() && !must_listen && !(life.history.shares_port && app.launch.shares_ports())
}

pub fn deadline(life: &Life, app: &App) -> Option<Moment> {
    match &life.state {
        State::Starting(run) | State::Running(run) => match run.ending {
            Ending::NotBegun if run.ready_at.is_some() => None,
            Ending::NotBegun if is_ready_by_living(life, app) => Some(run.started.moment + ALIVE_FOR),
            Ending::NotBegun => {
                let overdue_at = (!run.is_overdue).then(|| run.started.moment + app.ready.timeout);
                overdue_at.into_iter().chain(run.trouble.as_ref().and_then(|trouble| trouble.tell_at)).min()
            }
            Ending::Draining { at } => Some(at + app.stop.drain_timeout),
            Ending::Signalled { at } => Some(at + app.stop.timeout),
            Ending::Killed { again_at, .. } => Some(again_at),
        },
        State::Backoff { until } => Some(*until),
        State::Stopped(_) => None,
    }
}

/// `dice`, from 0 to 1, spreads out the restarts of instances that failed together.
pub fn step(life: &mut Life, input: Input, app: &App, now: Now, dice: f64) -> Vec<Effect> {
    use Input::*;
    use State::*;
    if let Stop { reason } | Kill { reason } = &input {
        life.stop_reason.get_or_insert_with(|| reason.clone());
    }
    // Too large for the allocator to keep for the calling thread, of which there may be thousands.
    let mut step = Step { app, now, dice, effects: Vec::with_capacity(32) };
    let state = std::mem::replace(&mut life.state, Stopped(Rest::Asked));
    life.state = match (state, input) {
        (Backoff { until }, Timer) => step.launch(until),
        (Backoff { .. }, Launched { pid }) => step.launched(life, pid),
        (Backoff { .. }, LaunchFailed(why)) => step.launch_failed(life, why),
        (Backoff { .. }, Stop { .. } | Kill { .. }) => Stopped(Rest::Asked),
        (Backoff { until }, PolicyChanged) => Backoff { until: until.min(now.moment + delay_cap(&app.restart)) },
        (state @ Backoff { .. }, MainEnded { .. } | TreeGone | Heard(_) | Drained | NotYet(_) | Unfit { .. }) => state,

        (Starting(run) | Running(run), Timer) => with_run(step.time_out(life, run)),
        (Starting(run) | Running(run), Heard(notice)) => with_run(step.hear(life, run, notice)),
        (Starting(run) | Running(run), NotYet(text)) => with_run(note_failed_probe(run, text)),
        (Starting(run) | Running(run), Unfit { cause, is_unhealthy }) => {
            with_run(step.condemn(run, cause, is_unhealthy))
        }
        (Starting(run) | Running(run), Drained) => with_run(step.ask_to_stop(run, app.stop.scope)),
        (Starting(run) | Running(run), MainEnded { termination, leftovers }) => {
            with_run(step.main_ended(run, termination, leftovers))
        }
        (Starting(run) | Running(run), TreeGone) => step.run_ended(life, run),
        (Starting(run) | Running(run), Stop { .. }) => with_run(step.drain(run)),
        (Starting(run) | Running(run), Kill { .. }) => with_run(step.kill(run, false)),
        (state @ (Starting(_) | Running(_)), Launched { .. } | LaunchFailed(_) | PolicyChanged) => state,

        (
            state @ Stopped(_),
            Timer
            | Launched { .. }
            | LaunchFailed(_)
            | MainEnded { .. }
            | TreeGone
            | Heard(_)
            | Drained
            | NotYet(_)
            | Unfit { .. }
            | Stop { .. }
            | Kill { .. }
            | PolicyChanged,
        ) => state,
    };
    step.effects
}

/// For a run that a dead supervisor has replaced without writing that down. Returns the exit, which is all to tell.
pub fn end_missed_run(life: &mut Life, termination: Termination, app: &App, now: Now) -> Option<Happening> {
    if life.run()?.main_end.is_none() {
        step(life, Input::MainEnded { termination, leftovers: false }, app, now, 0.5);
    }
    step(life, Input::TreeGone, app, now, 0.5).into_iter().find_map(|effect| match effect {
        Effect::Tell(happening) => Some(happening),
        Effect::Launch | Effect::AskToStop(_) | Effect::KillTree => None,
    })
}

fn with_run(run: Run) -> State {
    if run.ready_at.is_some() { State::Running(run) } else { State::Starting(run) }
}

/// Anything that procman saw for itself explains more.
fn note_failed_probe(mut run: Run, text: String) -> Run {
    if run.trouble.as_ref().is_none_or(|trouble| trouble.text.starts_with(PROBE_FAILS)) {
        run.trouble = Some(Box::new(Trouble { text: format!("{PROBE_FAILS}{text}"), tell_at: None }));
    }
    run
}

struct Step<'a> {
    app: &'a App,
    now: Now,
    dice: f64,
    effects: Vec<Effect>,
}

impl Step<'_> {
    fn tell(&mut self, happening: Happening) {
        self.effects.push(Effect::Tell(happening));
    }

    fn launch(&mut self, until: Moment) -> State {
        self.effects.push(Effect::Launch);
        State::Backoff { until }
    }

    fn count_launch(&self, life: &mut Life) {
        life.history.restarts += u32::from(life.launches > 0);
        life.launches += 1;
    }

    fn launched(&mut self, life: &mut Life, pid: i32) -> State {
        self.count_launch(life);
        self.tell(Happening::Start { pid });
        with_run(Run {
            pid,
            started: self.now,
            ready_at: self.app.launch.is_job.then_some(self.now.moment),
            fault: None,
            shares_port: false,
            is_overdue: false,
            trouble: None,
            ending: Ending::NotBegun,
            main_end: None,
        })
    }

    fn launch_failed(&mut self, life: &mut Life, why: String) -> State {
        self.count_launch(life);
        self.ended_by_itself(life, Exit::new(None, why, self.now.wall), false)
    }

    fn time_out(&mut self, life: &Life, run: Run) -> Run {
        match run.ending {
            Ending::NotBegun if is_ready_by_living(life, self.app) => self.become_ready(run),
            Ending::NotBegun => self.complain(run),
            Ending::Draining { .. } => self.ask_to_stop(run, self.app.stop.scope),
            Ending::Signalled { .. } | Ending::Killed { .. } => self.kill(run, true),
        }
    }

    fn become_ready(&mut self, mut run: Run) -> Run {
        if run.ready_at.is_none() && run.ending == Ending::NotBegun {
            (run.ready_at, run.trouble) = (Some(self.now.moment), None);
            self.tell(Happening::Ready);
        }
        run
    }

    fn complain(&mut self, mut run: Run) -> Run {
        run.is_overdue = self.now.moment >= run.started.moment + self.app.ready.timeout;
        run.trouble.iter_mut().for_each(|trouble| trouble.tell_at = None);
        run.lateness().into_iter().for_each(|cause| self.tell(Happening::NotReady { cause }));
        run
    }

    fn hear(&mut self, life: &mut Life, mut run: Run, notice: Notice) -> Run {
        let sign = self.app.ready.sign.as_deref();
        let text = match notice {
            Notice::SaidReady if sign == Some(&ReadySign::Notify) => return self.become_ready(run),
            Notice::PassedCheck if sign.is_some() => return self.become_ready(run),
            Notice::SaidReady | Notice::PassedCheck => return run,
            Notice::Trouble(text) => text,
            Notice::Listening { port, is_shared } => {
                run.shares_port |= is_shared;
                life.history.shares_port |= is_shared;
                match self.app.launch.port.as_ref().filter(|own| !own.covers(port, self.app.instances)) {
                    Some(own) if run.ready_at.is_none() => {
                        format!("listens on port {port}, but `port` is {}", own.number)
                    }
                    None if sign.is_none() => return self.become_ready(run),
                    Some(_) | None => return run,
                }
            }
        };
        if run.trouble.as_ref().is_none_or(|trouble| trouble.text != text) {
            run.trouble = Some(Box::new(Trouble { text, tell_at: Some(self.now.moment + TROUBLE_PATIENCE) }));
        }
        run
    }

    /// It is not drained: what waits on its socket is for its next run.
    fn condemn(&mut self, mut run: Run, cause: String, is_unhealthy: bool) -> Run {
        if run.ending == Ending::NotBegun {
            run.fault = Some(cause.as_str().into());
            self.effects.extend(is_unhealthy.then_some(Effect::Tell(Happening::Unhealthy { cause })));
        }
        if run.fault.is_some() { self.ask_to_stop(run, self.app.stop.scope) } else { run }
    }

    fn drain(&mut self, mut run: Run) -> Run {
        match run.ending {
            Ending::NotBegun if run.shares_port => run.ending = Ending::Draining { at: self.now.moment },
            Ending::NotBegun => return self.ask_to_stop(run, self.app.stop.scope),
            Ending::Draining { .. } | Ending::Signalled { .. } | Ending::Killed { .. } => {}
        }
        run
    }

    fn ask_to_stop(&mut self, mut run: Run, scope: Scope) -> Run {
        if matches!(run.ending, Ending::NotBegun | Ending::Draining { .. }) {
            run.ending = Ending::Signalled { at: self.now.moment };
            self.effects.push(Effect::AskToStop(scope));
        }
        run
    }

    /// It repeats at growing intervals, because a tree can fork while it is being killed.
    fn kill(&mut self, mut run: Run, timed_out: bool) -> Run {
        let now = self.now.moment;
        let (at, timed_out, survived) = match run.ending {
            Ending::Killed { at, timed_out, survives, .. } => (at, timed_out, survives),
            Ending::NotBegun | Ending::Draining { .. } | Ending::Signalled { .. } => (now, timed_out, false),
        };
        let survives = now.since(at) >= KILL_PATIENCE;
        if survives && !survived {
            self.tell(Happening::Unkillable { pid: run.pid });
        }
        let again_at = now + (now.since(at) / 4).max(Duration::from_millis(20));
        run.ending = Ending::Killed { at, again_at, timed_out, survives };
        self.effects.push(Effect::KillTree);
        run
    }

    fn main_ended(&mut self, mut run: Run, termination: Termination, leftovers: bool) -> Run {
        let by_itself = matches!(run.ending, Ending::NotBegun | Ending::Draining { .. });
        run.main_end = Some(MainEnd { termination, at: self.now, by_itself });
        let has_detached = leftovers && by_itself && run.ready_at.is_none() && termination == Termination::Code(0);
        if has_detached && !self.app.launch.is_job {
            let text = "what it left in the background was ended, so make it stay in the foreground".into();
            run.trouble = Some(Box::new(Trouble { text, tell_at: None }));
        }
        match run.ending {
            _ if !leftovers => run,
            Ending::NotBegun | Ending::Draining { .. } => self.ask_to_stop(run, Scope::Tree),
            Ending::Signalled { .. } => {
                self.effects.push(Effect::AskToStop(Scope::Tree));
                run
            }
            Ending::Killed { timed_out, .. } => self.kill(run, timed_out),
        }
    }

    fn run_ended(&mut self, life: &mut Life, run: Run) -> State {
        let Some(end) = run.main_end else { return with_run(run) };
        let timed_out = matches!(run.ending, Ending::Killed { timed_out: true, .. });
        let exit = |reason: &str| {
            let reason = if timed_out { format!("{reason}; killed after stop_timeout") } else { reason.into() };
            Exit::new(Some(end.termination), reason, end.at.wall)
        };
        if let Some(reason) = life.stop_reason.as_ref().filter(|_| !end.by_itself) {
            let exit = exit(reason);
            life.history.last_exit = Some(exit.clone());
            self.tell(Happening::Exit { exit });
            return State::Stopped(Rest::Asked);
        }
        let up_since = if is_ready_by_living(life, self.app) { Some(run.started.moment) } else { run.ready_at };
        if up_since.is_some_and(|since| end.at.moment.since(since) >= self.app.restart.min_uptime) {
            life.bad_streak = 0;
        }
        let (reason, succeeded) = match end.termination {
            _ if run.fault.is_some() => (run.fault.as_deref().unwrap_or_default(), false),
            Termination::Code(code) if self.app.restart.ok_exit_codes.contains(&code) => ("exited", true),
            Termination::Code(_) => ("failed", false),
            Termination::Signal(_) => ("crashed", false),
            Termination::Unknown => ("ended", false),
        };
        let reason = run
            .trouble
            .iter()
            .filter(|trouble| !trouble.text.starts_with(PROBE_FAILS))
            .fold(reason.into(), |reason: String, trouble| format!("{reason}: {}", trouble.text));
        self.ended_by_itself(life, exit(&reason), succeeded)
    }

    fn ended_by_itself(&mut self, life: &mut Life, exit: Exit, succeeded: bool) -> State {
        let policy = &self.app.restart;
        life.history.last_exit = Some(exit.clone());
        self.tell(if succeeded {
            Happening::Exit { exit }
        } else {
            Happening::Crash { exit, is_repeat: life.setbacks > 0 && life.bad_streak > 0 }
        });
        let restarts = policy.when == Restart::Always || (policy.when == Restart::OnFailure && !succeeded);
        life.setbacks += u32::from(restarts || !succeeded);
        if life.stop_reason.is_some() {
            return State::Stopped(Rest::Asked);
        }
        if !restarts {
            life.has_succeeded = succeeded;
            return State::Stopped(Rest::Ended);
        }
        let now = self.now.moment;
        if let Some(restarts) = policy.max_restarts {
            while life.recent_restarts.pop_front_if(|restart| now.since(*restart) > policy.window).is_some() {}
            if life.recent_restarts.len() >= restarts as usize {
                self.tell(Happening::GaveUp { restarts });
                return State::Stopped(Rest::GaveUp { restarts });
            }
            life.recent_restarts.push_back(now);
        }
        let delay = restart_delay(policy, life.bad_streak, self.dice);
        life.bad_streak = life.bad_streak.saturating_add(1);
        if !delay.is_zero() {
            self.tell(Happening::Backoff { milliseconds: delay.as_millis() as u64 });
        }
        State::Backoff { until: now + delay }
    }
}

fn delay_cap(policy: &RestartPolicy) -> Duration {
    policy.delay_max.max(policy.delay.unwrap_or_default())
}

fn restart_delay(policy: &RestartPolicy, bad_streak: u32, dice: f64) -> Duration {
    let least = policy.delay.unwrap_or_default();
    let Some(doublings) = bad_streak.checked_sub(1) else { return least };
    let cap = delay_cap(policy);
    let nominal = policy.delay.unwrap_or(RestartPolicy::DEFAULT_DELAY).saturating_mul(1 << doublings.min(31)).min(cap);
    Duration::try_from_secs_f64(nominal.as_secs_f64() * (0.9 + 0.2 * dice)).unwrap_or(cap).clamp(least, cap)
}
