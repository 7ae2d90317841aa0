//! The values of the options that say how text and tables are written.

use std::fmt;
use std::str::FromStr;

use dspack_common::{Error, Result};

use super::Choice;

/// A text encoding, parsed from a name that browsers know, such as `windows-1252` or `shift_jis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Python spells some with other punctuation: `latin-1`, `utf_16le`.
        let spellings = [text.into(), text.replace('_', "-"), text.replace(['-', '_'], "")];
        let find = |name: &String| encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
        spellings.iter().find_map(find).map(Self).ok_or_else(|| {
            Error::usage(format!(
                "`{text}` is not an encoding such as utf-8, utf-16le, windows-1252, windows-1251, \
                 macintosh, shift_jis or gbk"
            ))
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name().to_lowercase())
    }
}

/// What separates a table's cells, parsed from one ASCII character, `tab` or `space`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(pub(crate) u8);

impl Delimiter {
    pub(crate) fn new(byte: u8) -> Option<Self> {
        (byte.is_ascii() && !matches!(byte, b'"' | b'\r' | b'\n')).then_some(Self(byte))
    }
}

impl FromStr for Delimiter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let delimiter = match *text.as_bytes() {
            [b't', b'a', b'b'] | [b'\\', b't'] => Self::new(b'\t'),
            [b's', b'p', b'a', b'c', b'e'] => Self::new(b' '),
            [byte] => Self::new(byte),
            _ => None,
        };
        delimiter.ok_or_else(|| {
            Error::usage(format!("`{text}` is not a delimiter: one ASCII character, tab or space"))
        })
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            b'\t' => f.write_str("tab"),
            b' ' => f.write_str("space"),
            byte => char::from(byte).fmt(f),
        }
    }
}

/// Where a table's names are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Header {
    /// On this line, counted from 1. What is above it is left out.
    Line(u64),
    /// Nowhere: the first line is a row.
    None,
}

/// Reads a line's number, or `none`.
impl FromStr for Header {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("none", _) => Ok(Self::None),
            (_, Ok(line @ 1..)) => Ok(Self::Line(line)),
            _ => Err(Error::usage(format!("`{text}` is not a line's number, from 1, or none"))),
        }
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => line.fmt(f),
            Self::None => f.write_str("none"),
        }
    }
}

/// What quotes mean in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quote {
    /// `"` may enclose a cell, and is doubled inside it.
    Double,
    /// They are ordinary characters.
    None,
}

impl Choice for Quote {
    const WORDS: &[(&str, Self)] = &[("double", Self::Double), ("none", Self::None)];
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decimal {
    /// `1.5`
    Point,
    /// `1,5`
    Comma,
}

impl Choice for Decimal {
    const WORDS: &[(&str, Self)] = &[("point", Self::Point), ("comma", Self::Comma)];
}
