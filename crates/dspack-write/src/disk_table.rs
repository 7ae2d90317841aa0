//! A hash table for more values than fit in memory.
//!
//! Its buckets are in memory, and each leads to a chain of records in a file, the latest first.

use std::fs::File;
use std::path::Path;

use dspack::format::Cursor;

use crate::Result;
use crate::disk::DiskFile;

/// How much of the latest records is held in memory.
const HELD_BYTES: usize = 1 << 20;
/// A record starts with its hash, the place of the record before it, and the length of its value.
const HEAD_BYTES: usize = 32;
/// Most records are shorter than this, and so take one system call.
const FIRST_READ_BYTES: usize = 512;

/// Maps 128-bit hashes to bytes. A hash may have any number of values.
pub struct DiskTable {
    /// Without one, all is forgotten whenever the memory is full.
    file: Option<DiskFile>,
    /// The place of each bucket's latest record: its offset plus 1, or 0. Empty until it is needed.
    buckets: Vec<u64>,
    bucket_count: usize,
    /// How many bytes are in the file. `held` follows them.
    spilled: u64,
    held: Vec<u8>,
}

impl DiskTable {
    /// `file` is empty, and its errors name `shown`. Each bucket takes 8 bytes of memory.
    pub fn new(file: File, shown: &Path, buckets: usize) -> Self {
        Self::in_file(Some(DiskFile::new(file, shown)), buckets)
    }

    pub(crate) fn in_file(file: Option<DiskFile>, bucket_count: usize) -> Self {
        Self { file, buckets: Vec::new(), bucket_count, spilled: 0, held: Vec::new() }
    }

    /// Adds the value that `parts` make together.
    pub fn insert(&mut self, hash: u128, parts: &[&[u8]]) -> Result<()> {
        if self.held.len() >= HELD_BYTES {
            match &self.file {
                Some(file) => file.write_at(self.spilled, &self.held)?,
                None => self.buckets = Vec::new(),
            }
            self.spilled += self.held.len() as u64;
            self.held.clear();
        }
        if self.buckets.is_empty() {
            self.buckets = vec![0; self.bucket_count];
        }
        let place = self.spilled + self.held.len() as u64 + 1;
        let before = std::mem::replace(&mut self.buckets[hash as usize % self.bucket_count], place);
        let len: usize = parts.iter().map(|part| part.len()).sum();
        self.held.extend(hash.to_le_bytes());
        self.held.extend([before, len as u64].map(u64::to_le_bytes).as_flattened());
        parts.iter().for_each(|part| self.held.extend_from_slice(part));
        Ok(())
    }

    /// The values of a hash, the latest first.
    pub fn find(&self, hash: u128) -> impl Iterator<Item = Result<Vec<u8>>> {
        let mut place = self.buckets.get(hash as usize % self.bucket_count).copied().unwrap_or(0);
        std::iter::from_fn(move || self.follow(hash, &mut place).transpose())
    }

    /// Goes along a chain from `place` to the next value of `hash`.
    fn follow(&self, hash: u128, place: &mut u64) -> Result<Option<Vec<u8>>> {
        let mut buffer = [0; FIRST_READ_BYTES];
        while let Some(offset) = std::mem::take(place).checked_sub(1) {
            let mut record = match (&self.file, offset.checked_sub(self.spilled)) {
                (Some(file), None) => {
                    let len = (self.spilled - offset).min(FIRST_READ_BYTES as u64) as usize;
                    file.read_at(offset, &mut buffer[..len])?;
                    Cursor(&buffer[..len])
                }
                (_, start) => Cursor(&self.held[start.unwrap_or(0) as usize..]),
            };
            let found = u128::from_le_bytes(record.array().unwrap_or_default());
            // Records only lead backwards, so even a damaged file gives no endless chain.
            *place = record.u64().filter(|&before| before <= offset).unwrap_or(0);
            let len = record.u64().unwrap_or(0) as usize;
            if found != hash {
                continue;
            }
            let mut value = record.0[..len.min(record.0.len())].to_vec();
            if let Some(file) = self.file.as_ref().filter(|_| value.len() < len) {
                value.resize(len, 0);
                file.read_at(offset + HEAD_BYTES as u64, &mut value)?;
            }
            return Ok(Some(value));
        }
        Ok(None)
    }
}
