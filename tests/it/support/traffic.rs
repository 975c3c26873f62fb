//! A small, steady load on `fixture serve`, which needs no program besides.

use super::{client, wait_until};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const CLIENTS: usize = 4;
const MOST_REQUESTS_EACH: usize = 50_000;
const PAUSE: Duration = Duration::from_millis(2);

type Answers = Mutex<Vec<io::Result<i32>>>;

/// Tests under load run one at a time, across processes too: each keeps this until it ends.
#[must_use]
pub fn wait_for_turn_at_load() -> File {
    let turn = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("load.lock")).unwrap();
    turn.lock().unwrap();
    turn
}

/// Dropping it ends the clients.
pub struct Traffic {
    answers: Arc<Answers>,
    wanted: Arc<()>,
    clients: Vec<JoinHandle<()>>,
}

impl Traffic {
    /// Returns once requests flow.
    #[track_caller]
    pub fn start(port: u16) -> Self {
        let (answers, wanted) = (Arc::default(), Arc::new(()));
        let spawn = |_| {
            let (answers, wanted) = (Arc::clone(&answers), Arc::downgrade(&wanted));
            thread::spawn(move || keep_asking(port, &answers, &wanted))
        };
        let traffic = Self { clients: (0..CLIENTS).map(spawn).collect(), answers, wanted };
        traffic.wait_for_more();
        traffic
    }

    /// Waits until this process has answered a request.
    #[track_caller]
    pub fn wait_for_answer_from(&self, pid: i32) {
        wait_until(&format!("{pid} answers"), || self.answers.lock().unwrap().iter().flatten().any(|&by| by == pid));
    }

    #[track_caller]
    pub fn assert_none_failed(self) {
        self.wait_for_more();
        drop(self.wanted);
        self.clients.into_iter().for_each(|client| client.join().unwrap());
        let answers = self.answers.lock().unwrap();
        let failures: Vec<&io::Error> = answers.iter().filter_map(|answer| answer.as_ref().err()).collect();
        assert!(failures.is_empty(), "{} of {} requests failed, first: {}", failures.len(), answers.len(), failures[0]);
    }

    #[track_caller]
    fn wait_for_more(&self) {
        let count = || self.answers.lock().unwrap().len();
        let goal = count() + 50;
        wait_until("requests flow", || count() >= goal);
    }
}

fn keep_asking(port: u16, answers: &Answers, wanted: &Weak<()>) {
    for _ in (0..MOST_REQUESTS_EACH).take_while(|_| wanted.strong_count() > 0) {
        let answer = client::connect(port).and_then(client::read_pid);
        answers.lock().unwrap().push(answer);
        thread::sleep(PAUSE);
    }
}
