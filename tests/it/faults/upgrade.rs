//! Replacing procman itself, on purpose or not, while apps serve and write.

use crate::support::*;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const ROUNDS: usize = 50;

/// `count` writes each line in two parts, so that a supervisor often holds half of one.
fn busy_site() -> (Site, u16) {
    let port = free_port();
    let site = Site::new(&format!(
        "[apps.web]\ncommand = './fixture serve'\nport = {port}\ninstances = 2
        [apps.count]\nstdout = 'count.log'\nlog.format = 'time'\nlog.max_size = 'none'
        command = 'n=0; until [ -e enough ]; do printf $n; echo .; n=$((n + 1)); done; echo last; sleep 600'"
    ));
    (site.with_fixture(), port)
}

/// Started through `./procman`, which the test can repoint.
fn start_by_link(site: &Site) -> Procman<'_> {
    symlink(env!("CARGO_BIN_EXE_procman"), site.path("procman")).unwrap();
    Procman::spawn(site, &mut site.foreground_after("exec ./procman -c apps.toml"))
}

fn replace_program(site: &Site, script: &str) {
    fs::remove_file(site.path("procman")).unwrap();
    site.write("procman", script);
    fs::set_permissions(site.path("procman"), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn upgrades_fail_no_request_and_lose_or_repeat_no_line() {
    let _turn = wait_for_turn_at_load();
    let (site, port) = busy_site();
    let procman = start_by_link(&site);
    let pids = (site.ready_pids("web", 2), site.pids("count"));
    let traffic = Traffic::start(port);
    for _ in 0..ROUNDS {
        let old = procman.supervisor();
        site.ok("upgrade");
        assert!(!old.is_alive());
    }
    traffic.assert_none_failed();
    assert_eq!((site.pids("web"), site.pids("count")), pids);
    assert_eq!(site.ok("pid").trim(), procman.pid().to_string());

    site.write("enough", "");
    let log = site.wait_for_text("count.log", "| last\n");
    // Joined, because a starved writer's half line is rightly written by itself.
    let written: String = log.lines().map(|line| line.split_once(" | ").unwrap().1).collect();
    let numbers: Vec<&str> = written.strip_suffix(".last").unwrap().split('.').collect();
    assert!(numbers.len() > ROUNDS);
    assert_eq!(numbers.iter().enumerate().find(|(place, number)| place.to_string() != **number), None);
}

#[test]
fn killed_supervisors_fail_no_request_and_change_no_pid() {
    let _turn = wait_for_turn_at_load();
    let (site, port) = busy_site();
    let procman = site.start();
    let pids = (site.ready_pids("web", 2), site.pids("count"));
    let traffic = Traffic::start(port);
    // Few, since a supervisor that dies young is replaced ever more slowly.
    for _ in 0..8 {
        let old = procman.supervisor();
        old.signal(SIGKILL);
        wait_until("it has died", || !old.is_alive());
        assert_eq!((site.pids("web"), site.pids("count")), pids);
    }
    traffic.assert_none_failed();
}

#[test]
fn a_program_that_cannot_take_over_is_refused_before_anything_changes() {
    let site = Site::new("[apps.a]\ncommand = 'sleep 600'");
    let procman = start_by_link(&site);
    let (pids, supervisor) = (site.pids("a"), procman.supervisor());
    let newer_format =
        format!("#!/bin/sh\nsed 's/\"Format\":2/\"Format\":3/' | '{}' \"$@\"", env!("CARGO_BIN_EXE_procman"));
    for (script, cause) in [
        ("#!/bin/sh\nexit 0", "it does not answer as procman does"),
        ("#!/no/such/interpreter", "No such file"),
        (&newer_format, "which have format 3; it knows formats up to 2"),
    ] {
        replace_program(&site, script);
        assert_contains(&site.fails("upgrade"), cause);
    }
    assert!(supervisor.is_alive());
    assert_eq!(site.pids("a"), pids);
}

/// Each file is what a release handed over in mid-rollout. None is ever edited or removed.
#[test]
fn the_records_of_every_format_can_be_taken_over() {
    let site = Site::empty();
    let files: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixture/records")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let records = fs::File::open(file.unwrap().path()).unwrap();
        assert_eq!(site.finish(site.command("--can-take-over").stdin(records)).stdout, "procman can take over\n");
    }
}

#[test]
fn an_upgrade_runs_the_new_file_and_keeps_what_was_decided() {
    let site = Site::new("[apps.a]\ncommand = 'env > env.txt; exec sleep 600'\n[apps.b]\ncommand = 'sleep 600'");
    let mut procman = start_by_link(&site);
    site.ok("stop b");
    procman.main_of("a").signal(SIGKILL);
    wait_until("it is back", || site.instance("a").restarts == 1);
    fs::remove_file(site.path("procman")).unwrap();
    // By another process, so that no thread of this one forks while the copy is open for writing.
    assert!(site.program("cp").args([env!("CARGO_BIN_EXE_procman"), "procman"]).status().unwrap().success());
    site.ok("upgrade");
    assert_eq!(fs::read_link(format!("/proc/{}/exe", procman.pid())).unwrap(), site.path("procman"));
    assert_eq!((site.instance("a").restarts, site.instance("b").state), (1, "stopped".into()));

    fs::remove_file(site.path("env.txt")).unwrap();
    procman.main_of("a").signal(SIGKILL);
    assert!(!site.wait_for_text("env.txt", "PROCMAN_APP").contains("PROCMAN_RESUME"));
    procman.signal(SIGTERM);
    assert_eq!(procman.wait().code(), Some(0));
}

#[test]
fn a_deleted_home_is_made_again_when_a_command_comes_looking() {
    let site = Site::new("[apps.a]\ncommand = 'sleep 600'");
    let procman = site.start();
    let pids = site.pids("a");
    for _ in 0..2 {
        fs::rename(site.path("home"), site.path("deleted")).unwrap();
        wait_until("it is deleted", || fs::remove_dir_all(site.path("deleted")).is_ok());
        assert_contains(&site.fails("-c apps.toml"), &procman.pid().to_string());
        assert_eq!(site.pids("a"), pids);
    }
    site.wait_for_log("was deleted, and has been made again");
}

#[test]
fn an_upgrade_waits_for_a_command_that_is_under_way() {
    let site = Site::new("[apps.a]\ncommand = 'sleep 600'\nrollout_soak = '100ms'");
    let _procman = site.start();
    site.pids("a");
    std::thread::scope(|scope| {
        scope.spawn(|| site.ok("restart a"));
        site.wait_for_log("is being restarted");
        site.ok("upgrade");
    });
}

#[test]
fn a_follower_finds_its_log_again_after_the_home_is_deleted() {
    let site = Site::new("[apps.a]\ncommand = 'while :; do cat word; sleep 0.05; done'");
    site.write("word", "before\n");
    let _procman = site.start();
    let mut follow = site.program(env!("CARGO_BIN_EXE_procman"));
    let _follower =
        Procman::unchecked(&site, follow.args(["logs", "-f"]).stdout(fs::File::create(site.path("seen")).unwrap()));
    site.wait_for_text("seen", "before");
    wait_until("it is deleted", || fs::remove_dir_all(site.path("home")).is_ok());
    site.write("word", "after\n");
    site.wait_for_text("seen", "after");
}

#[test]
#[ignore = "needs root"]
fn a_pid_from_another_namespace_is_not_printed() {
    let site = Site::new("[apps.a]\ncommand = 'sleep 600'");
    let _procman =
        Procman::spawn(&site, &mut site.foreground_after("exec unshare -pf --mount-proc --kill-child \"$@\""));
    assert_contains(&site.fails("pid"), "another pid namespace");
    site.ok("upgrade");
    site.ok("shutdown");
}
