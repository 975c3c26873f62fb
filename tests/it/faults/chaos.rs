//! Edits, commands and kills in a seeded order. After each, the processes in the kernel must be those of a model.

use crate::support::*;
use std::collections::BTreeMap;
use std::fs;

const APPS: usize = 4;
const STEPS: u64 = 25;

#[derive(Clone, Default)]
struct App {
    is_in_file: bool,
    instances: usize,
    version: u64,
    is_stopped: bool,
    is_broken: bool,
}

/// By app, instance and role: the version and the pid.
type Census = BTreeMap<(usize, usize, String), (u64, i32)>;

fn file(apps: &[App]) -> String {
    let table = |(number, app): (usize, &App)| {
        // Every second app leaves a daemon, which has to go with it.
        let daemon = if number % 2 == 1 { "(ROLE=daemon setsid sleep 600 &); " } else { "" };
        let (command, ready) = if app.is_broken { ("exit 3", "false") } else { ("ROLE=main exec sleep 600", "true") };
        let App { instances, version, .. } = app;
        format!(
            "[apps.a{number}]\ncommand = '{daemon}{command}'\nready.command = ['{ready}']\ninstances = {instances}\nenv.VERSION = {version}\n"
        )
    };
    let tables: String = apps.iter().enumerate().filter(|(_, app)| app.is_in_file).map(table).collect();
    format!(
        "[defaults]\nrollout_soak = '0s'\nrestart_delay_max = '10ms'\n[apps.idle]\ncommand = 'false'\ninstances = 0\n{tables}"
    )
}

/// Fails if any slot has two of a kind at once.
fn census(procman: &Procman) -> Census {
    let mut census = Census::new();
    let variables = |pid: i32| fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", procman.pid())).unwrap();
    for pid in children.split_whitespace().map(|pid| pid.parse().unwrap()) {
        let all = variables(pid);
        let get = |name: &str| all.split('\0').find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='));
        let (Some(role), Some(version)) = (get("ROLE"), get("VERSION")) else { continue };
        let (Some(app), Some(index)) = (get("PROCMAN_APP"), get("PROCMAN_INSTANCE")) else { continue };
        let slot = (app[1..].parse().unwrap(), index.parse().unwrap(), role.into());
        if let Some((_, twin)) = census.insert(slot, (version.parse().unwrap(), pid)) {
            assert!(variables(twin).is_empty() || variables(pid).is_empty(), "{app}.{index} has {twin} and {pid}");
        }
    }
    census
}

fn matches(census: &Census, apps: &[App]) -> bool {
    let running = apps.iter().enumerate().filter(|(_, app)| app.is_in_file && !app.is_stopped);
    let slots = running.flat_map(|(number, app)| (0..app.instances).map(move |index| (number, index, app.version)));
    let roles = |number: usize| ["daemon", "main"].into_iter().skip(1 - number % 2);
    let expected =
        slots.flat_map(|(number, index, version)| roles(number).map(move |role| (number, index, role, version)));
    expected.eq(census.iter().map(|((number, index, role), (version, _))| (*number, *index, role.as_str(), *version)))
}

fn run(seed: u64) {
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut apps = vec![App { is_in_file: true, instances: 2, ..App::default() }; APPS];
    let site = Site::new(&file(&apps));
    let mut procman = site.start();
    let settle = |apps: &[App], step: &str, gone: &[i32]| {
        let is_settled = || site.status().apps.iter().all(|app| app.notes.iter().all(|note| note != "rolling out"));
        wait_for(&format!("seed {seed}, {step}: the processes match"), || {
            let is_renewed = |census: &Census| census.values().all(|(_, pid)| !gone.contains(pid));
            Some(census(&procman)).filter(|census| matches(census, apps) && is_renewed(census) && is_settled())?;
            Some(census(&procman)).filter(|census| matches(census, apps))
        })
    };
    // By rename, as an editor saves, since a reload may still be reading.
    let save = |apps: &[App]| {
        site.write("draft", &file(apps));
        fs::rename(site.path("draft"), site.path("apps.toml")).unwrap();
    };
    let mut before = settle(&apps, "the start", &[]);
    for step in 0..STEPS * super::scale() {
        let (number, roll) = (dice.usize(..APPS), dice.u32(..100));
        let own: Vec<i32> =
            before.iter().filter(|(slot, _)| slot.0 == number && slot.2 == "main").map(|(_, &(_, pid))| pid).collect();
        let mut gone = Vec::new();
        let app = &mut apps[number];
        match roll {
            _ if !app.is_in_file => *app = App { is_in_file: true, instances: 1, version: step, ..App::default() },
            0..20 => app.instances = dice.usize(..5),
            20..40 => app.version += 1,
            40..44 => app.is_in_file = false,
            44..47 => (app.is_stopped, _) = (true, site.ok(&format!("stop a{number}"))),
            47..70 if app.is_stopped => (app.is_stopped, _) = (false, site.ok(&format!("start a{number}"))),
            47..55 if !own.is_empty() => (gone, _) = (own, site.ok(&format!("restart a{number}"))),
            55..62 if !own.is_empty() => {
                app.is_broken = true;
                save(&apps);
                site.fails("reload");
                apps[number].is_broken = false;
            }
            62..66 => {
                site.write("apps.toml", "[apps.a0");
                site.fails("reload");
            }
            66..68 => drop(site.ok("upgrade")),
            _ => {
                gone.extend(dice.choice(own));
                gone.iter().for_each(|&pid| procman.process(pid).signal(SIGKILL));
            }
        }
        save(&apps);
        procman.signal(SIGHUP);
        // While the reload, or the restart, is under way.
        if dice.u32(..8) == 0 {
            let supervisor = procman.supervisor();
            supervisor.signal(SIGKILL);
            wait_until("it has died", || !supervisor.is_alive());
        }
        let step = format!("step {step} (roll {roll}, a{number})");
        let after = settle(&apps, &step, &gone);
        let others =
            |census: &Census| census.clone().into_iter().filter(|(slot, _)| slot.0 != number).collect::<Vec<_>>();
        assert_eq!(others(&after), others(&before), "seed {seed}, {step}: another app was touched");
        // An edit that shows in no process has to be in force before the next is made.
        wait_until("the file is in force", || site.ok("plan").contains("nothing"));
        before = after;
    }
    let family = procman.descendants();
    procman.signal(SIGTERM);
    assert_eq!(procman.wait().code(), Some(0));
    assert!(!family.iter().any(Process::is_alive));
}

#[test]
fn the_processes_match_the_plan_after_every_step() {
    std::thread::scope(|scope| (1..=4).for_each(|seed| drop(scope.spawn(move || run(seed)))));
}
