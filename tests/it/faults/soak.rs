//! Restarts, reloads and output leave nothing behind in the supervisor.

use crate::support::*;
use std::fs;

const RESTARTS: u64 = 1_000;
const RELOADS: u64 = 100;
const LOG_BYTES: u64 = 100_000_000;

fn config(reload: u64, is_busy: bool) -> String {
    let busy = u8::from(is_busy);
    format!(
        "[apps.crash]\ncommand = ['sh', '-c', 'echo last words; exit 1']\nrestart_delay_max = '0s'\ninstances = 2
        stdout = '/dev/null'\nmin_uptime = '{reload}ms'
        [apps.noise]\ncommand = 'yes {0}'\nstdout = 'noise.log'\nlog = {{ max_size = '5MB', keep = 1 }}\ninstances = {busy}
        [apps.passing-{reload}]\ncommand = 'sleep 600'\n",
        "y".repeat(99)
    )
}

/// Kilobytes of private memory, threads and descriptors.
fn holdings(supervisor: &Process) -> [u64; 3] {
    let number = |name| supervisor.fact(name).unwrap().trim_end_matches(" kB").parse().unwrap();
    [
        number("RssAnon"),
        number("Threads"),
        fs::read_dir(format!("/proc/{}/fd", supervisor.pid())).unwrap().count() as u64,
    ]
}

fn bytes_written(supervisor: &Process) -> u64 {
    let io = fs::read_to_string(format!("/proc/{}/io", supervisor.pid())).unwrap();
    io.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
}

#[test]
fn memory_threads_and_descriptors_stay_flat() {
    let _turn = wait_for_turn_at_load();
    let site = Site::new(&config(0, false));
    let procman = Procman::spawn(&site, site.foreground().env("PROCMAN_LOG", "error"));
    let supervisor = procman.supervisor();
    let mut reloads = 0;
    // Returns what it holds at rest afterwards.
    let mut work = |scale: u64, limit: Option<[u64; 3]>| {
        let restarts = || site.app("crash").instances.iter().map(|instance| u64::from(instance.restarts)).sum::<u64>();
        let goal = (
            restarts() + RESTARTS * scale,
            reloads + RELOADS * scale,
            bytes_written(&supervisor) + LOG_BYTES * scale * 11 / 10,
        );
        site.run("start crash noise");
        loop {
            let is_noisy = bytes_written(&supervisor) < goal.2;
            if reloads >= goal.1 && !is_noisy && restarts() >= goal.0 {
                break;
            }
            reloads += 1;
            site.write("apps.toml", &config(reloads, is_noisy));
            procman.signal(SIGHUP);
            wait_until("it has reloaded", || site.run(&format!("status passing-{reloads}")).code == Some(0));
        }
        site.ok("stop crash noise");
        let mut last = [0; 3];
        let held = wait_for("it is at rest, holding no more than before", || {
            let now = holdings(&supervisor);
            let is_flat = limit.is_none_or(|limit| now.iter().zip(limit).all(|(now, limit)| *now <= limit));
            (std::mem::replace(&mut last, now) == now && is_flat).then_some(now)
        });
        println!(
            "after {} restarts, {reloads} reloads and {} MB: {held:?}",
            restarts(),
            bytes_written(&supervisor) / 1_000_000
        );
        held
    };
    let [memory, threads, descriptors] = work(1, None);
    work(super::scale(), Some([memory + 512, threads, descriptors]));
    assert!(supervisor.is_alive());
}
