//! Finds the payloads that were remembered for the whole pack, in bounded memory.

use dspack::format::{Cursor, Record};

use crate::disk::DiskFile;
use crate::{DiskTable, Result};

const BUCKETS: usize = 1 << 20;

pub(crate) struct Catalog(DiskTable);

impl Catalog {
    /// Without a file, as when comparing, it knows only the latest payloads.
    pub(crate) fn new(file: Option<DiskFile>) -> Self {
        Self(DiskTable::in_file(file, BUCKETS))
    }

    /// The payload's record and its note.
    pub(crate) fn get(&self, identity: u128) -> Result<Option<(Record, u128)>> {
        let entry = self.0.find(identity).next().transpose()?.unwrap_or_default();
        let mut entry = Cursor(&entry);
        Ok(entry.array().map(Record::from_bytes).zip(entry.array().map(u128::from_le_bytes)))
    }

    /// The offset of a payload that has this identity and is equal to `record`'s.
    pub(crate) fn offset_of(&self, identity: u128, record: Record) -> Result<Option<u64>> {
        let known = self.get(identity)?.map(|(known, _)| known);
        Ok(known.filter(|it| (it.len, it.crc) == (record.len, record.crc)).map(|it| it.offset))
    }

    pub(crate) fn insert(&mut self, identity: u128, record: Record, note: u128) -> Result<()> {
        self.0.insert(identity, &[&record.to_bytes(), &note.to_le_bytes()])
    }
}
