//! Writes a primary table's `hashes`: one sorted element per key, each near where its hash says.

use dspack::format::KeyHasher;
use dspack::{BufferRole, Key};

use super::Runs;
use crate::assemble::plan::{Buffer, Source};
use crate::disk::{Appender, DiskFile, LARGE_WRITE};
use crate::{Progress, Result};

/// Fewer keys are in the cache anyway.
const LEAST_KEYS: u64 = 64;
/// More rows would leave too few bits for the hash.
const MOST_ROWS: u64 = u32::MAX as u64;

/// With a fifth left empty, an element lies two places from its home on average.
pub(super) fn buffer(keys: u64, rows: u64) -> Option<Buffer> {
    (keys >= LEAST_KEYS && rows <= MOST_ROWS)
        .then(|| Buffer::new(BufferRole::Hashes, 8, keys + keys / 4, Source::Values))
}

/// One thread's elements.
pub(crate) struct HashSorter<'a> {
    runs: &'a Runs,
    hasher: KeyHasher,
    elements: Vec<u64>,
    capacity: usize,
}

impl<'a> HashSorter<'a> {
    pub(super) fn new(runs: &'a Runs, rows: u64, memory: usize) -> Self {
        Self { runs, hasher: KeyHasher::new(rows), elements: Vec::new(), capacity: memory / 8 }
    }

    #[inline]
    pub(super) fn push(&mut self, key: Key<'_>, row: u64) -> Result<()> {
        self.elements.push(self.hasher.element(key, row));
        if self.elements.len() >= self.capacity { self.spill() } else { Ok(()) }
    }

    /// A run sorts by key, then by row. So an element goes as the row of an empty key.
    pub(super) fn spill(&mut self) -> Result<()> {
        self.elements.sort_unstable();
        self.runs.write(self.elements.drain(..).map(|element| (&[][..], element)), 0)
    }
}

/// Merges `keys` elements into `buffer`. A gap is filled with the element after it.
pub(super) fn write(
    runs: Runs,
    (keys, rows): (u64, u64),
    buffer: &Buffer,
    file: &DiskFile,
    (memory, progress): (usize, &Progress),
) -> Result<()> {
    let (hasher, len) = (KeyHasher::new(rows), buffer.len / 8);
    let mut output = Appender::new(file, buffer.offset, LARGE_WRITE);
    let (mut left, mut written) = (keys, 0);
    runs.merge(memory, progress, |_, element| {
        progress.check()?;
        left = left.checked_sub(1).ok_or_else(|| file.miscounted())?;
        // Leave a slot for each element that is still to come. The last one fills all that are left.
        let end = if left == 0 { len } else { hasher.home(element, len) + 1 };
        let end = end.clamp(written + 1, len - left);
        (std::mem::replace(&mut written, end)..end)
            .try_for_each(|_| output.append(&element.to_le_bytes()))
    })?;
    if left == 0 { output.flush() } else { Err(file.miscounted()) }
}
