//! Waking a thread, in either process, without a descriptor.

use nix::libc;
use nix::sys::time::TimeSpec;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

#[repr(transparent)]
pub struct Bell(AtomicU32);

impl Bell {
    pub fn ring(&self) {
        self.0.fetch_add(1, SeqCst);
        // SAFETY: the futex word is a live, aligned atomic.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }

    /// Read this before looking for work, and hand it to [`Self::wait`]: then no ring is missed.
    pub fn rings(&self) -> u32 {
        self.0.load(SeqCst)
    }

    /// Sleeps until the next ring or the timeout. It may return early.
    pub fn wait(&self, rings: u32, timeout: Option<Duration>) {
        let timeout = timeout.map(TimeSpec::from_duration);
        // SAFETY: the futex word is a live, aligned atomic, and the timeout is null or outlives the call.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), libc::FUTEX_WAIT, rings, super::pointer_to(&timeout))
        };
    }
}
