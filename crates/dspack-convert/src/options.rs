//! What the caller can choose.

use std::path::PathBuf;
use std::str::FromStr;

use dspack::{FieldPath, OwnedValue};
use dspack_write::{OnDuplicate, Type};

use crate::{Decimal, Delimiter, Encoding, Error, Header, Progress, Quote, Result, Shard};

/// How to read the sources and write the pack. The default detects the format and fails on the
/// first bad row. An option that the format has no use for is an error.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The name of one of [`formats`](crate::formats), instead of detection.
    pub format: Option<String>,
    /// The primary key, instead of the format's own.
    pub key: Option<FieldPath>,
    /// What a repeated key means. By default a chosen [`key`](Self::key) must be unique, and where
    /// the format allows its own key to repeat, lookup finds the last row.
    pub on_duplicate: Option<OnDuplicate>,
    /// Further key tables, whose keys may repeat.
    pub indexes: Vec<FieldPath>,
    /// Fields that name files, whose contents are added to the row.
    pub embed: Vec<Embed>,
    /// Leaves out the contents that the format itself adds (`data`, `audio`).
    pub no_embed: bool,
    /// The folder or ZIP in which file names are looked up, instead of the source's folder.
    pub root: Option<PathBuf>,
    /// For `json`: where in the document the rows are.
    pub json_pointer: Option<String>,
    /// For `filelist`: what separates a path from its label, instead of finding out.
    pub separator: Option<Separator>,
    /// The encoding of text that has no byte order mark, instead of UTF-8.
    pub encoding: Option<Encoding>,
    /// For `csv`: what separates cells, instead of finding out.
    pub delimiter: Option<Delimiter>,
    /// For `csv`: where the names are, instead of finding out.
    pub header: Option<Header>,
    /// For `csv`: the columns' names, instead of the header's.
    pub columns: Vec<String>,
    /// For `csv`: what quotes mean, instead of finding out.
    pub quote: Option<Quote>,
    /// For `csv`: the decimal mark, instead of finding out.
    pub decimal: Option<Decimal>,
    /// For `csv`: the texts that stand for null, such as `NA`.
    pub nulls: Vec<String>,
    /// For `csv`: keeps rows all of whose cells are empty.
    pub keep_empty_rows: bool,
    /// For `hdf5` and `npz`: the arrays to take, instead of all.
    pub datasets: Vec<String>,
    /// For `hdf5` and `npz`: the group each of whose members is one row.
    pub group: Option<String>,
    /// For `kaldi` and `lhotse`: runs the shell commands that the source gives in place of files.
    pub run_commands: bool,
    /// For `webdataset`: a key ends at the last dot of its member's name, not the first.
    pub last_dot: bool,
    /// For `webdataset`: the members of one key make one row wherever they lie in their shard.
    pub regroup: bool,
    /// For `imagefolder`: the classes in the order of their labels, instead of the sorted folders.
    pub classes: Vec<String>,
    /// Pinned types. A value that does not fit makes its row bad.
    pub types: Vec<(FieldPath, Type)>,
    /// What a bad row does.
    pub on_error: OnError,
    /// Globs, of which a path must match one, if there are any.
    pub include: Vec<String>,
    /// Globs, of which a path must match none.
    pub exclude: Vec<String>,
    /// Keeps what macOS leaves in archives and folders: `__MACOSX/`, `._*` and `.DS_Store`.
    pub keep_junk: bool,
    /// Values to store beside the rows.
    pub metadata: Vec<(String, OwnedValue)>,
    /// Takes only this run of the rows. [`merge`](crate::merge) joins the packs of all shards.
    pub shard: Option<Shard>,
    /// Writes `NAME-00000.dspack`, `NAME-00001.dspack`... of about this many bytes each, in place of
    /// `NAME.dspack`.
    pub part_size: Option<u64>,
    /// Goes on from the last checkpoint of an earlier run, if there is one, and keeps this run's
    /// checkpoint if it fails or is cancelled.
    pub resume: bool,
    /// Replaces an existing output.
    pub overwrite: bool,
    /// By default, one per core, up to 8. It makes no difference to the pack.
    pub threads: Option<usize>,
    /// Roughly how many bytes to work in. It makes no difference to the pack.
    pub memory: Option<u64>,
    /// The most bytes that one row may take apart from its payloads: 512 MiB by default.
    pub max_row_size: Option<u64>,
    /// The most columns of a table, or files of a `webdataset` sample: 100,000 by default.
    pub max_fields: Option<u64>,
    /// How many times its own size a compressed or sparse source may stand for: 2,000 by default.
    /// Up to 256 MiB, or `max_row_size` if that is less, any ratio passes.
    pub max_expansion: Option<u64>,
    /// Keep a clone to watch or cancel the conversion.
    pub progress: Progress,
}

/// A field that names a file, and the field that gets the file's content.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Embed {
    /// Holds the file's name. Rows where it is null or absent get no content.
    pub field: FieldPath,
    /// Is added at the end of the row.
    pub name: String,
}

impl Embed {
    /// Adds the content of the file that `field` names as `name`.
    pub fn new(field: impl Into<FieldPath>, name: impl Into<String>) -> Self {
        Self { field: field.into(), name: name.into() }
    }
}

/// Reads `FIELD=NEW`, or `FIELD` for `FIELD=data`.
impl FromStr for Embed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.rsplit_once('=').unwrap_or((text, "data")) {
            ("", _) | (_, "") => Err(Error::usage("expected FIELD or FIELD=NEW")),
            (field, name) => Ok(Self::new(field, name)),
        }
    }
}

/// What a bad row does. Damage that hides where the next row starts always fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// It ends the conversion.
    #[default]
    Fail,
    /// It is left out, and listed in `OUTPUT.skipped.jsonl`.
    Skip,
}

/// What separates a path from its label in a file list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Separator {
    /// The line's first tab.
    Tab,
    /// The line's last space.
    Space,
    /// Nothing: the whole line is the path.
    None,
}

/// An option with a few values, each spelled as one word.
pub(crate) trait Choice: Copy + PartialEq + 'static {
    const WORDS: &[(&str, Self)];

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, choice)| *choice == self).map_or("", |(word, _)| word)
    }

    fn from_word(text: &str) -> Result<Self> {
        let found = Self::WORDS.iter().find(|(word, _)| *word == text);
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<_> = Self::WORDS.iter().map(|(word, _)| *word).collect();
            Error::usage(format!("`{text}` is not one of {}", words.join(", ")))
        })
    }
}

impl Choice for OnError {
    const WORDS: &[(&str, Self)] = &[("fail", Self::Fail), ("skip", Self::Skip)];
}

impl Choice for Separator {
    const WORDS: &[(&str, Self)] =
        &[("tab", Self::Tab), ("space", Self::Space), ("none", Self::None)];
}

impl Choice for OnDuplicate {
    const WORDS: &[(&str, Self)] =
        &[("fail", Self::Fail), ("first", Self::First), ("last", Self::Last)];
}

/// Reads `fail` or `skip`.
impl FromStr for OnError {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_word(text)
    }
}

/// Reads `tab`, `space` or `none`.
impl FromStr for Separator {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_word(text)
    }
}

/// Reads the rule for repeated keys: `fail`, `first` or `last`.
pub fn parse_on_duplicate(text: &str) -> Result<OnDuplicate> {
    OnDuplicate::from_word(text)
}

/// Reads a size such as `4096`, `64M` or `1.5GiB`. Units are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64> {
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    match (number.parse::<f64>(), shift) {
        (Ok(number), Some(shift)) => Ok((number * (1u64 << shift) as f64) as u64),
        _ => Err(Error::usage(format!("`{text}` is not a size such as 64M or 2G"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for (text, size) in [("7", 7), ("64M", 64 << 20), ("1.5GiB", 3 << 29), ("2 kb", 2048)] {
            assert_eq!(parse_size(text).unwrap(), size);
        }
        for text in ["", "M", "-1", "1e9", "12X", "1.2.3"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_wrong_word_lists_the_right_ones() {
        let error = "comma".parse::<Separator>().unwrap_err();
        assert_eq!(error.to_string(), "`comma` is not one of tab, space, none");
    }
}
