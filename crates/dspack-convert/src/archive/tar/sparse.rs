//! Files whose runs of zeros are not stored.

use std::io::{self, Read};
use std::ops::Range;

/// The most offsets and lengths that one sparse file's map may hold.
const MAX_NUMBERS: usize = 2 << 20;

pub(crate) struct Sparse {
    pub size: u64,
    /// The parts that are stored, in order.
    runs: Vec<Range<u64>>,
}

/// `None` if the map is too long.
pub(super) fn push(map: &mut Vec<u64>, number: u64) -> Option<()> {
    (map.len() < MAX_NUMBERS).then(|| map.push(number))
}

impl Sparse {
    /// `None` unless the runs are in order, lie within `size`, and add up to `stored`.
    pub(super) fn new(map: &[u64], size: u64, stored: u64) -> Option<Self> {
        let (pairs, []) = map.as_chunks() else { return None };
        let (mut runs, mut end, mut total) = (Vec::new(), 0, 0);
        for &[offset, len] in pairs.iter().filter(|[_, len]| *len > 0) {
            end = offset.checked_add(len).filter(|_| offset >= end)?;
            total += len;
            runs.push(offset..end);
        }
        (end <= size && total == stored).then_some(Self { size, runs })
    }

    /// The memory that it takes.
    pub(super) fn held(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    /// The whole file, given its stored runs.
    pub(super) fn fill<R: Read>(&self, stored: R) -> Filled<'_, R> {
        Filled { stored, runs: &self.runs, position: 0, size: self.size }
    }
}

pub(super) struct Filled<'a, R> {
    stored: R,
    runs: &'a [Range<u64>],
    position: u64,
    size: u64,
}

impl<R: Read> Read for Filled<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let run = self.runs.first().cloned().unwrap_or(self.size..self.size);
        let is_hole = self.position < run.start;
        let left = (if is_hole { run.start } else { run.end }) - self.position;
        let len = left.min(buffer.len() as u64) as usize;
        match is_hole {
            true => buffer[..len].fill(0),
            false => self.stored.read_exact(&mut buffer[..len])?,
        }
        self.position += len as u64;
        if self.position == run.end {
            self.runs = self.runs.get(1..).unwrap_or_default();
        }
        Ok(len)
    }
}
