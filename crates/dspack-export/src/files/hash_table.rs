//! A hash table that moves to disk when it grows, so that memory does not follow the rows.

use std::io::{Cursor, Read, Seek, SeekFrom, Write};

use crate::{Result, Task};

const SLOT_BYTES: u64 = 32;
const FIRST_SLOTS: u64 = 1 << 10;
const MAX_SLOTS_IN_MEMORY: u64 = 1 << 20;
/// What is read at once when the table grows.
const SLOTS_PER_READ: u64 = 1 << 10;

trait Store: Read + Write + Seek {}
impl<T: Read + Write + Seek> Store for T {}

/// Maps 128-bit hashes to 128-bit values. A slot of zeros is free.
pub(super) struct HashTable<'a> {
    task: &'a Task<'a>,
    store: Box<dyn Store>,
    /// A power of two.
    slots: u64,
    len: u64,
}

fn decode(slot: &[u8; SLOT_BYTES as usize]) -> [u128; 2] {
    let (halves, _) = slot.as_chunks();
    [halves[0], halves[1]].map(u128::from_le_bytes)
}

impl<'a> HashTable<'a> {
    pub fn new(task: &'a Task) -> Result<Self> {
        Self::with_slots(task, FIRST_SLOTS)
    }

    fn with_slots(task: &'a Task, slots: u64) -> Result<Self> {
        let store: Box<dyn Store> = if slots <= MAX_SLOTS_IN_MEMORY {
            Box::new(Cursor::new(vec![0; (slots * SLOT_BYTES) as usize]))
        } else {
            let file = task.scratch_file()?;
            file.set_len(slots * SLOT_BYTES)?;
            Box::new(file)
        };
        Ok(Self { task, store, slots, len: 0 })
    }

    /// The value that `hash` has. If it has none, it gets `value`.
    pub fn get_or_insert(&mut self, hash: u128, value: u128) -> Result<Option<u128>> {
        if self.len * 4 >= self.slots * 3 {
            self.grow()?;
        }
        let hash = hash | 1;
        // By its top bits, so that growing writes the new table from front to back.
        let mut index = (hash >> (128 - self.slots.ilog2())) as u64;
        let mut slot = [0; SLOT_BYTES as usize];
        self.store.seek(SeekFrom::Start(index * SLOT_BYTES))?;
        loop {
            self.store.read_exact(&mut slot)?;
            match decode(&slot) {
                [0, _] => break,
                [found, value] if found == hash => return Ok(Some(value)),
                _ => index = (index + 1) % self.slots,
            }
            if index == 0 {
                self.store.rewind()?;
            }
        }
        self.store.seek(SeekFrom::Start(index * SLOT_BYTES))?;
        self.store.write_all([hash, value].map(u128::to_le_bytes).as_flattened())?;
        self.len += 1;
        Ok(None)
    }

    fn grow(&mut self) -> Result<()> {
        let mut larger = Self::with_slots(self.task, self.slots * 4)?;
        let mut slots = vec![[0; SLOT_BYTES as usize]; SLOTS_PER_READ as usize];
        self.store.rewind()?;
        for _ in 0..self.slots / SLOTS_PER_READ {
            self.task.options.progress.check()?;
            self.store.read_exact(slots.as_flattened_mut())?;
            for [hash, value] in slots.iter().map(decode).filter(|[hash, _]| *hash != 0) {
                larger.get_or_insert(hash, value)?;
            }
        }
        *self = larger;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn keeps_every_entry_as_it_grows_and_on_disk() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("empty.dspack");
        dspack_write::Writer::create(&path, Default::default()).unwrap().finish().unwrap();
        let view = dspack::Pack::open(&path).unwrap().into();
        let options = Options::default();
        let task = Task::new(&view, &path, &options).unwrap();
        for slots in [FIRST_SLOTS, 2 * MAX_SLOTS_IN_MEMORY] {
            let mut table = HashTable::with_slots(&task, slots).unwrap();
            let mut random = fastrand::Rng::with_seed(1);
            // The first few all want the last slot, and so wrap around.
            let last = (0..4).map(|number| u128::MAX - 2 * number);
            let hashes: Vec<_> = last.chain((0..4000).map(|_| random.u128(..))).collect();
            for (&hash, value) in hashes.iter().zip(0..) {
                assert_eq!(table.get_or_insert(hash, value).unwrap(), None);
            }
            for (&hash, value) in hashes.iter().zip(0..) {
                assert_eq!(table.get_or_insert(hash, 0).unwrap(), Some(value));
            }
        }
    }
}
