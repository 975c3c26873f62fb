//! The diff misses no field and invents no change.

use super::*;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use std::time::Duration;

type Edit = fn(&mut App);

const ODD: Duration = Duration::from_millis(7);

/// Each changes one field, and is named as the diff should name it.
const EDITS: &[(&str, Edit)] = &[
    ("command", |app| app.launch.command = Command::Words(vec!["x".into()])),
    ("args", |app| app.launch.args.push("x".into())),
    ("interpreter", |app| app.launch.interpreter.push("x".into())),
    ("cwd", |app| app.launch.cwd = "/x".into()),
    ("inherit_env", |app| app.launch.inherit_env = true),
    ("env.A", |app| app.launch.env.push(("A".into(), "".into()))),
    ("env.B", |app| app.launch.env.push(("B".into(), "x".into()))),
    ("user", |app| app.launch.account = Some(Account { name: "x".into(), uid: 1, gid: 1, groups: Vec::new() })),
    ("umask", |app| app.launch.umask = Some(0)),
    ("limits", |app| app.launch.limits.push(Limit { name: "core".into(), value: 0 })),
    ("stdin", |app| app.launch.stdin = Stdin::Open),
    ("port", |app| app.launch.port = Some(Port { number: 1, mode: PortMode::Direct })),
    ("user or env_file", |app| app.launch.obstacle = Some("x".into())),
    ("autostart", |app| app.autostart = true),
    ("restart", |app| app.restart.when = Restart::Never),
    ("ok_exit_codes", |app| app.restart.ok_exit_codes.push(1)),
    ("min_uptime", |app| app.restart.min_uptime = ODD),
    ("restart_delay", |app| app.restart.delay = Some(ODD)),
    ("restart_delay_max", |app| app.restart.delay_max = ODD),
    ("max_restarts", |app| app.restart.max_restarts = Some(0)),
    ("restart_window", |app| app.restart.window = ODD),
    ("stop_signal", |app| app.stop.signal = Signal::KILL),
    ("stop_timeout", |app| app.stop.timeout = ODD),
    ("stop_scope", |app| app.stop.scope = Scope::Tree),
    ("port_mode", |app| app.launch.node = Some(Node::Channel)),
    ("drain_timeout", |app| app.stop.drain_timeout = ODD),
    ("rollout", |app| app.rollout.order = RolloutOrder::StartFirst),
    ("oneshot", |app| app.launch.is_job = true),
    ("ready.notify", |app| app.launch.notifies = true),
    ("health", |app| app.health = Some(Box::new(Health::new(Probe::Tcp(Endpoint::default()))))),
    ("max_memory", |app| app.max_memory = std::num::NonZero::new(1)),
    ("depends_on", |app| app.depends_on = ["x".into()].into()),
    ("essential", |app| app.essential = true),
    ("schedule", |app| app.schedule = Some(Box::new(Schedule { line: "x".into(), zone: None }))),
    ("on_event", |app| app.hooks = [Hook { event: "x".into(), argv: Vec::new() }].into()),
    ("balance", |app| app.balance = Balance::Client),
    ("ready", |app| app.ready.timeout = ODD),
    ("watch", |app| {
        let (base, paths, ignore) = Default::default();
        app.watch = Some(Box::new(WatchPolicy { base, paths, ignore, delay: ODD, poll: None }));
    }),
    ("rollout_soak", |app| app.rollout.soak = ODD),
    ("stdout", |app| app.logs.stdout = Some("/x".into())),
    ("stderr", |app| app.logs.stderr = Some("/x".into())),
    ("log.format", |app| app.logs.format = Some(LogFormat::Json)),
    ("log.max_size", |app| app.logs.rotation.max_size = None),
    ("log.keep", |app| app.logs.rotation.keep = 0),
    ("instances", |app| app.instances = 2),
];

/// The edits that an app has had.
fn edits(most: usize) -> impl Strategy<Value = Vec<usize>> {
    subsequence((0..EDITS.len()).collect::<Vec<_>>(), 0..=most)
}

fn edited(is_applied: impl Fn(&usize) -> bool) -> App {
    let mut app = App::default();
    (0..EDITS.len()).filter(is_applied).for_each(|place| EDITS[place].1(&mut app));
    app
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_diff_names_exactly_what_differs(base in edits(EDITS.len()), toggled in edits(3)) {
        let old = edited(|place| base.contains(place));
        let new = edited(|place| base.contains(place) != toggled.contains(place));
        let difference = Difference::between(&old, &App { shown_command: "respelled".into(), ..new.clone() });
        prop_assert_eq!(difference.is_empty(), old == new);
        prop_assert_eq!(difference.launch.is_empty(), old.launch == new.launch);

        let Difference { launch, policy, instances } = difference;
        let mut named: Vec<String> = launch.into_iter().chain(policy).chain(instances.map(|_| "instances".into())).collect();
        let mut expected: Vec<&str> = toggled.iter().map(|&place| EDITS[place].0).collect();
        named.sort();
        expected.sort();
        prop_assert_eq!(named, expected);
    }
}
