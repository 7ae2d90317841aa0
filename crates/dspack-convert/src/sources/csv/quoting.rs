//! Whether quotes enclose cells, in a file with tabs or bars: there, both conventions are common.

use dspack_common::Result;

use super::delimiter::Grid;
use super::records::{Dialect, closing_quote};
use super::{SCAN_CHUNK_BYTES, open_text};
use crate::io::{Context, Input};

/// What the lines with quotes look like if quotes are taken for ordinary characters.
#[derive(Default)]
struct Signs {
    /// Lines with a wrong number of cells, as a quoted tab or line break gives.
    uneven: u64,
    /// Other lines with a quote that no quoting program would write.
    stray: u64,
    /// A quoted name, a doubled quote, or a column that is quoted throughout.
    is_deliberate: bool,
    first_enclosed: Option<u64>,
}

/// Reads the whole input, since the one line that tells may be anywhere.
pub(super) fn has_quotes(context: &Context, input: &Input, grid: Grid) -> Result<bool> {
    let plain = Dialect { has_quotes: false, ..grid.dialect };
    let mut buffer = open_text(input, plain)?;
    let (mut signs, mut has_header_passed) = (Signs::default(), false);
    // For each column its enclosed cells, until a bare one is met.
    let mut enclosed = vec![Some(0u64); grid.width];
    while let Some(chunk) = plain.cut(&mut buffer, SCAN_CHUNK_BYTES)? {
        context.options.progress.check()?;
        if has_header_passed && !chunk.text.contains(&b'"') && enclosed.iter().all(Option::is_none)
        {
            continue;
        }
        let mut records = plain.records(&chunk.text, chunk.start.line);
        while let Some(record) = records.next() {
            let is_even = record.width() == grid.width;
            let is_header = is_even && !std::mem::replace(&mut has_header_passed, true);
            if is_even && !is_header {
                let cells = enclosed.iter_mut().zip(record.raw_cells());
                for (count, cell) in cells.filter(|(_, cell)| !cell.is_empty()) {
                    *count = count.filter(|_| is_enclosed(cell)).map(|count| count + 1);
                }
            }
            if !has_header_passed || !record.line.bytes.contains(&b'"') {
                continue;
            }
            let with_quotes = || record.raw_cells().filter(|cell| cell.contains(&b'"'));
            if !is_even {
                signs.uneven += 1;
            } else if !with_quotes().all(is_enclosed) {
                signs.stray += 1;
            } else {
                let has_doubled = with_quotes().any(|cell| cell[1..cell.len() - 1].contains(&b'"'));
                signs.is_deliberate |= is_header || has_doubled;
                signs.first_enclosed.get_or_insert(record.line.number);
            }
        }
    }
    // A cell of several lines leaves at most one stray line for each uneven one.
    if signs.uneven > 0 || signs.stray > 0 {
        return Ok(signs.uneven >= signs.stray);
    }
    signs.is_deliberate |= enclosed.iter().any(|&count| count > Some(1));
    if let Some(line) = signs.first_enclosed.filter(|_| !signs.is_deliberate) {
        context.warn(format!(
            "{}, line {line}: the quotes around a cell were kept, since no cell needs any; \
             `--quote double` removes them, and `--quote none` keeps them",
            input.label()
        ));
    }
    Ok(signs.is_deliberate)
}

fn is_enclosed(cell: &[u8]) -> bool {
    cell.starts_with(b"\"") && closing_quote(cell, 0) == Some(cell.len() - 1)
}
