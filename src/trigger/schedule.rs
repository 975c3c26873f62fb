//! The thread that waits for cron times. It is the one user of the wall clock for deadlines.

use crate::plan::{Schedule, Timetable};
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

pub struct Scheduler {
    updates: Sender<(u32, Option<Schedule>)>,
    waker: Arc<EventFd>,
}

/// An app's next time, and whether one has just come.
pub struct Tick {
    pub app: u32,
    pub is_due: bool,
    pub next: Option<std::time::SystemTime>,
}

struct Entry {
    timetable: Timetable,
    due: Option<Timestamp>,
    last_run: Option<Timestamp>,
}

impl Scheduler {
    pub fn start(tell: impl Fn(Tick) + Send + 'static) -> io::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        let waker = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let (updates, inbox) = crossbeam_channel::unbounded();
        let own_waker = waker.clone();
        std::thread::Builder::new()
            .name("schedule".into())
            .spawn(move || keep_time(&timer, &own_waker, &inbox, &tell))?;
        Ok(Self { updates, waker })
    }

    pub fn set(&self, app: u32, schedule: Option<Schedule>) {
        let _ = self.updates.send((app, schedule));
        let _ = self.waker.write(1);
    }
}

fn keep_time(timer: &TimerFd, waker: &EventFd, inbox: &Receiver<(u32, Option<Schedule>)>, tell: &impl Fn(Tick)) {
    let mut entries = BTreeMap::<u32, Entry>::new();
    loop {
        let _ = waker.read();
        let clock_was_set = nix::unistd::read(timer, &mut [0; 8]) == Err(nix::errno::Errno::ECANCELED);
        let now = Timestamp::now();
        for (app, schedule) in inbox.try_iter() {
            entries.remove(&app);
            if let Some(timetable) = schedule.and_then(|schedule| schedule.timetable().ok()) {
                let due = timetable.next_after(now);
                tell(Tick { app, is_due: false, next: due.and_then(|due| due.try_into().ok()) });
                entries.insert(app, Entry { timetable, due, last_run: None });
            }
        }
        for (&app, entry) in &mut entries {
            if clock_was_set {
                entry.due = entry.due.and_then(|due| entry.timetable.after_clock_change(due, entry.last_run, now));
            }
            let is_due = entry.due.is_some_and(|due| due <= now);
            if is_due {
                (entry.last_run, entry.due) = (Some(now), entry.timetable.next_after(now));
            }
            if is_due || clock_was_set {
                tell(Tick { app, is_due, next: entry.due.and_then(|due| due.try_into().ok()) });
            }
        }
        let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
        let _ = match entries.values().filter_map(|entry| entry.due).min() {
            Some(due) => timer.set(Expiration::OneShot(TimeSpec::new(due.as_second(), 0)), flags),
            None => timer.unset(),
        };
        let _ =
            poll(&mut [timer.as_fd(), waker.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN)), PollTimeout::NONE);
    }
}
