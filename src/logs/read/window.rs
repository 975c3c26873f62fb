//! Lines of one file at any offset, through a small buffer.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const MARK: u64 = 128;

#[derive(Clone, Copy)]
pub struct Sizes {
    /// How much to read at a time.
    pub chunk: usize,
    /// A longer line comes in pieces.
    pub longest_line: usize,
}

pub struct Window {
    file: File,
    sizes: Sizes,
    start: u64,
    bytes: Vec<u8>,
}

/// Where a line lies, with its newline.
pub struct Span {
    pub range: Range<u64>,
    /// More may yet be added to it.
    pub is_open: bool,
}

impl Window {
    pub fn new(file: File, sizes: Sizes) -> Self {
        Self { file, sizes, start: 0, bytes: Vec::new() }
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    /// Of the line that was found last, without its newline.
    pub fn text(&self, range: &Range<u64>) -> &[u8] {
        let line = &self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize];
        line.trim_suffix(b"\n")
    }

    /// What is buffered from `offset` on.
    pub fn ahead(&self, offset: u64) -> &[u8] {
        offset.checked_sub(self.start).and_then(|skip| self.bytes.get(skip as usize..)).unwrap_or_default()
    }

    /// The next line, if it needs no reading.
    pub fn buffered_line_at(&self, offset: u64) -> Option<Span> {
        let ahead = self.ahead(offset);
        let longest = ahead.get(..=self.sizes.longest_line);
        let length = memchr::memchr(b'\n', longest.unwrap_or(ahead)).map(|newline| newline + 1);
        let length = length.or(longest.map(|_| self.sizes.longest_line))?;
        Some(Span { range: offset..offset + length as u64, is_open: false })
    }

    pub fn line_at(&mut self, offset: u64) -> io::Result<Option<Span>> {
        let mut length = self.sizes.chunk;
        let mut is_at_end = false;
        loop {
            let span = self.buffered_line_at(offset);
            if span.is_some() || is_at_end {
                let range = offset..offset + self.ahead(offset).len() as u64;
                return Ok(span.or((!range.is_empty()).then_some(Span { range, is_open: true })));
            }
            self.load(offset, length)?;
            is_at_end = self.bytes.len() < length;
            length = self.grown(length);
        }
    }

    /// `None` at the start of the file, or if it has shrunk.
    pub fn line_before(&mut self, end: u64) -> io::Result<Option<Range<u64>>> {
        let mut length = self.sizes.chunk;
        let mut is_fresh = false;
        loop {
            if end > self.start && !self.ahead(end - 1).is_empty() {
                let floor = end.saturating_sub(self.sizes.longest_line as u64 + 1);
                let from = floor.max(self.start);
                let newline = memchr::memrchr(b'\n', &self.ahead(from)[..(end - 1 - from) as usize]);
                if let Some(start) = newline.map(|at| from + at as u64 + 1).or((from == floor).then_some(floor)) {
                    return Ok(Some(start..end));
                }
            } else if is_fresh {
                return Ok(None);
            }
            let start = end.saturating_sub(length as u64);
            self.load(start, (end - start) as usize)?;
            (length, is_fresh) = (self.grown(length), true);
        }
    }

    /// The bytes that end at `offset`, straight from the file. They change if it is truncated, even if it grows back.
    pub fn mark(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut mark = vec![0; offset.min(MARK) as usize];
        let length = self.file.read_at(&mut mark, offset.saturating_sub(MARK))?;
        mark.truncate(length);
        Ok(mark)
    }

    /// Frees what a long line took.
    pub fn shrink(&mut self) {
        if self.bytes.capacity() > self.sizes.chunk {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.bytes = Vec::new();
    }

    fn grown(&self, length: usize) -> usize {
        (length * 4).min(self.sizes.longest_line + 1)
    }

    fn load(&mut self, start: u64, length: usize) -> io::Result<()> {
        self.start = start;
        let length = length.min(self.metadata()?.len().saturating_sub(start) as usize);
        self.bytes.reserve_exact(length.saturating_sub(self.bytes.len()));
        self.bytes.resize(length, 0);
        let length = self.file.read_at(&mut self.bytes, start)?;
        self.bytes.truncate(length);
        Ok(())
    }
}
