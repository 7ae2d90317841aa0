//! Arrays of audio files. Arrow has no place for a range, so a segment becomes a file of its own.

use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use dspack::{ErrorKind, Field, FieldPath, Payload, Result};
use dspack_media::decode::{AudioDecoder, StatedRange};

use super::{Offsets, Part, append_payload, finish};

/// Whether some of a bytes column's values state a range.
pub(crate) fn has_ranges(field: Field<'_>) -> bool {
    field.attributes().any(|attribute| matches!(attribute.name(), "start" | "channel"))
}

pub(super) fn files(part: Part<'_>) -> Result<ArrayData> {
    let (mut offsets, mut content) = (Offsets::new(part.slots.len()), Vec::new());
    let mut decoder = AudioDecoder::default();
    for value in part.slots.values(part.field) {
        if let Some(payload) = value?.as_payload() {
            append_file(payload, &mut decoder, &mut content, || part.field.path())?;
        }
        offsets.push(content.len() - offsets.total());
    }
    let buffers = vec![offsets.into_buffer(part.field, part.arrow)?, Buffer::from_vec(content)];
    finish(part.field, part.array().buffers(buffers))
}

/// Appends a whole file as it is, or a segment as a WAV file. Gives whether it was a segment.
/// One that does not decode is a `WrongType` error, and nothing is appended.
pub(crate) fn append_file(
    payload: Payload<'_>,
    decoder: &mut AudioDecoder,
    content: &mut Vec<u8>,
    path: impl FnOnce() -> FieldPath,
) -> Result<bool> {
    let Some(range) = StatedRange::of(payload.attributes()) else {
        return append_payload(payload, content).map(|()| false);
    };
    if range.is_likely_whole(payload.len()) {
        let start = content.len();
        append_payload(payload, content)?;
        if range.is_whole(&content.split_at(start).1)? {
            return Ok(false);
        }
        content.truncate(start);
    } else if range.is_whole(&payload)? {
        return append_payload(payload, content).map(|()| false);
    }
    let wav = decoder.wav_of(payload, range.segment).map_err(|error| match error.kind() {
        ErrorKind::WrongType { found, wanted, .. } => {
            let (found, wanted) = (found.clone(), wanted.clone());
            ErrorKind::WrongType { field: Some(path()), found, wanted }.into()
        }
        _ => error,
    })?;
    content.extend_from_slice(&wav);
    Ok(true)
}

/// About how many bytes [`append_file`] appends.
pub(crate) fn file_size(payload: Payload<'_>) -> usize {
    let range = StatedRange::of(payload.attributes());
    let samples = range.filter(|range| !range.is_likely_whole(payload.len()));
    let size = samples.and_then(|range| usize::try_from(range.most_bytes()?).ok());
    size.unwrap_or(payload.len())
}
