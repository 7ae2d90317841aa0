//! How one input is laid out: its dialect, its names, and where its rows start.

use std::collections::HashSet;

use dspack::quote;
use dspack_common::{Error, Result};

use super::delimiter::{self, Grid};
use super::header::{self, Role, Top};
use super::records::{Dialect, Record};
use super::{open_text, quoting};
use crate::io::{Context, Input};
use crate::options::{Header, Quote};
use crate::text::{Buffer, without_bom};

const SAMPLE_BYTES: usize = 256 << 10;
const MAX_SAMPLE_BYTES: usize = 16 << 20;
const MIN_SAMPLE_LINES: usize = 8;

pub(super) struct Layout {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The columns from here on have no name of their own.
    pub named: usize,
    /// As it is written, if there is one.
    header: Option<Vec<u8>>,
    rows_start: usize,
    keeps_empty_rows: bool,
}

/// What a record beneath the header is.
#[derive(PartialEq)]
pub(super) enum Entry {
    Row,
    BlankLine,
    EmptyRow,
    RepeatedHeader,
}

impl Layout {
    pub fn of(context: &Context, input: &Input) -> Result<Self> {
        let (options, limits, sample) = (&context.options, context.limits, sample(input)?);
        let table = match options.header {
            Some(Header::Line(line)) => from_line(&sample, line)?,
            _ => &sample,
        };
        let mut grid = match options.delimiter.map(|it| it.0).or(delimiter::declared(&sample)) {
            Some(delimiter) => Grid::with(delimiter, table, limits),
            None => Grid::guess(table, limits)?.unwrap_or_else(|| {
                let is_tsv = input.name().to_lowercase().contains(".tsv");
                Grid::with(if is_tsv { b'\t' } else { b',' }, table, limits)
            }),
        };
        let has_quotes = match options.quote {
            Some(quote) => quote == Quote::Double,
            None if matches!(grid.dialect.delimiter, b',' | b';') => true,
            None => quoting::has_quotes(context, input, grid)?,
        };
        grid = Grid::of(Dialect { has_quotes, ..grid.dialect }, table);
        limits.check_fields("the table", grid.width, "columns")?;

        let mut layout = Self {
            dialect: grid.dialect,
            names: vec![String::new(); grid.width],
            named: usize::MAX,
            header: None,
            rows_start: 0,
            keeps_empty_rows: options.keep_empty_rows,
        };
        let header = match options.header {
            Some(Header::Line(_)) => Some(sample.len() - table.len()),
            Some(Header::None) => None,
            None => find_header(context, input, grid, &sample)?,
        };
        if let Some(start) = header {
            layout.read_header(&sample, start)?;
        }
        layout.settle_names(context, input)?;
        Ok(layout)
    }

    fn read_header(&mut self, sample: &[u8], start: usize) -> Result<()> {
        let line = 1 + memchr::memchr_iter(self.dialect.line_end, &sample[..start]).count();
        let mut records = self.dialect.records(&sample[start..], line as u64);
        let Some(record) = records.next() else { return Ok(()) };
        let cells = record.cells().map_err(|error| {
            let place = record.line.locate(error.offset());
            error.at(place)
        })?;
        self.names = cells.map(|cell| cell.text().into()).collect();
        self.named = record.used_width();
        self.header = Some(record.line.bytes.into());
        self.rows_start = start + record.span.end;
        Ok(())
    }

    fn settle_names(&mut self, context: &Context, input: &Input) -> Result<()> {
        if !context.options.columns.is_empty() {
            (self.names, self.named) = (context.options.columns.clone(), usize::MAX);
        } else if let Some(name) = self.names.iter().find(|name| name.trim() != *name) {
            context.warn(format!(
                "{}: the name {} keeps its spaces; `--header` with `--columns` renames it",
                input.label(),
                quote(name)
            ));
        }
        for (name, number) in self.names.iter_mut().zip(1..) {
            if name.is_empty() {
                *name = format!("column{number}");
            }
        }
        let mut seen = HashSet::new();
        match self.names.iter().find(|name| !seen.insert(*name)) {
            Some(name) => Err(Error::data(format!("two columns are named {}", quote(name)))
                .with_hint("name them all anew with `--columns A,B,...`")),
            None => Ok(()),
        }
    }

    /// The text beneath the header.
    pub fn rows(&self, input: &Input) -> Result<Buffer<'static>> {
        let mut buffer = open_text(input, self.dialect)?;
        buffer.fill(self.rows_start).map_err(|error| input.blame(error))?;
        buffer.skip(self.rows_start.min(buffer.window().len()));
        Ok(buffer)
    }

    pub fn entry(&self, record: &Record) -> Entry {
        let is_wide = self.names.len() > 1;
        // Files that were joined with `cat` have their headers and marks in the middle.
        let bytes = record.line.bytes;
        let unmarked = without_bom(bytes);
        if !record.is_empty() {
            let is_header = is_wide && self.header.as_deref() == Some(unmarked);
            if is_header { Entry::RepeatedHeader } else { Entry::Row }
        } else if is_wide && record.width() == 1 {
            Entry::BlankLine
        } else if self.keeps_empty_rows {
            Entry::Row
        } else {
            Entry::EmptyRow
        }
    }
}

/// The first whole lines.
fn sample(input: &Input) -> Result<Vec<u8>> {
    let mut buffer = input.text()?;
    let mut len = SAMPLE_BYTES;
    loop {
        buffer.fill(len)?;
        let text = buffer.window();
        let mut line_ends = memchr::memchr2_iter(b'\n', b'\r', text);
        if buffer.at_end() {
            return Ok(text.into());
        }
        let has_enough = line_ends.clone().nth(2 * MIN_SAMPLE_LINES).is_some();
        match line_ends.next_back() {
            Some(last) if has_enough || len >= MAX_SAMPLE_BYTES => return Ok(text[..=last].into()),
            None if text.len() > buffer.limits.row_size => {
                return Err(buffer.limits.too_long("it").at("line 1"));
            }
            _ => len += len.min(2 * MAX_SAMPLE_BYTES),
        }
    }
}

fn from_line(sample: &[u8], line: u64) -> Result<&[u8]> {
    let line_end = delimiter::line_end(sample);
    let mut starts = [0].into_iter().chain(memchr::memchr_iter(line_end, sample).map(|it| it + 1));
    let start = line.checked_sub(1).and_then(|above| starts.nth(above as usize));
    start.map(|start| &sample[start..]).filter(|table| !table.is_empty()).ok_or_else(|| {
        Error::data(format!("there is no line {line} in its first 256 KiB"))
            .with_hint("`--header` takes the header's line, counted from 1")
    })
}

/// Where in the sample the header starts.
fn find_header(
    context: &Context,
    input: &Input,
    grid: Grid,
    sample: &[u8],
) -> Result<Option<usize>> {
    let top = Top::all(grid, sample);
    let (titles, table) = top.split_at(header::count_titles(grid, &top)?);
    let Some(first) = table.first() else { return Ok(None) };
    let (label, line) = (input.label(), first.line);
    let is_renamed = !context.options.columns.is_empty();
    match Role::of(table) {
        Role::SurelyNames => {}
        Role::Names if !is_renamed => {}
        Role::Names | Role::Unclear => {
            return Err(Error::data(format!("line {line} may be the header or a row")).with_hint(
                format!("pass `--header {line}` if it names the columns, else `--header none`"),
            ));
        }
        Role::Row if is_renamed => return Ok(None),
        Role::Row => {
            context.warn(format!(
                "{label} seems to have no header, so its columns are `column1` and so on; \
                 `--columns` names them, and `--header {line}` takes that line's cells as names"
            ));
            return Ok(None);
        }
    }
    if let Some(title) = titles.first() {
        context.warn(format!(
            "{label}: the header is line {line}, and what is above it ({}) was left out; \
             `--header` names another line",
            quote(&title.cells[0])
        ));
    }
    Ok(Some(sample.len() - from_line(sample, line)?.len()))
}
