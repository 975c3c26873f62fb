//! The state machine under a fake clock, with a child that does whatever the test says.

use super::machine::{Effect, Input, deadline, step};
use crate::plan::{App, Restart, RestartPolicy, Signal};
use crate::report::{Happening, History, Life, Moment, Now, State, Termination};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use std::time::Duration;

#[derive(Clone, Debug)]
enum Act {
    Wait(Duration),
    End { termination: Termination, leftovers: bool },
    LeftoversEnd,
    FailNextLaunch,
    Give(Input),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Tree {
    #[default]
    Gone,
    Whole,
    Leftovers,
}

struct Bench {
    app: App,
    life: Life,
    now: Moment,
    dice: f64,
    tree: Tree,
    next_launch_fails: bool,
    effects: Vec<(Moment, Effect)>,
}

impl Bench {
    fn after(restart: RestartPolicy, dice: f64, acts: Vec<Act>) -> Self {
        let (app, life) = (App { restart, ..App::default() }, Life::new(History::default()));
        let (now, tree, next_launch_fails, effects) = Default::default();
        let mut bench = Self { app, life, now, dice, tree, next_launch_fails, effects };
        acts.into_iter().for_each(|act| bench.act(act));
        bench
    }

    fn act(&mut self, act: Act) {
        match act {
            Act::Wait(span) => {
                let end = self.now + span;
                while let Some(due) = deadline(&self.life, &self.app).filter(|&due| due <= end) {
                    self.now = self.now.max(due);
                    self.give(Input::Timer);
                }
                self.now = end;
            }
            Act::End { termination, leftovers } if self.tree == Tree::Whole => {
                self.tree = Tree::Leftovers;
                self.give(Input::MainEnded { termination, leftovers });
                if !leftovers {
                    self.act(Act::LeftoversEnd);
                }
            }
            Act::LeftoversEnd if self.tree == Tree::Leftovers => {
                self.tree = Tree::Gone;
                self.give(Input::TreeGone);
            }
            Act::End { .. } | Act::LeftoversEnd => {}
            Act::FailNextLaunch => self.next_launch_fails = true,
            Act::Give(input) => self.give(input),
        }
    }

    fn give(&mut self, input: Input) {
        let now = Now { moment: self.now, ..Now::default() };
        for effect in step(&mut self.life, input, &self.app, now, self.dice) {
            self.effects.push((self.now, effect.clone()));
            match effect {
                Effect::Launch => self.launch(),
                Effect::KillTree => {
                    self.act(Act::End { termination: Termination::Signal(Signal::KILL), leftovers: false });
                    self.act(Act::LeftoversEnd);
                }
                Effect::AskToStop(_) | Effect::Tell(_) => {}
            }
        }
    }

    fn launch(&mut self) {
        assert!(self.tree == Tree::Gone, "launched beside a tree");
        assert!(self.life.stop_reason.is_none(), "launched after a stop");
        if std::mem::take(&mut self.next_launch_fails) {
            return self.give(Input::LaunchFailed("no such program".into()));
        }
        self.tree = Tree::Whole;
        self.give(Input::Launched { pid: 2 });
    }

    fn times_of(&self, is_meant: impl Fn(&Effect) -> bool) -> Vec<Moment> {
        self.effects.iter().filter(|(_, effect)| is_meant(effect)).map(|&(moment, _)| moment).collect()
    }
}

fn span() -> impl Strategy<Value = Duration> {
    select(&[0, 1, 100, 999, 1000, 5000, 60_000][..]).prop_map(Duration::from_millis)
}

fn policy() -> impl Strategy<Value = RestartPolicy> {
    let when = select(&[Restart::Always, Restart::Always, Restart::OnFailure, Restart::Never][..]);
    (when, [span(), span(), span()], prop::option::of(span()), prop::option::of(0..4u32)).prop_map(
        |(when, [min_uptime, delay_max, window], delay, max_restarts)| RestartPolicy {
            when,
            min_uptime,
            delay,
            delay_max,
            max_restarts,
            window,
            ok_exit_codes: vec![0, 2],
        },
    )
}

fn termination() -> impl Strategy<Value = Termination> {
    prop_oneof![(0..3u8).prop_map(Termination::Code), Just(Termination::Signal(Signal::TERM))]
}

fn acts() -> impl Strategy<Value = Vec<Act>> {
    let act = prop_oneof![
        6 => span().prop_map(Act::Wait),
        5 => (termination(), any::<bool>()).prop_map(|(termination, leftovers)| Act::End { termination, leftovers }),
        2 => Just(Act::LeftoversEnd),
        1 => Just(Act::FailNextLaunch),
        1 => Just(Act::Give(Input::PolicyChanged)),
    ];
    vec(act, 0..60)
}

fn stop() -> Input {
    Input::Stop { reason: "asked".into() }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_stop_ends_stopped_with_no_tree_and_no_timer(policy in policy(), before in acts(), after in acts(), kills: bool) {
        let mut bench = Bench::after(policy, 0.5, before);
        bench.give(if kills { Input::Kill { reason: "asked".into() } } else { stop() });
        after.into_iter().for_each(|act| bench.act(act));
        bench.act(Act::Wait(bench.app.stop.timeout));
        prop_assert!(bench.life.is_over() && bench.tree == Tree::Gone);
        prop_assert_eq!(deadline(&bench.life, &bench.app), None);
    }

    #[test]
    fn delays_stay_within_their_bounds(policy in policy(), dice in 0.0..=1.0, acts in acts()) {
        let least = policy.delay.unwrap_or_default();
        let bounds = least..=policy.delay_max.max(least);
        let bench = Bench::after(policy, dice, acts);
        let ends = bench.times_of(|effect| matches!(effect, Effect::Tell(Happening::Exit { .. } | Happening::Crash { .. })));
        for (end, launch) in ends.into_iter().zip(bench.times_of(|effect| *effect == Effect::Launch).into_iter().skip(1)) {
            prop_assert!(bounds.contains(&launch.since(end)), "{:?}", launch.since(end));
        }
    }

    #[test]
    fn no_window_holds_more_than_max_restarts(policy in policy(), most in 0..4usize, acts in acts()) {
        let bench = Bench::after(RestartPolicy { max_restarts: Some(most as u32), when: Restart::Always, ..policy }, 0.5, acts);
        let mut granted = bench.times_of(|effect| matches!(effect, Effect::Tell(Happening::Exit { .. } | Happening::Crash { .. })));
        let refused = granted.pop_if(|_| bench.life.is_over());
        let within = |earlier: &[Moment], now: Moment| {
            earlier.iter().filter(|&&moment| now.since(moment) <= bench.app.restart.window).count()
        };
        prop_assert!((0..granted.len()).all(|place| within(&granted[..place], granted[place]) < most));
        prop_assert!(refused.is_none_or(|now| within(&granted, now) == most), "it gave up early");
    }

    #[test]
    fn an_exit_has_its_true_reason(policy in policy(), termination in termination(), leftovers: bool, stop_at in 0..3usize) {
        let mut acts = vec![Act::Wait(Duration::ZERO), Act::End { termination, leftovers }, Act::LeftoversEnd];
        acts.insert(stop_at + 1, Act::Give(stop()));
        let expected = match termination {
            _ if stop_at == 0 => "asked",
            Termination::Code(0) if leftovers => "exited: what it left in the background was ended, so make it stay in the foreground",
            Termination::Code(0 | 2) => "exited",
            Termination::Code(_) => "failed",
            _ => "crashed",
        };
        prop_assert_eq!(Bench::after(policy, 0.5, acts).life.history.last_exit.unwrap().reason, expected);
    }
}

#[test]
fn bad_runs_double_the_delay_and_a_good_one_resets_it() {
    let mut bench = Bench::after(RestartPolicy::default(), 0.5, vec![Act::Wait(Duration::ZERO)]);
    let delays = [0, 0, 0, 0, 1, 0].map(|uptime| {
        bench.act(Act::Wait(Duration::from_secs(uptime)));
        bench.act(Act::End { termination: Termination::Code(1), leftovers: false });
        let State::Backoff { until } = bench.life.state else { panic!("{:?}", bench.life) };
        let delay = until.since(bench.now);
        bench.act(Act::Wait(delay));
        delay.as_millis()
    });
    assert_eq!(delays, [0, 100, 200, 400, 0, 100]);
}
