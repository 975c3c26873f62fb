//! The three formats of a log.

use crate::plan::LogFormat;
use std::io::{IsTerminal, Write};
use std::time::SystemTime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

pub fn colour_is_wanted(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Who wrote a line, and when. An app's name needs no escaping in any format.
pub struct Origin<'a> {
    pub app: &'a str,
    pub index: u32,
    pub stream: Stream,
    pub time: SystemTime,
    /// Picks the label's colour, on a terminal.
    pub tint: Option<usize>,
}

/// Turns text into lines of one format. In all but raw, an unfinished line becomes a line of its own.
pub struct Formatter {
    format: LogFormat,
    prefix: Vec<u8>,
}

impl Formatter {
    pub fn new(format: LogFormat, Origin { app, index, stream, time, tint }: Origin) -> Self {
        const TINTS: [u8; 10] = [36, 32, 35, 33, 34, 96, 92, 95, 93, 94];
        let (time, stream) = (humantime::format_rfc3339_millis(time), stream.name());
        let prefix = match (format, tint) {
            (LogFormat::Raw, _) => String::new(),
            (LogFormat::Time, None) => format!("{time} {app}.{index} {stream} | "),
            (LogFormat::Time, Some(tint)) => {
                let tint = TINTS[tint % TINTS.len()];
                format!("\x1b[0;2m{time}\x1b[0;{tint}m {app}.{index} {stream} |\x1b[0m ")
            }
            (LogFormat::Json, _) => {
                format!(r#"{{"time":"{time}","app":"{app}","instance":{index},"stream":"{stream}","message":"#)
            }
        };
        Self { format, prefix: prefix.into() }
    }

    /// Passes the result to `write` in batches of whole lines, so that `buffer` stays small however short the lines.
    pub fn run(&self, text: &[u8], buffer: &mut Vec<u8>, mut write: impl FnMut(&[u8])) {
        const BATCH: usize = 192 << 10;
        if self.format == LogFormat::Raw {
            return write(text);
        }
        buffer.clear();
        let unfinished = (!text.ends_with(b"\n")).then_some(text.len());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text).chain(unfinished) {
            self.push_line(&text[start..end], end == text.len(), buffer);
            start = end + 1;
            if buffer.len() >= BATCH || start >= text.len() {
                write(buffer);
                buffer.clear();
            }
        }
    }

    fn push_line(&self, line: &[u8], is_partial: bool, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(&self.prefix);
        if self.format == LogFormat::Json {
            let message = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
            serde_json::to_writer(&mut *buffer, &message).expect("a vector takes any string");
            buffer.write_all(if is_partial { br#","partial":true}"# } else { b"}" }).expect("a vector takes any bytes");
        } else {
            buffer.extend_from_slice(line);
        }
        buffer.push(b'\n');
    }
}
