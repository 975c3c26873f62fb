//! Commands for apps that run: targets, `stop`, `shutdown`, `signal`, `exec` and `plan`.

use super::{SLEEPER, sleepers, together};
use crate::support::*;
use serde_json::Value;

#[test]
fn each_kind_of_target_names_what_it_should() {
    let site = Site::new(&(sleepers(&["api-a", "api-b"]) + "[apps.web]\ncommand = 'bin/w.sh'\ninstances = 2"));
    site.write("bin/w.sh", SLEEPER);
    let _procman = site.start();
    let named = |targets: &str| {
        let table = site.ok(&format!("status {targets}"));
        let rows = table.lines().skip(1).take_while(|line| !line.is_empty());
        rows.map(|row| row.split_whitespace().nth(1).unwrap()).collect::<Vec<_>>().join(" ")
    };
    for targets in ["web", "2", "w.sh", "./bin/w.sh", "web web.1"] {
        assert_eq!(named(targets), "web.0 web.1", "{targets}");
    }
    assert_eq!(named("web.1 0"), "api-a.0 web.1");
    assert_eq!(named("api-*"), "api-a.0 api-b.0");
    assert_eq!(named("all"), "api-a.0 api-b.0 web.0 web.1");
    site.ok("delete 0");
    assert_eq!(named("1"), "api-b.0");
    assert_contains(&site.fails("status 0"), "no app has the number 0");
}

#[test]
fn stop_takes_all_of_its_targets_or_none_and_stopall_leaves_the_supervisor() {
    let site = Site::new(&(sleepers(&["mail", "web"]) + "instances = 2"));
    let mut procman = site.start();
    let (mail, web) = (procman.main_of("mail"), site.pids("web").into_iter().map(|pid| procman.process(pid)));
    let web: Vec<Process> = web.collect();
    site.fails("stop mail nope");
    site.ok("stop web.1");
    assert_eq!([&mail, &web[0], &web[1]].map(Process::is_alive), [true, true, false]);
    site.ok("stopall");
    assert!(!mail.is_alive() && !web[0].is_alive());
    site.ok("status --check");
    site.ok("shutdown");
    assert!(procman.wait().success());
}

#[test]
fn shutdown_returns_when_the_apps_have_saved() {
    let site = Site::new("[apps.a]\ncommand = 'a.sh'");
    site.write("a.sh", "trap 'sleep 0.3; echo saved > state; exit' TERM\nsleep 600 & wait");
    site.ok("start");
    site.ok("shutdown");
    assert_eq!(site.read("state"), "saved\n");
    assert_eq!(site.run("shutdown").code, Some(3));
}

#[test]
fn signal_reaches_the_main_process_of_the_chosen_instance() {
    let site = Site::new("[apps.a]\ncommand = 'a.sh'\ninstances = 2");
    site.write("a.sh", "trap 'echo $PROCMAN_INSTANCE >> got' USR2\nsleep 600 &\nwhile :; do wait; done");
    site.ok("start");
    let pids = site.pids("a");
    site.ok("signal usr2 a.1");
    assert_eq!(site.wait_for_text("got", "\n"), "1\n");
    assert_eq!(site.pids("a"), pids);
    assert_eq!(site.run("signal 0 a").code, Some(2));
    site.ok("stop a");
    assert_contains(&site.fails("signal USR2 a"), "nothing of a is running");
}

#[test]
fn exec_has_the_apps_folder_and_environment_and_the_commands_status() {
    let site = Site::new(&(sleepers(&["a"]) + "cwd = 'sub'\nenv.OWN = 'own'\ninstances = 2\numask = '027'"));
    site.write("sub/show", "echo \"$(pwd -P) $OWN $PROCMAN_INSTANCE $(umask) $ORIGIN\"; exit 7");
    let show = || site.finish(site.command("exec a.1 -- sh show").env("ORIGIN", "caller"));
    let expected = |origin| format!("{} own 1 0027 {origin}\n", site.path("sub").display());
    assert_eq!(show().stdout, expected("caller"));
    let _procman = Procman::spawn(&site, site.foreground().env("ORIGIN", "supervisor"));
    let outcome = show();
    assert_eq!((outcome.code, outcome.stdout), (Some(7), expected("supervisor")));
    assert_contains(&site.fails("exec a -- nope"), "cannot run `nope`");
}

#[test]
#[ignore = "needs root"]
fn exec_becomes_the_apps_user() {
    let site = Site::new(&(sleepers(&["a"]) + "user = 'nobody'\ncwd = '/'"));
    assert_eq!(site.ok("exec a -- id -un"), "nobody\n");
}

#[test]
fn plan_says_what_the_reload_then_does_and_no_value() {
    let site = Site::new(&sleepers(&["same", "gone", "scaled", "relaunched", "retuned"]));
    insta::assert_snapshot!("plan_of_a_start", site.ok("plan"));
    let procman = site.start();
    let before = ["same", "gone", "scaled", "relaunched", "retuned"].map(|app| procman.main_of(app));
    site.edit("apps.gone", "apps.new");
    site.edit("[apps.scaled]", "[apps.scaled]\ninstances = 3");
    site.edit("[apps.relaunched]", "[apps.relaunched]\nenv.TOKEN = 'hunter2'");
    site.edit("[apps.retuned]", "[apps.retuned]\nstop_timeout = '3s'");
    insta::assert_snapshot!("plan_of_a_reload", site.ok("plan"));
    let json = site.ok("plan --json");
    assert!(before.iter().all(Process::is_alive));

    let reload = site.run("reload");
    assert_eq!(before.map(|process| process.is_alive()), [true, false, true, false, true]);
    let done = reload.stderr.lines().find_map(|line| line.strip_prefix("reloaded: ")).unwrap().split("; ");
    let planned: Value = serde_json::from_str(&json).unwrap();
    let planned = planned["changes"].as_array().unwrap().iter().map(|change| change["app"].as_str());
    assert_eq!(Vec::from_iter(done.map(|change| change.split(' ').next())), Vec::from_iter(planned));
    assert_eq!(site.ok("plan"), "A reload would change nothing.\n");
    assert!(![json, reload.stderr, site.ok("status all --json")].concat().contains("hunter2"));
}

#[test]
fn commands_that_arrive_together_never_leave_two_copies() {
    let site = Site::new("[apps.a]\ncommand = 'a.sh'\nrollout_soak = '1ms'");
    let claim = "mkdir lock || echo twice >> trouble";
    site.write("a.sh", &format!("trap 'rmdir lock; exit' TERM\n{claim}\nsleep 600 & wait"));
    site.ok("start");
    let procman = site.background();
    for outcome in together(&site, &["restart a", "stop a", "start a", "reload", "scale a 1"].repeat(2)) {
        assert!(outcome.code == Some(0) || outcome.stderr.contains("a stop overtook"), "{outcome:?}");
    }
    site.ok("start a");
    let is_sleep = |process: &&Process| process.fact("Name").as_deref() == Some("sleep");
    assert_eq!(procman.descendants().iter().filter(is_sleep).count(), 1);
    assert_eq!(site.read("trouble"), "");
}

#[test]
fn a_command_says_that_it_waits_for_an_earlier_one() {
    let site = Site::new(&(sleepers(&["a"]) + "autostart = false\nready.command = 'test -e go'"));
    let _procman = site.start();
    site.status();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| site.run("start a"));
        site.pids("a");
        let mut second = site.command("scale a 0");
        let mut second = second.stderr(std::fs::File::create(site.path("said")).unwrap()).spawn().unwrap();
        site.wait_for_text("said", "waiting for an earlier command");
        site.write("go", "");
        assert!(second.wait().unwrap().success());
        assert!(!first.join().unwrap().stderr.contains("earlier command"));
    });
}

#[test]
fn a_mistyped_script_gets_the_nearest_file() {
    let site = Site::empty();
    site.write("src/server.js", "");
    assert_contains(&site.fails("start src/sever.js"), "did you mean `src/server.js`?");
    assert!(!site.fails("start src/other.js").contains("did you mean"));
}

#[test]
fn a_restart_that_a_stop_overtakes_is_not_called_rolled_out() {
    let site = Site::new(&(sleepers(&["a"]) + "ready.command = 'test ! -e stuck'"));
    let _procman = site.start();
    let old = site.ready_pids("a", 1);
    site.write("stuck", "");
    std::thread::scope(|scope| {
        let restart = scope.spawn(|| site.fails("restart a"));
        wait_until("the replacement runs", || site.pids("a") != old);
        site.ok("stop a");
        assert_contains(&restart.join().unwrap(), "a stop overtook");
    });
    site.ok("shutdown");
    let events = site.ok("events");
    assert!(events.contains("stopped by hand") && !events.contains("is rolled out"), "{events}");
}
