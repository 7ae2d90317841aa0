//! A window that slides over a text and knows its line and column.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dspack_common::{Error, Result};

use super::decode;
use crate::io::{Counted, Limits, Reader};
use crate::options::Encoding;

const MIN_READ_BYTES: usize = 64 << 10;
/// Doubling beyond this would ask for twice the memory that the longest row may take.
const MAX_GROWTH_BYTES: usize = 32 << 20;

/// A place in a text. Both count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Position {
    pub line: u64,
    pub column: u64,
}

impl Position {
    pub fn after(self, text: &[u8], line_end: u8) -> Self {
        let characters = |text: &[u8]| text.iter().filter(|&&c| c & 0xc0 != 0x80).count() as u64;
        match memchr::memrchr(line_end, text) {
            Some(last) => Self {
                line: self.line + memchr::memchr_iter(line_end, text).count() as u64,
                column: 1 + characters(&text[last + 1..]),
            },
            None => Self { line: self.line, column: self.column + characters(text) },
        }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// A piece of the text.
pub(crate) struct Chunk {
    pub text: Vec<u8>,
    pub start: Position,
    /// About how many bytes of the file, which may be compressed, it stands for.
    pub share: u64,
}

impl Chunk {
    pub fn position(&self, offset: usize) -> Position {
        self.start.after(&self.text[..offset.min(self.text.len())], b'\n')
    }

    /// Locates an error from parsing this chunk, which is not a row that could be skipped.
    pub fn fatal(&self, error: Error) -> Error {
        let position = self.position(error.offset().unwrap_or(0));
        error.at(position).ending_the_input()
    }
}

pub(crate) struct Buffer<'a> {
    reader: Reader<'a>,
    bytes: Vec<u8>,
    /// Where in `bytes` the window starts.
    start: usize,
    at_end: bool,
    position: Position,
    pub line_end: u8,
    pub limits: Limits,
    /// Bytes of the file that were read, and those that chunks have accounted for.
    file_read: Arc<AtomicU64>,
    file_shared: u64,
}

impl<'a> Buffer<'a> {
    #[cfg(test)]
    pub fn decoding(file: Reader<'a>) -> io::Result<Self> {
        Self::decoding_as(file, None, Limits::default())
    }

    /// The text of a file that may be compressed, or in UTF-16.
    pub fn decoding_as(
        file: Reader<'a>,
        encoding: Option<Encoding>,
        limits: Limits,
    ) -> io::Result<Self> {
        let file_read = Arc::<AtomicU64>::default();
        let reader = decode(Box::new(Counted(file, file_read.clone())), encoding, limits)?;
        Ok(Self::new(reader, file_read, 1, limits))
    }

    /// A piece of plain text, whose first line gets this number.
    pub fn from_line(text: Reader<'a>, line: u64, limits: Limits) -> Self {
        let file_read = Arc::<AtomicU64>::default();
        Self::new(Box::new(Counted(text, file_read.clone())), file_read, line, limits)
    }

    fn new(reader: Reader<'a>, file_read: Arc<AtomicU64>, line: u64, limits: Limits) -> Self {
        Self {
            reader,
            bytes: Vec::new(),
            start: 0,
            at_end: false,
            position: Position { line, column: 1 },
            line_end: b'\n',
            limits,
            file_read,
            file_shared: 0,
        }
    }

    /// What has been read and not yet taken.
    pub fn window(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Whether the window reaches to the end of the text.
    pub fn at_end(&self) -> bool {
        self.at_end
    }

    /// The place that is `offset` bytes into the window.
    pub fn position(&self, offset: usize) -> Position {
        let window = self.window();
        self.position.after(&window[..offset.min(window.len())], self.line_end)
    }

    /// Grows the window to at least `len` bytes, or to the end of the text.
    pub fn fill(&mut self, len: usize) -> Result<()> {
        let missing = len.saturating_sub(self.window().len());
        if missing == 0 || self.at_end {
            return Ok(());
        }
        self.bytes.drain(..std::mem::take(&mut self.start));
        let wanted = missing + MIN_READ_BYTES;
        let read = self.reserve(wanted);
        match read
            .and_then(|()| self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.bytes))
        {
            Ok(read) => self.at_end = read < wanted,
            Err(error) => {
                let line = self.position(usize::MAX).line;
                return Err(Error::from(error).at(format!("near line {line}")));
            }
        }
        Ok(())
    }

    fn reserve(&mut self, wanted: usize) -> io::Result<()> {
        let held = self.bytes.len();
        if self.bytes.capacity() - held >= wanted {
            return Ok(());
        }
        self.bytes.try_reserve_exact(wanted.max(held.min(MAX_GROWTH_BYTES))).map_err(|_| {
            let cause = format!("there is no memory for a row of over {held} bytes");
            Error::from(io::Error::new(io::ErrorKind::OutOfMemory, cause))
                .with_hint("check the format, or allow the command more memory")
                .into()
        })
    }

    /// Reads some more, unless the text has ended.
    pub fn grow(&mut self) -> Result<()> {
        self.fill(self.window().len() + 1)
    }

    pub fn skip(&mut self, len: usize) {
        self.position = self.position(len);
        self.start += len;
    }

    /// Cuts the first `len` bytes off the window.
    pub fn take(&mut self, len: usize) -> Chunk {
        let (start, window_len) = (self.position, self.window().len());
        let unshared = self.file_read.load(Relaxed) - self.file_shared;
        let share = (u128::from(unshared) * len as u128 / window_len.max(1) as u128) as u64;
        self.file_shared += share;
        self.position = self.position(len);
        // Copy the smaller part.
        let text = if self.start == 0 && len > window_len / 2 {
            let rest = self.bytes.split_off(len);
            std::mem::replace(&mut self.bytes, rest)
        } else {
            self.start += len;
            self.bytes[self.start - len..self.start].to_vec()
        };
        Chunk { text, start, share }
    }
}
