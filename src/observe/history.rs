//! The file of events, written on a thread of its own.

use crate::logs::{Capture, OwnFile};
use crate::plan::Rotation;
use crate::report::{Event, Happening};
use crossbeam_channel::{Receiver, Sender};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const ROTATION: Rotation = Rotation { max_size: Some(2_000_000), keep: 1 };
/// Past this many, as behind a stuck disk, events are dropped.
const MAX_WAITING: usize = 50_000;

pub struct History(Sender<Entry>);

enum Entry {
    Event(Box<Event>, Option<Arc<Capture>>),
    Flush(Sender<()>),
}

impl History {
    pub fn start(path: PathBuf) -> io::Result<Self> {
        let (sender, entries) = crossbeam_channel::unbounded();
        std::thread::Builder::new()
            .name("events".into())
            .spawn(move || write_all(OwnFile::new(path, ROTATION), &entries))?;
        Ok(Self(sender))
    }

    pub fn record(&self, event: Event, output: Option<Arc<Capture>>) {
        if self.0.len() < MAX_WAITING {
            let output = output.filter(|_| matches!(event.what, Happening::Crash { .. }));
            let _ = self.0.send(Entry::Event(Box::new(event), output));
        }
    }

    pub fn flush(&self, patience: Duration) {
        let (done, wait) = crossbeam_channel::bounded(1);
        let _ = self.0.send(Entry::Flush(done));
        let _ = wait.recv_timeout(patience);
    }
}

fn write_all(mut file: OwnFile, entries: &Receiver<Entry>) {
    const BATCH: usize = 256;
    while let Ok(first) = entries.recv() {
        // Too large for the allocator to keep for this thread.
        let (mut lines, mut waiting) = (Vec::with_capacity(4096), Vec::new());
        for entry in [first].into_iter().chain(entries.try_iter().take(BATCH)) {
            match entry {
                Entry::Event(mut event, output) => {
                    event.output = output.map(|output| output.last_lines()).unwrap_or_default();
                    serde_json::to_writer(&mut lines, &event).expect("an event is plain data");
                    lines.push(b'\n');
                }
                Entry::Flush(done) => waiting.push(done),
            }
        }
        file.append(&lines);
        waiting.into_iter().for_each(|done| _ = done.send(()));
    }
}
