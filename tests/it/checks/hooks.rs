//! `on_event`.

use super::*;

#[test]
fn details_arrive_as_variables_and_are_never_run() {
    let site = Site::new(
        "[apps.a]\ncommand = 'cat words; exit 7'\nrestart = 'never'\n\
         on_event.crash = 'echo \"$PROCMAN_EVENT_OUTPUT\"; env > draft; mv draft seen'",
    );
    let words = "$(touch pasted) `touch pasted` \"; touch pasted; '";
    site.write("words", &format!("{words}\n"));
    let _procman = site.start();
    let seen = site.wait_for_text("seen", "PROCMAN_EVENT=crash\n");
    for variable in ["APP=a", "INSTANCE=0", "CODE=7", "SIGNAL=", "SKIPPED=0", &format!("OUTPUT={words}")] {
        assert_contains(&seen, &format!("PROCMAN_EVENT_{variable}\n"));
    }
    assert!(!site.path("pasted").exists());
}

#[test]
fn a_crash_loop_sends_no_flood() {
    let site = Site::new(
        "[apps.a]\ncommand = 'exit 1'\nrestart_delay_max = '1ms'\nmax_restarts = 20\n\
         on_event.crash = 'echo >> crashes'\non_event.gave_up = 'echo $PROCMAN_EVENT > end'",
    );
    let mut procman = site.start();
    site.wait_for_text("end", "gave_up");
    assert_eq!(site.instance("a").restarts, 20);
    procman.signal(SIGTERM);
    procman.wait();
    assert_eq!(site.read("crashes"), "\n\n\n");
}

#[test]
fn hooks_that_a_reload_adds_hear_of_sickness_readiness_and_a_failed_rollout() {
    let site =
        idle_site("ready.command = 'true'\nhealth = { command = '! rm sick', interval = '50ms', failures = 1 }\n#");
    let _procman = site.start();
    let pids = site.ready_pids("a", 1);
    let hooks = ["ready", "unhealthy", "rollout_failed"]
        .map(|event| format!("on_event.{event} = 'echo $PROCMAN_EVENT >> heard'"));
    site.edit("#", &hooks.join("\n"));
    site.ok("reload");
    assert_eq!(site.pids("a"), pids);
    site.write("sick", "");
    site.wait_for_text("heard", "unhealthy");
    site.wait_for_text("heard", "ready");
    site.edit("sleep 600", "exit 1");
    site.fails("reload");
    site.wait_for_text("heard", "rollout_failed");
}

#[test]
fn the_crash_of_an_essential_app_is_told_before_procman_exits() {
    let site =
        Site::new("[apps.a]\ncommand = 'exit 7'\nessential = true\non_event.crash = 'sleep 0.2; echo told > heard'");
    assert_eq!(site.spawn(&mut site.foreground()).wait().code(), Some(7));
    assert_eq!(site.read("heard"), "told\n");
}

#[test]
#[ignore = "slow"]
fn a_hook_that_hangs_holds_nothing_up_and_is_ended_with_its_tree() {
    let site = idle_site(&format!("on_event.crash = '{HANG}'"));
    let procman = site.start();
    procman.main_of("a").signal(SIGKILL);
    let hung = procman.process(wait_for_lines(&site, "hung", 1)[0].parse().unwrap());
    site.ready_pids("a", 1);
    site.ok("restart a");
    assert!(hung.is_alive());
    site.wait_for_log("on_event.crash failed: the command ran out of time");
    assert!(!hung.is_alive());
}
