//! How the keeper makes a supervisor, and how it becomes a newer program.

use super::descriptors::{self, Inheritance};
use super::proc;
use super::table::{Phase, Table};
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io;
use std::time::{Duration, Instant};

/// Carries what the keeper knows across the `exec` of an upgrade.
pub const RESUME_VARIABLE: &str = "PROCMAN_RESUME";
/// A launch may hang, as on a folder whose server is down.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(1);

/// The supervisor, for as long as it has not been reaped.
pub struct Supervisor(Pid);

impl Supervisor {
    pub(super) fn pid(&self) -> i32 {
        self.0.as_raw()
    }

    pub fn signal(&self, signal: Signal) {
        // It cannot fail: an unreaped child exists.
        let _ = kill(self.0, signal);
    }
}

/// A child that the last supervisor had just made may still have to take its descriptors from the shared table.
fn wait_for_launches(table: &Table) {
    let began = Instant::now();
    for record in table.records().iter().filter(|record| record.phase() == Phase::Alive) {
        while proc::is_before_exec(record.pid()) && began.elapsed() < LAUNCH_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Runs `supervise` in a copy of this process that shares its descriptor table.
/// The caller has no other threads and no living supervisor.
pub fn start_supervisor(table: &'static Table, supervise: impl FnOnce(Inheritance) -> u8) -> io::Result<Supervisor> {
    wait_for_launches(table);
    let kept = descriptors::close_unkept(table)?;
    for record in table.records().iter().filter(|record| record.phase() == Phase::Alive && record.pid() == 0) {
        // The last supervisor died between announcing a child and making it. The status is still the last run's.
        record.set_phase(Phase::Gone);
    }
    // SAFETY: without CLONE_VM this is a fork, and no other thread can hold a lock.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_FILES | libc::SIGCHLD, 0, 0, 0, 0) })?;
    if pid > 0 {
        return Ok(Supervisor(Pid::from_raw(pid as i32)));
    }
    // Neither a return nor a panic may reach the keeper's frames, whose descriptors are the keeper's.
    let supervise = std::panic::AssertUnwindSafe(|| supervise(Inheritance::collect(table, &kept)));
    let code = std::panic::catch_unwind(supervise).unwrap_or_else(|_| std::process::abort());
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(code.into()) }
}

/// Returns only if it fails. Unlike std's `exec`, it leaves signals blocked, so that none ends the keeper on the way.
pub fn exec_with_own_arguments(program: &std::path::Path, estate: &str) -> io::Error {
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;
    let c_strings =
        |all: Vec<Vec<u8>>| all.into_iter().filter_map(|bytes| CString::new(bytes).ok()).collect::<Vec<_>>();
    let others = std::env::vars_os()
        .filter(|(name, _)| name != RESUME_VARIABLE)
        .map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
    let env = c_strings(others.chain([format!("{RESUME_VARIABLE}={estate}").into()]).collect());
    let arguments = c_strings(std::env::args_os().map(|argument| argument.as_bytes().into()).collect());
    let program = CString::new(program.as_os_str().as_bytes()).unwrap_or_default();
    let Err(errno) = nix::unistd::execve(&program, &arguments, &env);
    errno.into()
}
