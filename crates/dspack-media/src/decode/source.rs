//! Reading only the parts of a file that are needed.

use std::io;
use std::ops::Range;

use super::{Error, Result, scratch};

/// Reads are aligned to this, since a pack checks its payloads in blocks of this size.
pub(super) const BLOCK: usize = 1 << 16;

/// Where the bytes of an audio file are.
///
/// The decoder does the buffering, and asks for ranges that are aligned to 64 KiB.
pub trait Source {
    /// The length of the file in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset` on. The range lies within the file.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The whole file, if it is in memory and so needs no copy.
    fn as_slice(&self) -> Option<&[u8]> {
        None
    }
}

impl Source for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut rest = usize::try_from(offset).ok().and_then(|at| self.get(at..)).unwrap_or(&[]);
        io::Read::read_exact(&mut rest, buffer)
    }

    fn as_slice(&self) -> Option<&[u8]> {
        Some(self)
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (&self[..]).read_at(offset, buffer)
    }

    fn as_slice(&self) -> Option<&[u8]> {
        Some(self)
    }
}

/// Lends the bytes of a part of a source, with offsets that count from the start of that part.
pub(super) struct Reader<'a> {
    source: &'a dyn Source,
    whole: Option<&'a [u8]>,
    part: Range<u64>,
    buffer: &'a mut Vec<u8>,
    /// The range of the source that the buffer starts with.
    held: Range<u64>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: &'a dyn Source, buffer: &'a mut Vec<u8>) -> Self {
        let whole = source.as_slice();
        let size = whole.map_or_else(|| source.size(), |bytes| bytes.len() as u64);
        Self { source, whole, part: 0..size, buffer, held: 0..0 }
    }

    pub(super) fn size(&self) -> u64 {
        self.part.end - self.part.start
    }

    pub(super) fn is_in_memory(&self) -> bool {
        self.whole.is_some()
    }

    /// Leaves out what lies outside `range`.
    pub(super) fn narrow(&mut self, range: Range<u64>) {
        self.part = self.locate(range.start)..self.locate(range.end);
    }

    fn locate(&self, offset: u64) -> u64 {
        self.part.start.saturating_add(offset).min(self.part.end)
    }

    /// The `len` bytes at `offset`, or as many as there are.
    pub(super) fn get(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let (start, end) = (self.locate(offset), self.locate(offset.saturating_add(len as u64)));
        if let Some(whole) = self.whole {
            return Ok(&whole[start as usize..end as usize]);
        }
        if start == end {
            return Ok(&[]);
        }
        if start < self.held.start || end > self.held.end {
            self.load(start..end)?;
        }
        Ok(&self.buffer[(start - self.held.start) as usize..(end - self.held.start) as usize])
    }

    /// The bytes from `offset` to the end of its block, which never cost a second read.
    pub(super) fn rest_of_block(&mut self, offset: u64) -> Result<&[u8]> {
        self.get(offset, BLOCK - (self.locate(offset) % BLOCK as u64) as usize)
    }

    fn load(&mut self, wanted: Range<u64>) -> Result<()> {
        let start = wanted.start - wanted.start % BLOCK as u64;
        let end = wanted.end.next_multiple_of(BLOCK as u64).min(self.source.size());
        let old = std::mem::replace(&mut self.held, 0..0);
        let mut kept = 0;
        if old.contains(&start) {
            let overlap = (start - old.start) as usize..(old.end - old.start) as usize;
            kept = overlap.len();
            self.buffer.copy_within(overlap, 0);
        }
        let fresh = &mut scratch(self.buffer, (end - start) as usize)?[kept..];
        self.source.read_at(start + kept as u64, fresh).map_err(Error::read)?;
        self.held = start..end;
        Ok(())
    }
}
