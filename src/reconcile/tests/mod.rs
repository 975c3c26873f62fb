//! What holds of the reconciler, whatever happens to its instances and its file.

mod stacks;
mod world;

use super::Selection;
use crate::plan::{App, RolloutOrder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use world::{BUILDS, Build, World, app};

const NAMES: [&str; 2] = ["a", "b"];

/// For each name, the build and the number of instances, unless the app is absent.
type File = [Option<(Build, u32)>; 2];

#[derive(Clone, Debug)]
enum Act {
    Reload(File),
    Wait(u64),
    Crash(usize),
    Start(&'static str),
    Stop(&'static str),
    Restart(&'static str),
}

fn file(builds: &'static [Build]) -> impl Strategy<Value = File> {
    prop::array::uniform2(prop::option::weighted(0.85, (select(builds), 0..6u32)))
}

fn acts() -> impl Strategy<Value = Vec<Act>> {
    let target = || select(&["a", "b", "a.0", "a.1", "all"][..]);
    let act = prop_oneof![
        4 => file(&BUILDS).prop_map(Act::Reload),
        6 => select(&[0, 100, 250, 1100, 2100, 3300, 9000][..]).prop_map(Act::Wait),
        2 => (0..12usize).prop_map(Act::Crash),
        1 => target().prop_map(Act::Start),
        1 => target().prop_map(Act::Stop),
        1 => target().prop_map(Act::Restart),
    ];
    vec(act, 0..25)
}

fn order() -> impl Strategy<Value = RolloutOrder> {
    select(&[RolloutOrder::StopFirst, RolloutOrder::StartFirst][..])
}

fn apps(file: File, order: RolloutOrder) -> Vec<Arc<App>> {
    NAMES
        .into_iter()
        .zip(file)
        .filter_map(|(name, entry)| entry.map(|(build, count)| app(name, build, count, order)))
        .collect()
}

fn command(world: &mut World, target: &str, act: impl Fn(&mut World, Selection, Option<Arc<App>>)) {
    for selection in world.fleet.select(&[target.into()]).unwrap_or_default() {
        let name = world.fleet.service(selection.number).unwrap().name();
        let loaded = world.file.apps.iter().find(|app| app.name == name).cloned();
        act(world, selection, loaded);
    }
    world.decide();
}

fn play(world: &mut World, acts: &[Act], order: RolloutOrder) {
    for act in acts {
        match *act {
            Act::Reload(file) => world.reload(apps(file, order)),
            Act::Wait(milliseconds) => world.wait(Duration::from_millis(milliseconds), check_slots),
            Act::Crash(choice) => world.crash(choice),
            Act::Start(target) => command(world, target, |world, chosen, app| {
                world.fleet.start(
                    chosen,
                    app,
                    super::Starting { is_first: false, is_by_name: true, repeats_jobs: true },
                )
            }),
            Act::Stop(target) => command(world, target, |world, chosen, _| world.fleet.stop(chosen)),
            Act::Restart(target) => {
                command(world, target, |world, chosen, app| world.fleet.restart(chosen, app, "asked", target != "all"))
            }
        }
        check_slots(world);
    }
}

/// No slot is overfull, and the fleet has lost track of no instance.
fn check_slots(world: &World) {
    let mut counts = HashMap::new();
    for (&id, instance) in &world.instances {
        let count = counts.entry((&instance.app.name, instance.index)).or_insert(0);
        *count += 1;
        assert!(*count <= if instance.app.rollout.order == RolloutOrder::StartFirst { 2 } else { 1 });
        let slot = &world.fleet.service(instance.number).unwrap().slots()[instance.index as usize];
        assert!(slot.units().any(|unit| unit.id == id));
    }
}

/// One good app, `age` milliseconds after its start.
fn started(instances: u32, order: RolloutOrder, age: u64) -> World {
    let mut world = World::default();
    play(&mut world, &[Act::Reload([Some((Build::Good(0), instances)), None]), Act::Wait(age)], order);
    world
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_command_comes_to_an_outcome_and_a_shutdown_leaves_nothing(acts in acts(), order in order(), waits: bool) {
        let mut world = World::default();
        play(&mut world, &acts, order);
        if waits {
            world.settle(check_slots);
        }
        world.fleet.shut_down();
        world.decide();
        world.settle(check_slots);
        prop_assert!(world.fleet.is_down() && world.instances.is_empty());
    }

    #[test]
    fn a_good_file_ends_up_running_whatever_came_before(acts in acts(), last in file(&BUILDS[..3]), order in order()) {
        let mut world = World::default();
        play(&mut world, &acts, order);
        play(&mut world, &[Act::Wait(0), Act::Reload(last), Act::Start("all")], order);
        world.settle(check_slots);
        let mut running: Vec<_> = world.instances.values().map(|one| (one.app.clone(), one.index)).collect();
        running.sort_by_key(|(app, index)| (app.name.clone(), *index));
        let planned = world.file.apps.iter().flat_map(|app| (0..app.instances).map(|index| (app.clone(), index)));
        prop_assert!(running.into_iter().eq(planned), "{:#?}", world.fleet);
        prop_assert!(world.instances.values().all(|one| one.life.ready_at().is_some()));
        prop_assert_eq!(world.fleet.preview(&world.file), []);
        prop_assert_eq!(world.fleet.deadline(), None);
    }

    #[test]
    fn a_takeover_at_any_point_changes_nothing(acts in acts(), order in order()) {
        let [mut steady, mut forgetful] = [World::default(), World::default()];
        forgetful.is_forgetful = true;
        for act in acts.chunks(1) {
            play(&mut steady, act, order);
            play(&mut forgetful, act, order);
            prop_assert_eq!(&steady.instances, &forgetful.instances);
            prop_assert_eq!(&steady.failures, &forgetful.failures);
        }
    }

    #[test]
    fn an_app_that_no_reload_touches_gets_no_orders(files in vec((file(&BUILDS), 0..4000u64), 1..6), order in order()) {
        let mut world = started(3, order, 0);
        world.ordered.clear();
        for ([_, b], pause) in files {
            play(&mut world, &[Act::Reload([Some((Build::Good(0), 3)), b]), Act::Wait(pause)], order);
        }
        prop_assert!(world.ordered.iter().all(|name| name == "b"));
    }

    #[test]
    fn failed_canaries_cost_no_more_than_their_own_slot(
        (old, new) in (1..9u32, 1..9u32),
        age in select(&[0, 500, 5000][..]),
        releases in vec((select(&BUILDS[3..]), select(&[0, 100, 250, 5000][..])), 1..4),
        order in order(),
    ) {
        let mut world = started(old, order, age);
        let mut spared: Vec<_> = world.instances.keys().copied().collect();
        if order == RolloutOrder::StopFirst {
            spared.remove(0);
        }
        for (build, pause) in releases {
            play(&mut world, &[Act::Reload([Some((build, new)), None]), Act::Wait(pause)], order);
        }
        world.settle(check_slots);
        prop_assert!(spared.iter().all(|unit| world.instances.contains_key(unit)));
        prop_assert_eq!(world.instances.values().map(|one| one.build()).collect::<Vec<_>>(), vec![Build::Good(0); old as usize]);
        prop_assert!(world.failures.last().unwrap().fails_reload && world.fleet.named("a").unwrap().rejection().is_some());
    }
}

#[test]
fn a_rollout_has_at_most_a_quarter_in_transit() {
    for (order, count) in
        (1..14).flat_map(|count| [(RolloutOrder::StopFirst, count), (RolloutOrder::StartFirst, count)])
    {
        let mut world = started(count, order, 5000);
        world.reload(apps([Some((Build::Good(1), count)), None], order));
        world.settle(|world| {
            let readiness = |index| {
                let in_slot = world.instances.values().filter(move |one| one.index == index);
                in_slot.map(|one| one.life.ready_at().is_some())
            };
            assert!((0..count).filter(|&index| !readiness(index).eq([true])).count() as u32 <= count.div_ceil(4));
            assert!(order == RolloutOrder::StopFirst || (0..count).all(|index| readiness(index).any(|ready| ready)));
        });
        assert!(world.instances.values().all(|one| one.build() == Build::Good(1)));
    }
}

#[test]
fn a_rollback_returns_to_the_release_that_was_rolled_out_last() {
    let reload = |build| Act::Reload([Some((build, 1)), None]);
    let mut world = started(1, RolloutOrder::StopFirst, 5000);
    let acts = [reload(Build::Good(1)), Act::Wait(5000), Act::Crash(0), Act::Wait(0), reload(Build::Missing)];
    play(&mut world, &acts, RolloutOrder::StopFirst);
    world.settle(check_slots);
    assert_eq!(world.instances.values().map(|one| one.build()).collect::<Vec<_>>(), [Build::Good(1)]);
}
