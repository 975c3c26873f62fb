//! The app that every manager runs in the benchmark.
//!
//! `child REPORTS INDEX` reports its start to the FIFO `REPORTS` and sleeps.
//! `child REPORTS INDEX GATE LINES LINES_PER_WRITE` also waits for a byte on the FIFO `GATE`, then
//! prints `LINES` lines. `child REPORTS INDEX PORT` answers HTTP, and reports its first request.
//! `harness/children.py` is the other end of all three.

use std::error::Error;
use std::ffi::{c_int, c_long};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::{env, process, thread};

const LINE_BYTES: usize = 100;
/// No manager's timestamp holds either of these, so they can be counted in any log format.
const FILLER: u8 = b'~';
const END_MARK: u8 = b'$';

#[derive(Clone, Copy)]
enum Event {
    Started = 0,
    BeganWriting = 1,
    FinishedWriting = 2,
    Asked = 3,
}

#[repr(C)]
#[derive(Default)]
struct Timespec {
    seconds: c_long,
    nanoseconds: c_long,
}

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
}

/// `Instant` hides its value, and the harness must compare this with its own clock.
fn monotonic_nanoseconds() -> u64 {
    const CLOCK_MONOTONIC: c_int = 1;
    let mut now = Timespec::default();
    assert_eq!(clock_gettime(CLOCK_MONOTONIC, &mut now), 0);
    now.seconds as u64 * 1_000_000_000 + now.nanoseconds as u64
}

struct Reporter {
    fifo: File,
    index: u64,
}

impl Reporter {
    /// One small write is atomic on a FIFO, so children never interleave.
    fn send(&mut self, event: Event, nanoseconds: u64) -> io::Result<()> {
        let fields = [event as u64, self.index, process::id().into(), nanoseconds];
        self.fifo.write_all(fields.map(u64::to_ne_bytes).as_flattened())
    }
}

fn print_lines(lines: usize, lines_per_write: usize) -> io::Result<()> {
    // `Stdout` would regroup the writes in its line buffer.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut line = [FILLER; LINE_BYTES];
    line[LINE_BYTES - 1] = b'\n';
    let mut batch = line.repeat(lines_per_write);
    let mut lines_left = lines;
    while lines_left > lines_per_write {
        output.write_all(&batch)?;
        lines_left -= lines_per_write;
    }
    let last_batch = &mut batch[..lines_left * LINE_BYTES];
    if let [.., before_newline, _] = last_batch {
        *before_newline = END_MARK;
    }
    output.write_all(last_batch)
}

fn serve(port: u16, reporter: &mut Reporter) -> io::Result<()> {
    let mut was_asked = false;
    for mut client in TcpListener::bind(("127.0.0.1", port))?.incoming().flatten() {
        if client.read(&mut [0; 1024]).is_ok_and(|length| length > 0) {
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\n\r\n");
            if !std::mem::replace(&mut was_asked, true) {
                reporter.send(Event::Asked, monotonic_nanoseconds())?;
            }
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let started = monotonic_nanoseconds();
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [reports, index, task @ ..] = arguments.as_slice() else {
        return Err("usage: child REPORTS INDEX [PORT | GATE LINES LINES_PER_WRITE]".into());
    };
    let fifo = File::options().write(true).open(reports)?;
    let mut reporter = Reporter { fifo, index: index.parse()? };
    reporter.send(Event::Started, started)?;

    if let [port] = task {
        serve(port.parse()?, &mut reporter)?;
    }
    if let [gate, lines, lines_per_write] = task {
        File::open(gate)?.read_exact(&mut [0])?;
        reporter.send(Event::BeganWriting, monotonic_nanoseconds())?;
        print_lines(lines.parse()?, lines_per_write.parse()?)?;
        reporter.send(Event::FinishedWriting, monotonic_nanoseconds())?;
    }
    loop {
        thread::park();
    }
}
