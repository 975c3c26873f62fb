//! What a child starts with, and what is said when it cannot start.

use crate::support::*;
use std::fs;

#[test]
fn an_app_that_cannot_start_names_the_step_while_the_others_run() {
    let site = Site::new(
        "[defaults]\ncommand = 'sleep 600'\n[apps.good]
         [apps.a]\ncommand = ['no-such-thing']
         [apps.b]\ncwd = 'nowhere'
         [apps.c]\nuser = 'no-such-one'",
    );
    let _procman = site.start();
    for (app, step, culprit) in
        [("a", "program", "no-such-thing"), ("b", "folder", "nowhere"), ("c", "user", "no-such-one")]
    {
        let reason = wait_for("it has failed", || site.instance(app).last_exit).reason;
        assert!(reason.contains(step) && reason.contains(culprit), "{reason}");
    }
    assert_eq!(site.pids("good").len(), 1);
}

#[test]
fn later_sources_of_variables_win() {
    let site = Site::new(
        "[defaults]\ncommand = ['env']\nrestart = 'never'\nstdout = '${PROCMAN_APP}.log'
         [apps.full]\nenv_file = 'vars'\nenv.C = 'table'
         [apps.bare]\ninherit_env = false",
    );
    site.write("vars", "B=file\nC=file");
    let _procman = Procman::spawn(&site, site.foreground().envs(["A", "B", "C"].map(|name| (name, "outer"))));
    for line in ["A=outer", "B=file", "C=table", "PROCMAN_APP=full", "PROCMAN_INSTANCE=0", "PYTHONUNBUFFERED=1"] {
        site.wait_for_text("full.log", &format!("{line}\n"));
    }
    assert!(!site.wait_for_text("bare.log", "PATH=").contains("outer"));
}

#[test]
fn folder_umask_and_limits_are_applied() {
    let site = Site::new(
        "[apps.a]\ncommand = 'echo $(pwd -P) $(umask) $(ulimit -n)'\ncwd = 'sub'\numask = '027'\nlimits.nofile = 99",
    );
    site.write("sub/file", "");
    let _procman = site.start();
    site.wait_for_log(&format!("| {} 0027 99\n", site.path("sub").display()));
}

#[test]
fn stdin_ends_at_once_unless_it_is_open() {
    let site = Site::new("[defaults]\ncommand = 'cat'\nrestart = 'never'\n[apps.null]\n[apps.open]\nstdin = 'open'");
    let _procman = site.start();
    assert_eq!(site.wait_for_state("null", "stopped").last_exit.unwrap().code, Some(0));
    site.wait_for_state("open", "running");
}

#[test]
fn increment_gives_each_instance_the_next_port() {
    let site =
        Site::new("[apps.a]\ncommand = 'echo $PORT; sleep 600'\ninstances = 2\nport = 8100\nport_mode = 'increment'");
    let _procman = site.start();
    site.wait_for_log("a.0 stdout | 8100\n");
    site.wait_for_log("a.1 stdout | 8101\n");
}

#[test]
fn children_inherit_none_of_procmans_own_arrangements() {
    let site = Site::new("[apps.a]\ncommand = ['sleep', '600']");
    let mut command = site.foreground_after("ulimit -Sn 321; trap '' HUP QUIT; exec 7< apps.toml");
    let procman = Procman::spawn(&site, &mut command);
    // By then the dynamic loader has closed its files.
    site.wait_for_state("a", "running");
    let child = procman.main_of("a");
    for mask in ["SigBlk", "SigIgn"] {
        // The C library keeps signals 32 and 33 to itself.
        assert_eq!(u64::from_str_radix(&child.fact(mask).unwrap(), 16).unwrap() & !(0b11 << 31), 0, "{mask}");
    }
    let limits = fs::read_to_string(format!("/proc/{}/limits", child.pid())).unwrap();
    assert_contains(&limits.split_whitespace().collect::<Vec<_>>().join(" "), "Max open files 321 ");
    assert_eq!(fs::read_dir(format!("/proc/{}/fd", child.pid())).unwrap().count(), 3);
    assert_eq!(nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(child.pid()))).unwrap().as_raw(), child.pid());
}

#[test]
fn a_path_that_holds_a_variable_is_shown_as_it_is_written() {
    let site = Site::new(
        "[defaults]\ncommand = 'echo hello; sleep 600'\nenv.TOKEN = 'hunter2'
        [apps.a]\ncwd = '${TOKEN}'\n[apps.b]\nstdout = 'apps.toml/${TOKEN}'",
    );
    let _procman = site.start();
    site.wait_for_log("cannot enter the folder ${TOKEN}");
    let log = site.wait_for_log("the log apps.toml/${TOKEN}");
    assert!(!(log + &site.ok("status --json")).contains("hunter2"));
}

#[test]
fn check_finds_what_would_fail_only_at_the_launch() {
    for (keys, cause) in [
        ("command = 'sleep 1 |'", "/bin/sh cannot read `command`"),
        ("command = 'sh strat.sh'", "cannot find the script `strat.sh`"),
        ("command = 'sleep 1'\nstdout = 'apps.toml/log'", "leads through a file"),
        ("command = 'sleep 1'\nlimits.nofile = 999999999999", "the most that procman can give"),
    ] {
        assert_contains(&Site::new(&format!("[apps.a]\n{keys}")).fails("check"), cause);
    }
}
