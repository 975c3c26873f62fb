//! Which supervisor a command talks to. Commands also see this user's other supervisors of the same
//! file, but never those of other tests, which have other files and homes.

use super::sleepers;
use crate::support::*;
use std::fs;
use std::os::unix::fs::symlink;

#[test]
fn with_no_file_in_sight_commands_read_the_only_supervisor_and_change_none() {
    let site = Site::empty();
    site.write("one/apps.toml", &sleepers(&["first"]));
    site.write("two/apps.toml", &sleepers(&["second"]));
    let [one, two] = ["one", "two"].map(|folder| site.path(folder).join("apps.toml").display().to_string());
    site.ok("-c one/apps.toml start");
    assert_eq!(site.ok("pid"), site.ok("pid -c one/apps.toml"));
    for args in ["stop first", "stopall", "restart all", "scale first 2", "delete first", "signal HUP 0", "shutdown"] {
        assert_contains(&site.fails(args), &format!("-c {one}"));
    }
    site.ok("-c two/apps.toml start");
    let all = site.ok("status --check");
    [&one, "first.0", &two, "second.0"].iter().for_each(|part| assert_contains(&all, part));
    assert!(!site.ok("status second").contains("first"));
    assert_contains(&site.fails("pid"), &format!("-c {one}\n  -c {two}"));
}

#[test]
fn any_spelling_folder_or_environment_finds_the_same_supervisor() {
    let site = Site::new(&sleepers(&["web"]));
    site.write("sub/file", "");
    symlink(site.path("apps.toml"), site.path("link.toml")).unwrap();
    symlink(site.path("."), site.path("alias")).unwrap();
    let pid = |command: &mut std::process::Command| site.finish(command).stdout;
    let with_state = |args, state| {
        let mut command = site.command(args);
        command.env_remove("PROCMAN_HOME").env("XDG_STATE_HOME", site.path(state));
        command
    };
    assert_eq!(site.finish(&mut with_state("start", "state")).code, Some(0));
    assert!(site.path("state/procman").is_dir());
    let procman = site.background();
    let expected = format!("{}\n", procman.pid());
    for spelling in ["link.toml", "alias/apps.toml", "sub/../apps.toml"] {
        assert_eq!(site.ok(&format!("pid -c {spelling}")), expected);
    }
    assert_eq!(pid(site.command("pid").current_dir("/").env("PROCMAN_CONFIG", site.path("apps.toml"))), expected);
    assert_eq!(pid(site.command("pid").env_clear().env("HOME", site.path("sub"))), expected);
    assert_eq!(site.finish(&mut with_state("start", "other")).code, Some(0));
    assert_eq!(pid(&mut with_state("pid", "other")), expected);
    fs::remove_file(site.path("apps.toml")).unwrap();
    assert_eq!(pid(&mut with_state("pid", "other")), expected);
}

#[test]
fn a_repointed_symlink_still_leads_to_its_supervisor() {
    let site = Site::empty();
    site.write("v1/apps.toml", &sleepers(&["old"]));
    site.write("v2/apps.toml", &sleepers(&["new"]));
    symlink("v1", site.path("current")).unwrap();
    site.ok("-c current/apps.toml start");
    let pid = site.ok("pid");
    fs::remove_file(site.path("current")).unwrap();
    symlink("v2", site.path("current")).unwrap();
    site.ok("-c current/apps.toml reload");
    assert_eq!(site.ok("-c v2/apps.toml pid"), pid);
    assert_eq!(super::app_names(&site), ["new"]);
}
