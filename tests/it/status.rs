//! `status`, `pid` and the pid file.

use crate::support::*;
use serde_json::{Value, json};

const APPS: &str = "[apps.web]\ncommand = 'sleep 600'\n[apps.idle]\ncommand = 'sleep 600'\nautostart = false";

#[test]
fn the_table_has_a_row_for_each_instance() {
    let site = Site::new(APPS);
    let _procman = site.start();
    let pid = site.wait_for_state("web", "running").pid.unwrap().to_string();
    let table = site.ok("status");
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 3, "{table}");
    assert_eq!(rows[0], ["#", "NAME", "STATE", "PID", "UPTIME", "RESTARTS", "CPU", "MEMORY", "DETAIL"]);
    assert_eq!(rows[1][..4], ["0", "web.0", "running", &pid]);
    assert_eq!(rows[2].join(" "), "1 idle.0 stopped - - 0 - - autostart is off");
}

#[test]
fn json_has_the_documented_shape() {
    let site = Site::new(APPS);
    let procman = site.start();
    procman.main_of("web").signal(SIGKILL);
    wait_until("it is back", || site.instance("web").restarts == 1);
    let status: Value = serde_json::from_str(&site.ok("status --json")).unwrap();
    assert_eq!(status["pid"], procman.pid());
    assert_eq!(status["config"], json!(site.path("apps.toml")));
    assert_eq!(status["last_reload"], json!({"ok": true, "error": null}));
    assert_eq!([&status["apps"][0]["wanted"], &status["apps"][1]["wanted"]], [1, 0]);
    let web = &status["apps"][0]["instances"][0];
    assert_eq!((&web["index"], web.get("detail")), (&json!(0), Some(&Value::Null)));
    assert!(web["cpu_percent"].is_f64() && web["memory_bytes"].is_u64() && web["pid"].is_u64(), "{web}");
    let at = &web["last_exit"]["at"];
    assert_eq!(web["last_exit"], json!({"code": null, "signal": "KILL", "reason": "crashed", "at": at}));
    for time in [at, &web["started_at"]] {
        assert!(humantime::parse_rfc3339(time.as_str().unwrap()).is_ok(), "{time}");
    }
}

#[test]
fn commands_exit_3_with_no_supervisor() {
    let site = Site::new(APPS);
    for args in ["status", "pid", "reload", "stop web", "restart web"] {
        let outcome = site.run(args);
        assert_eq!(outcome.code, Some(3), "{args}: {outcome:?}");
        assert_contains(&outcome.stderr, "no supervisor is running");
    }
}

#[test]
fn pid_and_the_pid_file_name_the_process_to_signal() {
    let site = Site::new(&format!("[procman]\npid_file = 'procman.pid'\n{APPS}"));
    let mut procman = site.start();
    let line = format!("{}\n", procman.pid());
    assert_eq!(site.ok("pid"), line);
    assert_eq!(site.read("procman.pid"), line);
    procman.signal(SIGTERM);
    procman.wait();
    assert!(!site.path("procman.pid").exists());
}

#[test]
fn an_unknown_target_fails_with_the_nearest_name() {
    let site = Site::new(APPS);
    let _procman = site.start();
    assert_contains(&site.fails("stop webb"), "did you mean `web`?");
    assert_contains(&site.fails("stop web.1"), "the last instance is web.0");
}

#[test]
fn queries_in_quick_succession_all_see_that_an_app_is_busy() {
    let site = Site::new("[apps.busy]\ncommand = 'while :; do :; done'\n[apps.idle]\ncommand = 'sleep 600'");
    let _procman = site.start();
    site.ready_pids("busy", 1);
    for _ in 0..30 {
        site.ok("status idle");
        let status: Value = serde_json::from_str(&site.ok("status busy --json")).unwrap();
        let percent = status["apps"][0]["instances"][0]["cpu_percent"].as_f64().unwrap();
        assert!(percent > 0.0, "{percent}");
    }
}

fn first_instance(site: &Site) -> Value {
    serde_json::from_str::<Value>(&site.ok("status --json")).unwrap()["apps"][0]["instances"][0].take()
}

#[test]
fn memory_is_what_ps_adds_up_as_a_sleeping_tree_wakes_and_changes() {
    let script = "read a <>go; sleep 600 & read a <>go; (sleep 600 &); read a <>go; kill $!; wait; read a <>go";
    let site = Site::new(&format!("[apps.a]\ncommand = '{script}'"));
    nix::unistd::mkfifo(&site.path("go"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    // Held open, so that no line is lost between two reads.
    let _go = std::fs::File::options().read(true).write(true).open(site.path("go")).unwrap();
    let procman = site.start();
    let supervisor = procman.supervisor().pid();
    let resident = |process: &Process| process.fact("VmRSS")?.strip_suffix(" kB")?.parse::<u64>().ok();
    for (step, processes) in [1, 2, 3, 2].into_iter().enumerate() {
        if step > 0 {
            site.write("go", "\n");
        }
        wait_until(&format!("three queries in a row add up {processes} processes"), || {
            let mut tree = procman.descendants();
            tree.retain(|process| process.pid() != supervisor);
            let bytes = || json!(tree.iter().filter_map(resident).sum::<u64>() * 1024);
            tree.len() == processes && (0..3).all(|_| first_instance(&site)["memory_bytes"] == bytes())
        });
    }
}

#[test]
fn cpu_time_grows_when_only_a_child_of_a_sleeping_tree_wakes() {
    let site = Site::new("[apps.a]\ncommand = '(touch forked; read a <go; while :; do :; done); exit'");
    nix::unistd::mkfifo(&site.path("go"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _procman = site.start();
    wait_until("it has forked", || site.path("forked").exists());
    let seconds = || first_instance(&site)["cpu_seconds"].as_f64().unwrap_or_default();
    let asleep = (0..3).map(|_| seconds()).fold(0.0, f64::max);
    site.write("go", "\n");
    wait_until("the child's time counts", || seconds() > asleep + 0.05);
}

#[test]
fn cpu_time_does_not_fall_when_a_daemon_exits() {
    let site = Site::new("[apps.a]\ncommand = '(while :; do :; done & echo $! > pid); exec sleep 600'");
    let procman = site.start();
    let daemon = procman.process(site.wait_for_text("pid", "\n").trim().parse().unwrap());
    let seconds = || first_instance(&site)["cpu_seconds"].as_f64().unwrap_or_default();
    let before = wait_for("the daemon's time counts", || Some(seconds()).filter(|&seconds| seconds > 0.1));
    daemon.signal(SIGKILL);
    wait_until("it is reaped", || procman.descendants().iter().all(|process| process.pid() != daemon.pid()));
    assert!(seconds() >= before);
}
