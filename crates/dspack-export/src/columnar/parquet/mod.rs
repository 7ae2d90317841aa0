//! Writes batches as Parquet, with the columns encoded on several threads.

mod bit_packing;
mod categories;

use std::io::{self, Write};
use std::num::NonZero;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef};
use dspack::quote;
use dspack_arrow::types::leaves;
use dspack_common::lock;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use self::categories::Categories;
use super::{BatchReader, library_error};

/// A row group is held in memory until it is whole. It ends once it reaches either limit.
const GROUP_BYTES: usize = 48 << 20;
const GROUP_ROWS: usize = 1 << 20;
const MAX_THREADS: usize = 8;
/// A column's writer takes 5 KiB and its dictionary 72 KiB, however few the values. So a table with
/// more leaf columns is encoded a section at a time. It also gets no page index, which the library
/// would keep for every column of every row group.
const WIDE_TABLE: usize = 1024;
const SECTION_COLUMNS: usize = 64;

/// Neighbouring columns that are encoded together.
struct Section {
    columns: Range<usize>,
    fields: Fields,
    leaves: Vec<ColumnDescPtr>,
    factory: ArrowRowGroupWriterFactory,
}

/// One of the table's columns, in the row group that is being made.
enum Column {
    Leaves(FieldRef, Vec<ArrowColumnWriter>),
    Categories(Categories),
}

/// The next batch is built while the last is encoded.
pub(super) fn write(mut reader: BatchReader, file: &mut (dyn Write + Send)) -> crate::Result<()> {
    for (path, field) in leaves(reader.schema.fields()) {
        if field.dict_is_ordered() == Some(true) && !reader.schema.fields()[..].contains(&field) {
            let path = quote(path);
            reader.task.warn(format!("the categories of {path} are ordered by their first use"));
        }
    }
    let schema = reader.schema.clone();
    let (sender, batches) = sync_channel(0);
    thread::scope(|scope| {
        let encoder =
            thread::Builder::new().spawn_scoped(scope, || encode(schema, batches, file))?;
        let built = loop {
            match reader.next_batch() {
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
            ParquetError::External(error) => library_error(error),
            other => library_error(other),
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
    let is_wide = leaves(schema.fields()).len() > WIDE_TABLE;
    let metadata = schema.metadata().iter();
    let metadata = metadata.map(|(name, text)| KeyValue::new(name.clone(), text.clone()));
    let properties = properties(is_wide).set_key_value_metadata(Some(metadata.collect())).build();
    let (mut writer, _) =
        ArrowWriter::try_new(file, schema.clone(), Some(properties))?.into_serialized_writer()?;
    let len = schema.fields().len();
    let step = if is_wide { SECTION_COLUMNS } else { len };
    let section = |start: usize| Section::new(&schema, start..len.min(start + step), is_wide);
    let first = section(0)?;
    let others = (step..len).step_by(SECTION_COLUMNS).map(section).collect::<Result<Vec<_>>>()?;

    let mut is_last = false;
    while !is_last {
        // The first section is encoded as the batches come. They are kept for the others.
        let mut columns = first.start()?;
        let mut kept = Vec::new();
        let mut kept_bytes = 0;
        let mut rows = 0;
        while rows < GROUP_ROWS
            && kept_bytes + columns.iter().map(Column::size).sum::<usize>() < GROUP_BYTES
        {
            let Ok(batch) = batches.recv() else { return Ok(()) };
            is_last = batch.is_none();
            let Some(batch) = batch else { break };
            add_in_parallel(&mut columns, batch.columns())?;
            rows += batch.num_rows();
            if !others.is_empty() {
                kept_bytes += batch.get_array_memory_size();
                kept.push(batch);
            }
        }
        if rows == 0 {
            break;
        }
        let mut group = writer.next_row_group()?;
        append(columns, &mut group)?;
        for section in &others {
            let mut columns = section.start()?;
            for batch in &kept {
                add_in_parallel(&mut columns, &batch.columns()[section.columns.clone()])?;
            }
            append(columns, &mut group)?;
        }
        group.close()?;
    }
    writer.close().map(drop)
}

fn properties(is_wide: bool) -> WriterPropertiesBuilder {
    // Coercing gives the parts of lists and maps the names that Parquet's specification has.
    let builder =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_coerce_types(true);
    if is_wide {
        builder.set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true)
    } else {
        builder
    }
}

impl Section {
    fn new(schema: &Schema, columns: Range<usize>, is_wide: bool) -> Result<Self> {
        let fields = Fields::from(&schema.fields()[columns.clone()]);
        // One struct can be too wide for dictionaries by itself.
        let has_dictionaries = leaves(&fields).len() <= WIDE_TABLE;
        let properties = properties(is_wide).set_dictionary_enabled(has_dictionaries).build();
        // The library makes column writers only for all the columns of a file.
        let own_schema = Schema::new(fields.clone()).into();
        let (unused_file, factory) =
            ArrowWriter::try_new(io::sink(), own_schema, Some(properties))?
                .into_serialized_writer()?;
        Ok(Self { columns, fields, leaves: unused_file.schema_descr().columns().to_vec(), factory })
    }

    /// Empty columns for a new row group.
    fn start(&self) -> Result<Vec<Column>> {
        let mut writers = self.factory.create_column_writers(0)?.into_iter();
        let mut descriptors = self.leaves.iter();
        let column = |field: &FieldRef| {
            let count = leaves(&[field.clone()].into()).len();
            let writers = writers.by_ref().take(count).collect();
            match (field.data_type(), descriptors.nth(count - 1)) {
                (DataType::Dictionary(..), Some(it)) => {
                    Column::Categories(Categories::new(it.clone()))
                }
                _ => Column::Leaves(field.clone(), writers),
            }
        };
        Ok(self.fields.iter().map(column).collect())
    }
}

fn append(
    columns: Vec<Column>,
    group: &mut SerializedRowGroupWriter<impl Write + Send>,
) -> Result<()> {
    columns.into_iter().try_for_each(|column| match column {
        Column::Categories(categories) => categories.append_to(group),
        Column::Leaves(_, writers) => {
            writers.into_iter().try_for_each(|it| it.close()?.append_to_row_group(group))
        }
    })
}

fn add_in_parallel(columns: &mut [Column], arrays: &[ArrayRef]) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let helpers = cores.min(MAX_THREADS).min(columns.len()).saturating_sub(1);
    let waiting = Mutex::new(columns.iter_mut().zip(arrays));
    let failure = Mutex::new(Ok(()));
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
