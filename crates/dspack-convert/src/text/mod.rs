//! From bytes to text, lines and parsed values.

mod buffer;
mod decode;
pub(crate) mod digits;
mod lines;
pub(crate) mod syntax;
mod whole;
mod window;
mod yaml;

pub(crate) use buffer::{Buffer, Chunk};
pub(crate) use decode::{decode, without_bom};
pub(crate) use lines::{Line, LineChunk, Lines, not_utf8};
pub(crate) use whole::{for_each_line, whole_text};
pub(crate) use yaml::Yaml;
