//! One app's load holds up no other app, and none of a crowd of instances is forgotten.

use crate::support::*;
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

const CROWD: usize = 200;

/// `other` starts last, and the kernel offers the oldest child first.
fn crowd_and_other(command: &str) -> Site {
    Site::new(&format!(
        "[apps.crowd]\ncommand = 'sleep 600'\ninstances = {CROWD}
         [apps.other]\ncommand = '{command}'\ndepends_on = ['crowd']"
    ))
}

/// In the order of their instances.
fn members_of_crowd(site: &Site, procman: &Procman) -> Vec<Process> {
    let pids = site.ready_pids("crowd", CROWD);
    let mut all: HashMap<_, _> = procman.descendants().into_iter().map(|process| (process.pid(), process)).collect();
    pids.iter().map(|pid| all.remove(pid).unwrap()).collect()
}

fn is_reaped(process: &Process) -> bool {
    !Path::new(&format!("/proc/{}", process.pid())).exists()
}

fn freeze_keeper(procman: &Procman) {
    procman.signal(SIGSTOP);
    let state = || std::fs::read_to_string(format!("/proc/{}/status", procman.pid())).unwrap();
    wait_until("the keeper is frozen", || state().contains("(stopped)"));
}

fn count_events(site: &Site, kind: &str) -> usize {
    site.ok("events --json -n 10000").matches(&format!("\"event\":\"{kind}\"")).count()
}

fn other_is_served_before_half_of_the_crowd(command: &str, processes: usize) {
    let _turn = wait_for_turn_at_load();
    let site = crowd_and_other(command);
    let procman = site.start();
    let crowd = members_of_crowd(&site, &procman);
    let main = procman.process(site.ready_pids("other", 1)[0]);
    wait_until("its tree is complete", || main.descendants().len() + 1 == processes);
    let mut other = main.descendants();
    other.insert(0, main);

    freeze_keeper(&procman);
    // Frozen, so that no parent among them reaps a child.
    other.iter().for_each(|process| process.signal(SIGSTOP));
    crowd.iter().chain(&other).for_each(|process| process.signal(SIGKILL));
    wait_until("all have died", || !crowd.iter().chain(&other).any(Process::is_alive));
    procman.signal(SIGCONT);
    // Without a pause, which would miss the moment.
    let began = std::time::Instant::now();
    while !is_reaped(&crowd[CROWD / 2]) {
        assert!(began.elapsed().as_secs() < 60, "the crowd is not reaped");
    }
    assert!(other.iter().all(is_reaped));

    let all = || ["crowd", "other"].into_iter().flat_map(|app| site.app(app).instances);
    wait_until("all are back", || all().all(|instance| instance.restarts == 1 && instance.state == "running"));
    assert!(all().all(|instance| instance.last_exit.unwrap().signal.as_deref() == Some("KILL")));
}

#[test]
fn an_exit_does_not_wait_behind_another_apps_crowd() {
    other_is_served_before_half_of_the_crowd("sleep 600", 1);
}

#[test]
fn nor_do_the_leftovers_of_that_exit() {
    other_is_served_before_half_of_the_crowd("sleep 600 | cat", 3);
}

#[test]
fn a_mass_stop_reaches_all_though_the_supervisor_dies_midway() {
    let _turn = wait_for_turn_at_load();
    let site = Site::new(&format!("[apps.crowd]\ncommand = 'sleep 600'\ninstances = {CROWD}"));
    let procman = site.start();
    let crowd = members_of_crowd(&site, &procman);
    let supervisor = procman.supervisor();
    site.edit(&format!("= {CROWD}"), "= 1");
    procman.signal(SIGHUP);
    wait_until("the first has gone", || !crowd.iter().all(Process::is_alive));
    supervisor.signal(SIGKILL);
    wait_until("the rest have gone", || crowd[1..].iter().all(is_reaped));
    assert_eq!(site.pids("crowd"), [crowd[0].pid()]);
    assert_eq!(count_events(&site, "crash"), 0);
}

#[test]
fn a_successor_knows_each_instance_of_a_large_app() {
    let site = Site::new("[apps.crowd]\ncommand = 'sleep 600'\ninstances = 40");
    let procman = site.start();
    for instances in [40, 20, 3, 30] {
        site.ok(&format!("scale crowd {instances}"));
        let victim = site.ready_pids("crowd", instances)[instances - 1];
        procman.process(victim).signal(SIGKILL);
        wait_until("it is back", || !site.ready_pids("crowd", instances).contains(&victim));
        site.ok("stop crowd.1");
        let known = || site.app("crowd").instances.into_iter().map(|one| (one.pid, one.state, one.restarts));
        let (before, supervisor): (Vec<_>, _) = (known().collect(), procman.supervisor());
        supervisor.signal(SIGKILL);
        wait_until("it has died", || !supervisor.is_alive());
        assert_eq!(known().collect::<Vec<_>>(), before);
        site.ok("start crowd.1");
    }
}

#[test]
fn an_exit_that_a_killed_supervisor_answered_but_did_not_write_down_keeps_its_status() {
    let _turn = wait_for_turn_at_load();
    let site = Site::new(&format!("[apps.crowd]\ncommand = 'sleep 600'\ninstances = {CROWD}\nmin_uptime = '1ms'"));
    let procman = site.start();
    for (restarts, (signal, name)) in (1..).zip([(SIGTERM, "TERM"), (SIGHUP, "HUP"), (SIGTERM, "TERM")]) {
        let (crowd, supervisor) = (members_of_crowd(&site, &procman), procman.supervisor());
        crowd.iter().for_each(|process| process.signal(signal));
        wait_until("relaunching is under way", || is_reaped(&crowd[CROWD / 4]));
        supervisor.signal(SIGKILL);
        wait_until("it has died", || !supervisor.is_alive());
        wait_until("all are back", || site.app("crowd").instances.iter().all(|one| one.restarts == restarts));
        for instance in site.app("crowd").instances {
            let exit = instance.last_exit.unwrap();
            assert_eq!((exit.signal.as_deref(), exit.code), (Some(name), None));
        }
    }
}

/// The moment cannot be arranged, so it is tried often.
#[test]
fn launches_that_a_killed_supervisor_had_begun_do_not_fail() {
    let _turn = wait_for_turn_at_load();
    let site = Site::new("[apps.few]\ncommand = 'sleep 600'\ninstances = 12\nrestart_delay_max = '0s'");
    let procman = site.start();
    for _ in 0..12 {
        let (old, supervisor) = (site.pids("few"), procman.supervisor());
        let few: Vec<_> = old.iter().map(|&pid| procman.process(pid)).collect();
        few.iter().for_each(|process| process.signal(SIGTERM));
        supervisor.signal(SIGKILL);
        wait_until("it has died", || !supervisor.is_alive());
        wait_until("all are back", || site.pids("few").iter().all(|pid| !old.contains(pid)));
        assert!(site.app("few").instances.into_iter().all(|instance| instance.last_exit.unwrap().code.is_none()));
    }
}

#[test]
fn a_stop_signal_that_a_killed_supervisor_did_not_write_down_is_no_crash() {
    let port = free_port();
    let app = format!("[apps.a]\ncommand = './fixture serve echo'\nport = {port}\ndrain_timeout = '10m'");
    let site = Site::new(&app).with_fixture();
    let procman = site.start();
    let (leaver, supervisor) = (procman.process(site.ready_pids("a", 1)[0]), procman.supervisor());
    let mut client = client::connect(port).unwrap();
    client.read_exact(&mut [0]).unwrap();
    let _stop = Bystander::spawn(site.command("stop a").stderr(Stdio::null()));
    wait_until("it drains", || site.instance("a").detail.is_some());
    freeze_keeper(&procman);
    supervisor.signal(SIGKILL);
    // In the supervisor's stead.
    leaver.signal(SIGTERM);
    wait_until("both have died", || !leaver.is_alive() && !supervisor.is_alive());
    procman.signal(SIGCONT);
    assert_eq!(site.wait_for_state("a", "stopped").last_exit.unwrap().reason, "stopped by hand");
}

#[test]
fn a_crowd_that_died_just_before_a_stop_has_crashed() {
    let _turn = wait_for_turn_at_load();
    let site = Site::new(&format!("[apps.crowd]\ncommand = 'sleep 600'\ninstances = {CROWD}"));
    let procman = site.start();
    let crowd = members_of_crowd(&site, &procman);
    crowd.iter().for_each(|process| process.signal(SIGKILL));
    wait_until("all have died", || !crowd.iter().any(Process::is_alive));
    site.ok("stop crowd");
    wait_until("each crash is told", || count_events(&site, "crash") == CROWD);
}

#[test]
fn upgrades_amid_many_exits_lose_no_event() {
    const RUNS: usize = 40 * 11;
    let _turn = wait_for_turn_at_load();
    let site =
        Site::new("[apps.crowd]\ncommand = 'sleep 0.1; exit 1'\ninstances = 40\nmin_uptime = '1ms'\nmax_restarts = 10");
    let _procman = site.start();
    wait_until("all have given up", || {
        site.ok("upgrade");
        site.app("crowd").instances.iter().all(|instance| instance.state == "stopped")
    });
    wait_until("the last is told", || count_events(&site, "gave_up") == 40);
    assert_eq!((count_events(&site, "start"), count_events(&site, "crash")), (RUNS, RUNS));
}

#[test]
fn logging_gives_way_to_restarts_and_apps_do_not_inherit_that() {
    let site = Site::new("[apps.a]\ncommand = 'nice; seq 100000; sleep 0.1'\nstdout = 'a.log'\nrestart = 'always'");
    let procman = site.start();
    wait_until("it has run again", || site.instance("a").restarts > 1);
    let nice_of = |task: &Path| -> Option<(String, i32)> {
        let stat = std::fs::read_to_string(task.join("stat")).ok()?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        Some((name.into(), fields.split(' ').nth(16)?.parse().ok()?))
    };
    let own = nice_of(Path::new("/proc/thread-self")).unwrap().1;
    let tasks = format!("/proc/{}/task", procman.supervisor().pid());
    wait_until("only the threads for logs are nicer", || {
        let threads: Vec<_> =
            std::fs::read_dir(&tasks).unwrap().filter_map(|task| nice_of(&task.ok()?.path())).collect();
        threads.iter().any(|(name, _)| name == "logs")
            && threads.iter().all(|(name, nice)| *nice == if name == "logs" { (own + 5).min(19) } else { own })
    });
    assert_eq!(site.read("a.log").lines().nth(100_001), Some(own.to_string().as_str()));
}
