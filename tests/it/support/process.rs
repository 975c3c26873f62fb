//! The only way in which tests send signals. A [`Process`] is a test's own child or a descendant of
//! one, even if it has gone to the background, and is held by a pidfd, so neither a wrong number nor a
//! reused one can reach anything else.

use super::Site;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use std::fs;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::process::Child;

pub struct Process {
    pid: i32,
    pidfd: OwnedFd,
}

impl Process {
    /// The child must not have been waited for.
    pub(super) fn of_child(child: &Child) -> Self {
        Self::open(child.id() as i32).expect("a child exists until it is waited for")
    }

    /// The background keepers of files in a site's folder, which only its test knows.
    pub(super) fn keepers_in(site: &Site) -> Vec<Self> {
        let words = format!("\0--background\0-c\0{}", site.path("").display());
        let is_ours =
            |pid: &str| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(&words));
        let is_keeper =
            |pid: i32| is_ours(&pid.to_string()) && fact_of(pid, "PPid").is_some_and(|parent| !is_ours(&parent));
        all_pids().filter(|&pid| is_keeper(pid)).filter_map(Self::open).filter(|keeper| is_keeper(keeper.pid)).collect()
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// A zombie is not.
    pub fn is_alive(&self) -> bool {
        poll(&mut [PollFd::new(self.pidfd.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
    }

    /// Does nothing to one that has ended.
    #[allow(unsafe_code)]
    pub fn signal(&self, signal: Signal) {
        let no_info = std::ptr::null::<libc::siginfo_t>();
        // SAFETY: the descriptor is open, and the kernel takes a null `info`.
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, self.pidfd.as_raw_fd(), signal as i32, no_info, 0) };
    }

    /// A line of its `/proc/PID/status`.
    pub fn fact(&self, name: &str) -> Option<String> {
        fact_of(self.pid, name)
    }

    /// Zombies included.
    pub fn children(&self) -> Vec<Self> {
        let is_child = |pid: i32| fact_of(pid, "PPid") == Some(self.pid.to_string());
        let pids = all_pids().filter(|&pid| is_child(pid));
        // Asked again with the pidfd in hand, since either number may have passed to a stranger.
        pids.filter_map(Self::open).filter(|child| is_child(child.pid) && self.is_alive()).collect()
    }

    pub fn descendants(&self) -> Vec<Self> {
        self.children().into_iter().flat_map(|child| child.descendants().into_iter().chain([child])).collect()
    }

    #[allow(unsafe_code)]
    fn open(pid: i32) -> Option<Self> {
        assert!(pid > 1);
        // SAFETY: the call takes no pointer.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        (fd >= 0).then(|| Self { pid, pidfd: unsafe { OwnedFd::from_raw_fd(fd as i32) } })
    }
}

fn all_pids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn fact_of(pid: i32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}
