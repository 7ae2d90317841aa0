//! Which buffers of a record batch belong to which field.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_data::ArrayData;
use arrow_ipc::{FieldNode, MetadataVersion, RecordBatch};
use arrow_schema::{DataType, Field, Schema, UnionMode};
use dspack_arrow::types::{children, is_binary};
use dspack_common::{Error, Result};

use super::buffers::{Decompressor, IpcBuffer};
use crate::columnar::Piece;
use crate::io::{Extent, damaged};

/// Nulls take no bytes, so nothing else bounds their number. pyarrow writes no longer array.
const MAX_NULL_SLOTS: u64 = i32::MAX as u64;

pub(super) struct BatchLayout {
    number: usize,
    pub rows: u64,
    pub columns: Vec<Node>,
    pub sizes: Sizes,
}

#[derive(Default)]
pub(super) struct Sizes {
    /// Of the buffers after decompression.
    pub all: u64,
    binary: u64,
    in_file: u64,
}

pub(super) struct Node {
    pub arrow: DataType,
    pub len: u64,
    pub nulls: Option<IpcBuffer>,
    pub buffers: Vec<IpcBuffer>,
    pub children: Vec<Node>,
    pub dictionary: Option<ArrayData>,
}

/// The batch's nodes and buffers that no field has taken yet. Fields take them depth first.
struct NodeReader<'a> {
    nodes: std::vec::IntoIter<FieldNode>,
    buffers: std::vec::IntoIter<IpcBuffer>,
    view_buffer_counts: std::vec::IntoIter<i64>,
    version: MetadataVersion,
    dictionaries: &'a HashMap<i64, ArrayRef>,
    sizes: Sizes,
}

impl BatchLayout {
    pub fn new(
        number: usize,
        batch: RecordBatch,
        version: MetadataVersion,
        body: &Extent,
        schema: &Schema,
        dictionaries: &HashMap<i64, ArrayRef>,
    ) -> Result<Self> {
        let read = || {
            let compression = batch.compression().map(|compression| compression.codec());
            let buffers = batch.buffers().into_iter().flatten();
            let buffers =
                buffers.map(|it| IpcBuffer::new(body.part(it.offset(), it.length())?, compression));
            let buffers = buffers.collect::<Result<Vec<_>>>()?;
            let all = buffers.iter().map(IpcBuffer::len).fold(0, u64::saturating_add);
            let mut reader = NodeReader {
                nodes: Vec::from_iter(batch.nodes().into_iter().flatten().copied()).into_iter(),
                buffers: buffers.into_iter(),
                view_buffer_counts: Vec::from_iter(
                    batch.variadicBufferCounts().into_iter().flatten(),
                )
                .into_iter(),
                version,
                dictionaries,
                sizes: Sizes { all, binary: 0, in_file: body.len() },
            };
            let rows = reader.length(batch.length())?;
            let columns: Vec<_> =
                schema.fields().iter().map(|it| reader.node(it)).collect::<Result<_>>()?;
            if columns.iter().any(|column| column.len != rows)
                || reader.nodes.len() + reader.buffers.len() > 0
            {
                return Err(mismatch());
            }
            Ok(Self { number, rows, columns, sizes: reader.sizes })
        };
        read().map_err(|error| in_batch(number, error))
    }

    pub fn load(&mut self, decompressor: &mut Decompressor) -> Result<()> {
        let loaded = self.columns.iter_mut().try_for_each(|column| column.load(decompressor));
        loaded.map_err(|error| self.blame(error))
    }

    pub fn blame(&self, error: Error) -> Error {
        in_batch(self.number, error)
    }

    /// A piece of `rows` average rows, without its batches.
    pub fn piece(&self, rows: u64) -> Piece {
        let part = |size: u64| size as f64 * rows as f64 / self.rows.max(1) as f64;
        Piece {
            rows,
            cost: part(self.sizes.all).max(rows as f64) as usize,
            bytes: part(self.sizes.all.saturating_sub(self.sizes.binary)) as usize,
            share: part(self.sizes.in_file) as u64,
            batches: Box::new(std::iter::empty()),
        }
    }
}

fn in_batch(number: usize, error: Error) -> Error {
    error.at(format!("batch {number}"))
}

pub(super) fn mismatch() -> Error {
    damaged("a batch does not match the schema")
}

impl Node {
    fn load(&mut self, decompressor: &mut Decompressor) -> Result<()> {
        self.nulls.iter_mut().chain(&mut self.buffers).try_for_each(|it| decompressor.load(it))?;
        self.children.iter_mut().try_for_each(|child| child.load(decompressor))
    }
}

impl NodeReader<'_> {
    fn length(&self, len: i64) -> Result<u64> {
        let max = MAX_NULL_SLOTS.max(self.sizes.all.saturating_mul(8));
        u64::try_from(len).ok().filter(|&len| len <= max).ok_or_else(mismatch)
    }

    fn node(&mut self, field: &Field) -> Result<Node> {
        let (arrow, node) = (field.data_type(), self.nodes.next().ok_or_else(mismatch)?);
        let (has_nulls, buffer_count) = match arrow {
            DataType::Null | DataType::RunEndEncoded(..) => (false, 0),
            DataType::Union(_, mode) => {
                (self.version < MetadataVersion::V5, if *mode == UnionMode::Dense { 2 } else { 1 })
            }
            DataType::Struct(_) | DataType::FixedSizeList(..) => (true, 0),
            DataType::Utf8View | DataType::BinaryView => {
                let count = self.view_buffer_counts.next().and_then(|it| usize::try_from(it).ok());
                (true, count.ok_or_else(mismatch)? + 1)
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => {
                (true, 2)
            }
            DataType::ListView(_) | DataType::LargeListView(_) => (true, 2),
            _ => (true, 1),
        };
        let nulls = has_nulls.then(|| self.buffers.next()).flatten();
        let buffers: Vec<_> = self.buffers.by_ref().take(buffer_count).collect();
        if buffers.len() < buffer_count || has_nulls && nulls.is_none() {
            return Err(mismatch());
        }
        if is_binary(arrow) {
            self.sizes.binary = buffers[1..]
                .iter()
                .map(IpcBuffer::len)
                .fold(self.sizes.binary, u64::saturating_add);
        }
        let ends = if let DataType::RunEndEncoded(ends, _) = arrow { Some(ends) } else { None };
        let children = ends.into_iter().chain(children(arrow)).map(|child| self.node(child));
        let children = children.collect::<Result<_>>()?;
        Ok(Node {
            arrow: arrow.clone(),
            len: self.length(node.length())?,
            nulls: nulls.filter(|_| node.null_count() != 0),
            buffers,
            children,
            dictionary: dictionary_of(field, self.dictionaries),
        })
    }
}

/// A column that is all null may have no dictionary.
pub(super) fn dictionary_of(field: &Field, all: &HashMap<i64, ArrayRef>) -> Option<ArrayData> {
    #[expect(deprecated, reason = "the library finds its own dictionaries in no other way")]
    all.get(&field.dict_id()?).map(|values| values.to_data())
}
