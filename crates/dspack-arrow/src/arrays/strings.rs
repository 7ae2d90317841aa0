//! Arrays of strings, of bytes and of JSON text.

use std::io;

use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::DataType as Arrow;
use dspack::{BufferRole, Encoding, ErrorKind, Field, Payload, Result, Value};
use dspack_common::json::Json;

use super::{Offsets, Part, finish};
use crate::slots::{Slots, size};

pub(super) fn strings(part: Part<'_>) -> Result<ArrayData> {
    if let (Slots::Run(run), Encoding::Plain) = (part.slots, part.field.encoding()) {
        return part.shared_strings(run.clone());
    }
    let (mut offsets, mut text) = (Offsets::new(part.slots.len()), Vec::new());
    let nulls = part.nulls();
    for (index, slot) in part.slots.iter().enumerate() {
        let slot = slot.filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)));
        let string = slot.map_or(Ok(&[][..]), |slot| part.field.string_bytes(slot))?;
        text.extend_from_slice(string);
        offsets.push(string.len());
    }
    let buffers = vec![offsets.into_buffer(part.field, part.arrow)?, Buffer::from_vec(text)];
    finish(part.field, part.array().buffers(buffers)).map_err(|_| part.damaged())
}

/// Bytes that lie in the column, end to end.
pub(super) fn short_bytes(part: Part<'_>) -> Result<ArrayData> {
    let Slots::Run(_) = part.slots else { return payloads(part) };
    let (array, Slots::Run(taken)) = part.lists(size(part.field, BufferRole::Values))? else {
        return payloads(part);
    };
    let values = part.shared(BufferRole::Values, taken)?;
    finish(part.field, array.add_buffer(values))
}

pub(super) fn payloads(part: Part<'_>) -> Result<ArrayData> {
    let payloads = part.slots.values(part.field).map(|value| Ok(value?.as_payload()));
    let (offsets, content) = copy_payloads(payloads, 1)?;
    let buffers = vec![offsets.into_buffer(part.field, part.arrow)?, content];
    finish(part.field, part.array().buffers(buffers))
}

/// Copies payloads end to end and checks them. The offsets count elements of `width` bytes.
pub(super) fn copy_payloads<'a>(
    payloads: impl Iterator<Item = Result<Option<Payload<'a>>>> + Clone,
    width: usize,
) -> Result<(Offsets, Buffer)> {
    let mut offsets = Offsets::new(payloads.size_hint().0);
    for payload in payloads.clone() {
        offsets.push(payload?.map_or(0, |payload| payload.len() / width));
    }
    // One row may name a payload many times, so its size is not bounded by the file's.
    let mut content = Vec::new();
    reserve(&mut content, offsets.total().saturating_mul(width))?;
    for payload in payloads.filter_map(Result::transpose) {
        append_payload(payload?, &mut content)?;
    }
    Ok((offsets, Buffer::from_vec(content)))
}

pub(crate) fn append_payload(payload: Payload<'_>, content: &mut Vec<u8>) -> Result<()> {
    let start = content.len();
    reserve(content, payload.len())?;
    content.resize(start + payload.len(), 0);
    payload.read_at(0, content.split_at_mut(start).1)
}

fn reserve(content: &mut Vec<u8>, more: usize) -> Result<()> {
    content.try_reserve(more).map_err(|_| ErrorKind::Io(io::ErrorKind::OutOfMemory.into()).into())
}

/// Values as the text that `dspack cat` prints, with bytes and tensors in full.
pub(crate) fn json<'a>(
    field: Field<'_>,
    values: impl Iterator<Item = Result<Value<'a>>>,
) -> Result<ArrayData> {
    let capacity = values.size_hint().0;
    let (mut offsets, mut nulls) = (Offsets::new(capacity), NullBufferBuilder::new(capacity));
    let mut json = Json::new(true);
    for value in values {
        let value = value?;
        if !value.is_null() {
            json.value(value)?;
        }
        nulls.append(!value.is_null());
        offsets.push(json.as_text().len() - offsets.total());
    }
    let offsets = offsets.into_buffer(field, &Arrow::LargeUtf8)?;
    let array = ArrayData::builder(Arrow::LargeUtf8).len(nulls.len()).nulls(nulls.finish());
    finish(field, array.buffers(vec![offsets, Buffer::from_vec(json.into_text().into_bytes())]))
}
