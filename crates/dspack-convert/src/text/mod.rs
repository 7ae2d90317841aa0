//! From bytes to text, lines and parsed values.

mod buffer;
mod decode;
mod lines;
pub(crate) mod syntax;
mod window;

pub(crate) use buffer::{Buffer, Chunk};
pub(crate) use decode::{decode, without_bom};
pub(crate) use lines::{Line, LineChunk, Lines, not_utf8};
