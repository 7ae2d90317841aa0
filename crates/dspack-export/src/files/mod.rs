//! The exports that are made of files. A layout says which files a row gives, and a sink holds them.

mod hash_table;
mod names;
mod oggzip;
mod path;
mod samples;
mod tree;

use std::path::Path;

use dspack::{DType, Payload, Tensor, Value};

use super::Task;
use super::sinks::{Folder, Sink, Tar, Zip};
use super::stream::Out;
use crate::Result;

pub(super) fn zip(task: &Task, out: &mut Out) -> Result<()> {
    samples_or_tree(task, &mut Zip::new(task, out)?)
}

pub(super) fn tar(task: &Task, out: &mut Out) -> Result<()> {
    samples_or_tree(task, &mut Tar(out))
}

pub(super) fn dir(task: &Task, folder: &Path) -> Result<()> {
    samples_or_tree(task, &mut Folder::new(folder, &task.options.progress)?)
}

pub(super) fn webdataset(task: &Task, out: &mut Out) -> Result<()> {
    samples::write(task, &mut Tar(out))
}

pub(super) fn oggzip(task: &Task, out: &mut Out) -> Result<()> {
    oggzip::write(task, &mut Zip::new(task, out)?)
}

fn samples_or_tree(task: &Task, sink: &mut dyn Sink) -> Result<()> {
    if task.has_column(samples::KEY) { samples::write(task, sink) } else { tree::write(task, sink) }
}

/// Text of any kind, in WTF-8.
fn text_of<'a>(value: Value<'a>) -> Option<&'a [u8]> {
    match value {
        Value::Str(text) => Some(text.as_bytes()),
        Value::RawText(text) => Some(text),
        _ => None,
    }
}

fn text_value(text: &[u8]) -> Value<'_> {
    str::from_utf8(text).map_or(Value::RawText(text), Value::Str)
}

fn position(fields: &[(Value, Value)], name: &str) -> Option<usize> {
    fields.iter().position(|(own, _)| own.as_str() == Some(name))
}

/// The usual extension of a media file.
fn extension(payload: Payload) -> Result<Option<&'static str>> {
    let mut bytes = [0; 12];
    if payload.logical().is_some() {
        payload.read_at(0, &mut bytes[..payload.len().min(12)])?;
    }
    Ok(Some(match bytes {
        [b'O', b'g', b'g', b'S', ..] => "ogg",
        [b'f', b'L', b'a', b'C', ..] => "flac",
        [b'N', b'I', b'S', b'T', ..] => "sph",
        [0xff, 0xd8, ..] => "jpg",
        [0x89, b'P', b'N', b'G', ..] => "png",
        [b'I', b'D', b'3', ..] | [0xff, 0xe0..=0xff, ..] => "mp3",
        [.., b'W', b'A', b'V', b'E'] => "wav",
        [.., b'W', b'E', b'B', b'P'] => "webp",
        _ => return Ok(None),
    }))
}

/// What precedes the elements in a `.npy` file. `None` if NumPy has no such type.
fn npy_header(tensor: Tensor) -> Option<Vec<u8>> {
    let letter = match tensor.dtype() {
        DType::BF16 | DType::I128 => return None,
        DType::Bool => 'b',
        dtype => dtype.int_range().map_or('f', |(least, _)| if least < 0 { 'i' } else { 'u' }),
    };
    let width = tensor.dtype().width();
    let order = if width == 1 { '|' } else { '<' };
    let shape: String = tensor.shape().iter().map(|len| format!("{len},")).collect();
    let text = format!(
        "{{'descr': '{order}{letter}{width}', 'fortran_order': False, 'shape': ({shape})}}"
    );
    let len = (text.len() + 11).next_multiple_of(64) - 10;
    let padded = format!("{text:0$}\n", len - 1);
    Some([b"\x93NUMPY\x01\x00", &(len as u16).to_le_bytes()[..], padded.as_bytes()].concat())
}
