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

#[test]
fn a_crash_ends_them_even_during_a_takeover() {
    let site = site_with("exec prlimit --locks=unlimited sh su.sh", "restart = 'never'");
    site.write("su.sh", &format!("setsid {WORKER} & wait"));
    let procman = start_without_sys_nice(&site);
    let workers = workers(&site, &procman);
    let main = procman.process(workers[0].fact("PPid").unwrap().parse().unwrap());
    let notes = std::fs::read_dir(site.path("home")).unwrap().next().unwrap().unwrap().path().join("untagged");
    let note = format!("\"pid\":{},", main.pid());
    wait_until("it is noted", || std::fs::read_to_string(&notes).is_ok_and(|text| text.contains(&note)));
    procman.supervisor().signal(SIGKILL);
    main.signal(SIGKILL);
    site.wait_for_state("a", "stopped");
    assert_eq!(workers.map(|worker| worker.is_alive()), [false, true]);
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
