//! Parsers for JSON and for Python literals, and the splitter that streams both.

mod fields;
mod json;
mod lexer;
mod ordinary_json;
mod placeholder;
mod python;
mod python_string;
mod regular_json;
mod scan;
mod sink;
mod split;
mod stream;

use dspack::OwnedValue;
use dspack_common::Result;
pub(crate) use fields::{Fields, parse_field, parse_first_value, parse_value};
pub(crate) use json::JsonParser;
pub(crate) use python::{blank_len as python_blank_len, parse_python};
pub(crate) use regular_json::RegularJson;
pub(crate) use scan::Dialect;
pub(crate) use sink::Discard;
pub(crate) use split::{Container, Item, Items, Splitter};
pub(crate) use stream::ValueStream;

/// Reads one JSON value as the `json` and `jsonl` formats do: integers of any size, `NaN`,
/// `Infinity` and lone surrogates included.
///
/// ```
/// use dspack::OwnedValue::{Float, Int, List};
///
/// assert_eq!(dspack_convert::parse_json("[1, 1.0]")?, List(vec![Int(1), Float(1.0)]));
/// # Ok::<(), dspack_convert::Error>(())
/// ```
pub fn parse_json(text: &str) -> Result<OwnedValue> {
    parse_value(text.as_bytes())
}

/// Reads one Python literal.
pub(crate) fn python_value(text: &[u8]) -> Result<OwnedValue> {
    sink::Tree::build(|tree| parse_python(text, tree))
}
