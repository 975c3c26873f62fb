//! The background supervisor under ill treatment.

use super::sleepers;
use crate::support::*;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

/// The folder of the site's one supervisor.
fn place(site: &Site) -> PathBuf {
    site.path("home").read_dir().unwrap().next().unwrap().unwrap().path()
}

fn connect(site: &Site) -> UnixStream {
    UnixStream::connect(place(site).join("control.sock")).unwrap()
}

/// Threads, descriptors and kilobytes of heap.
fn load(supervisor: &Process) -> [usize; 3] {
    let number = |name| supervisor.fact(name).unwrap().trim_end_matches(" kB").parse().unwrap();
    [number("Threads"), fs::read_dir(format!("/proc/{}/fd", supervisor.pid())).unwrap().count(), number("RssAnon")]
}

#[test]
fn clients_that_stall_vanish_or_send_garbage_cost_nothing() {
    let site = Site::new(&sleepers(&["web"]));
    site.ok("start");
    let procman = site.background();
    let (supervisor, pids) = (procman.supervisor(), site.pids("web"));
    let before = load(&supervisor);
    let stalled: Vec<UnixStream> = (0..20).map(|_| connect(&site)).collect();
    for garbage in [&b"\xff\x00\n"[..], b"{\"stop\":7}\n", &[b'['; 2 << 20]] {
        let (mut client, mut answer) = (connect(&site), [0; 9]);
        // The supervisor hangs up on one that is too long.
        let _ = client.write_all(garbage);
        client.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"{\"failed\"");
    }
    for request in ["", "{\"sto", "\"reload\"\n", "{\"status\":{\"targets\":[]}}\n"] {
        connect(&site).write_all(request.as_bytes()).unwrap();
    }
    assert_eq!(site.pids("web"), pids);
    wait_until("it has let go of them", || {
        load(&supervisor).iter().zip(before).take(2).all(|(&now, then)| now <= then)
    });
    assert!(stalled.iter().all(|mut client| matches!(client.read(&mut [0]), Ok(0))));
}

#[test]
fn a_command_is_carried_out_though_its_client_vanishes() {
    let site = Site::new(&sleepers(&["web"]));
    let _procman = site.start();
    connect(&site).write_all(b"{\"stop\":{\"targets\":[\"web\"]}}\n").unwrap();
    assert_eq!(site.wait_for_state("web", "stopped").detail.unwrap(), "stopped by hand");
}

#[test]
fn the_socket_and_the_default_logs_are_private_under_any_umask() {
    let site = Site::new("[apps.a]\ncommand = 'echo hello; exec sleep 600'");
    let start = site.finish(site.program("sh").args(["-c", "umask 0; \"$0\" start", env!("CARGO_BIN_EXE_procman")]));
    assert_eq!(start.code, Some(0), "{start:?}");
    for name in [".", "..", "control.sock"] {
        assert_eq!(place(&site).join(name).metadata().unwrap().mode() & 0o077, 0, "{name}");
    }
    assert_contains(&fs::read_to_string(place(&site).join("logs/a.log")).unwrap(), "hello");
}

#[test]
fn a_frozen_supervisor_gets_a_reason_within_seconds() {
    let site = Site::new(&sleepers(&["web"]));
    site.write("w.sh", super::SLEEPER);
    let procman = site.start();
    let supervisor = procman.supervisor();
    supervisor.signal(SIGSTOP);
    wait_until("it is frozen", || supervisor.fact("State").unwrap().starts_with('T'));
    let began = Instant::now();
    let outcomes = super::together(&site, &["status", "stop web", "start web", "start w.sh", "scale web 2", "plan"]);
    let waited = began.elapsed();
    supervisor.signal(SIGCONT);
    for outcome in outcomes {
        assert!(outcome.code == Some(1) && outcome.stderr.contains("has not answered"), "{outcome:?}");
    }
    assert!(waited < Duration::from_secs(8), "{waited:?}");
}

#[test]
fn after_every_procman_process_is_killed_start_works_and_no_app_runs_twice() {
    let site = Site::new(&sleepers(&["web"]));
    site.ok("start");
    let killed = site.background();
    let (supervisor, old) = (killed.supervisor(), killed.main_of("web"));
    killed.signal(SIGSTOP);
    supervisor.signal(SIGSTOP);
    killed.signal(SIGKILL);
    supervisor.signal(SIGKILL);
    wait_until("the lock is free", || site.run("pid").code == Some(3));
    site.ok("start");
    assert!(!old.is_alive());
    assert_eq!(site.instance("web").state, "running");
}

#[test]
fn the_background_supervisor_has_no_tie_to_the_terminal_that_started_it() {
    let site = Site::new(&sleepers(&["web"]));
    let terminal = nix::pty::openpty(None, None).unwrap();
    let name = nix::unistd::ttyname(&terminal.slave).unwrap();
    let end = || Stdio::from(terminal.slave.try_clone().unwrap());
    assert!(site.spawn(site.command("start").stdin(end()).stdout(end()).stderr(end())).wait().success());
    let procman = site.background();
    let pids = site.pids("web");
    assert!(procman.process(pids[0]).is_alive());
    for pid in procman.descendants().iter().map(Process::pid).chain([procman.pid()]) {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        assert!(files.filter_map(|file| fs::read_link(file.path()).ok()).all(|file| file != name));
    }
    assert_eq!(procman.supervisor().fact("NSsid"), Some(procman.pid().to_string()));
    drop(terminal);
    assert_eq!(site.pids("web"), pids);
}

#[test]
fn noise_crashes_and_a_stalled_reader_leave_the_supervisor_flat() {
    let noisy = "command = 'while :; do yes | head -n 2000; sleep 0.05; done'\nlog = { max_size = '100KB', keep = 1 }";
    let crashing = "command = 'echo boom; exit 1'\nrestart_delay = '1ms'\nrestart_delay_max = '1ms'";
    let site = Site::new(&format!("[apps.noisy]\n{noisy}\n[apps.crashing]\n{crashing}"));
    site.fails("start");
    let procman = site.background();
    let supervisor = procman.supervisor();
    let _stalled = site.spawn(site.command("logs -f").stdout(Stdio::piped()));
    let load_after = |restarts| {
        wait_until("it has crashed enough", || site.instance("crashing").restarts >= restarts);
        load(&supervisor)
    };
    let (early, late) = (load_after(100), load_after(600));
    // A launch or a client may be under way at either moment.
    let slack = [4, 12, 1000];
    assert!((0..3).all(|kind| late[kind] <= early[kind] + slack[kind]), "{early:?} grew to {late:?}");
}

#[test]
fn procmans_own_log_stays_bounded() {
    const LIMIT: u64 = 10_000_000;
    let site = Site::new(&format!("[procman]\nlog_file = 'own/log'\n{}", sleepers(&["web"])));
    for name in ["own/log", "own/log.1", "own/log.2"] {
        site.write(name, "");
        File::options().write(true).open(site.path(name)).unwrap().set_len(LIMIT).unwrap();
    }
    site.ok("start");
    site.ok("shutdown");
    let sizes: Vec<u64> =
        site.path("own").read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.len() == 3 && sizes.iter().sum::<u64>() < 2 * LIMIT + 10_000, "{sizes:?}");
    assert_contains(&site.read("own/log"), "web.0 started");
}
