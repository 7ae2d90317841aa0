//! Finding out from a file's first lines what separates its cells.

use std::collections::BTreeMap;

use dspack_common::{Error, Result};

use super::records::Dialect;
use crate::io::Limits;
use crate::options::Delimiter;

const CANDIDATES: [u8; 4] = [b'\t', b',', b';', b'|'];
pub(super) const RECORDS_SAMPLED: usize = 200;

/// How evenly a dialect splits a sample.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub dialect: Dialect,
    /// The most common number of cells.
    pub width: usize,
    /// The records that have that many.
    pub even: usize,
    pub records: usize,
}

impl Grid {
    /// With quotes or without, whichever is more even.
    pub fn with(delimiter: u8, sample: &[u8], limits: Limits) -> Self {
        let line_end = line_end(sample);
        let [quoted, plain] = [true, false].map(|has_quotes| {
            Self::of(Dialect { delimiter, has_quotes, line_end, limits }, sample)
        });
        // Commas and semicolons are common in text, so files that use them always have quoting.
        let is_plain = !matches!(delimiter, b',' | b';')
            && plain.even * quoted.records > quoted.even * plain.records;
        if is_plain { plain } else { quoted }
    }

    pub fn of(dialect: Dialect, sample: &[u8]) -> Self {
        let (mut widths, mut count) = (BTreeMap::<usize, usize>::new(), 0);
        let mut records = dialect.records(sample, 1);
        while count < RECORDS_SAMPLED
            && let Some(record) = records.next()
        {
            if !record.is_empty() {
                count += 1;
                if record.is_well_formed() {
                    *widths.entry(record.width()).or_default() += 1;
                }
            }
        }
        // A title and its notes may outnumber a short table, but do not span several columns.
        let weight =
            |&(width, even): &(usize, usize)| even * if width > 1 && even > 1 { 3 } else { 1 };
        let (width, even) = widths.into_iter().max_by_key(weight).unwrap_or((1, 0));
        Self { dialect, width, even, records: count }
    }

    /// `None` if nothing splits the sample.
    pub fn guess(sample: &[u8], limits: Limits) -> Result<Option<Self>> {
        let grids = CANDIDATES.map(|delimiter| Self::with(delimiter, sample, limits));
        let mut grids: Vec<_> = grids.into_iter().filter(|grid| grid.width > 1).collect();
        grids.sort_by(|a, b| (b.even * a.records).cmp(&(a.even * b.records)));
        match grids[..] {
            // A tab is rarely there by chance.
            [best, next, ..]
                if best.even * next.records == next.even * best.records
                    && best.dialect.delimiter != b'\t' =>
            {
                let [best, next] = [best, next].map(|grid| Delimiter(grid.dialect.delimiter));
                Err(Error::data(format!("both `{best}` and `{next}` split its lines evenly"))
                    .with_hint("say which one separates the cells with `--delimiter`"))
            }
            _ => Ok(grids.first().copied()),
        }
    }
}

/// Old Mac files end lines in CR, and may still have LF inside cells.
pub(super) fn line_end(sample: &[u8]) -> u8 {
    let first = first_break_outside_quotes(sample)
        .or_else(|| memchr::memchr2(b'\r', b'\n', sample))
        .unwrap_or(sample.len());
    match sample[first..].iter().find(|&&c| c != b'\r') {
        Some(b'\n') => b'\n',
        _ if first < sample.len() => b'\r',
        _ => b'\n',
    }
}

fn first_break_outside_quotes(sample: &[u8]) -> Option<usize> {
    let mut is_quoted = false;
    memchr::memchr3_iter(b'\r', b'\n', b'"', sample).find(|&at| {
        // As in `5" disk`, a quote after a word opens nothing.
        let follows_word = sample[..at].last().is_some_and(u8::is_ascii_alphanumeric);
        is_quoted ^= sample[at] == b'"' && (is_quoted || !follows_word);
        sample[at] != b'"' && !is_quoted
    })
}

/// What Excel's first line `sep=;` names.
pub(super) fn declared(sample: &[u8]) -> Option<u8> {
    match *sample.strip_prefix(b"sep=")? {
        [delimiter, b'\r' | b'\n', ..] => Delimiter::new(delimiter).map(|it| it.0),
        _ => None,
    }
}
