//! Where decompressed chunks wait for the rows that need the rest of them.
//!
//! One row of a tiled array touches many chunks, each of which reaches over many rows. In the worst
//! case that is the whole array, so what does not fit in memory goes to a file without a name.

use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dspack_common::Result;

use crate::io::{Context, Scratch, lock};

/// A third of `--memory` is the source's, and its jobs need some of that.
const DEFAULT_BYTES: u64 = 32 << 20;

pub(super) struct ChunkCache {
    free_memory: AtomicU64,
    scratch: Scratch,
    /// The offsets of places in the file that can be used again, by their size.
    vacant: Mutex<HashMap<u64, Vec<u64>>>,
}

/// Gives its place back when it is dropped.
pub(super) struct Kept<'a> {
    cache: &'a ChunkCache,
    len: u64,
    place: Place,
}

enum Place {
    Memory(Vec<u8>),
    Disk(u64),
}

impl ChunkCache {
    pub fn new(context: &Context) -> Self {
        let memory = context.options.memory.map_or(DEFAULT_BYTES, |memory| memory / 6);
        Self { free_memory: memory.into(), scratch: context.scratch(), vacant: Mutex::default() }
    }

    pub fn keep(&self, bytes: Vec<u8>) -> Result<Kept<'_>> {
        let len = bytes.len() as u64;
        let taken = self.free_memory.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(len));
        if taken.is_ok() {
            return Ok(Kept { cache: self, len, place: Place::Memory(bytes) });
        }
        let vacant = lock(&self.vacant).get_mut(&len).and_then(Vec::pop);
        let offset = match vacant {
            Some(offset) => self.scratch.write_at(offset, &bytes).map(|()| offset)?,
            None => self.scratch.append(&bytes)?,
        };
        Ok(Kept { cache: self, len, place: Place::Disk(offset) })
    }
}

impl Kept<'_> {
    pub fn get<'s>(&'s self, range: Range<usize>, scratch: &'s mut Vec<u8>) -> Result<&'s [u8]> {
        match &self.place {
            Place::Memory(bytes) => Ok(&bytes[range]),
            Place::Disk(offset) => {
                scratch.resize(range.len(), 0);
                let start = offset + range.start as u64;
                self.cache.scratch.extent(start..offset + range.end as u64)?.read_exact(scratch)?;
                Ok(scratch)
            }
        }
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        match self.place {
            Place::Memory(_) => drop(self.cache.free_memory.fetch_add(self.len, Relaxed)),
            Place::Disk(offset) => {
                lock(&self.cache.vacant).entry(self.len).or_default().push(offset);
            }
        }
    }
}
