//! Running out of something costs only what cannot be done, is reported once, and heals.

use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// `hog` takes all there is, and then gives most of it back.
fn starve_then_heal(site: &Site, procman: &Procman, complaint: &str) {
    let first = site.pids("first");
    site.edit("instances = 0 # hog", "instances = 200");
    procman.signal(SIGHUP);
    site.wait_for_log(complaint);
    assert!(procman.process(first[0]).is_alive());

    site.edit("instances = 200", "instances = 3");
    wait_until("the reload has gone through", || {
        procman.signal(SIGHUP);
        site.run("status hog.3").stderr.contains("the last instance is hog.2")
    });
    wait_until("all are up", || site.run("status --check").code == Some(0));
    assert_eq!(site.pids("first"), first);
}

const HOGS: &str =
    "[defaults]\ncommand = ['sleep', '600']\nrestart_delay_max = '50ms'\n[apps.first]\n[apps.hog]\ninstances = 0 # hog";

#[test]
fn running_out_of_descriptors() {
    let site = Site::new(HOGS);
    let procman = Procman::spawn(&site, &mut site.foreground_after("ulimit -n 200"));
    starve_then_heal(&site, &procman, "Too many open files");
    assert_eq!(site.read("procman.log").matches("Too many open files").count(), 1);
}

#[test]
#[ignore = "needs root"]
fn running_out_of_processes() {
    let site = Site::new(HOGS);
    // The limit counts a user's processes, so this is a user that has no others.
    let uid = 3_000_000 + std::process::id();
    assert!(site.program("cp").args([env!("CARGO_BIN_EXE_procman"), "procman"]).status().unwrap().success());
    fs::set_permissions(site.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    let as_user = format!("exec prlimit --nproc=60 setpriv --reuid={uid} --regid={uid} --clear-groups ./procman");
    let procman = Procman::spawn(&site, &mut site.foreground_after(&as_user));
    starve_then_heal(&site, &procman, "Try again");
}

#[test]
#[ignore = "needs root"]
fn running_out_of_disk() {
    let site = Site::new("[apps.a]\ncommand = 'while :; do seq 1000; sleep 0.01; done'\nstdout = 'disk/a.log'");
    let mount = "mkdir disk; mount -t tmpfs -o size=1m none disk; head -c 900000 /dev/zero > disk/ballast";
    let command = format!("exec unshare --mount sh -c '{mount}; exec \"$0\"' \"$1\"");
    let procman = Procman::spawn(&site, &mut site.foreground_after(&command));
    let pids = site.pids("a");
    wait_until("lines are lost", || site.instance("a").dropped_log_lines > 5000);
    assert_contains(&site.app("a").notes.join(""), "No space left on device");
    assert_eq!(site.read("procman.log").matches("No space left").count(), 1);

    fs::remove_file(format!("/proc/{}/root{}", procman.pid(), site.path("disk/ballast").display())).unwrap();
    site.wait_for_log("works again");
    assert_eq!(site.pids("a"), pids);
}
