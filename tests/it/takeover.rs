//! procman's own processes: one for a file, and what happens when they are killed.

use crate::support::*;

const TWO: &str = "[apps.a]\ncommand = 'sleep 600'\ninstances = 2";

#[test]
fn a_second_procman_is_refused_and_names_the_first() {
    let site = Site::new(TWO);
    let procman = site.start();
    let pids = site.pids("a");
    std::os::unix::fs::symlink("apps.toml", site.path("link.toml")).unwrap();
    for args in ["-c apps.toml", "-c link.toml"] {
        assert_contains(&site.fails(args), &procman.pid().to_string());
    }
    assert_eq!(site.pids("a"), pids);
}

#[test]
fn a_killed_supervisor_is_replaced_and_the_apps_keep_their_pids() {
    let site = Site::new(TWO);
    let procman = site.start();
    let pids = site.pids("a");
    site.write("apps.toml", "a takeover must not read this");
    procman.supervisor().signal(SIGKILL);
    site.wait_for_log("a new supervisor took over: the last one died of signal KILL");
    assert_eq!(site.pids("a"), pids);

    procman.main_of("a").signal(SIGKILL);
    wait_until("the new supervisor restarts it", || site.instance("a").restarts == 1);
    assert_eq!(site.instance("a").last_exit.unwrap().signal.unwrap(), "KILL");
}

#[test]
fn a_killed_keeper_takes_everything_with_it() {
    let site = Site::new(TWO);
    let procman = site.start();
    site.pids("a");
    let family = procman.descendants();
    assert_eq!(family.len(), 3);
    procman.signal(SIGKILL);
    wait_until("all have ended", || !family.iter().any(Process::is_alive));
    assert_eq!(site.run("status").code, Some(3));
}

#[test]
fn after_both_are_killed_the_next_start_ends_the_leftovers_first() {
    let site = Site::new(TWO);
    let mut first = site.start();
    let leftovers: Vec<Process> = site.pids("a").into_iter().map(|pid| first.process(pid)).collect();
    let supervisor = first.supervisor();
    // Frozen, it cannot answer the keeper's death by stopping the apps.
    supervisor.signal(SIGSTOP);
    first.signal(SIGSTOP);
    wait_until("it is frozen", || supervisor.fact("State").unwrap().starts_with('T'));
    supervisor.signal(SIGKILL);
    first.signal(SIGKILL);
    first.wait();
    wait_until("the supervisor has ended", || !supervisor.is_alive());
    assert!(leftovers.iter().all(Process::is_alive));

    let _second = site.start();
    assert_eq!(site.pids("a").len(), 2);
    assert!(!leftovers.iter().any(Process::is_alive));
}
