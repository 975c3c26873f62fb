//! The signals that procman itself receives.

use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;
use std::time::Duration;

/// The supervisor has handlers for these, which a child must drop before it unblocks them.
pub const HANDLED: [Signal; 6] =
    [Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGINT, Signal::SIGHUP, Signal::SIGUSR1, WAKE];

/// Tells either process that the shared header has changed, or the supervisor that the keeper has died.
pub const WAKE: Signal = Signal::SIGUSR2;

/// Blocks signals instead of ignoring them, and forgets what the parent ignored, because a child
/// inherits what is ignored. Threads inherit the mask.
pub fn block_and_reset() -> nix::Result<()> {
    let others = [Signal::SIGCHLD, Signal::SIGPIPE, Signal::SIGXFSZ, Signal::SIGTTOU];
    SigSet::from_iter(HANDLED.into_iter().chain(others)).thread_set_mask()?;
    (1..=libc::SIGRTMAX()).for_each(reset);
    Ok(())
}

/// Safe to call between `clone` and `exec`.
pub(super) fn reset(signal: i32) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// For commands that print: a closed pipe ends them without a word.
pub fn end_on_closed_pipe() {
    reset(libc::SIGPIPE);
}

/// Takes one of `signals`, which are blocked. `None` is a timeout.
pub fn wait(signals: &SigSet, timeout: Option<Duration>) -> Option<Signal> {
    let timeout = timeout.map(TimeSpec::from_duration);
    // SAFETY: the set and the timeout outlive the call, and a null siginfo is allowed.
    Signal::try_from(unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), super::pointer_to(&timeout)) })
        .ok()
}
