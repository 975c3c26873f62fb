//! The file of events, written on a thread of its own.

use super::Annals;
use crate::logs::{Capture, OwnFile, rotated_name};
use crate::plan::Rotation;
use crate::report::{Event, Happening};
use crossbeam_channel::{Receiver, Sender};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const ROTATION: Rotation = Rotation { max_size: Some(2_000_000), keep: 1 };
/// Past this many, as behind a stuck disk, events are dropped.
const MAX_WAITING: usize = 50_000;

pub struct History(Sender<Entry>);

enum Entry {
    Event(Box<Event>, Option<Arc<Capture>>),
    Flush(Sender<()>),
    Recall(Box<dyn FnOnce(HashMap<String, Annals>) + Send>),
}

impl History {
    pub fn start(path: PathBuf) -> io::Result<Self> {
        let (sender, entries) = crossbeam_channel::unbounded();
        std::thread::Builder::new().name("events".into()).spawn(move || write_all(&path, &entries))?;
        Ok(Self(sender))
    }

    pub fn record(&self, event: Event, output: Option<Arc<Capture>>) {
        if self.0.len() < MAX_WAITING {
            let output = output.filter(|_| matches!(event.what, Happening::Crash { .. }));
            let _ = self.0.send(Entry::Event(Box::new(event), output));
        }
    }

    /// For a takeover, before anything is recorded: what the earlier supervisors knew.
    pub fn recall(&self, take: impl FnOnce(HashMap<String, Annals>) + Send + 'static) {
        let _ = self.0.send(Entry::Recall(Box::new(take)));
    }

    pub fn flush(&self, patience: Duration) {
        let (done, wait) = crossbeam_channel::bounded(1);
        let _ = self.0.send(Entry::Flush(done));
        let _ = wait.recv_timeout(patience);
    }
}

fn read_all(path: &Path) -> impl Iterator<Item = Event> {
    let files = [rotated_name(path, 1), path.into()].into_iter().flat_map(File::open);
    let lines = files.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.flat_map(|line| serde_json::from_slice(&line))
}

fn write_all(path: &Path, entries: &Receiver<Entry>) {
    const BATCH: usize = 256;
    let mut file = OwnFile::new(path.into(), ROTATION);
    while let Ok(first) = entries.recv() {
        // Too large for the allocator to keep for this thread.
        let (mut lines, mut waiting) = (Vec::with_capacity(4096), Vec::new());
        for entry in [first].into_iter().chain(entries.try_iter().take(BATCH)) {
            match entry {
                Entry::Event(mut event, output) => {
                    event.output = output.map_or_default(|output| output.last_lines());
                    serde_json::to_writer(&mut lines, &event).expect("an event is plain data");
                    lines.push(b'\n');
                }
                Entry::Flush(done) => waiting.push(done),
                Entry::Recall(take) => take(Annals::replay(read_all(path))),
            }
        }
        file.append(&lines);
        waiting.into_iter().for_each(|done| _ = done.send(()));
    }
}
