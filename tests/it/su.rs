//! Processes that have lost both their tag and their session, as under `su -c`.
//!
//! Some tests avoid `status`, since it too shows procman the sessions in a tree.

use crate::support::*;

/// The apps `a` and `b`, whose script is to write a worker's pid.
fn site_with(script: &str, keys: &str) -> Site {
    let site = Site::new(&format!(
        "[defaults]\ncommand = 'app.sh'\nready.command = 'test -s $PROCMAN_APP.pid'\n[apps.a]\n{keys}\n[apps.b]"
    ));
    site.write("app.sh", script);
    site
}

const WORKER: &str = "sh -c 'echo $$ > $PROCMAN_APP.pid; exec sleep 600'";

fn workers(site: &Site, procman: &Procman) -> [Process; 2] {
    ["a.pid", "b.pid"].map(|file| procman.process(site.wait_for_text(file, "\n").trim().parse().unwrap()))
}

/// As in a default container.
fn start_without_sys_nice(site: &Site) -> Procman<'_> {
    let wrapper = if nix::unistd::geteuid().is_root() { "setpriv --bounding-set -sys_nice" } else { "" };
    site.spawn(&mut site.foreground_after(&format!("set -- {wrapper} \"$@\"")))
}

#[test]
fn a_stop_ends_them_even_below_a_wrapper() {
    let site = site_with(&format!("prlimit --locks=unlimited setsid {WORKER} & wait"), "stop_scope = 'main'");
    let procman = start_without_sys_nice(&site);
    let workers = workers(&site, &procman);
    site.ok("stop a");
    assert_eq!(workers.map(|worker| worker.is_alive()), [false, true]);
}

/// Each main process has lost its tag too.
fn site_with_su_as_main(keys: &str) -> Site {
    let site = site_with("exec prlimit --locks=unlimited sh su.sh", keys);
    site.write("su.sh", &format!("setsid {WORKER} & wait"));
    site
}

/// Returns the worker's main process, once procman has looked at it.
fn noted_parent(site: &Site, procman: &Procman, worker: &Process) -> Process {
    let main = procman.process(worker.fact("PPid").unwrap().parse().unwrap());
    let notes = std::fs::read_dir(site.path("home")).unwrap().next().unwrap().unwrap().path().join("untagged");
    let note = format!("\"pid\":{},", main.pid());
    wait_until("it is noted", || std::fs::read_to_string(&notes).is_ok_and(|text| text.contains(&note)));
    main
}

#[test]
fn a_crash_ends_them_even_during_a_takeover() {
    let site = site_with_su_as_main("restart = 'never'");
    let procman = start_without_sys_nice(&site);
    let workers = workers(&site, &procman);
    let main = noted_parent(&site, &procman, &workers[0]);
    procman.supervisor().signal(SIGKILL);
    main.signal(SIGKILL);
    site.wait_for_state("a", "stopped");
    assert_eq!(workers.map(|worker| worker.is_alive()), [false, true]);
}

#[test]
fn a_killed_keeper_takes_them_with_it() {
    let site = site_with_su_as_main("");
    let procman = site.start();
    workers(&site, &procman).iter().for_each(|worker| drop(noted_parent(&site, &procman, worker)));
    let family = procman.descendants();
    procman.signal(SIGKILL);
    wait_until("all have ended", || !family.iter().any(Process::is_alive));
}

#[test]
fn a_killed_keeper_takes_them_from_below_a_wrapper() {
    let site = site_with(&format!("prlimit --locks=unlimited setsid {WORKER} & wait"), "stop_scope = 'main'");
    let procman = site.start();
    let workers = workers(&site, &procman);
    procman.signal(SIGKILL);
    wait_until("both have ended", || !workers.iter().any(Process::is_alive));
}

#[test]
fn their_word_that_they_are_ready_counts() {
    let command = "prlimit --locks=unlimited setsid ./fixture notify READY=1 & wait";
    let site = Site::new(&format!("[apps.a]\ncommand = '{command}'\nready.notify = true")).with_fixture();
    let _procman = start_without_sys_nice(&site);
    site.wait_for_log("sent READY=1");
    site.wait_for_state("a", "running");
}

#[test]
#[ignore = "needs root"]
fn a_daemon_under_the_real_su_is_measured_and_ended() {
    let su = r#"su - nobody -s /bin/sh -c "setsid sh -c 'sleep 600 & echo \$!'""#;
    let site = site_with(&format!("{su} > new.$$; mv new.$$ $PROCMAN_APP.pid; exec sleep 600"), "");
    let procman = site.start();
    let (workers, main) = (workers(&site, &procman), procman.main_of("a"));
    let resident = |process: &Process| process.fact("VmRSS").unwrap().replace(" kB", "").parse::<u64>().unwrap() << 10;
    wait_until("it counts", || {
        let status: serde_json::Value = serde_json::from_str(&site.ok("status a --json")).unwrap();
        status["apps"][0]["instances"][0]["memory_bytes"] == resident(&workers[0]) + resident(&main)
    });
    site.ok("stop a");
    assert_eq!(workers.map(|worker| worker.is_alive()), [false, true]);
}
