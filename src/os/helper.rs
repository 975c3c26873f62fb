//! Putting a second CPU to a long list of small tasks.

use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu};
use nix::unistd::Pid;
use std::os::unix::thread::JoinHandleExt;
use std::sync::{Arc, OnceLock};
use std::thread::{Builder, JoinHandle};

/// Below this many, making a thread costs more than it saves.
const LONG: usize = 32;

/// A helper works from the end of the list until the two meet. It is never waited for, so it costs no time on a busy
/// machine, but an item may be worked on twice.
pub(super) fn map_with_help<T, U>(items: Vec<T>, work: impl Fn(&T) -> U + Send + Sync + 'static) -> Vec<U>
where
    T: Send + Sync + 'static,
    U: Clone + Send + Sync + 'static,
{
    let tasks: Vec<(T, OnceLock<U>)> = items.into_iter().map(|item| (item, OnceLock::new())).collect();
    let shared = Arc::new((tasks, work));
    let (tasks, work) = &*shared;
    if tasks.len() >= LONG {
        let shared = shared.clone();
        let help = move || {
            let (tasks, work) = &*shared;
            for (item, result) in tasks.iter().rev().take_while(|(_, result)| result.get().is_none()) {
                let _ = result.set(work(item));
            }
        };
        let _ = Builder::new().spawn(help).map(|helper| move_to_another_cpu(&helper));
    }
    let finish = |(item, result): &(T, OnceLock<U>)| {
        result.get().cloned().unwrap_or_else(|| {
            let outcome = work(item);
            let _ = result.set(outcome.clone());
            outcome
        })
    };
    tasks.iter().map(finish).collect()
}

/// The kernel often queues a new thread behind its maker, and leaves an idle CPU idle for a millisecond or more.
fn move_to_another_cpu(thread: &JoinHandle<()>) -> nix::Result<()> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let mut others = allowed;
    others.unset(sched_getcpu()?)?;
    // The second call frees it again, and also the caller, whom libc takes a thread that has ended for.
    for cpus in [others, allowed] {
        // SAFETY: the handle keeps the thread's id valid, and a `CpuSet` is a `cpu_set_t`.
        unsafe { libc::pthread_setaffinity_np(thread.as_pthread_t(), size_of::<CpuSet>(), (&raw const cpus).cast()) };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_the_caller_its_cpus() {
        let before = sched_getaffinity(Pid::from_raw(0)).unwrap();
        for length in (0..300).chain([50_000]) {
            let doubles = map_with_help((0..length).collect(), |number| number * 2);
            assert_eq!(doubles, (0..length).map(|number| number * 2).collect::<Vec<u32>>());
        }
        assert_eq!(sched_getaffinity(Pid::from_raw(0)).unwrap(), before);
    }
}
