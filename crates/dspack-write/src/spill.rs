//! Keeps the rows on disk, as a tape, until their types are known.

use crate::disk::{Appender, DiskFile};
use crate::{Origin, Place, Result};

const ORIGIN_SIZE: usize = 12;
/// A buffer is used again while it is at most this many times as large as a chunk.
const KEPT_CHUNKS: usize = 4;
const MOST_PREALLOCATION: u64 = 16 << 20;

pub(crate) struct Spill {
    appender: Appender,
    /// Kept only where a repeated key would have to be reported, or a part's first row.
    origins: Option<Appender>,
    pub(crate) chunks: Vec<Chunk>,
    /// How many of `chunks` may not grow any more.
    closed: usize,
    chunk_size: u64,
    /// Where the file's preallocated space ends.
    allocated: u64,
}

/// Whole rows that one job reads back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) first_row: u64,
    pub(crate) crc: u32,
}

impl Chunk {
    pub(crate) fn bytes(&self) -> usize {
        self.len as usize
    }

    /// `None` if it fails its checksum. So a bad disk cannot change a value unnoticed, and the code
    /// which walks the rows meets only what the writer made.
    pub(crate) fn read<'b>(
        &self,
        spill: &DiskFile,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Option<&'b [u8]>> {
        if buffer.len() < self.bytes() {
            buffer.resize(self.bytes(), 0);
        }
        let tape = &mut buffer[..self.bytes()];
        spill.read_at(self.offset, tape)?;
        Ok((crc32fast::hash(tape) == self.crc).then_some(tape))
    }
}

impl Spill {
    /// Goes on after `chunks`, which hold `rows` rows.
    pub(crate) fn new(
        file: &DiskFile,
        origins: Option<DiskFile>,
        chunks: Vec<Chunk>,
        rows: u64,
        chunk_size: usize,
    ) -> Result<Self> {
        let appender = Appender::after(file, chunks.last().map_or(0, |it| it.offset + it.len))?;
        let origins = origins.map(|file| Appender::after(&file, rows * ORIGIN_SIZE as u64));
        let (origins, chunk_size) = (origins.transpose()?, chunk_size as u64);
        Ok(Self { appender, origins, chunks, closed: 0, chunk_size, allocated: 0 })
    }

    pub(crate) fn file(&self) -> &DiskFile {
        self.appender.file()
    }

    pub(crate) fn origins(&self) -> Option<&DiskFile> {
        self.origins.as_ref().map(Appender::file)
    }

    /// Makes the next row begin a chunk, and gives that chunk's number.
    pub(crate) fn close_chunk(&mut self) -> usize {
        self.closed = self.chunks.len();
        self.closed
    }

    pub(crate) fn append(&mut self, first_row: u64, tape: &[u8], origins: &[Origin]) -> Result<()> {
        let len = tape.len() as u64;
        // Rows that are mostly payloads come in tiny pieces, and the list must stay short.
        match self.chunks[self.closed..].last_mut() {
            Some(last) if last.len + len <= self.chunk_size => {
                let mut crc = crc32fast::Hasher::new_with_initial(last.crc);
                crc.update(tape);
                (last.len, last.crc) = (last.len + len, crc.finalize());
            }
            _ => {
                let (offset, crc) = (self.appender.position(), crc32fast::hash(tape));
                self.chunks.push(Chunk { offset, len, first_row, crc });
            }
        }
        let start = self.len();
        if start + len > self.allocated {
            self.allocated = start + len + start.min(MOST_PREALLOCATION);
            self.file().preallocate(start..self.allocated);
        }
        self.appender.append(tape)?;
        if let Some(appender) = &mut self.origins {
            for origin in origins {
                let both = u128::from(origin.source) << 64 | u128::from(origin.position);
                appender.append(&both.to_le_bytes()[..ORIGIN_SIZE])?;
            }
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.appender.flush()?;
        self.origins.as_mut().map_or(Ok(()), Appender::flush)
    }

    /// Flushes, and gives back the space that was preallocated for further rows.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.flush()?;
        self.file().set_len(self.len())
    }

    pub(crate) fn len(&self) -> u64 {
        self.appender.position()
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = Result<Chunk>> + Send {
        self.chunks.iter().copied().map(Ok)
    }

    pub(crate) fn read<'b>(&self, chunk: Chunk, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        // One huge row must not leave its memory with the thread.
        if buffer.len() > KEPT_CHUNKS * chunk.bytes().max(self.chunk_size as usize) {
            *buffer = Vec::new();
        }
        chunk.read(self.file(), buffer)?.ok_or_else(|| self.file().changed())
    }

    pub(crate) fn place(&self, row: u64) -> Result<Place> {
        let mut bytes = [0; 16];
        if let Some(origins) = &self.origins {
            origins.file().read_at(row * ORIGIN_SIZE as u64, &mut bytes[..ORIGIN_SIZE])?;
        }
        let both = u128::from_le_bytes(bytes);
        Ok(Place { row, origin: Origin { source: (both >> 64) as u32, position: both as u64 } })
    }

    /// Gives the disk space back before the output is synced.
    pub(crate) fn discard_rows(&self) -> Result<()> {
        self.file().set_len(0)
    }
}
