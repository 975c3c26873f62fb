//! The last output of one run, for reports of its failure.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

const MAX_BYTES: usize = 2048;
const MAX_LINES: usize = 20;
/// After a crash the pipes are read within microseconds, unless the log is stuck.
const READ_PATIENCE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Capture {
    state: Mutex<State>,
    closed: Condvar,
    listener: Mutex<Option<LineListener>>,
}

/// It is given each line until it returns true.
pub type LineListener = Box<dyn Fn(&[u8]) -> bool + Send>;

#[derive(Default)]
struct State {
    tail: Vec<u8>,
    is_cut: bool,
    open_pipes: u8,
}

impl Capture {
    pub(super) fn new(listener: Option<LineListener>) -> Self {
        Self { listener: Mutex::new(listener), ..Self::default() }
    }

    pub fn of_lines(lines: &[String]) -> Self {
        let tail = lines.iter().flat_map(|line| line.bytes().chain(*b"\n")).collect();
        Self { state: Mutex::new(State { tail, ..State::default() }), ..Self::default() }
    }

    pub(super) fn show_lines(&self, text: &[u8]) {
        let lines = || text.split_inclusive(|&byte| byte == b'\n').map(|line| line.trim_suffix(b"\n"));
        self.listener.lock().unwrap().take_if(|listener| lines().any(|line| listener(line.trim_suffix(b"\r"))));
    }

    pub(super) fn pipe_opened(&self) {
        self.state.lock().unwrap().open_pipes += 1;
    }

    pub(super) fn pipe_closed(&self) {
        self.state.lock().unwrap().open_pipes -= 1;
        self.closed.notify_all();
    }

    pub(super) fn push(&self, bytes: &[u8]) {
        let state = &mut *self.state.lock().unwrap();
        let excess = (state.tail.len() + bytes.len()).saturating_sub(MAX_BYTES);
        let from_tail = excess.min(state.tail.len());
        state.tail.drain(..from_tail);
        state.tail.reserve_exact(bytes.len() - (excess - from_tail));
        state.tail.extend_from_slice(&bytes[excess - from_tail..]);
        state.is_cut |= excess > 0;
    }

    /// It may wait a moment for output that is still in the pipes.
    pub fn last_lines(&self) -> Vec<String> {
        let state = self.state.lock().unwrap();
        let (state, _) = self.closed.wait_timeout_while(state, READ_PATIENCE, |state| state.open_pipes > 0).unwrap();
        let text = String::from_utf8_lossy(&state.tail);
        let lines: Vec<&str> = text.lines().collect();
        let torn = usize::from(state.is_cut && lines.len() > 1);
        lines[lines.len().saturating_sub(MAX_LINES).max(torn)..].iter().map(|&line| line.into()).collect()
    }
}
