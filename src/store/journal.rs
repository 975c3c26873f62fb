//! What a supervisor writes down for its successor: lines of JSON in a file in memory, which
//! lasts as long as the keeper. A later line outdates an earlier one about the same thing.

use crate::os::descriptors::{Inheritance, Kept, Role, as_file};
use crate::os::table::Table;
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::SeqCst;

pub struct Journal {
    table: &'static Table,
    file: Option<Kept>,
    length: u64,
    length_when_rewritten: u64,
}

impl Journal {
    /// Opens the last supervisor's journal, and passes `restore` each entry. A line that its death cut short is skipped.
    pub fn take_over<T: DeserializeOwned>(
        table: &'static Table,
        inheritance: &mut Inheritance,
        mut restore: impl FnMut(T),
    ) -> io::Result<Self> {
        let current = table.header.journal.load(SeqCst);
        let file = inheritance.take(Role::Journal, 0).into_iter().find(|file| file.as_fd().as_raw_fd() == current);
        if let Some(file) = &file {
            as_file(file.as_fd(), |mut file| {
                file.rewind()?;
                let (mut reader, mut line) = (BufReader::new(file), Vec::new());
                while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                    restore(serde_json::from_slice(&line)?);
                    line.clear();
                }
                io::Result::Ok(())
            })?;
        }
        Ok(Self { table, file, length: u64::MAX, length_when_rewritten: 0 })
    }

    /// Records `changes`, or `everything` in a new file once the old one is mostly outdated.
    pub fn record<T: Serialize, All: Iterator<Item = T>>(
        &mut self,
        changes: impl Iterator<Item = T>,
        everything: impl FnOnce() -> All,
    ) -> io::Result<()> {
        const SLACK: u64 = 64 << 10;
        if let Some(file) = self.file.as_ref().filter(|_| self.length < self.length_when_rewritten * 3 + SLACK) {
            // After a failure the last line may be cut short, so the next call starts afresh.
            self.length = u64::MAX;
            self.length = write_lines(file, changes)?;
            return Ok(());
        }
        let file = Kept::new(self.table, memfd_create(c"procman-journal", MFdFlags::MFD_CLOEXEC)?, Role::Journal, 0);
        self.length = write_lines(&file, everything())?;
        self.length_when_rewritten = self.length;
        self.table.header.journal.store(file.as_fd().as_raw_fd(), SeqCst);
        self.file = Some(file);
        Ok(())
    }
}

fn write_lines<T: Serialize>(file: &Kept, entries: impl Iterator<Item = T>) -> io::Result<u64> {
    as_file(file.as_fd(), |file| {
        let mut writer = BufWriter::with_capacity(32 << 10, file);
        for entry in entries {
            serde_json::to_writer(&mut writer, &entry)?;
            writer.write_all(b"\n")?;
        }
        writer.stream_position()
    })
}
