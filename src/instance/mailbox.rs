//! How other threads reach an instance's. The record's bell does the waking, and a channel would
//! cost each instance half a kilobyte.

use crate::os::table::Record;
use crate::plan::App;
use crate::ports::Notice;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

pub(super) enum Letter {
    Stop(Box<str>),
    Kill(Box<str>),
    Update(Arc<App>),
    Notice(Notice),
    Answer(Box<super::examiner::Answer>),
    Unfit(Box<str>),
}

#[derive(Clone)]
pub struct Mailbox {
    letters: Arc<Mutex<VecDeque<Letter>>>,
    record: &'static Record,
}

impl Mailbox {
    pub fn new(record: &'static Record) -> Self {
        Self { letters: Arc::default(), record }
    }

    /// The caller rings the bell.
    pub fn leave_stop(&self, reason: &str) {
        self.leave(Letter::Stop(reason.into()));
    }

    pub fn kill(&self, reason: &str) {
        self.send(Letter::Kill(reason.into()));
    }

    /// Ends the present run as a failure.
    pub fn condemn(&self, cause: String) {
        self.send(Letter::Unfit(cause.into()));
    }

    pub fn update(&self, app: Arc<App>) {
        self.send(Letter::Update(app));
    }

    pub fn notify(&self, notice: Notice) {
        self.send(Letter::Notice(notice));
    }

    pub(super) fn reason_to_stop(&self) -> Option<String> {
        let letters = self.letters.lock().unwrap();
        letters
            .iter()
            .find_map(|letter| if let Letter::Stop(reason) = letter { Some(reason.to_string()) } else { None })
    }

    pub(super) fn take_if(&self, is_wanted: impl FnOnce(&Letter) -> bool) -> Option<Letter> {
        self.letters.lock().unwrap().pop_front_if(|letter| is_wanted(letter))
    }

    pub(super) fn send(&self, letter: Letter) {
        self.leave(letter);
        self.record.bell.ring();
    }

    fn leave(&self, letter: Letter) {
        self.letters.lock().unwrap().push_back(letter);
    }
}
