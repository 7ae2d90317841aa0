//! Parquet and Arrow files.

#[cfg(feature = "parquet")]
mod parquet;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_ipc::convert::try_schema_from_ipc_buffer;
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, DataType, Fields, Metadata, Schema, SchemaRef};
use dspack::{Object, Value, quote};
use dspack_arrow::MixedText;
use dspack_arrow::export::{Change, Export, Observer, Request};
use dspack_common::arrow_metadata::{DICTIONARIES, SCHEMA, is_reserved};
use dspack_common::guard::unless_it_panics;
use dspack_common::json;

use super::{Loss, Place, Task, segment};
use crate::{Error, Result};

const ABSENT_AND_NULL: Loss = Loss {
    cause: "the field is absent in some places and null in others, and a column has only null",
    hint: "JSON Lines keeps them apart; `--lossy` writes both as null",
    outcome: "fields in which absent and null can no longer be told apart",
};
const NULL_ROW: Loss = Loss {
    cause: "the row is no object, and a table has no place for that",
    hint: "JSON Lines keeps it; `--lossy` writes a null into every column",
    outcome: "rows that are no objects written as nulls",
};
const JSON_TEXT_HINT: &str =
    "leave the field out with `--fields`, or pass `--json-text` to write it as JSON text";

#[cfg(not(feature = "parquet"))]
pub(super) fn parquet(_: &Task, _: &mut (dyn Write + Send)) -> Result<()> {
    Err(Error::without_feature("Parquet", "parquet"))
}

#[cfg(feature = "parquet")]
pub(super) fn parquet(task: &Task, file: &mut (dyn Write + Send)) -> Result<()> {
    parquet::write(BatchReader::new(task, true)?, file)
}

/// Not compressed, so that readers can map it.
pub(super) fn arrow(task: &Task, file: &mut (dyn Write + Send)) -> Result<()> {
    let mut reader = BatchReader::new(task, false)?;
    let mut writer = FileWriter::try_new(file, &reader.schema).map_err(library_error)?;
    while let Some(batch) = reader.next_batch()? {
        writer.write(&batch).map_err(library_error)?;
    }
    writer.finish().map_err(library_error)
}

struct BatchReader<'a> {
    task: &'a Task<'a>,
    export: Export<'a>,
    schema: SchemaRef,
}

impl<'a> BatchReader<'a> {
    fn new(task: &'a Task<'a>, for_parquet: bool) -> Result<Self> {
        let (source, dictionaries) = source_schema(&task.metadata)?;
        let rows = task.rows.clone();
        let json_text = task.options.json_text;
        let request =
            Request { view: task.view, rows, source, dictionaries, for_parquet, json_text };
        let export = Export::new(&request, task)?;
        let schema = Arc::new(Schema::new_with_metadata(export.fields(), metadata(task)?));
        Ok(Self { task, export, schema })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some((len, columns)) = self.export.next_batch(self.task)? else { return Ok(None) };
        self.task.advance(len)?;
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
            .map(Some)
            .map_err(library_error)
    }
}

/// The columns and dictionaries of the pack's source. They are only hints, so a schema that does not
/// parse counts as none.
fn source_schema(metadata: &dspack_set::Metadata) -> Result<(Fields, Option<Object<'_>>)> {
    let bytes = metadata.get(SCHEMA)?.and_then(|it| it.as_payload()).map(|it| it.to_vec());
    let parse = |bytes: Vec<u8>| unless_it_panics(|| try_schema_from_ipc_buffer(&bytes))?.ok();
    let fields = bytes.transpose()?.and_then(parse).map_or_else(Fields::empty, |it| it.fields);
    Ok((fields, metadata.get(DICTIONARIES)?.and_then(|it| it.as_object())))
}

/// A schema's metadata is text.
fn metadata(task: &Task) -> Result<Metadata> {
    let (mut metadata, mut as_json) = (Metadata::default(), Vec::new());
    for entry in task.metadata.entries()? {
        match entry {
            (name, _) if is_reserved(name) => {}
            (name, Value::Str(text)) => drop(metadata.insert(name, text)),
            (name, value) => {
                metadata.insert(name, json::to_string(value)?);
                as_json.push(name);
            }
        }
    }
    if let [first, ..] = *as_json {
        let (count, first) = (as_json.len(), quote(first));
        task.warn(format!("metadata values written as JSON text: {count}, such as {first}"));
    }
    Ok(metadata)
}

impl Observer for Task<'_> {
    type Error = Error;

    fn changed(&self, row: usize, field: &str, change: Change) -> Result<()> {
        let place = Place { row, field };
        let what = match change {
            Change::AbsentAndNull => return self.lose(place, &ABSENT_AND_NULL),
            Change::NullRow => return self.lose(place, &NULL_ROW),
            Change::UncutSegment => return self.lose(place, &segment::UNCUT),
            Change::QuotedText if !self.options.json_text => {
                return Err(needs_json_text(place, "strings"));
            }
            Change::Segment => segment::AS_WAV,
            Change::Json | Change::QuotedText => {
                "values that fit no one column type written as JSON text"
            }
            Change::Absent => "absent fields written as null",
            Change::Order => "objects whose fields were put into one order",
            Change::Rare => "rare fields written as entries of a map",
            Change::IntAsFloat => "integers among floats written as floats",
            Change::Widened => "bfloat16 values written as float32",
            Change::Pickle => "pickles written as bytes",
        };
        self.change(place, what);
        Ok(())
    }

    fn retyped(&self, column: &str, from: &DataType, to: &DataType) {
        self.warn(format!("column {} is written as {to}, not as {from}", quote(column)));
    }

    fn refusal(&self, mixed: &MixedText) -> Error {
        let field = &mixed.field.to_string();
        let first = Place { row: self.rows.start, field };
        let forcing = Place { row: first.row + mixed.position(), field };
        needs_json_text(forcing, &mixed.found(first.row))
    }

    fn check(&self) -> Result<()> {
        self.advance(0)
    }
}

fn needs_json_text(place: Place, found: &str) -> Error {
    let cause = format!(
        "the field has {found}, which fits no column type, and JSON text would put quotes around \
         its strings"
    );
    Error::data(cause).at(place).with_hint(JSON_TEXT_HINT)
}

/// The library wraps the errors of the output, which may be ours.
fn library_error(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    let error = match error.into().downcast::<ArrowError>() {
        Ok(error) => match *error {
            ArrowError::IoError(_, error) => return error.into(),
            other => other.into(),
        },
        Err(other) => other,
    };
    match error.downcast::<io::Error>() {
        Ok(error) => (*error).into(),
        Err(other) => Error::data(other).during("cannot write the table"),
    }
}
