//! Apps that a root procman runs as another user.

use crate::support::*;
use nix::unistd::User;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

fn site_for_nobody(keys: &str) -> (Site, User) {
    assert!(nix::unistd::geteuid().is_root(), "this test needs root");
    let site = Site::new(&format!("[apps.a]\nuser = 'nobody'\n{keys}"));
    fs::set_permissions(site.path("."), Permissions::from_mode(0o755)).unwrap();
    (site, User::from_name("nobody").unwrap().unwrap())
}

#[test]
#[ignore = "needs root"]
fn a_user_gets_its_own_home_and_groups_and_nothing_of_roots() {
    let (site, nobody) = site_for_nobody("command = 'echo \"$HOME,$USER,$SECRET,$(id -G)\"; exec sleep 600'");
    let procman = Procman::spawn(&site, site.foreground_after("exec 7< apps.toml").env("SECRET", "root's"));
    let groups = String::from_utf8(site.program("id").args(["-G", "nobody"]).output().unwrap().stdout).unwrap();
    site.wait_for_log(&format!("| {},nobody,,{groups}", nobody.dir.display()));
    let child = procman.main_of("a");
    assert_eq!(child.fact("Uid").unwrap(), vec![nobody.uid.to_string(); 4].join("\t"));
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", child.pid())).unwrap().count();
    wait_until("it has only the standard descriptors", || descriptors() == 3);
}

#[test]
#[ignore = "needs root"]
fn a_link_in_the_users_folder_does_not_lead_logs_into_roots_file() {
    let (site, nobody) = site_for_nobody("command = 'while :; do echo tick; sleep 0.05; done'\nstdout = 'own/a.log'");
    site.write("roots", "precious");
    fs::set_permissions(site.path("roots"), Permissions::from_mode(0o600)).unwrap();
    fs::create_dir(site.path("own")).unwrap();
    chown(site.path("own"), Some(nobody.uid.as_raw()), None).unwrap();
    let procman = site.start();
    site.wait_for_text("own/a.log", "tick");
    symlink(site.path("roots"), site.path("own/link")).unwrap();
    std::os::unix::fs::lchown(site.path("own/link"), Some(nobody.uid.as_raw()), None).unwrap();
    fs::rename(site.path("own/link"), site.path("own/a.log")).unwrap();
    procman.signal(SIGUSR1);
    wait_until("lines are refused", || site.instance("a").dropped_log_lines > 0);
    assert_eq!(site.read("roots"), "precious");
}
