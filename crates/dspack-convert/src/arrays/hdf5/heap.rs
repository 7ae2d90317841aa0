//! The strings and arrays of variable length, which lie in collections apart from their arrays.

use std::collections::VecDeque;

use dspack_common::Result;
use rust_hdf5::format::global_heap::{GlobalHeapCollection, GlobalHeapObject};

use super::{File, damaged, decode, integer};

/// Neighbouring rows share collections, and each array may be at another.
const COLLECTIONS_KEPT: usize = 256;
const BYTES_KEPT: u64 = 4 << 20;

/// One thread's view of a file's heap.
pub(in crate::arrays) struct Heap<'a> {
    file: &'a File<'a>,
    /// The latest first.
    collections: VecDeque<Collection>,
    bytes_read: usize,
}

struct Collection {
    address: u64,
    len: u64,
    /// Sorted by their index.
    objects: Vec<GlobalHeapObject>,
}

impl<'a> Heap<'a> {
    pub fn new(file: &'a File<'a>) -> Self {
        Self { file, collections: VecDeque::new(), bytes_read: 0 }
    }

    /// The number of items that `reference` leads to, and their bytes.
    pub fn get(&mut self, reference: &[u8], item_size: usize) -> Result<(u64, &[u8])> {
        let (count, address) = (integer(reference, 0, 4)?, self.file.address(reference, 4)?);
        let Some(address) = address.filter(|&address| address != 0 && count > 0) else {
            return Ok((0, &[]));
        };
        let index = integer(reference, 4 + self.file.address_width(), 4)?;
        let slot = match self.collections.iter().position(|it| it.address == address) {
            Some(slot) => slot,
            None => self.load(address).map(|()| 0)?,
        };
        let objects = &self.collections[slot].objects;
        match objects.binary_search_by_key(&index, |object| object.index.into()) {
            Ok(found) if objects[found].data.len() as u64 == count * item_size as u64 => {
                self.bytes_read += objects[found].data.len();
                Ok((count, &objects[found].data))
            }
            _ => Err(damaged(format!("the heap at {address} lacks a value of variable length"))),
        }
    }

    fn load(&mut self, address: u64) -> Result<()> {
        let File { extent, widths, .. } = self.file;
        while self.collections.len() >= COLLECTIONS_KEPT
            || self.collections.iter().map(|it| it.len).sum::<u64>() > BYTES_KEPT
        {
            self.collections.pop_back();
        }
        let head = extent.up_to(address, 16)?;
        let len = decode(|| GlobalHeapCollection::decode_size(&head, widths))? as u64;
        let bytes = extent.bytes_at(address, len)?;
        let mut objects = decode(|| GlobalHeapCollection::decode(&bytes, widths))?.0.objects;
        objects.sort_by_key(|object| object.index);
        self.collections.push_front(Collection { address, len, objects });
        Ok(())
    }
}

impl Drop for Heap<'_> {
    fn drop(&mut self) {
        self.file.reading.context.options.progress.add_bytes(self.bytes_read);
    }
}
