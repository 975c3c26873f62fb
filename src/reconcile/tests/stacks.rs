//! What holds when apps depend on each other, and some are jobs.

use super::world::{BUILDS, Build, World, app};
use super::{Act, check_slots, order, play};
use crate::plan::{App, Restart, RolloutOrder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// Who depends on whom. Two shapes may disagree on the direction, but each is free of cycles.
#[derive(Clone, Debug)]
struct Shape {
    ranked: Vec<&'static str>,
    /// By rank: how it restarts if it is a job, and which of those before it are its dependencies.
    roles: [(Option<Restart>, [bool; 4]); 4],
}

/// By rank: the build and the number of instances, unless the app is absent.
type Contents = [Option<(Build, u32)>; 4];

#[derive(Clone, Debug)]
enum Step {
    Reload(Shape, Contents),
    Other(Act),
}

fn shape() -> impl Strategy<Value = Shape> {
    let role = (prop::option::weighted(0.4, select(&[Restart::Never, Restart::OnFailure][..])), any::<[bool; 4]>());
    (Just(NAMES.to_vec()).prop_shuffle(), prop::array::uniform4(role))
        .prop_map(|(ranked, roles)| Shape { ranked, roles })
}

fn contents(builds: &'static [Build]) -> impl Strategy<Value = Contents> {
    prop::array::uniform4(prop::option::weighted(0.9, (select(builds), 1..3u32)))
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let target = || select(&["a", "b", "c", "a.0", "all"][..]);
    let act = prop_oneof![
        6 => select(&[0, 100, 250, 1100, 3300, 9000][..]).prop_map(Act::Wait),
        2 => (0..8usize).prop_map(Act::Crash),
        1 => target().prop_map(Act::Start),
        1 => target().prop_map(Act::Stop),
        1 => target().prop_map(Act::Restart),
    ];
    let reload = (shape(), contents(&BUILDS)).prop_map(|(shape, contents)| Step::Reload(shape, contents));
    vec(prop_oneof![1 => reload, 3 => act.prop_map(Step::Other)], 0..20)
}

fn apps(shape: &Shape, contents: Contents, order: RolloutOrder) -> Vec<Arc<App>> {
    let define = |rank: usize| {
        let ((build, instances), (job, needs)) = (contents[rank]?, shape.roles[rank]);
        let mut app = Arc::unwrap_or_clone(app(shape.ranked[rank], build, instances, order));
        let dependencies = (0..rank).filter(|&other| needs[other] && contents[other].is_some());
        app.depends_on = dependencies.map(|other| shape.ranked[other].into()).collect();
        (app.launch.is_job, app.restart.when) = (job.is_some(), job.unwrap_or(Restart::Always));
        Some(Arc::new(app))
    };
    let mut apps: Vec<_> = (0..NAMES.len()).filter_map(define).collect();
    apps.sort_by(|one, other| one.name.cmp(&other.name));
    apps
}

fn walk(world: &mut World, steps: &[Step], order: RolloutOrder) {
    for step in steps {
        match step {
            Step::Reload(shape, contents) => world.reload(apps(shape, *contents, order)),
            Step::Other(act) => play(world, std::slice::from_ref(act), order),
        }
    }
}

/// Long enough for each app to roll out and back, one after another.
fn settle(world: &mut World, mut check: impl FnMut(&World)) {
    world.wait(Duration::from_secs(40), &mut check);
    world.settle(check);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_command_settles_and_a_shutdown_ends(steps in steps(), order in order(), waits: bool) {
        let mut world = World::default();
        walk(&mut world, &steps, order);
        if waits {
            settle(&mut world, check_slots);
        }
        world.fleet.shut_down();
        world.decide();
        world.settle(check_slots);
        prop_assert!(world.fleet.is_down() && world.instances.is_empty());
        prop_assert!(world.fleet.services().all(|service| !service.is_removed()));
    }

    #[test]
    fn a_good_stack_ends_up_running(steps in steps(), shape in shape(), last in contents(&BUILDS[..3]), order in order()) {
        let mut world = World::default();
        walk(&mut world, &steps, order);
        settle(&mut world, check_slots);
        for step in [Step::Other(Act::Start("all")), Step::Reload(shape.clone(), last), Step::Other(Act::Start("all")), Step::Reload(shape, last)] {
            walk(&mut world, &[step], order);
            settle(&mut world, check_slots);
        }
        let mut running: Vec<_> = world.instances.values().map(|one| (one.app.clone(), one.index)).collect();
        running.sort_by_key(|(app, index)| (app.name.clone(), *index));
        let servers = world.file.apps.iter().filter(|app| !app.launch.is_job);
        let planned = servers.flat_map(|app| (0..app.instances).map(|index| (app.clone(), index)));
        prop_assert!(running.into_iter().eq(planned), "{:#?}", world.fleet);
        prop_assert_eq!(world.fleet.preview(&world.file), []);
        prop_assert_eq!(world.fleet.deadline(), None);
    }

    #[test]
    fn nothing_starts_before_its_dependencies_or_stops_before_its_dependents(
        shape in shape(), contents in contents(&BUILDS), order in order(), removes: bool,
    ) {
        let (mut world, mut have_been_up) = (World::default(), HashSet::new());
        world.reload(apps(&shape, contents, order));
        settle(&mut world, |world| {
            for service in world.fleet.services() {
                let mut lives = service.units().map(|unit| &unit.life);
                if lives.any(|life| if service.app().launch.is_job { life.has_succeeded } else { life.ready_at().is_some() }) {
                    have_been_up.insert(service.name().to_owned());
                }
            }
            assert!(world.instances.values().flat_map(|one| &one.app.depends_on).all(|name| have_been_up.contains(name)));
        });
        let needs: Vec<_> = world.fleet.services().map(|service| world.fleet.dependencies_of([service.number()])).collect();
        if removes { world.reload(Vec::new()) } else { world.fleet.shut_down() }
        world.decide();
        world.settle(|world| {
            let needed = world.instances.values().flat_map(|one| &needs[one.number as usize]);
            let mut units = needed.filter_map(|&number| world.fleet.service(number)).flat_map(|service| service.units());
            assert!(!units.any(|unit| unit.is_leaving()));
        });
        prop_assert!(world.instances.is_empty());
    }

    #[test]
    fn a_takeover_at_any_point_changes_nothing(steps in steps(), order in order()) {
        let [mut steady, mut forgetful] = [World::default(), World::default()];
        forgetful.is_forgetful = true;
        for step in steps.chunks(1) {
            walk(&mut steady, step, order);
            walk(&mut forgetful, step, order);
            prop_assert_eq!(&steady.instances, &forgetful.instances);
        }
    }
}
