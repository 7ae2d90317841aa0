//! Writes batches as Parquet, with the columns encoded on several threads.

use std::io::Write;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use dspack::quote;
use dspack_arrow::types::leaves;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::categories::Categories;
use super::{Table, failed};
use crate::context::lock;

/// A row group is held in memory until it is whole. It ends with the batch that passes either.
const GROUP_BYTES: usize = 48 << 20;
const GROUP_ROWS: usize = 1 << 20;
const MOST_THREADS: usize = 8;
/// The library takes 72 KiB for each column's dictionary, however few its values, and keeps each
/// column's page index until the file ends. A table with more leaf columns gets neither.
const WIDE_TABLE: usize = 1024;

/// One of the table's columns, in the row group that is being made.
enum Column {
    Leaves(FieldRef, Vec<ArrowColumnWriter>),
    Categories(Categories),
}

/// The next batch is built while the last is encoded.
pub(super) fn write(mut table: Table, file: &mut (dyn Write + Send)) -> crate::Result<()> {
    for (path, field) in leaves(table.schema.fields()) {
        if field.dict_is_ordered() == Some(true)
            && !table.schema.fields().iter().any(|column| *column == field)
        {
            let path = quote(path);
            table.task.warn(format!("the categories of {path} are ordered by their first use"));
        }
    }
    let (schema, (sender, batches)) = (table.schema.clone(), sync_channel(0));
    thread::scope(|scope| {
        let encoder =
            thread::Builder::new().spawn_scoped(scope, || encode(schema, batches, file))?;
        let built = loop {
            match table.next_batch() {
                Ok(batch) => {
                    let is_last = batch.is_none();
                    if sender.send(batch).is_err() || is_last {
                        break Ok(());
                    }
                }
                Err(error) => break Err(error),
            }
        };
        drop(sender);
        let encoded = encoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        built.and(encoded.map_err(|error| match error {
            ParquetError::External(error) => failed(error),
            other => failed(other),
        }))
    })
}

/// `None` ends the batches. Without it the file gets no footer, so that no reader of a pipe takes
/// a failed export for a whole one.
fn encode(
    schema: SchemaRef,
    batches: Receiver<Option<RecordBatch>>,
    file: &mut (dyn Write + Send),
) -> Result<()> {
    let (mut writer, factory) =
        ArrowWriter::try_new(file, schema.clone(), Some(properties(&schema)))?
            .into_serialized_writer()?;
    let (mut columns, mut rows) = (Vec::new(), 0);
    for batch in batches {
        if let Some(batch) = &batch {
            if rows == 0 {
                let mut writers =
                    factory.create_column_writers(writer.flushed_row_groups().len())?.into_iter();
                let mut described = writer.schema_descr().columns().iter();
                columns.extend(schema.fields().iter().map(|field| {
                    let count = leaves(&[field.clone()].into()).len();
                    let writers = writers.by_ref().take(count).collect();
                    match (field.data_type(), described.nth(count - 1)) {
                        (DataType::Dictionary(..), Some(it)) => {
                            Column::Categories(Categories::new(it.clone()))
                        }
                        _ => Column::Leaves(field.clone(), writers),
                    }
                }));
            }
            add_in_parallel(&mut columns, batch)?;
            rows += batch.num_rows();
        }
        let is_full =
            rows >= GROUP_ROWS || columns.iter().map(Column::size).sum::<usize>() >= GROUP_BYTES;
        if rows > 0 && (is_full || batch.is_none()) {
            let mut group = writer.next_row_group()?;
            for column in columns.drain(..) {
                match column {
                    Column::Categories(categories) => categories.append_to(&mut group)?,
                    Column::Leaves(_, writers) => {
                        writers
                            .into_iter()
                            .try_for_each(|it| it.close()?.append_to_row_group(&mut group))?;
                    }
                }
            }
            group.close()?;
            rows = 0;
        }
        if batch.is_none() {
            return writer.close().map(drop);
        }
    }
    Ok(())
}

fn properties(schema: &Schema) -> WriterProperties {
    let metadata = schema.metadata().iter();
    let metadata = metadata.map(|(name, text)| KeyValue::new(name.clone(), text.clone()));
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        // Gives the parts of lists and maps the names that Parquet's specification has.
        .set_coerce_types(true)
        .set_key_value_metadata(Some(metadata.collect()));
    if leaves(schema.fields()).len() > WIDE_TABLE {
        builder = builder
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
    }
    builder.build()
}

fn add_in_parallel(columns: &mut [Column], batch: &RecordBatch) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let helpers = cores.min(MOST_THREADS).min(columns.len()).saturating_sub(1);
    let (waiting, failure) =
        (Mutex::new(columns.iter_mut().zip(batch.columns())), Mutex::new(Ok(())));
    let next = || lock(&waiting).next();
    let work = || {
        while let Some((column, array)) = next() {
            if let Err(error) = column.add(array) {
                *lock(&failure) = Err(error);
            }
        }
    };
    thread::scope(|scope| {
        // Where the system refuses a thread, the others do its share.
        (0..helpers).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    std::mem::replace(&mut lock(&failure), Ok(()))
}

impl Column {
    fn add(&mut self, array: &ArrayRef) -> Result<()> {
        match self {
            Self::Categories(categories) => categories.add(array),
            Self::Leaves(field, writers) => writers
                .iter_mut()
                .zip(compute_leaves(field, array)?)
                .try_for_each(|(it, leaf)| it.write(&leaf)),
        }
    }

    /// What the column will take in the file, which is most of what it holds.
    fn size(&self) -> usize {
        match self {
            Self::Categories(categories) => categories.size(),
            Self::Leaves(_, writers) => {
                writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
            }
        }
    }
}
