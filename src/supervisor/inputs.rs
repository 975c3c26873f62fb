//! The threads that turn signals and clients' requests into messages for the loop.

use super::Message;
use super::meter::Meter;
use super::queue::{Caller, Setback, Update};
use crate::control::{self, Answer, Reply, Request, Trouble};
use crate::instance::Surroundings;
use crate::observe::Metrics;
use crate::os::signals::{HANDLED, WAKE};
use crate::os::tree;
use crossbeam_channel::{RecvTimeoutError, Sender};
use nix::sys::signal::{SigSet, Signal};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_secs(1);
const STAND_IN_INTERVAL: Duration = Duration::from_millis(20);

/// The keeper's pid is the one to signal, but `pkill procman` and Ctrl-C reach this process too.
pub fn watch_signals(surroundings: &'static Surroundings, outbox: Sender<Message>) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new(HANDLED.map(|signal| signal as i32))?;
    let (table, header) = (surroundings.table, &surroundings.table.header);
    let watch = move || {
        // On this thread, because a thread that borrows a user's rights loses the setting.
        nix::sys::prctl::set_pdeathsig(WAKE).expect("the signal is valid");
        SigSet::from_iter(HANDLED).thread_unblock().expect("the signals are valid");
        while table.keeper_is_alive() {
            for signal in signals.wait() {
                let signal = Signal::try_from(signal);
                if signal == Ok(Signal::SIGTERM) {
                    header.stop_requests.fetch_max(1, SeqCst);
                }
                let _ = outbox.send(if signal == Ok(Signal::SIGUSR1) { Message::ReopenLogs } else { Message::Wake });
            }
        }
        // Before any is stopped: one without a tag can now be found only through its parent.
        let _ = outbox.send(Message::KeeperDied(tree::family_members(table.family(), &[])));
        loop {
            surroundings.trees.stand_in_for_keeper();
            std::thread::sleep(STAND_IN_INTERVAL);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
}

pub fn serve_clients(
    surroundings: &'static Surroundings,
    folder: &Path,
    outbox: Sender<Message>,
) -> io::Result<control::Server> {
    let meter = Meter::new(surroundings);
    control::serve(folder, move |request, answer| relay(request, answer, &outbox, &meter))
}

pub fn serve_metrics(
    surroundings: &'static Surroundings,
    address: SocketAddr,
    outbox: Sender<Message>,
) -> Option<Metrics> {
    let meter = Meter::new(surroundings);
    let status = move || {
        let (caller, updates) = Caller::new();
        outbox.send(Message::Request(Request::Status { targets: Vec::new() }, caller)).ok()?;
        let Ok(Update::Status(snapshot)) = updates.recv_timeout(HEARTBEAT * 5) else { return None };
        Some(snapshot.measure(&meter))
    };
    Metrics::serve(address, status)
        .inspect_err(|error| log::error!("cannot serve metrics on {address}: {}", crate::os::describe(error)))
        .ok()
}

/// Each client whose request changes something holds a copy until it has its answer.
static OWED_ANSWERS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// Before the supervisor ends: an outcome that is decided may not have been sent yet.
pub fn finish_answers() {
    let began = Instant::now();
    while Arc::strong_count(&OWED_ANSWERS) > 1 && began.elapsed() < HEARTBEAT {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Runs on the client's thread, with all that is slow.
fn relay(request: Request, answer: &mut Answer, outbox: &Sender<Message>, meter: &Meter) -> io::Result<()> {
    let _owed = (!request.only_reads()).then(|| OWED_ANSWERS.clone());
    let (caller, updates) = Caller::new();
    let _ = outbox.send(Message::Request(request, caller));
    let mut is_taken = false;
    loop {
        match updates.recv_timeout(HEARTBEAT) {
            Ok(Update::Taken) => is_taken = true,
            Ok(Update::Queued) => answer.send(&Reply::Queued)?,
            Ok(Update::Progress(event)) => answer.send(&Reply::Progress(event))?,
            Ok(Update::Status(snapshot)) => return answer.send(&Reply::Status(snapshot.measure(meter))),
            Ok(Update::Reply(reply)) => return answer.send(&reply),
            Ok(Update::Failed(setbacks)) => {
                let trouble = |(message, output): Setback| Trouble {
                    message,
                    output: output.map_or_default(|output| output.last_lines()),
                };
                return answer.send(&Reply::Failed(setbacks.into_iter().map(trouble).collect()));
            }
            // A loop that is stuck takes nothing, and the client then gives up.
            Err(RecvTimeoutError::Timeout) if is_taken => answer.send(&Reply::Working)?,
            Err(RecvTimeoutError::Timeout) => answer.check_connected()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
