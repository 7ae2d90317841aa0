//! Writes a pack's rows in another format, as `dspack export` does.
//!
//! ```no_run
//! use dspack_export::{Options, export};
//!
//! let pack = dspack::Pack::open("train.dspack")?;
//! let mut options = Options::default();
//! options.fields = Some(vec!["text".into(), "duration".into()]);
//! let summary = export(&pack, "train.jsonl.gz", &options)?;
//! summary.warnings.iter().for_each(|warning| eprintln!("{warning}"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The Cargo feature `parquet`, which is on by default, adds that format.

#![forbid(unsafe_code)]

mod columnar;
mod csv;
mod destination;
mod files;
mod format;
mod literal;
mod segment;
mod sinks;
mod stream;
mod task;
mod text;
mod view;

use std::io::{self, IsTerminal};
use std::ops::Range;
use std::path::Path;

use destination::Destination;
use dspack::{DataType, Pack};
pub use dspack_common::{Error, ErrorKind, Progress, Result};
pub use format::formats;
use format::{Format, Writer};
use stream::Compression;
use task::{Loss, Numbering, Place, Task};
pub use view::export_view;

/// What to export. The default is every row and field, in the format that the output's name says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The name of one of [`formats`], instead of going by the output's extension.
    pub format: Option<String>,
    /// The rows to write, instead of all.
    pub rows: Option<Range<usize>>,
    /// The top-level fields to write, in this order, instead of all.
    pub fields: Option<Vec<String>>,
    /// Changes or leaves out what the format cannot hold, with a warning in place of an error.
    pub lossy: bool,
    /// For `csv` and `tsv`: puts no `'` before text that a spreadsheet would run as a formula.
    pub keep_formulas: bool,
    /// For `parquet` and `arrow`: a field that has strings among other values is written as JSON
    /// text, in which they get quotes. Without this it is an error.
    pub json_text: bool,
    /// Replaces an existing file. A folder that holds anything is never replaced.
    pub overwrite: bool,
    /// Keep a clone to watch or cancel the export.
    pub progress: Progress,
}

/// What an export wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The name of the format.
    pub format: &'static str,
    /// How many rows.
    pub rows: u64,
    /// The size of the output, or of all the files in it.
    pub bytes_written: u64,
    /// Every way in which the output differs from the pack. They may quote its text.
    pub warnings: Vec<String>,
}

/// Writes rows of `pack` to `output`: a file, a folder, or `-` for standard output.
///
/// After an error nothing new is left on disk, and an older file at `output` is untouched.
pub fn export(pack: &Pack, output: impl AsRef<Path>, options: &Options) -> Result<Summary> {
    let fields = options.fields.as_deref().map(|names| checked_fields(pack, names)).transpose()?;
    let numbering = Numbering { first: 0, total: pack.len() };
    export_rows(pack, fields.as_deref(), numbering, output.as_ref(), options)
}

fn choose(task: &Task) -> Result<(&'static Format, Compression)> {
    let (compression, plain_name) = Compression::of(task.output)?;
    let format = match &task.options.format {
        Some(name) => Format::named(name)?,
        None => Format::for_output(task, &plain_name)?,
    };
    format.check_options(task.options)?;
    Ok((format, compression))
}

fn check_usage(pack: &Pack, path: &Path, options: &Options) -> Result<()> {
    choose(&Task::new(pack, None, path, options)).map(drop)
}

fn export_rows(
    pack: &Pack,
    fields: Option<&[String]>,
    numbering: Numbering,
    path: &Path,
    options: &Options,
) -> Result<Summary> {
    let mut task = Task::new(pack, fields, path, options);
    task.numbering = numbering;
    let (format, compression) = choose(&task)?;
    let destination = Destination::check(path, pack, options.overwrite)?;
    options.progress.set_total(task.rows.len() as u64);
    match format.writer {
        Writer::Stream(write) => {
            format.check_compression(compression)?;
            if destination.is_stdout() && format.name != "jsonl" && io::stdout().is_terminal() {
                return Err(Error::usage(format!("{} is not written to a terminal", format.name))
                    .with_hint("name a file with `-o`, or pipe the output into a command"));
            }
            destination.write_file(&options.progress, |file| {
                compression.write(file, &options.progress, |out| write(&task, out))
            })?;
        }
        Writer::Folder(write) => {
            destination.write_folder(&options.progress, |folder| write(&task, folder))?;
        }
    }
    let (rows, bytes_written) = (task.rows.len() as u64, options.progress.bytes());
    if !format.holds_metadata {
        task.warn_of_metadata(format.name)?;
    }
    Ok(Summary { format: format.name, rows, bytes_written, warnings: task.into_warnings() })
}

/// Drops repeats, and fails if the schema shows that no row has one of them.
fn checked_fields(pack: &Pack, names: &[String]) -> Result<Vec<String>> {
    let schema = pack.schema();
    let hides_names =
        schema.rest().is_some() || matches!(schema.data_type(), DataType::Map | DataType::Any);
    for name in names.iter().filter(|_| !hides_names && !pack.is_empty()) {
        pack.field([name.as_str()]).map_err(unknown_field)?;
    }
    without_repeats(names)
}

fn unknown_field(error: dspack::Error) -> Error {
    Error::usage(error).with_hint("`--fields` takes names at the top of the row")
}

fn without_repeats(names: &[String]) -> Result<Vec<String>> {
    let mut fields = Vec::new();
    for name in names {
        if !fields.contains(name) {
            fields.push(name.clone());
        }
    }
    if fields.is_empty() {
        return Err(Error::usage("`--fields` names no field"));
    }
    Ok(fields)
}
