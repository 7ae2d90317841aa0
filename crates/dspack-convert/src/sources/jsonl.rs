//! `jsonl`: each line is a JSON value.

use dspack_common::{Error, Result};

use crate::format::{Fit, Format, JsonLayout, Sample};
use crate::run::{Run, ShardStrategy, Source};
use crate::text::syntax::JsonParser;
use crate::text::{Line, without_bom};

pub(super) const FORMAT: Format = Format {
    name: "jsonl",
    about: "a line's JSON value",
    options: &[],
    shards: |_| ShardStrategy::Lines,
    fit,
    open: |_| Ok(Box::new(JsonLines)),
};

fn fit(sample: &Sample) -> Result<Fit> {
    let is_list = sample.text().is_some_and(|text| text.trim_ascii_start().starts_with(b"["));
    Ok(match sample.json_layout() {
        JsonLayout::Lines | JsonLayout::Either { lines: true } => Fit::Plain,
        JsonLayout::Either { .. } if sample.context.options.json_pointer.is_some() => Fit::No,
        // Beside JSON Lines, a list that was saved as one document would silently become one row.
        JsonLayout::Either { lines: false } if is_list => Fit::Richer,
        JsonLayout::Either { lines: false } => Fit::Also,
        JsonLayout::ScalarLines => Fit::Richer,
        JsonLayout::Blank => Fit::Empty,
        JsonLayout::Document | JsonLayout::Not => Fit::No,
    })
}

struct JsonLines;

impl Source for JsonLines {
    fn read(&mut self, run: &mut Run) -> Result<()> {
        run.extend_by_lines(|chunk, batch| {
            let mut parser = JsonParser::default();
            let lines = chunk.lines().map(|line| Line { bytes: without_bom(line.bytes), ..line });
            lines.filter(|line| !line.is_blank()).try_for_each(|line| {
                batch.add_line(line, |row, _| {
                    parser.parse(line.bytes, row).map_err(|error| advise(error, line))
                })
            })
        })
    }
}

/// A first line that is not JSON suggests that the file is of another format.
#[cold]
fn advise(error: Error, line: Line) -> Error {
    if line.number > 1 || error.offset().is_none() || error.hint().is_some() {
        return error;
    }
    error.with_hint("use `--from json` for one value on many lines, `--from lines` for plain text")
}
