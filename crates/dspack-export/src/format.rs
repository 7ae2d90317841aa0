//! The formats that a pack can be exported to, and which of them an output's name asks for.

use std::path::Path;

use dspack_common::files::quoted;

use super::stream::{Compression, Out};
use super::{Options, Task, columnar, csv, files, literal};
use crate::{Error, Result};

static FORMATS: &[Format] = &[
    stream("jsonl", "a line of JSON for each row", literal::jsonl).compressible(),
    stream("csv", "a table with a header line", |task, out| csv::write(task, out, b','))
        .compressible(),
    stream("tsv", "the same, with tabs", |task, out| csv::write(task, out, b'\t')).compressible(),
    stream("parquet", "a Parquet file", |task, out| columnar::parquet(task, out))
        .holding_metadata(),
    stream("arrow", "an Arrow IPC (Feather) file", |task, out| columnar::arrow(task, out))
        .holding_metadata(),
    stream("zip", "each payload as a file, and an index of the other fields", files::zip),
    stream("tar", "the same in a tar", files::tar).compressible(),
    Format::new("dir", "the same in a folder", Writer::Folder(files::dir)),
    stream("webdataset", "a tar with the files KEY.FIELD for each row", files::webdataset)
        .compressible(),
    stream("oggzip", "a ZIP of audio with RETURNN's index", files::oggzip),
];

const EXTENSIONS: &[(&str, &str)] = &[
    (".jsonl", "jsonl"),
    (".ndjson", "jsonl"),
    (".csv", "csv"),
    (".tsv", "tsv"),
    (".parquet", "parquet"),
    (".arrow", "arrow"),
    (".feather", "arrow"),
    (".ogg.zip", "oggzip"),
    (".zip", "zip"),
    (".tar", "tar"),
];

/// The name of every format that a pack can be exported to, and what it holds in a few words.
pub fn formats() -> impl Iterator<Item = (&'static str, &'static str)> {
    FORMATS.iter().map(|format| (format.name, format.about))
}

/// One way to write rows.
pub(super) struct Format {
    pub name: &'static str,
    about: &'static str,
    pub writer: Writer,
    /// The format stores the pack's metadata.
    pub holds_metadata: bool,
    /// Its usual readers accept a file that is compressed as a whole.
    is_compressible: bool,
}

type WriteStream = fn(&Task, &mut Out) -> Result<()>;

#[derive(Clone, Copy)]
pub(super) enum Writer {
    Stream(WriteStream),
    Folder(fn(&Task, &Path) -> Result<()>),
}

const fn stream(name: &'static str, about: &'static str, write: WriteStream) -> Format {
    Format::new(name, about, Writer::Stream(write))
}

impl Format {
    const fn new(name: &'static str, about: &'static str, writer: Writer) -> Self {
        Self { name, about, writer, holds_metadata: false, is_compressible: false }
    }

    const fn compressible(self) -> Self {
        Self { is_compressible: true, ..self }
    }

    const fn holding_metadata(self) -> Self {
        Self { holds_metadata: true, ..self }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        FORMATS.iter().find(|format| format.name == name).ok_or_else(|| {
            let names: Vec<_> = formats().map(|(name, _)| name).collect();
            Error::usage(format!("there is no format `{name}` to export to"))
                .with_hint(format!("the formats are {}", names.join(", ")))
        })
    }

    /// `name` is the output's, in lower case and without an extension for compression.
    pub fn for_output(task: &Task, name: &str) -> Result<&'static Self> {
        let path = task.output;
        let ends_like_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        let by_extension = EXTENSIONS.iter().find(|(extension, _)| name.ends_with(extension));
        Self::named(match by_extension {
            _ if path == Path::new("-") => "jsonl",
            _ if ends_like_folder => "dir",
            Some((_, "zip")) if is_speech_corpus(task) => "oggzip",
            Some((_, "tar")) if !is_list_of_files(task) => "webdataset",
            Some((_, format)) => format,
            None if path.extension().is_none() || path.is_dir() => "dir",
            None => {
                let extensions: Vec<_> = EXTENSIONS.iter().map(|(ending, _)| *ending).collect();
                let cause = format!("the name {} does not say which format to write", quoted(path));
                return Err(Error::usage(cause).with_hint(format!(
                    "end it in {} or `/`, or choose a format with `--to`",
                    extensions.join(" ")
                )));
            }
        })
    }

    pub fn check_options(&self, options: &Options) -> Result<()> {
        if options.keep_formulas && !matches!(self.name, "csv" | "tsv") {
            return Err(Error::usage(format!("`--keep-formulas` does not apply to {}", self.name))
                .with_hint("it is for csv and tsv"));
        }
        if options.json_text && !matches!(self.name, "parquet" | "arrow") {
            return Err(Error::usage(format!("`--json-text` does not apply to {}", self.name))
                .with_hint("it is for parquet and arrow"));
        }
        Ok(())
    }

    pub fn check_compression(&self, compression: Compression) -> Result<()> {
        if compression != Compression::None && !self.is_compressible {
            let cause = format!("readers of {} do not take it compressed as a whole", self.name);
            return Err(Error::usage(cause).with_hint("drop the output's last extension"));
        }
        Ok(())
    }
}

/// Whether the pack was converted from an OggZip, or has the same fields.
fn is_speech_corpus(task: &Task) -> bool {
    let has = |name| task.has_column(name);
    has("text") && has("duration") && (task.comes_from("oggzip") || (has("file") && has("audio")))
}

/// Rows that go back into a tar as the files that they were.
fn is_list_of_files(task: &Task) -> bool {
    task.columns.len() == 2 && task.has_column("path") && task.has_column("data")
}
