//! An input as text: all of it, or just a shard's lines, which are found without reading the others.

use std::io::{BufRead, BufReader};

use dspack_common::Result;

use super::decode::is_plain;
use super::{Buffer, Lines};
use crate::io::{Extent, Input, MAGIC_BYTES};
use crate::options::Portion;

/// The number of a window's first line, unless that is the text's first. The true one takes a count
/// of all lines before it, which only a message is worth.
const LATER_LINE: u64 = 2;

impl Input {
    /// Its text, decompressed and in UTF-8.
    pub fn text(&self) -> Result<Buffer<'static>> {
        Buffer::decoding_as(self.bytes()?, self.encoding, self.limits)
            .map_err(|error| self.blame(error))
    }

    pub fn lines(&self) -> Result<Lines<'static>> {
        let Some(window) = self.window.get() else {
            return Lines::new(self.text()?).map_err(|error| self.blame(error));
        };
        let text = Box::new(self.extent()?.with_range(window.clone()));
        Ok(Lines(match window.start {
            0 => Buffer::decoding_as(text, None, self.limits).map_err(|error| self.blame(error))?,
            _ => Buffer::from_line(text, LATER_LINE, self.limits),
        }))
    }

    /// Makes [`Input::lines`] give only the lines that start in `portion` of the bytes. Gives false
    /// if the text is compressed, is not UTF-8, or does not end its lines in line feeds.
    pub fn narrow(&self, portion: Portion) -> Result<bool> {
        if self.encoding.is_some() || self.lines()?.0.line_end != b'\n' {
            return Ok(false);
        }
        let file = self.extent()?;
        let find = || -> Result<bool> {
            let bytes = portion.of(file.len());
            Ok(is_plain(&file.up_to(0, MAGIC_BYTES)?)
                && self
                    .window
                    .set(line_start(&file, bytes.start)?..line_start(&file, bytes.end)?)
                    .is_ok())
        };
        find().map_err(|error| self.blame(error))
    }

    /// The position that a row would have had if all of the input had been read.
    pub fn whole_position(&self, position: u64) -> u64 {
        let Some(window) = self.window.get().filter(|window| window.start > 0) else {
            return position;
        };
        let count = || count_lines(self.extent()?.with_range(0..window.start));
        position + self.lines_before.get_or_init(|| count().unwrap_or(0)) + 1 - LATER_LINE
    }
}

/// Where the first line starts that does not start before `offset`.
fn line_start(file: &Extent, offset: u64) -> Result<u64> {
    let Some(before) = offset.checked_sub(1) else { return Ok(0) };
    Ok(before + BufReader::new(file.from(before)?).skip_until(b'\n')? as u64)
}

fn count_lines(text: Extent) -> Result<u64> {
    let mut text = text.reader(1 << 18);
    let mut count = 0;
    while let block @ [_, ..] = text.fill_buf()? {
        let len = block.len();
        count += memchr::memchr_iter(b'\n', block).count() as u64;
        text.consume(len);
    }
    Ok(count)
}
