//! Telling a title from the header, and the header from a row.

use dspack_common::{Error, Result};

use super::delimiter::{Grid, RECORDS_SAMPLED};
use super::spelling::Spelling;

const MAX_TITLE_LINES: usize = 30;
const MAX_NAME_CHARS: usize = 80;

/// One of a file's first records that are not empty.
pub(super) struct Top {
    pub line: u64,
    pub cells: Vec<String>,
    used_width: usize,
}

impl Top {
    pub fn all(grid: Grid, sample: &[u8]) -> Vec<Self> {
        let (mut records, mut all) = (grid.dialect.records(sample, 1), Vec::new());
        while all.len() < RECORDS_SAMPLED
            && let Some(record) = records.next()
        {
            let is_declaration = record.line.number == 1 && sample.starts_with(b"sep=");
            if !record.is_empty() && !is_declaration {
                let cells = record.raw_cells().map(|it| String::from_utf8_lossy(it).into());
                let (line, used_width) = (record.line.number, record.used_width());
                all.push(Self { line, cells: cells.collect(), used_width });
            }
        }
        all
    }
}

/// What the first record of a table is, judged by those beneath it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It has a word above numbers, or above cells of one pattern.
    SurelyNames,
    /// Nothing speaks against names.
    Names,
    /// Integers above integers may be years or column numbers.
    Unclear,
    Row,
}

impl Role {
    pub fn of(table: &[Top]) -> Self {
        let Some((first, body)) = table.split_first() else { return Self::Names };
        let roles = first.cells.iter().enumerate().map(|(column, head)| {
            let cells = body.iter().filter_map(|row| row.cells.get(column));
            Self::of_cell(head, &cells.filter(|cell| !cell.trim().is_empty()).collect::<Vec<_>>())
        });
        let roles: Vec<_> = roles.collect();
        let has = |role| roles.contains(&role);
        match (has(Self::SurelyNames), has(Self::Row)) {
            (true, true) if has_fraction(first) && first.cells.len() > 2 => Self::Unclear,
            (true, _) => Self::SurelyNames,
            (false, true) => Self::Row,
            (false, false) if has(Self::Unclear) => Self::Unclear,
            (false, false) => Self::Names,
        }
    }

    fn of_cell(head: &str, beneath: &[&String]) -> Self {
        let most = |test: &dyn Fn(&str) -> bool| {
            beneath.iter().filter(|cell| test(cell)).count() * 2 > beneath.len()
        };
        let is_value = |cell: &str| Spelling::of(cell) != Spelling::Text;
        let has_digit = |cell: &str| cell.bytes().any(|c| c.is_ascii_digit());
        match Spelling::of(head) {
            Spelling::Empty => Self::Names,
            Spelling::Text if matches!(head, "NA" | "N/A" | "null" | "NULL" | "None") => {
                Self::Names
            }
            Spelling::Text if most(&is_value) => Self::SurelyNames,
            Spelling::Text => match extension(head) {
                Some(ending) if most(&|cell| extension(cell) == Some(ending)) => Self::Row,
                None if most(&|cell| extension(cell).is_some()) => Self::SurelyNames,
                _ if has_digit(head) && most(&|cell| pattern(cell) == pattern(head)) => Self::Row,
                _ if head.chars().count() > MAX_NAME_CHARS => Self::Unclear,
                _ if beneath.iter().filter(|cell| **cell == head).count() > 2 => Self::Unclear,
                _ => Self::Names,
            },
            Spelling::Integer if most(&is_value) => Self::Unclear,
            _ if most(&is_value) => Self::Row,
            _ => Self::Names,
        }
    }
}

fn has_fraction(record: &Top) -> bool {
    record.cells.iter().any(|cell| matches!(Spelling::of(cell), Spelling::Float { .. }))
}

fn extension(cell: &str) -> Option<&str> {
    let (_, ending) = cell.rsplit_once('.')?;
    let is_plausible = (2..=5).contains(&ending.len())
        && ending.starts_with(|c: char| c.is_ascii_alphabetic())
        && ending.bytes().all(|c| c.is_ascii_alphanumeric());
    is_plausible.then_some(ending)
}

/// The text without its digits, which `utt7` and `utt12` share.
fn pattern(cell: &str) -> String {
    cell.chars().filter(|c| !c.is_ascii_digit()).collect()
}

/// How many of the first records stand above the table.
pub(super) fn count_titles(grid: Grid, top: &[Top]) -> Result<usize> {
    let is_single = top.iter().all(|record| record.used_width <= 1);
    let spans_table = |it: &Top| it.cells.len() >= grid.width && (it.used_width > 1 || is_single);
    let count = top.iter().position(spans_table).unwrap_or(0);
    let Some((last_title, header)) = count.checked_sub(1).map(|last| (&top[last], &top[count]))
    else {
        return Ok(0);
    };
    // Else it may be one column whose cells hold commas, or a header that names too few.
    let is_set_off = header.line > last_title.line + 1
        || last_title.cells.len() >= grid.width
        || last_title.cells[0].contains([' ', '#', ':']);
    let is_certain = match Role::of(&top[count..]) {
        Role::SurelyNames => true,
        Role::Names => is_set_off,
        Role::Unclear | Role::Row => false,
    };
    if is_certain && count <= MAX_TITLE_LINES {
        return Ok(count);
    }
    let (first, line) = (top[0].line, header.line);
    Err(Error::data(format!(
        "line {first} has fewer cells than line {line}, so it is not clear where the table starts"
    ))
    .with_hint(format!(
        "give the header's line, as in `--header {line}`; `--columns` names the columns anew, and \
         `--from lines` keeps each line whole"
    )))
}
