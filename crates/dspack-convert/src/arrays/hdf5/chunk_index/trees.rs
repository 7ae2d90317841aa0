//! The two B-trees that find a chunk by its position.

use std::cmp::Ordering;

use dspack_common::Result;
use rust_hdf5::format::btree_v1::ChunkBTreeV1Node;
use rust_hdf5::format::chunk_index::btree_v2::{Bt2Header, find_record};
use rust_hdf5::format::{BlockReader, FormatError, FormatResult};

use super::{ChunkIndex, Entry};
use crate::arrays::element::little_endian;
use crate::arrays::hdf5::{damaged, decode, integer, part};

impl ChunkIndex<'_> {
    /// Its keys are the offsets, in elements, of the first chunk below each child.
    pub(super) fn find_in_old_tree(&self, position: &[u64]) -> Result<Option<Entry>> {
        let wanted = || position.iter().zip(&self.chunk_shape).map(|(step, len)| step * len);
        let compare = |offsets: &[u64]| offsets.iter().copied().take(position.len()).cmp(wanted());
        let (mut address, mut level_above) = (self.address, None);
        loop {
            let node = self.old_nodes.get((address, 0), || self.old_node(address))?;
            if level_above.is_some_and(|above| node.level.checked_add(1) != Some(above)) {
                return Err(damaged("the levels of an array's index are out of order"));
            }
            let keys = &node.keys[..node.children.len()];
            let after = keys.partition_point(|key| compare(&key.offsets) != Ordering::Greater);
            let Some(child) = after.checked_sub(1) else { return Ok(None) };
            (address, level_above) = (node.children[child], Some(node.level));
            if node.level == 0 {
                let key = &keys[child];
                let entry =
                    Entry { address, len: key.chunk_size.into(), skipped_filters: key.filter_mask };
                return Ok(compare(&key.offsets).is_eq().then_some(entry));
            }
        }
    }

    /// It has no checksum, and a damaged key would pass for a chunk that was never written.
    fn old_node(&self, address: u64) -> Result<ChunkBTreeV1Node> {
        let (extent, width, rank) =
            (&self.file.extent, self.file.address_width(), self.shape.len());
        let count = integer(&extent.bytes_at(address, 8)?, 6, 2)? as usize;
        let key = 8 + 8 * (rank + 1);
        let bytes =
            extent.bytes_at(address, (8 + 2 * width + count * (key + width) + key) as u64)?;
        let node = decode(|| ChunkBTreeV1Node::decode(&bytes, width, rank, u16::MAX))?;
        let is_aligned = |offsets: &[u64]| {
            offsets.iter().zip(&self.chunk_shape).all(|(offset, &len)| offset.is_multiple_of(len))
        };
        let is_sound = node.keys.get(..node.children.len()).is_some_and(|keys| {
            keys.is_sorted_by(|a, b| a.offsets < b.offsets)
                && keys.iter().all(|key| is_aligned(&key.offsets))
        });
        if is_sound { Ok(node) } else { Err(damaged("an array's index is out of order")) }
    }

    /// Its records are an entry and then the position.
    pub(super) fn find_in_tree(
        &self,
        header: &Bt2Header,
        position: &[u64],
    ) -> Result<Option<Entry>> {
        let entry_len = usize::from(header.record_size).saturating_sub(8 * position.len());
        let compare = |_: &mut &Self, record: &[u8]| {
            let steps = record[entry_len..].chunks(8).map(little_endian);
            Ok(position.iter().copied().cmp(steps))
        };
        match decode(|| find_record(header, &self.file.widths, &mut &*self, compare))? {
            Some(record) => self.entry(part(&record, 0, entry_len)?),
            None => Ok(None),
        }
    }
}

impl BlockReader for &ChunkIndex<'_> {
    fn read_block(&mut self, offset: u64, len: u64) -> FormatResult<Vec<u8>> {
        let block = self.blocks.get((offset, len), || self.file.extent.up_to(offset, len));
        block.map(|it| it.to_vec()).map_err(|error| FormatError::InvalidData(error.to_string()))
    }
}
