//! What an export knows of each name, on disk so that memory does not follow the rows.

use dspack_write::DiskTable;

use crate::{Result, Task};

/// Maps 128-bit hashes to 128-bit values.
pub(super) struct HashTable(DiskTable);

impl HashTable {
    pub fn new(task: &Task) -> Result<Self> {
        let buckets = task.rows.len().saturating_mul(4).clamp(1 << 10, 1 << 22);
        Ok(Self(DiskTable::new(task.scratch_file()?, task.output, buckets)))
    }

    /// The value that `hash` has. If it has none, it gets `value`.
    pub fn get_or_insert(&mut self, hash: u128, value: u128) -> Result<Option<u128>> {
        let found = self.0.find(hash).next().transpose()?;
        if found.is_none() {
            self.0.insert(hash, &[&value.to_le_bytes()])?;
        }
        Ok(found.map(|bytes| u128::from_le_bytes(bytes.try_into().unwrap_or_default())))
    }
}
