//! An array that is stored as a grid of chunks, read in C order.
//!
//! Each element is read once, so a compressed chunk is decompressed by the first thread that needs
//! it, and kept until all of its elements have been taken.

mod overlap;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, TryLockError};

use dspack_common::{Error, Result};
use overlap::{Overlap, Region};

use super::chunk_cache::Kept;
use super::storage::{Fill, Storage};
use super::{Reading, of_one_row};
use crate::io::{COPY_AGAIN, Extent, lock, zeroed};

/// A read of fewer bytes is mostly the cost of its system call.
const SMALLEST_GOOD_READ: u64 = 4096;

/// Finds the chunks of one array.
pub(super) trait Chunks: Send + Sync {
    fn find(&self, position: &[u64]) -> Result<Chunk>;

    fn is_compressed(&self) -> bool {
        false
    }

    /// Fills `out` with a chunk that was found to be [`Chunk::Packed`].
    fn unpack(&self, _packed: &[u8], _skipped_filters: u32, _out: &mut [u8]) -> Result<()> {
        Ok(())
    }
}

pub(super) enum Chunk {
    Unwritten,
    Plain { offset: u64 },
    Packed { offset: u64, len: u64, skipped_filters: u32 },
}

pub(super) struct Grid<'a, C> {
    reading: &'a Reading<'a>,
    file: Extent,
    chunks: C,
    fill: Fill,
    shape: Vec<u64>,
    strides: Vec<u64>,
    chunk_shape: Vec<u64>,
    chunk_strides: Vec<u64>,
    /// The compressed chunks of which a part has been taken.
    begun: Mutex<HashMap<Vec<u64>, Arc<Mutex<Begun<'a>>>>>,
}

struct Begun<'a> {
    /// The cause of a fault is kept too, since each of the chunk's rows will meet it.
    content: Option<Result<Kept<'a>, String>>,
    elements_left: u64,
}

/// What one read needs for each of its chunks.
struct Work<'w> {
    wanted: Region<'w>,
    out: &'w mut [u8],
    overlap: Overlap,
    scratch: Vec<u8>,
}

fn strides(shape: &[u64], element: usize) -> Vec<u64> {
    let mut strides = vec![element as u64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

impl<'a, C: Chunks> Grid<'a, C> {
    /// The shapes have one rank, which is not 0, and a chunk has elements.
    pub fn new(
        reading: &'a Reading<'a>,
        file: Extent,
        chunks: C,
        fill: Fill,
        [shape, chunk_shape]: [Vec<u64>; 2],
        element: usize,
    ) -> Self {
        let (strides, chunk_strides) = (strides(&shape, element), strides(&chunk_shape, element));
        let begun = Mutex::default();
        Self { reading, file, chunks, fill, shape, strides, chunk_shape, chunk_strides, begun }
    }

    fn read_region(&self, wanted: Region, out: &mut [u8]) -> Result<()> {
        let spans: Vec<_> = (wanted.start.iter().zip(wanted.shape).zip(&self.chunk_shape))
            .map(|((start, len), chunk)| start / chunk..(start + len).div_ceil(*chunk))
            .collect();
        let mut position: Vec<_> = spans.iter().map(|span| span.start).collect();
        let mut work = Work { wanted, out, overlap: Overlap::default(), scratch: Vec::new() };
        // Passing over those that others are busy with spreads the decompression over the threads.
        let mut busy = Vec::new();
        loop {
            if !self.take(&position, &mut work, false)? {
                busy.push(position.clone());
            }
            let has_more = |&axis: &usize| position[axis] + 1 < spans[axis].end;
            let Some(axis) = (0..spans.len()).rev().find(has_more) else { break };
            position[axis] += 1;
            (axis + 1..spans.len()).for_each(|inner| position[inner] = spans[inner].start);
        }
        busy.iter().try_for_each(|position| self.take(position, &mut work, true).map(drop))
    }

    /// Copies what is wanted of one chunk. Gives false if it would have to wait and may not.
    fn take(&self, position: &[u64], work: &mut Work, may_wait: bool) -> Result<bool> {
        let Work { wanted, out, overlap, scratch } = work;
        overlap.find(wanted, position, &self.chunk_shape, &self.chunk_strides);
        match self.chunks.find(position)? {
            Chunk::Unwritten => {
                scratch.resize(overlap.run, 0);
                self.fill.read(0, scratch)?;
                overlap.repeat(scratch, out);
            }
            Chunk::Plain { offset } => {
                let start = offset.saturating_add(overlap.source.start as u64);
                match overlap.as_one_run(out) {
                    Some(run) => self.file.read(start, run)?,
                    None => {
                        // Checked before a size that the file claims is allocated.
                        let part = self.file.part(start, overlap.source.len() as u64)?;
                        scratch.resize(overlap.source.len(), 0);
                        part.read(0, scratch)?;
                        overlap.copy(scratch, out);
                    }
                }
            }
            Chunk::Packed { offset, len, skipped_filters } => {
                let unpack = |out: &mut [u8]| {
                    self.reading.context.options.progress.check()?;
                    self.chunks.unpack(&self.file.bytes_at(offset, len)?, skipped_filters, out)
                };
                return self.take_packed(position, work, may_wait, unpack);
            }
        }
        Ok(true)
    }

    fn take_packed(
        &self,
        position: &[u64],
        Work { out, overlap, scratch, .. }: &mut Work,
        may_wait: bool,
        unpack: impl Fn(&mut [u8]) -> Result<()>,
    ) -> Result<bool> {
        let chunk_bytes = self.chunk_strides[0] * self.chunk_shape[0];
        if let Some(run) = overlap.as_one_run(out).filter(|run| run.len() as u64 == chunk_bytes) {
            return unpack(run).map(|()| true);
        }
        let unpacked = || zeroed(chunk_bytes).and_then(|mut all| unpack(&mut all).map(|()| all));
        let elements = (position.iter().zip(&self.chunk_shape).zip(&self.shape))
            .map(|((step, &chunk), len)| chunk.min(len - step * chunk))
            .product();
        if overlap.elements == elements {
            overlap.copy(&unpacked()?[overlap.source.clone()], out);
            return Ok(true);
        }

        let new = || Arc::new(Mutex::new(Begun { content: None, elements_left: elements }));
        let shared = Arc::clone(lock(&self.begun).entry(position.to_vec()).or_insert_with(new));
        let mut begun = match shared.try_lock() {
            Ok(begun) => begun,
            Err(TryLockError::WouldBlock) if !may_wait => return Ok(false),
            Err(TryLockError::WouldBlock) => lock(&shared),
            Err(TryLockError::Poisoned(begun)) => begun.into_inner(),
        };
        let content = match begun.content.take() {
            Some(content) => content,
            None => match unpacked() {
                Ok(bytes) => Ok(self.reading.cache.keep(bytes)?),
                Err(error) if error.hint() == Some(COPY_AGAIN) => Err(error.to_string()),
                Err(error) => return Err(error),
            },
        };
        match begun.content.insert(content) {
            Ok(kept) => overlap.copy(kept.get(overlap.source.clone(), scratch)?, out),
            Err(cause) => return Err(Error::data(cause).with_hint(COPY_AGAIN)),
        }
        begun.elements_left = begun.elements_left.saturating_sub(overlap.elements);
        if begun.elements_left == 0 {
            lock(&self.begun).remove(position);
        }
        Ok(true)
    }
}

impl<C: Chunks> Storage for Grid<'_, C> {
    /// Cuts the range into boxes, each as large as its start allows.
    fn read(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        let fits = |offset: u64, left: usize| {
            self.strides.iter().position(|&it| offset.is_multiple_of(it) && it <= left as u64)
        };
        while !out.is_empty()
            && let Some(axis) = fits(offset, out.len())
        {
            let start: Vec<_> =
                self.strides.iter().zip(&self.shape).map(|(it, len)| offset / it % len).collect();
            let mut shape = self.shape.clone();
            shape[..axis].fill(1);
            shape[axis] = (shape[axis] - start[axis]).min(out.len() as u64 / self.strides[axis]);
            let (part, rest) = out.split_at_mut((shape[axis] * self.strides[axis]) as usize);
            let wanted = Region { start: &start, shape: &shape, strides: &self.strides };
            self.read_region(wanted, part).map_err(of_one_row)?;
            (offset, out) = (offset + part.len() as u64, rest);
        }
        Ok(())
    }

    fn grain(&self) -> u64 {
        match self.chunks.is_compressed() {
            true => self.chunk_shape[0],
            false => self.chunk_shape[0].min(SMALLEST_GOOD_READ.div_ceil(self.chunk_strides[0])),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::io::Context;
    use crate::options::Options;

    /// Ten by ten bytes that count up, in chunks of four by three whose stored form is their number.
    struct Counting(AtomicUsize);

    impl Chunks for &Counting {
        fn find(&self, position: &[u64]) -> Result<Chunk> {
            Ok(Chunk::Packed { offset: position[0] * 4 + position[1], len: 1, skipped_filters: 0 })
        }

        fn unpack(&self, packed: &[u8], _: u32, out: &mut [u8]) -> Result<()> {
            self.0.fetch_add(1, Relaxed);
            let first = packed[0] / 4 * 40 + packed[0] % 4 * 3;
            (0..).zip(out).for_each(|(at, byte)| *byte = first + at / 3 * 10 + at % 3);
            Ok(())
        }
    }

    #[test]
    fn each_chunk_is_unpacked_once_and_then_dropped() {
        for (memory, piece) in [(None, 1), (None, 7), (Some(0), 30), (Some(100), 13), (None, 100)] {
            let context = Context::new(Options { memory, ..Options::default() }, Vec::new(), None);
            let (reading, chunks) = (Reading::new(&context), Counting(0.into()));
            let file = context.scratch().keep(&mut &Vec::from_iter(0..12)[..]).unwrap();
            let shapes = [vec![10, 10], vec![4, 3]];
            let grid = &Grid::new(&reading, file, &chunks, Fill(Vec::new()), shapes, 1);
            let mut all = [0; 100];
            std::thread::scope(|scope| {
                for (number, out) in all.chunks_mut(piece).enumerate() {
                    scope.spawn(move || grid.read((number * piece) as u64, out).unwrap());
                }
            });
            assert!(all.into_iter().eq(0..100));
            assert_eq!((chunks.0.load(Relaxed), lock(&grid.begun).len()), (12, 0));
        }
    }
}
