//! Runs a conversion or a merge, with progress and Ctrl-C.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use dspack::OwnedValue;
use dspack_convert::{Embed, Error, MergeOptions, Options, Progress, Summary};
use pyo3::prelude::*;

use crate::error::from_convert;
use crate::interrupt::interruptible;
use crate::write::{Packing, owned_metadata};

/// How the sources are read, from a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Reading {
    format: Option<String>,
    embed: Vec<(Vec<String>, String)>,
    no_embed: bool,
    root: Option<PathBuf>,
    json_pointer: Option<String>,
    separator: Option<String>,
    encoding: Option<String>,
    delimiter: Option<String>,
    header: Option<String>,
    columns: Vec<String>,
    quote: Option<String>,
    decimal: Option<String>,
    null: Vec<String>,
    keep_empty_rows: bool,
    dataset: Vec<String>,
    group: Option<String>,
    run_commands: bool,
    last_dot: bool,
    regroup: bool,
    classes: Vec<String>,
    include: Vec<String>,
    exclude: Vec<String>,
    keep_junk: bool,
    on_error: String,
    shard: Option<String>,
    part_size: Option<String>,
    resume: bool,
    max_row_size: Option<String>,
    max_fields: Option<u64>,
    max_expansion: Option<u64>,
}

fn parsed<T: FromStr<Err = Error>>(text: Option<String>) -> PyResult<Option<T>> {
    text.map(|text| text.parse()).transpose().map_err(from_convert)
}

fn options(reading: Reading, packing: &Packing<'_>) -> PyResult<Options> {
    let mut options = Options::default();
    options.format = reading.format;
    options.embed = reading.embed.into_iter().map(|(path, name)| Embed::new(path, name)).collect();
    options.no_embed = reading.no_embed;
    options.root = reading.root;
    options.json_pointer = reading.json_pointer;
    options.separator = parsed(reading.separator)?;
    options.encoding = parsed(reading.encoding)?;
    options.delimiter = parsed(reading.delimiter)?;
    options.header = parsed(reading.header)?;
    options.quote = parsed(reading.quote)?;
    options.decimal = parsed(reading.decimal)?;
    options.columns = reading.columns;
    options.nulls = reading.null;
    options.keep_empty_rows = reading.keep_empty_rows;
    options.datasets = reading.dataset;
    options.group = reading.group;
    options.run_commands = reading.run_commands;
    options.last_dot = reading.last_dot;
    options.regroup = reading.regroup;
    options.classes = reading.classes;
    options.include = reading.include;
    options.exclude = reading.exclude;
    options.keep_junk = reading.keep_junk;
    options.on_error = reading.on_error.parse().map_err(from_convert)?;
    options.shard = parsed(reading.shard)?;
    let part_size = reading.part_size.as_deref().map(dspack_convert::parse_size);
    options.part_size = part_size.transpose().map_err(from_convert)?;
    options.resume = reading.resume;
    let max_row_size = reading.max_row_size.as_deref().map(dspack_convert::parse_size);
    options.max_row_size = max_row_size.transpose().map_err(from_convert)?;
    options.max_fields = reading.max_fields;
    options.max_expansion = reading.max_expansion;
    options.key = packing.key.clone().map(Into::into);
    options.on_duplicate = packing.on_duplicate()?;
    options.indexes = packing.indexes();
    options.types = packing.types()?;
    options.overwrite = packing.overwrite;
    options.threads = packing.threads;
    options.memory = packing.memory()?;
    options.metadata = metadata(packing)?;
    Ok(options)
}

fn metadata(packing: &Packing<'_>) -> PyResult<Vec<(String, OwnedValue)>> {
    let entries = packing.metadata.iter();
    entries.map(|(name, value)| Ok((name.clone(), owned_metadata(name, value)?))).collect()
}

/// Everything that makes the pack differ from what the caller may expect.
fn surprises(summary: Summary) -> Vec<String> {
    let skipped = summary.first_skipped.map(|first| {
        let list = summary.skipped_list.map(|list| format!(", listed in `{}`", list.display()));
        format!(
            "skipped bad rows: {}{}; the first: {first}",
            summary.skipped,
            list.unwrap_or_default()
        )
    });
    let left_out = summary.left_out.iter().map(|(what, count)| format!("skipped {what}: {count}"));
    skipped.into_iter().chain(left_out).chain(summary.warnings).collect()
}

/// Gives the paths that were written, and warnings.
#[pyfunction]
pub(crate) fn convert(
    sources: Vec<PathBuf>,
    output: PathBuf,
    reading: Reading,
    packing: Packing<'_>,
    report: &Bound<'_, PyAny>,
) -> PyResult<(Vec<OsString>, Vec<String>)> {
    let options = options(reading, &packing)?;
    let work = || dspack_convert::convert(&sources, &output, &options);
    let mut summary = reporting(&options.progress, report, work)?;
    Ok((summary.parts.drain(..).map(Into::into).collect(), surprises(summary)))
}

/// Gives warnings.
#[pyfunction]
pub(crate) fn merge(
    packs: Vec<PathBuf>,
    output: PathBuf,
    packing: Packing<'_>,
    report: &Bound<'_, PyAny>,
) -> PyResult<Vec<String>> {
    let mut options = MergeOptions::default();
    options.on_duplicate = packing.on_duplicate()?;
    options.metadata = metadata(&packing)?;
    options.overwrite = packing.overwrite;
    options.threads = packing.threads;
    options.memory = packing.memory()?;
    let work = || dspack_convert::merge(&packs, &output, &options);
    reporting(&options.progress, report, work).map(surprises)
}

/// Calls `report` with the step, the fraction done, and the rows and bytes read.
fn reporting(
    progress: &Progress,
    report: &Bound<'_, PyAny>,
    work: impl FnOnce() -> Result<Summary, Error> + Send,
) -> PyResult<Summary> {
    let tick = || {
        let step = progress.step();
        report.call1((step, progress.fraction(), progress.rows(), progress.bytes())).map(drop)
    };
    interruptible(report.py(), &progress.cancel_flag(), tick, work)?.map_err(from_convert)
}
