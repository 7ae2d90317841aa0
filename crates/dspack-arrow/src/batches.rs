//! Cuts rows into record batches of bounded size.

use std::sync::Arc;

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchOptions, RecordBatchReader, make_array};
use arrow_schema::{ArrowError, Fields, Schema, SchemaRef};
use dspack::{ErrorKind, Pack, Result};

use crate::arrays::refused;
use crate::plan::Purpose;
use crate::selection::{self, Selected};
use crate::slots::Slots;
use crate::text;

const BATCH_ROWS: usize = 1 << 16;
/// A batch passes this only if it is a single row.
const BATCH_BYTES: usize = 16 << 20;

/// Evenly spaced rows, as a Python slice picks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// The first row.
    pub start: usize,
    /// The distance from one row to the next.
    pub step: isize,
    /// How many rows there are.
    pub len: usize,
}

/// A pack's rows as record batches, each of at most 65,536 rows and about 16 MiB.
///
/// A failure is an [`ArrowError::ExternalError`] that holds a [`dspack::Error`], and ends the stream.
pub struct Batches {
    pack: Pack,
    columns: Vec<Selected>,
    schema: SchemaRef,
    rows: Rows,
    /// How many of `rows` have been handed out.
    done: usize,
}

impl Rows {
    /// Every row of `pack`, in order.
    pub fn all(pack: &Pack) -> Self {
        Self { start: 0, step: 1, len: pack.len() }
    }

    fn row(self, position: usize) -> i128 {
        self.start as i128 + self.step as i128 * position as i128
    }

    fn check(self, pack: &Pack) -> Result<()> {
        let ends = self.len.checked_sub(1).map(|last| [self.row(0), self.row(last)]);
        match ends.into_iter().flatten().find(|row| !(0..pack.len() as i128).contains(row)) {
            None => Ok(()),
            Some(row) => {
                let index = row.try_into().unwrap_or(u64::MAX);
                Err(ErrorKind::OutOfRange { index, len: pack.len() as u64 }.into())
            }
        }
    }

    /// `count` of these rows from `position` on. They have been checked.
    fn slots(self, position: usize, count: usize) -> Slots {
        let row = |position| self.row(position) as usize;
        match self.step {
            1 => Slots::Run(row(position)..row(position) + count),
            _ => Slots::Picked((position..position + count).map(row).collect()),
        }
    }
}

impl Batches {
    /// Reads `rows`, with a column for each of `fields` in that order, or for all with `None`.
    ///
    /// A field of no one type is plain text if it has only strings in `rows`, and JSON text if it
    /// has none. With both it is a `WrongType` error, since the strings would get quotes.
    pub fn new(pack: Pack, fields: Option<&[String]>, rows: Rows) -> Result<Self> {
        rows.check(&pack)?;
        let mut columns = selection::select(&pack, fields, Purpose::Lending)?;
        for column in &mut columns {
            let numbers = (0..rows.len).map(|position| rows.row(position) as usize);
            if let Some(mixed) = text::settle(&pack, column, numbers)? {
                return Err(mixed.into());
            }
        }
        Ok(Self::of(pack, columns, rows))
    }

    /// As [`Batches::new`], but every field of no one type is JSON text. The schema then follows
    /// from the whole pack, and is the same for any `rows`.
    pub fn with_json_text(pack: Pack, fields: Option<&[String]>, rows: Rows) -> Result<Self> {
        rows.check(&pack)?;
        let columns = selection::select(&pack, fields, Purpose::Lending)?;
        Ok(Self::of(pack, columns, rows))
    }

    fn of(pack: Pack, columns: Vec<Selected>, rows: Rows) -> Self {
        let fields: Fields = columns.iter().map(|it| it.column.arrow.clone()).collect();
        Self { pack, columns, schema: Arc::new(Schema::new(fields)), rows, done: 0 }
    }

    /// The batches for Arrow's C stream interface.
    pub fn into_c_stream(self) -> FFI_ArrowArrayStream {
        FFI_ArrowArrayStream::new(Box::new(self))
    }

    /// The schema for Arrow's C data interface.
    pub fn c_schema(&self) -> Result<FFI_ArrowSchema> {
        FFI_ArrowSchema::try_from(&*self.schema).map_err(|error| refused(self.pack.schema(), error))
    }

    /// How many of the next rows fit a batch. It takes them in ever smaller steps.
    fn next_len(&self) -> Result<usize> {
        let most = BATCH_ROWS.min(self.rows.len - self.done);
        let (mut len, mut bytes, mut step) = (0, 0usize, 1024);
        while len < most && step > 0 {
            let rows = self.rows.slots(self.done + len, step.min(most - len));
            let total = self.columns.iter().try_fold(bytes, |total, column| {
                column.size(&self.pack, &rows).map(|size| total.saturating_add(size))
            })?;
            if total <= BATCH_BYTES {
                (len, bytes) = (len + rows.len(), total);
            } else {
                step /= 4;
            }
        }
        Ok(len.max(1))
    }

    fn read(&self) -> Result<RecordBatch> {
        let rows = self.rows.slots(self.done, self.next_len()?);
        let arrays = self.columns.iter().map(|it| it.array(&self.pack, &rows).map(make_array));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(self.schema(), arrays.collect::<Result<_>>()?, &options)
            .map_err(|error| refused(self.pack.schema(), error))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = (self.done < self.rows.len).then(|| self.read())?;
        self.done = batch.as_ref().map_or(self.rows.len, |batch| self.done + batch.num_rows());
        Some(batch.map_err(|error| ArrowError::ExternalError(Box::new(error))))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
