//! Decodes one row group, in batches whose size follows that of its rows.

use std::sync::Arc;

use dspack_common::Result;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{ConvertedType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::chunks::{Chunks, in_column};
use super::footer::{File, value_width};
use super::headers::Headers;
use crate::columnar::{Columns, Piece};
use crate::io::damaged;

/// A row group of up to this many times a job's size is one job, and is decoded on its thread.
const SMALL_GROUP_JOBS: f64 = 4.0;
const MAX_BATCH_ROWS: f64 = 16384.0;
/// What a value's levels and a string's view take.
const LEVEL_BYTES: f64 = 4.0;
const VIEW_BYTES: u64 = 16;
/// Smaller data pages are ignored when the size of a value is estimated.
const MIN_SAMPLED_PAGE_BYTES: u64 = 256 << 10;

pub(super) struct RowGroup {
    chunks: Chunks,
    levels: Arc<FieldLevels>,
    job_bytes: f64,
    rows: u64,
    rows_read: u64,
    /// About the memory that all its rows take.
    cost: f64,
    reader: Option<ParquetRecordBatchReader>,
}

impl RowGroup {
    pub fn new(
        file: Arc<File>,
        group: usize,
        levels: Arc<FieldLevels>,
        job_bytes: usize,
    ) -> Result<Self> {
        let chunks = Chunks::new(file, group);
        let rows = rows_of(chunks.row_group())?;
        let cost = chunks.row_group().columns().iter().map(cost).sum();
        Ok(Self {
            chunks,
            levels,
            job_bytes: job_bytes as f64,
            rows,
            rows_read: 0,
            cost,
            reader: None,
        })
    }

    pub fn is_small(&self) -> bool {
        self.cost <= SMALL_GROUP_JOBS * self.job_bytes
    }

    pub fn into_piece(mut self) -> Piece {
        let piece = self.piece(self.rows, 0);
        Piece {
            batches: Box::new(std::iter::from_fn(move || self.next_batch().transpose())),
            ..piece
        }
    }

    pub fn next_piece(&mut self) -> Result<Option<Piece>> {
        Ok(self.next_batch()?.map(|columns| {
            let piece = self.piece(columns.0 as u64, self.chunks.take_bytes_read());
            Piece { batches: Box::new(std::iter::once(Ok(columns))), ..piece }
        }))
    }

    /// A piece without its batches. Its cost is that of as many average rows, or `min_cost`.
    fn piece(&self, rows: u64, min_cost: usize) -> Piece {
        let (fraction, columns) =
            (rows as f64 / self.rows.max(1) as f64, self.chunks.row_group().columns());
        let is_binary = |column: &ColumnChunkMetaData| {
            column.column_type() == Type::BYTE_ARRAY
                && column.column_descr().converted_type() == ConvertedType::NONE
        };
        let bytes =
            columns.iter().filter(|it| !is_binary(it)).map(|it| it.uncompressed_size() as f64);
        let share = columns.iter().map(|column| column.compressed_size() as f64);
        Piece {
            rows,
            cost: min_cost.max((self.cost * fraction) as usize),
            bytes: (bytes.sum::<f64>() * fraction) as usize,
            share: (share.sum::<f64>() * fraction) as u64,
            batches: Box::new(std::iter::empty()),
        }
    }

    fn next_batch(&mut self) -> Result<Option<Columns>> {
        let group = self.chunks.group;
        self.read_batch().map_err(|error| error.at(format!("row group {group}")))
    }

    fn read_batch(&mut self) -> Result<Option<Columns>> {
        let batch = match self.reader.take() {
            _ if self.chunks.row_group().columns().is_empty() => None,
            reader => {
                let reader = reader.map_or_else(|| self.start(), Ok)?;
                let reader = self.reader.insert(reader);
                self.chunks.decoding(|| reader.next().transpose())?
            }
        };
        self.rows_read += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
        if self.rows_read > self.rows || batch.is_none() && self.rows_read < self.rows {
            return Err(damaged(format!(
                "it does not have the {} rows that it promises",
                self.rows
            )));
        }
        Ok(batch.map(|it| (it.num_rows(), it.columns().iter().map(|it| it.to_data()).collect())))
    }

    fn start(&self) -> Result<ParquetRecordBatchReader> {
        let rows = self.rows.max(1) as f64;
        let mut row_cost = self.cost / rows;
        if !self.is_small() {
            for column in self.chunks.row_group().columns() {
                let headers = Headers::new(&self.chunks.file.extent, column);
                let size = headers.and_then(largest_values).map_err(|it| in_column(it, column))?;
                row_cost += size * column.num_values() as f64 / rows;
            }
        }
        let len =
            (self.job_bytes / row_cost.max(1.0)).clamp(1.0, MAX_BATCH_ROWS).min(rows) as usize;
        let (levels, chunks) = (&self.levels, &self.chunks);
        chunks.decoding(|| {
            ParquetRecordBatchReader::try_new_with_row_groups(levels, chunks, len, None)
        })
    }
}

pub(super) fn rows_of(group: &RowGroupMetaData) -> Result<u64> {
    group.num_rows().try_into().map_err(|_| damaged("a row group has fewer than no rows"))
}

fn cost(column: &ColumnChunkMetaData) -> f64 {
    let width = value_width(column);
    let content = if width.is_none() { column.uncompressed_size().max(0) as f64 } else { 0.0 };
    let slot = width.unwrap_or(VIEW_BYTES) as f64 + LEVEL_BYTES;
    content + column.num_values().max(0) as f64 * slot
}

/// The size of a value in the page where they are largest. An average would let a batch take
/// gigabytes where the long recordings of a sorted table lie.
fn largest_values(mut headers: Headers) -> Result<f64> {
    let mut largest = 0.0f64;
    while let Some(header) = headers.next()? {
        if header.size >= MIN_SAMPLED_PAGE_BYTES || header.is_dictionary {
            largest = largest.max(header.size as f64 / header.values.max(1) as f64);
        }
    }
    Ok(largest)
}
