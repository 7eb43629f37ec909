//! A file that passes by once, page by page, while chosen parts of it are copied aside.

use std::{
    io::{self, BufRead, Read},
    ops::Range,
};

use object::ReadRef;

use crate::digest::Hasher;

pub(super) const PAGE_BYTES: usize = 4096;
const BUFFER_BYTES: usize = 64 * PAGE_BYTES;

/// The buffer always begins at a page, and holds whole pages until the file ends.
pub(super) struct Pages<R> {
    file: R,
    buffer: Vec<u8>,
    /// The offset of the buffer in the file, and of the next byte in the buffer.
    start: u64,
    next: usize,
    hasher: Option<Hasher>,
    excerpts: Excerpts,
    /// The stream's own failure, which a parser would take for damage to the file.
    failure: Option<io::Error>,
}

/// The parts of a file that were copied aside, each with the range that was asked for.
#[derive(Default)]
pub(super) struct Excerpts {
    file_size: u64,
    parts: Vec<(Range<u64>, Vec<u8>)>,
}

impl<R: Read> Pages<R> {
    pub fn new(file: R, size: u64, hasher: Option<Hasher>) -> Self {
        let capacity = usize::try_from(size).unwrap_or(usize::MAX);
        Self {
            file,
            buffer: Vec::with_capacity(capacity.min(BUFFER_BYTES)),
            start: 0,
            next: 0,
            hasher,
            excerpts: Excerpts {
                file_size: size,
                parts: Vec::new(),
            },
            failure: None,
        }
    }

    /// No range may begin before the present buffer.
    pub fn copy_aside(&mut self, ranges: Vec<Range<u64>>) {
        let empty = |range| (range, Vec::new());
        self.excerpts.parts = ranges.into_iter().map(empty).collect();
        self.excerpts.copy_from(self.start, &self.buffer);
    }

    /// What is buffered from here on. It is empty at the end of the file, and after a failure.
    pub fn ahead(&mut self) -> &[u8] {
        if self.next == self.buffer.len() && self.failure.is_none() {
            self.start += self.buffer.len() as u64;
            self.next = 0;
            self.buffer.clear();
            let mut part = self.file.by_ref().take(BUFFER_BYTES as u64);
            self.failure = part.read_to_end(&mut self.buffer).err();
            if let Some(hasher) = &mut self.hasher {
                hasher.update(&self.buffer);
            }
            self.excerpts.copy_from(self.start, &self.buffer);
        }
        &self.buffer[self.next..]
    }

    pub fn skip_page(&mut self) {
        self.consume(PAGE_BYTES);
    }

    /// Moves on to the start of a page, unless it is at one.
    pub fn align(&mut self) {
        self.consume(self.next.next_multiple_of(PAGE_BYTES) - self.next);
    }

    pub fn finish(self) -> io::Result<(Excerpts, Option<Hasher>)> {
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok((self.excerpts, self.hasher)),
        }
    }
}

impl<R: Read> BufRead for Pages<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.ahead())
    }

    fn consume(&mut self, count: usize) {
        self.next = self.buffer.len().min(self.next + count);
    }
}

impl<R: Read> Read for Pages<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = Read::read(&mut self.ahead(), buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Excerpts {
    fn copy_from(&mut self, start: u64, buffer: &[u8]) {
        let index = |offset: u64| {
            let index = usize::try_from(offset.saturating_sub(start));
            index.unwrap_or(usize::MAX).min(buffer.len())
        };
        for (range, bytes) in &mut self.parts {
            bytes.extend_from_slice(&buffer[index(range.start)..index(range.end)]);
        }
    }

    /// The longest run of kept bytes from `offset` on.
    fn after(&self, offset: u64) -> Result<&[u8], ()> {
        let runs = self.parts.iter().filter_map(|(range, bytes)| {
            bytes.get(usize::try_from(offset.checked_sub(range.start)?).ok()?..)
        });
        runs.max_by_key(|run| run.len()).ok_or(())
    }
}

impl<'a> ReadRef<'a> for &'a Excerpts {
    fn len(self) -> Result<u64, ()> {
        Ok(self.file_size)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.after(offset)?.read_bytes_at(0, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let run = self.after(range.start)?;
        let length = range.end.saturating_sub(range.start).min(run.len() as u64);
        run.read_bytes_at_until(0..length, delimiter)
    }
}
