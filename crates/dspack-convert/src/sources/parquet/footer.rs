//! Opens a file by its footer.

use std::io;

use dspack_common::{Error, Result};
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::thrift::{BINARY, INT32, INT64, LIST, STRUCT, Thrift};
use crate::columnar::{TableFile, decoding};
use crate::io::{Context, Extent, Limits, VALUE_BYTES, damaged, undecodable};

/// The library recurses through the schema with no limit. A list takes two of these levels.
const MAX_SCHEMA_DEPTH: usize = 128;

pub(super) struct File {
    pub extent: Extent,
    pub metadata: ParquetMetaData,
}

impl File {
    pub fn open(context: &Context, part: &TableFile) -> Result<Self> {
        let extent = part.open(context)?;
        let footer = stripped_footer(&footer(&extent)?.to_vec()?).map_err(undecodable)?;
        if depth(&footer).map_err(undecodable)? > MAX_SCHEMA_DEPTH {
            return Err(Error::data(format!("its schema is over {MAX_SCHEMA_DEPTH} levels deep"))
                .with_hint("flatten its columns"));
        }
        let metadata = decoding(|| ParquetMetaDataReader::decode_metadata(&footer))?;
        let mut columns = metadata.row_groups().iter().flat_map(|group| group.columns());
        if columns.any(|column| column.file_path().is_some_and(|path| !path.is_empty())) {
            return Err(Error::data("it only describes other Parquet files")
                .with_hint("convert those, or their folder with `--from parquet`"));
        }
        // Some writers leave the total at 0.
        let promised = i128::from(metadata.file_metadata().num_rows());
        let rows: i128 = metadata.row_groups().iter().map(|it| i128::from(it.num_rows())).sum();
        if promised != 0 && promised != rows {
            return Err(damaged(format!("it promises {promised} rows, but lists {rows}")));
        }
        check_claims(context.limits, extent.len(), &metadata)?;
        Ok(Self { extent, metadata })
    }
}

/// The bytes of one decoded value. `None` if their number varies.
pub(super) fn value_width(column: &ColumnChunkMetaData) -> Option<u64> {
    match column.column_type() {
        Type::BOOLEAN => Some(1),
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        Type::INT96 => Some(12),
        Type::FIXED_LEN_BYTE_ARRAY => Some(column.column_descr().type_length().max(1) as u64),
        Type::BYTE_ARRAY => None,
    }
}

/// Checks the footer's sizes and counts against the limits; pages are later checked against the
/// footer. Run-length encoded values take almost no space, so each value adds a byte to the expanded
/// size, or a byte for every 16 of its width.
fn check_claims(limits: Limits, file_size: u64, metadata: &ParquetMetaData) -> Result<()> {
    let unsigned = |number: i64| number.max(0).unsigned_abs();
    let values = |column: &ColumnChunkMetaData| {
        let weight = value_width(column).unwrap_or(1).div_ceil(16);
        unsigned(column.num_values()).saturating_mul(weight)
    };
    let mut expanded = 0;
    for group in metadata.row_groups() {
        let sizes = group.columns().iter().map(|column| unsigned(column.uncompressed_size()));
        let values = group.columns().iter().map(values).fold(0, u64::saturating_add);
        expanded = sizes.chain([values]).fold(expanded, u64::saturating_add);
        limits.check_expansion(file_size, expanded)?;
        if values / unsigned(group.num_rows()).max(1) > (limits.row_size / VALUE_BYTES) as u64 {
            return Err(limits.too_long("the average row"));
        }
    }
    Ok(())
}

fn footer(file: &Extent) -> Result<Extent> {
    let head = file.part(0, file.len().min(4))?.to_vec()?;
    match (&*head, file.split_last::<8>()?) {
        (b"PARE", _) => Err(encrypted()),
        (b"PAR1", Some((body, [len @ .., b'P', b'A', b'R', b'1']))) => {
            let len = u32::from_le_bytes(len);
            body.part(i128::from(body.len()) - i128::from(len), len)
        }
        (b"PAR1", _) => Err(Error::data("the Parquet file has no footer, so it is cut short")
            .with_hint("copy the file again, or let its writer finish")),
        _ => {
            Err(Error::data("this is not a Parquet file").with_hint("check the file and `--from`"))
        }
    }
}

fn encrypted() -> Error {
    Error::data("it is encrypted").with_hint("write it again without encryption")
}

/// The fields to keep of a Thrift struct: each one's id, its type, and the fields to keep inside it.
/// An empty list keeps everything.
struct KeptFields(&'static [(u8, u8, KeptFields)]);

const ALL: KeptFields = KeptFields(&[]);
const FILE: KeptFields = KeptFields(&[
    (1, INT32, ALL),
    (2, LIST, NODE),
    (3, INT64, ALL),
    (4, LIST, GROUP),
    (5, LIST, ALL),
]);
const NODE: KeptFields = KeptFields(&[
    (1, INT32, ALL),
    (2, INT32, ALL),
    (3, INT32, ALL),
    (4, BINARY, ALL),
    (5, INT32, ALL),
    (6, INT32, ALL),
    (7, INT32, ALL),
    (8, INT32, ALL),
    (9, INT32, ALL),
    (10, STRUCT, ALL),
]);
const GROUP: KeptFields = KeptFields(&[(1, LIST, CHUNK), (2, INT64, ALL), (3, INT64, ALL)]);
const CHUNK: KeptFields = KeptFields(&[(1, BINARY, ALL), (2, INT64, ALL), (3, STRUCT, COLUMN)]);
const COLUMN: KeptFields = KeptFields(&[
    (1, INT32, ALL),
    (2, LIST, ALL),
    (4, INT32, ALL),
    (5, INT64, ALL),
    (6, INT64, ALL),
    (7, INT64, ALL),
    (9, INT64, ALL),
    (11, INT64, ALL),
]);

/// The footer without statistics, indexes and vendors' fields. Old versions of Dremio wrote a
/// field with a standard id but another type, which Thrift skips and the library misreads.
fn stripped_footer(footer: &[u8]) -> io::Result<Vec<u8>> {
    fn copy(
        thrift: &mut Thrift<&[u8]>,
        footer: &[u8],
        needed: &KeptFields,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        const ENCRYPTION: (i64, u8) = (8, STRUCT);
        let is_outermost = thrift.position() == 0;
        thrift.fields(|thrift, id, kind| {
            if is_outermost && (id, kind) == ENCRYPTION {
                return Err(encrypted().into());
            }
            let found = needed.0.iter().find(|it| (i64::from(it.0), it.1) == (id, kind));
            let Some((id, _, inner)) = found else { return thrift.skip(kind) };
            out.extend([kind, id * 2]);
            let start = thrift.position() as usize;
            let structs = match kind {
                _ if inner.0.is_empty() => thrift.skip(kind).map(|()| 0)?,
                LIST => thrift.list()?.0,
                _ => 1,
            };
            out.extend(&footer[start..thrift.position() as usize]);
            (0..structs).try_for_each(|_| copy(thrift, footer, inner, out))
        })?;
        out.push(0);
        Ok(())
    }
    let mut needed = Vec::new();
    copy(&mut Thrift::new(footer), footer, &FILE, &mut needed).map(|()| needed)
}

/// How deep the schema's tree is, which the footer lists as nodes with their numbers of children.
fn depth(footer: &[u8]) -> io::Result<usize> {
    const SCHEMA: i64 = 2;
    const CHILDREN: i64 = 5;
    let (mut unfinished, mut deepest) = (Vec::<i64>::new(), 0);
    Thrift::new(footer).fields(|thrift, id, kind| {
        if (id, kind) != (SCHEMA, LIST) {
            return thrift.skip(kind);
        }
        for _ in 0..thrift.list()?.0 {
            let mut children = 0;
            thrift.fields(|thrift, id, kind| match id {
                CHILDREN => thrift.int().map(|count| children = count),
                _ => thrift.skip(kind),
            })?;
            while unfinished.pop_if(|left| *left <= 0).is_some() {}
            unfinished.last_mut().into_iter().for_each(|left| *left -= 1);
            unfinished.push(children);
            deepest = deepest.max(unfinished.len());
        }
        Ok(())
    })?;
    Ok(deepest)
}
