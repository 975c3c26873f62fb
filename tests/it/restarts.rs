//! Apps come back, as their policy says, and each exit has its true reason.

use crate::support::*;

#[test]
#[ignore = "needs node and python3"]
fn node_python_and_a_pipeline_come_back_after_a_crash_or_a_kill() {
    let port = free_port();
    let site = Site::new(&format!(
        "[apps.web]\ncommand = 'server.js'\nport = {port}\nport_mode = 'direct'
         [apps.worker]\ncommand = 'worker.py'
         [apps.pipeline]\ncommand = 'sleep 600 | cat'"
    ));
    site.write(
        "server.js",
        "const fs = require('fs');
         require('net').createServer(client => client.end(`${process.pid}`)).listen(process.env.PORT, '127.0.0.1');
         setInterval(() => { if (fs.existsSync('fuse')) { fs.unlinkSync('fuse'); throw Error('boom'); } }, 20);",
    );
    site.write("worker.py", "import time\ntime.sleep(600)");
    let procman = site.start();
    let first = wait_for("it serves", || served_by(port));
    site.write("fuse", "");
    wait_until("another serves", || served_by(port).is_some_and(|pid| pid != first));
    site.wait_for_log("Error: boom");
    assert_eq!(site.instance("web").last_exit.unwrap().code, Some(1));
    for app in ["web", "worker", "pipeline"] {
        let old = procman.main_of(app);
        old.signal(SIGKILL);
        wait_until("it is back", || site.pids(app) != [old.pid()]);
    }
    for (app, restarts) in [("web", 2), ("worker", 1), ("pipeline", 1)] {
        assert_eq!(site.wait_for_state(app, "running").restarts, restarts, "{app}");
    }
}

#[test]
fn a_failing_app_backs_off_and_returns_when_it_can() {
    let site = Site::new("[apps.a]\ncommand = 'test -e key && exec sleep 600'\nrestart_delay_max = '400ms'");
    let _procman = site.start();
    let detail = site.wait_for_state("a", "backoff").detail.unwrap();
    assert!(detail.starts_with("next try in") && detail.ends_with("failed (exit code 1)"), "{detail}");
    site.write("key", "");
    assert!(site.wait_for_state("a", "running").restarts >= 2);
}

#[test]
fn max_restarts_counts_good_runs_too() {
    let site =
        Site::new("[apps.a]\ncommand = 'echo >> runs; sleep 0.2; exit 1'\nmin_uptime = '50ms'\nmax_restarts = 2");
    let _procman = site.start();
    assert_contains(&site.wait_for_state("a", "stopped").detail.unwrap(), "gave up after 2 restarts");
    assert_eq!(site.read("runs").lines().count(), 3);
}

#[test]
fn min_uptime_counts_from_a_sign_of_readiness_or_with_none_from_the_start() {
    let site = Site::new(
        "[defaults]\ncommand = 'sleep 0.5; exit 1'\nmin_uptime = '1ms'\nmax_restarts = 2
         [apps.plain]\n[apps.unready]\nready.log = 'never'",
    );
    let _procman = site.start();
    site.wait_for_log("plain.0 gave up");
    assert!(!site.wait_for_log("unready.0 next try").contains("plain.0 next try"));
}

#[test]
fn on_failure_restarts_only_what_failed() {
    let site = Site::new(
        "[defaults]\nrestart = 'on-failure'\nok_exit_codes = [0, 3]
         [apps.done]\ncommand = 'exit 3'
         [apps.failing]\ncommand = 'exit 4'",
    );
    let _procman = site.start();
    wait_until("the failure is retried", || site.instance("failing").restarts > 0);
    assert_eq!(site.wait_for_state("done", "stopped").restarts, 0);
}

#[test]
fn each_exit_has_its_own_true_reason() {
    let site = Site::new(
        "[defaults]\nrestart = 'never'\nrollout_soak = '10ms'\ncommand = 'sleep 600'
         [apps.zero]\ncommand = 'true'
         [apps.one]\ncommand = 'false'
         [apps.signalled]\n[apps.restarted]\n[apps.stopped]",
    );
    let procman = site.start();
    procman.main_of("signalled").signal(SIGTERM);
    site.pids("restarted");
    site.pids("stopped");
    site.ok("restart restarted");
    site.ok("stop stopped");
    for (app, reason, code, signal) in [
        ("zero", "exited", Some(0), None),
        ("one", "failed", Some(1), None),
        ("signalled", "crashed", None, Some("TERM")),
        ("restarted", "restarted by hand", None, Some("TERM")),
        ("stopped", "stopped by hand", None, Some("TERM")),
    ] {
        let exit = wait_for("it has ended", || site.instance(app).last_exit);
        assert_eq!((&*exit.reason, exit.code, exit.signal.as_deref()), (reason, code, signal));
    }
}

#[test]
fn an_app_that_goes_into_the_background_is_told_so() {
    let site = Site::new(
        "[defaults]\nrestart = 'never'\n[apps.daemon]\ncommand = 'sleep 600 & exit 0'\n[apps.brief]\ncommand = 'true'",
    );
    let _procman = site.start();
    let reason = |app| site.wait_for_state(app, "stopped").last_exit.unwrap().reason;
    assert_contains(&reason("daemon"), "make it stay in the foreground");
    assert_eq!(reason("brief"), "exited");
}
