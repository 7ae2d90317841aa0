//! Where an array's chunks are, by any of HDF5's six indexes, and how to undo their filters.

mod arrays;
mod trees;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use dspack_common::Result;
use rust_hdf5::FilterPipeline;
use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::btree_v1::ChunkBTreeV1Node;
use rust_hdf5::format::chunk_index::btree_v2::Bt2Header;
use rust_hdf5::format::messages::data_layout::{ChunkIndexType, DataLayoutMessage as Layout};
use rust_hdf5::format::messages::dataspace::DataspaceMessage;
use rust_hdf5::format::messages::filter::{self, reverse_filters_masked_into};

use self::arrays::{Extensible, Fixed};
use super::{File, damaged, decode, integer, unsupported};
use crate::arrays::grid::{Chunk, Chunks};
use crate::io::lock;

/// Chunks are sought in the order of the index, so a few blocks of it are enough to keep.
const BLOCKS_KEPT: usize = 32;
const UNLIMITED: u64 = u64::MAX;

const KNOWN_FILTERS: &[u16] = &[
    filter::FILTER_DEFLATE,
    filter::FILTER_SHUFFLE,
    filter::FILTER_FLETCHER32,
    filter::FILTER_SZIP,
    filter::FILTER_NBIT,
    filter::FILTER_SCALEOFFSET,
    filter::FILTER_BZIP2,
    filter::FILTER_LZF,
    filter::FILTER_BLOSC,
    filter::FILTER_LZ4,
    filter::FILTER_BSHUF,
    filter::FILTER_ZSTD,
    filter::FILTER_BITGROOM,
    filter::FILTER_BITROUND,
    filter::FILTER_BLOSC2,
];

pub(super) struct ChunkIndex<'a> {
    file: &'a File<'a>,
    address: u64,
    kind: Kind,
    filters: Option<FilterPipeline>,
    /// Whether chunks that reach over the array's edge are stored without the filters.
    plain_edges: bool,
    shape: Vec<u64>,
    max_shape: Vec<u64>,
    chunk_shape: Vec<u64>,
    chunk_bytes: u64,
    blocks: Recent<Vec<u8>>,
    old_nodes: Recent<ChunkBTreeV1Node>,
}

enum Kind {
    Unwritten,
    Single(Entry),
    Implicit,
    Fixed(Fixed),
    Extensible(Extensible),
    OldTree,
    Tree(Bt2Header),
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    len: u64,
    skipped_filters: u32,
}

/// What was last read of an index, by address and length.
struct Recent<T>(Mutex<HashMap<(u64, u64), Arc<T>>>);

impl<T> Recent<T> {
    fn get(&self, key: (u64, u64), read: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(found) = lock(&self.0).get(&key) {
            return Ok(Arc::clone(found));
        }
        let (value, mut kept) = (Arc::new(read()?), lock(&self.0));
        if kept.len() >= BLOCKS_KEPT {
            kept.clear();
        }
        kept.insert(key, Arc::clone(&value));
        Ok(value)
    }
}

impl<'a> ChunkIndex<'a> {
    /// `layout` is a chunked one that fits `space`.
    pub fn new(
        file: &'a File<'a>,
        layout: &Layout,
        space: &DataspaceMessage,
        filters: Option<FilterPipeline>,
    ) -> Result<Self> {
        let mut used = filters.iter().flat_map(|pipeline| &pipeline.filters);
        if let Some(unknown) = used.find(|filter| !KNOWN_FILTERS.contains(&filter.id)) {
            let name = unknown.name.as_deref().unwrap_or("no name");
            return Err(unsupported(format!("the filter {} ({name})", unknown.id)));
        }
        let (dims, address, kind) = match layout {
            Layout::ChunkedV3 { chunk_dims, b_tree_address } => (chunk_dims, *b_tree_address, None),
            Layout::ChunkedV4 { chunk_dims, index_address, index_type, .. } => {
                (chunk_dims, *index_address, Some(*index_type))
            }
            _ => return Err(damaged("an array has no chunks")),
        };
        let chunk_bytes = dims.iter().product();
        let kind = match kind {
            _ if address == UNDEF_ADDR => Kind::Unwritten,
            None => Kind::OldTree,
            Some(ChunkIndexType::SingleChunk) => Kind::Single(match layout {
                Layout::ChunkedV4 { single_chunk_filter: Some(it), .. } => {
                    Entry { address, len: it.nbytes, skipped_filters: it.filter_mask }
                }
                _ => Entry { address, len: chunk_bytes, skipped_filters: 0 },
            }),
            Some(ChunkIndexType::Implicit) => Kind::Implicit,
            Some(ChunkIndexType::FixedArray) => Kind::Fixed(Fixed::read(file, address)?),
            Some(ChunkIndexType::ExtensibleArray) => {
                Kind::Extensible(Extensible::read(file, address)?)
            }
            Some(ChunkIndexType::BTreeV2) => {
                let header =
                    file.extent.bytes_at(address, Bt2Header::disk_size(&file.widths) as u64)?;
                Kind::Tree(decode(|| Bt2Header::decode(&header, &file.widths))?)
            }
        };
        let max_shape = space.max_dims.clone().unwrap_or_else(|| space.dims.clone());
        if !space.dims.iter().zip(&max_shape).all(|(len, max)| len <= max) {
            return Err(damaged("an array is larger than its largest shape"));
        }
        Ok(Self {
            file,
            address,
            kind,
            filters,
            plain_edges: layout.dont_filter_partial_bound_chunks(),
            shape: space.dims.clone(),
            max_shape,
            chunk_shape: dims[..space.dims.len()].to_vec(),
            chunk_bytes,
            blocks: Recent(Mutex::default()),
            old_nodes: Recent(Mutex::default()),
        })
    }

    /// Chunks are numbered in C order within the largest shape, with an unlimited axis outermost.
    fn number(&self, position: &[u64]) -> u64 {
        let outermost = self.max_shape.iter().position(|&len| len == UNLIMITED).unwrap_or(0);
        let inner = (0..position.len()).filter(|&axis| axis != outermost);
        inner.fold(position[outermost], |number, axis| {
            let count = self.max_shape[axis].div_ceil(self.chunk_shape[axis]);
            number.saturating_mul(count).saturating_add(position[axis])
        })
    }

    /// An address, and with filters the stored length and the filters that were skipped.
    fn entry(&self, bytes: &[u8]) -> Result<Option<Entry>> {
        let Some(address) = self.file.address(bytes, 0)? else { return Ok(None) };
        let start = self.file.address_width();
        let (len, skipped_filters) = match bytes.len() - start {
            0 => (self.chunk_bytes, 0),
            rest @ 5..=12 => {
                (integer(bytes, start, rest - 4)?, integer(bytes, bytes.len() - 4, 4)? as u32)
            }
            _ => return Err(damaged("an index's entries have an impossible size")),
        };
        Ok(Some(Entry { address, len, skipped_filters }))
    }

    fn checked_block(&self, address: u64, len: u64) -> Result<Arc<Vec<u8>>> {
        self.blocks.get((address, len), || self.file.checked_block(address, len))
    }
}

impl Chunks for ChunkIndex<'_> {
    fn find(&self, position: &[u64]) -> Result<Chunk> {
        let entry = match &self.kind {
            Kind::Unwritten => None,
            Kind::Single(entry) => position.iter().all(|&step| step == 0).then_some(*entry),
            Kind::Implicit => {
                let offset = self.number(position).saturating_mul(self.chunk_bytes);
                let address = self.address.saturating_add(offset);
                Some(Entry { address, len: self.chunk_bytes, skipped_filters: 0 })
            }
            Kind::Fixed(array) => array.find(self, self.number(position))?,
            Kind::Extensible(array) => array.find(self, self.number(position))?,
            Kind::OldTree => self.find_in_old_tree(position)?,
            Kind::Tree(header) => self.find_in_tree(header, position)?,
        };
        let Some(Entry { address: offset, len, skipped_filters }) = entry else {
            return Ok(Chunk::Unwritten);
        };
        let is_edge = || {
            let mut axes = position.iter().zip(&self.chunk_shape).zip(&self.shape);
            axes.any(|((step, chunk), &len)| (step + 1) * chunk > len)
        };
        if self.filters.is_some() && !(self.plain_edges && is_edge()) {
            Ok(Chunk::Packed { offset, len, skipped_filters })
        } else if len == self.chunk_bytes {
            Ok(Chunk::Plain { offset })
        } else {
            Err(damaged("a chunk is not of the size of its shape"))
        }
    }

    fn is_compressed(&self) -> bool {
        self.filters.is_some()
    }

    fn unpack(&self, packed: &[u8], skipped_filters: u32, out: &mut [u8]) -> Result<()> {
        let Some(filters) = &self.filters else { return Ok(()) };
        decode(|| reverse_filters_masked_into(filters, packed, skipped_filters, out)).map(drop)
    }
}
