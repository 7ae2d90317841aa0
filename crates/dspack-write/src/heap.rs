//! Appends payloads to the output, and keeps the file's block checksums as it goes.

use dspack::format::{ALIGNMENT, Record};
use hashbrown::HashMap;

use crate::blocks::{self, BlockChecksums};
use crate::disk::{Appender, DiskFile, LARGE_WRITE};
use crate::ledger::Ledger;
use crate::writeback::Writeback;
use crate::{Error, Result};

/// A payload is shared with an equal one that lies at most this many payloads back.
const SHARING_WINDOW: u64 = 1 << 16;

pub(crate) struct Heap {
    appender: Appender,
    pub(crate) checksums: BlockChecksums,
    pub(crate) writeback: Writeback,
    pub(crate) payloads: u64,
    /// Kept only where the heap may be taken up again, or merged.
    pub(crate) ledger: Option<Ledger>,
    /// The offset and number of recent payloads, by identity, length and checksum.
    recent: HashMap<([u8; 16], u64, u32), (u64, u64)>,
    /// `payloads` at the start of the row. The window counts from here, so a refused row cannot move it.
    now: u64,
}

/// A state of the heap to go back to.
#[derive(Clone)]
pub(crate) struct Mark {
    position: u64,
    payloads: u64,
    checksums: Box<blocks::Mark>,
}

impl Heap {
    /// Goes on after the bytes that `checksums` cover.
    pub(crate) fn new(file: &DiskFile, checksums: BlockChecksums, payloads: u64) -> Self {
        Self {
            appender: Appender::new(file, checksums.position(), LARGE_WRITE),
            checksums,
            writeback: Writeback::new(file),
            payloads,
            ledger: None,
            recent: HashMap::new(),
            now: 0,
        }
    }

    pub(crate) fn file(&self) -> &DiskFile {
        self.appender.file()
    }

    pub(crate) fn position(&self) -> u64 {
        self.appender.position()
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.position() + bytes.len() as u64 > Record::MAX {
            return Err(Error::usage("one pack holds at most 256 TiB"));
        }
        self.checksums.update(bytes);
        self.writeback.wrote(bytes.len() as u64);
        self.appender.append(bytes)
    }

    pub(crate) fn align(&mut self) -> Result<()> {
        let padding = self.position().next_multiple_of(ALIGNMENT) - self.position();
        self.append(&[0; ALIGNMENT as usize][..padding as usize])
    }

    /// Writes out what is held back, and forgets what could be shared.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.recent = HashMap::new();
        self.flush()
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.ledger.as_mut().map_or(Ok(()), Ledger::flush)?;
        self.appender.flush()
    }

    /// Drops all from `position` on, of a heap that is finished.
    pub(crate) fn cut(&mut self, position: u64) -> Result<()> {
        self.checksums.cut(self.appender.file(), position)?;
        self.appender.rewind(position);
        self.ledger.as_mut().map_or(Ok(()), |ledger| ledger.cut(position))
    }

    /// Lets later payloads share the one of this number, which an earlier run wrote.
    pub(crate) fn know(&mut self, identity: u128, record: Record, number: u64) {
        if self.payloads <= number + SHARING_WINDOW {
            let key = (identity.to_le_bytes(), record.len, record.crc);
            self.recent.insert(key, (record.offset, number));
        }
    }

    /// To be called before the first payload of each row.
    pub(crate) fn begin_row(&mut self) {
        self.now = self.payloads;
        if self.recent.len() as u64 > SHARING_WINDOW * 3 / 2 {
            self.recent.retain(|_, &mut (_, number)| self.now <= number + SHARING_WINDOW);
        }
    }

    /// The offset of an equal payload. If there is none, `record` is counted as written.
    pub(crate) fn share(&mut self, identity: Option<u128>, record: Record) -> Option<u64> {
        if let Some(identity) = identity {
            let key = (identity.to_le_bytes(), record.len, record.crc);
            match self.recent.get(&key) {
                Some(&(offset, number)) if self.now <= number + SHARING_WINDOW => {
                    return Some(offset);
                }
                _ => self.recent.insert(key, (record.offset, self.payloads)),
            };
        }
        self.payloads += 1;
        None
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark {
            position: self.position(),
            payloads: self.payloads,
            checksums: Box::new(self.checksums.mark()),
        }
    }

    pub(crate) fn rewind(&mut self, mark: Mark) {
        if self.payloads != mark.payloads {
            self.recent.retain(|_, &mut (offset, _)| offset < mark.position);
        }
        self.appender.rewind(mark.position);
        self.payloads = mark.payloads;
        self.checksums.rewind(*mark.checksums);
    }
}
