//! Splitting text into records and cells.
//!
//! Other CSV parsers pass over a misplaced quote, and do not say which cells were quoted.

use std::borrow::Cow;

use dspack_common::{Error, Result};
use memchr::{memchr, memchr2};

use crate::io::{Limits, RAISE_ROW_SIZE};
use crate::text::{Buffer, Chunk, Line, not_utf8};

const NO_QUOTES: &str = "if quotes are ordinary characters in this file, pass `--quote none`";

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
    pub line_end: u8,
    pub limits: Limits,
}

impl Dialect {
    pub fn records(self, text: &[u8], first_line: u64) -> Records<'_> {
        Records { dialect: self, text, at: 0, line: first_line, spans: Vec::new() }
    }

    /// The fewest whole records that make `len` bytes, or all that are left.
    pub fn cut(self, buffer: &mut Buffer, len: usize) -> Result<Option<Chunk>> {
        buffer.fill(len)?;
        let enough = len + self.limits.row_size + 1;
        let end = loop {
            let window = buffer.window();
            match self.record_end(window, len.saturating_sub(1)) {
                Ok(end) => break end,
                Err(_) if buffer.at_end() || window.len() > enough => break window.len(),
                // In proportion, since the search starts over.
                Err(_) => buffer.fill((window.len() + window.len() / 4).min(enough) + 1)?,
            }
        };
        let end =
            if end > self.limits.row_size { self.before_long_record(buffer, end)? } else { end };
        Ok((end > 0).then(|| buffer.take(end)))
    }

    /// Ends a chunk before a record that is too long, since those before may hold an earlier error.
    #[cold]
    fn before_long_record(self, buffer: &Buffer, end: usize) -> Result<usize> {
        let mut start = 0;
        while start < end {
            let text = &buffer.window()[start..end];
            let found = self.record_end(text, 0);
            let len = found.map_or(text.len(), |len| len - 1);
            if len - usize::from(text[..len].ends_with(b"\r")) <= self.limits.row_size {
                start += len + 1;
                continue;
            }
            return match found {
                _ if start > 0 => Ok(start),
                Err(Some(quote)) => Err((self.limits.too_long("the row of this open quote"))
                    .with_hint(format!("{NO_QUOTES}; {RAISE_ROW_SIZE}"))
                    .at(buffer.position(quote))),
                _ => Err((self.limits.too_long("the row"))
                    .at(format!("line {}", buffer.position(0).line))),
            };
        }
        Ok(end)
    }

    /// The end of the record that holds byte `from`, or else the quote that is still open.
    fn record_end(self, text: &[u8], from: usize) -> Result<usize, Option<usize>> {
        let mut at = 0;
        loop {
            let start = from.clamp(at, text.len());
            let end = start + memchr(self.line_end, &text[start..]).ok_or(None)?;
            while at <= end {
                let quote = memchr(b'"', &text[at..end]).filter(|_| self.has_quotes);
                let Some(quote) = quote.map(|found| at + found) else { return Ok(end + 1) };
                let before = quote.checked_sub(1).map_or(self.line_end, |before| text[before]);
                at = if before == self.delimiter || before == self.line_end {
                    closing_quote(text, quote).ok_or(Some(quote))? + 1
                } else {
                    quote + 1
                };
            }
        }
    }
}

pub(super) fn closing_quote(text: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Where in its record a cell lies, without its quotes.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    is_quoted: bool,
}

#[derive(Clone, Copy)]
enum Fault {
    Unclosed(usize),
    TextAfterQuote(usize),
}

pub(super) struct Records<'a> {
    dialect: Dialect,
    text: &'a [u8],
    at: usize,
    line: u64,
    spans: Vec<Span>,
}

impl Records<'_> {
    pub fn next(&mut self) -> Option<Record<'_>> {
        let Dialect { delimiter, has_quotes, line_end, limits } = self.dialect;
        let text = self.text.get(self.at..).filter(|text| !text.is_empty())?;
        let (mut at, mut fault, mut breaks) = (0, None, 0);
        self.spans.clear();
        let end = loop {
            let mut quoted = None;
            if has_quotes && text.get(at) == Some(&b'"') {
                let closing = closing_quote(text, at).unwrap_or_else(|| {
                    fault.get_or_insert(Fault::Unclosed(at));
                    text.len()
                });
                breaks += memchr::memchr_iter(line_end, &text[at..closing]).count() as u64;
                quoted = Some(Span { start: at + 1, end: closing, is_quoted: true });
                at = text.len().min(closing + 1);
            }
            let stop = memchr2(delimiter, line_end, &text[at..]).map_or(text.len(), |len| at + len);
            let is_last = text.get(stop) != Some(&delimiter);
            let mut end = stop;
            // Python on Windows writes two carriage returns, unless told not to.
            while is_last && end > at && text[end - 1] == b'\r' {
                end -= 1;
            }
            if quoted.is_some() && !text[at..end].trim_ascii().is_empty() {
                fault.get_or_insert(Fault::TextAfterQuote(at));
            }
            // One more than the limit shows that there are too many.
            if self.spans.len() <= limits.fields {
                self.spans.push(quoted.unwrap_or(Span { start: at, end, is_quoted: false }));
            }
            at = stop + 1;
            if is_last {
                break end;
            }
        };
        let (line, offset) = (Line { number: self.line, bytes: &text[..end] }, self.at);
        self.at += at.min(text.len());
        self.line += 1 + breaks;
        Some(Record { line, span: offset..self.at, cells: &self.spans, fault, breaks, limits })
    }
}

pub(super) struct Record<'a> {
    /// All its text, and the number of its first line.
    pub line: Line<'a>,
    /// Where in the chunk it lies, with its line ending.
    pub span: std::ops::Range<usize>,
    cells: &'a [Span],
    fault: Option<Fault>,
    breaks: u64,
    limits: Limits,
}

impl<'a> Record<'a> {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The width without the empty cells at the end.
    pub fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| cell.start < cell.end).map_or(0, |last| last + 1)
    }

    /// A blank line, or a spreadsheet's empty row. `""` is a value.
    pub fn is_empty(&self) -> bool {
        let is_blank = |cell: &Span| self.line.bytes[cell.start..cell.end].trim_ascii().is_empty();
        self.width() <= self.limits.fields
            && self.cells.iter().all(|cell| !cell.is_quoted && is_blank(cell))
    }

    pub fn is_well_formed(&self) -> bool {
        self.fault.is_none()
    }

    pub fn raw_cells(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let bytes = self.line.bytes;
        self.cells.iter().map(move |cell| &bytes[cell.start..cell.end])
    }

    pub fn cells(&self) -> Result<impl Iterator<Item = Cell<'a>> + use<'a>> {
        match self.fault {
            None => {}
            Some(Fault::Unclosed(at)) => {
                let error = Error::syntax(at, "this quote is never closed");
                return Err(error.with_hint(NO_QUOTES).ending_the_input());
            }
            // A stray quote that spans lines has swallowed rows, which skipping would not count.
            Some(Fault::TextAfterQuote(at)) => {
                let error = Error::syntax(at, "there is text after a cell's closing quote");
                return Err(error.with_hint(NO_QUOTES).skippable(self.breaks == 0));
            }
        }
        let counted = self.limits.check_fields("the row", self.width(), "cells");
        counted.map_err(|error| error.skippable(true))?;
        let text = simdutf8::compat::from_utf8(self.line.bytes)
            .map_err(|error| not_utf8(error.valid_up_to()))?;
        Ok(self.cells.iter().map(move |&Span { start, end, is_quoted }| Cell {
            written: &text[start..end],
            offset: start,
            is_quoted,
        }))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    /// Without the outer quotes, but with inner ones still doubled.
    pub written: &'a str,
    pub offset: usize,
    pub is_quoted: bool,
}

impl<'a> Cell<'a> {
    pub fn text(self) -> Cow<'a, str> {
        if self.is_quoted && self.written.contains('"') {
            self.written.replace("\"\"", "\"").into()
        } else {
            self.written.into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, chunk_len: usize) -> Vec<(u64, Option<Vec<String>>)> {
        let mut buffer = Buffer::decoding(Box::new(text.as_bytes())).unwrap();
        let commas =
            Dialect { delimiter: b',', has_quotes: true, line_end: b'\n', limits: buffer.limits };
        let mut all = Vec::new();
        while let Some(chunk) = commas.cut(&mut buffer, chunk_len).unwrap() {
            let mut records = commas.records(&chunk.text, chunk.start.line);
            while let Some(record) = records.next() {
                let cells = record.cells().map(|cells| cells.map(|it| it.text().into()).collect());
                all.push((record.line.number, cells.ok()));
            }
        }
        all
    }

    #[test]
    fn quotes_hold_delimiters_and_lines() {
        let cells = |cells: &[&str]| Some(cells.iter().map(|&it| it.into()).collect());
        assert_eq!(
            read("\"a,\r\n\"\"b\",5\" disk\r\n\"x\"y,1\n,", 100),
            [(1, cells(&["a,\r\n\"b", "5\" disk"])), (3, None), (4, cells(&["", ""]))]
        );
    }

    #[test]
    fn chunk_size_makes_no_difference_even_to_nonsense() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..3000 {
            let pick = |_| random.choice(['"', '"', ',', '\n', '\r', 'é', ' ']).unwrap();
            let text: String = (0..24).map(pick).collect();
            for chunk_len in [1, 5] {
                assert_eq!(read(&text, chunk_len), read(&text, 1000), "{text:?}");
            }
        }
    }
}
