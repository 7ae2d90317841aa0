//! Cuts a view into record batches of bounded size.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchOptions, RecordBatchReader, make_array};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, Fields, Schema, SchemaRef};
use dspack::{Error, ErrorKind, Result};
use dspack_set::View;

use crate::plan::Purpose;
use crate::selection::{self, Selected};
use crate::slots::Slots;
use crate::text;

const BATCH_ROWS: usize = 1 << 16;
/// A batch passes this only if it is a single row.
const BATCH_BYTES: usize = 16 << 20;

/// A view's rows as record batches, each of at most 65,536 rows and about 16 MiB.
///
/// A failure is an [`ArrowError::ExternalError`] that holds a [`dspack::Error`], and ends the stream.
pub struct Batches {
    view: View,
    columns: Vec<Selected>,
    schema: SchemaRef,
    /// How many rows have been handed out.
    done: usize,
}

/// Where one side has the rows of a batch.
struct Places {
    /// The number of each part, and its rows.
    parts: Vec<(usize, Slots)>,
    /// For each row, which of `parts` has it and where.
    order: Vec<(usize, usize)>,
}

impl Batches {
    /// Reads a pack, a set or a view. Each column has a type that holds the values of all parts.
    ///
    /// A field of no one type is plain text if the rows have only strings in it, and JSON text if
    /// they have none. With both it is a `WrongType` error, since the strings would get quotes.
    pub fn new(view: impl Into<View>) -> Result<Self> {
        let view = view.into();
        let mut columns = selection::select(&view, Purpose::Lending)?;
        for column in &mut columns {
            if let Some(mixed) = text::settle(&view, column, 0..view.len())? {
                return Err(mixed.into());
            }
        }
        Ok(Self::of(view, columns))
    }

    /// As [`Batches::new`], but every field of no one type is JSON text. The schema is then the same
    /// for any rows of the same packs.
    pub fn with_json_text(view: impl Into<View>) -> Result<Self> {
        let view = view.into();
        let columns = selection::select(&view, Purpose::Lending)?;
        Ok(Self::of(view, columns))
    }

    fn of(view: View, columns: Vec<Selected>) -> Self {
        let fields: Fields = columns.iter().map(|it| it.column.arrow.clone()).collect();
        Self { view, columns, schema: Arc::new(Schema::new(fields)), done: 0 }
    }

    /// The batches for Arrow's C stream interface.
    pub fn into_c_stream(self) -> FFI_ArrowArrayStream {
        FFI_ArrowArrayStream::new(Box::new(self))
    }

    /// The schema for Arrow's C data interface.
    pub fn c_schema(&self) -> Result<FFI_ArrowSchema> {
        FFI_ArrowSchema::try_from(&*self.schema).map_err(invalid)
    }

    /// Calls `visit` for each column, with where its side has these rows.
    fn each_column<T>(
        &self,
        indices: Range<usize>,
        visit: impl Fn(&Selected, &Places) -> Result<T>,
    ) -> Result<Vec<T>> {
        let sides =
            (0..self.view.sides().len()).map(|it| Places::new(&self.view, it, indices.clone()));
        let sides: Vec<_> = sides.collect::<Result<_>>()?;
        let columns = self.columns.iter().filter_map(|it| Some((it, sides.get(it.side)?)));
        columns.map(|(column, places)| visit(column, places)).collect()
    }

    /// How many of the next rows fit a batch. It takes them in ever smaller steps.
    fn next_len(&self) -> Result<usize> {
        let most = BATCH_ROWS.min(self.view.len() - self.done);
        let mut len = 0;
        let mut bytes = 0usize;
        let mut step = 1024;
        while len < most && step > 0 {
            let count = step.min(most - len);
            let sizes =
                self.each_column(self.done + len..self.done + len + count, |column, places| {
                    places.parts.iter().try_fold(0usize, |total, (part, rows)| {
                        let pack = self.view.set(column.side).part(*part)?;
                        Ok(total.saturating_add(column.size(&pack, rows)?))
                    })
                })?;
            let total = sizes.into_iter().fold(bytes, usize::saturating_add);
            if total <= BATCH_BYTES {
                len += count;
                bytes = total;
            } else {
                step /= 4;
            }
        }
        Ok(len.max(1))
    }

    fn read(&self) -> Result<RecordBatch> {
        let len = self.next_len()?;
        let arrays = self.each_column(self.done..self.done + len, |column, places| {
            let set = self.view.set(column.side);
            let arrays =
                places.parts.iter().map(|(part, rows)| column.array(&set.part(*part)?, rows));
            places.interleave(arrays.collect::<Result<_>>()?).map(make_array).map_err(invalid)
        })?;
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        RecordBatch::try_new_with_options(self.schema(), arrays, &options).map_err(invalid)
    }
}

impl Places {
    fn new(view: &View, side: usize, indices: Range<usize>) -> Result<Self> {
        let first = view.runs(side, indices.clone()).next().transpose()?;
        if let Some((part, run)) = first.filter(|(_, run)| run.len() == indices.len()) {
            return Ok(Self { parts: vec![(part, Slots::Run(run))], order: Vec::new() });
        }
        let mut order = vec![(0, 0); indices.len()];
        let mut parts = Vec::new();
        for (part, group) in view.groups(side, indices)? {
            for (place, position) in group.positions.into_iter().enumerate() {
                order.get_mut(position).into_iter().for_each(|it| *it = (parts.len(), place));
            }
            parts.push((part, Slots::Picked(group.rows)));
        }
        Ok(Self { parts, order })
    }

    /// Puts the arrays of the parts into the order of the rows.
    fn interleave(&self, mut arrays: Vec<ArrayData>) -> Result<ArrayData, ArrowError> {
        if arrays.len() == 1 {
            return Ok(arrays.swap_remove(0));
        }
        let mut whole = MutableArrayData::new(arrays.iter().collect(), false, self.order.len());
        for run in self.order.chunk_by(|one, next| one.0 == next.0) {
            if let Some(&(part, start)) = run.first() {
                whole.try_extend(part, start, start + run.len())?;
            }
        }
        Ok(whole.freeze())
    }
}

#[cold]
fn invalid(error: ArrowError) -> Error {
    ErrorKind::Damaged(format!("the rows are not valid Arrow: {}", dspack::quote(error))).into()
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = (self.done < self.view.len()).then(|| self.read())?;
        self.done = batch.as_ref().map_or(self.view.len(), |batch| self.done + batch.num_rows());
        Some(batch.map_err(|error| ArrowError::ExternalError(Box::new(error))))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
