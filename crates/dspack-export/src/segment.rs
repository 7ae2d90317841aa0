//! Payloads of which a row means only a part.

use dspack::{ErrorKind, Payload};
use dspack_media::decode::{AudioDecoder, Segment, StatedRange, segment_of};

use super::{Loss, Place, Task};
use crate::Result;

pub(super) const AS_WAV: &str = "segments written as WAV files of their own audio";

pub(super) const UNCUT: Loss = Loss {
    cause: "it is a segment of a recording that does not decode, so its audio cannot be cut out",
    hint: "export to a folder, which keeps each segment's range, or pass `--lossy` to write whole \
           recordings",
    outcome: "segments written as their whole recording, without their range",
};

/// The attributes that give a segment's part of its recording. None if it is the whole.
pub(super) fn range(payload: Payload) -> Result<Vec<(&'static str, i64)>> {
    let attribute = |name| Some((name, payload.attribute(name)?));
    Ok(match segment_of(payload)? {
        Some(_) => ["start", "frames", "channel"].into_iter().filter_map(attribute).collect(),
        None => Vec::new(),
    })
}

/// For a format that has no place for a range: the WAV file to write in place of a segment's
/// recording. `None` if the payload is written as it is.
pub(super) fn cut(task: &Task, place: Place, payload: Payload) -> Result<Option<Vec<u8>>> {
    let Some(range) = StatedRange::of(payload.attributes()) else { return Ok(None) };
    if range.frames_left_out(&payload)? == Some(0) {
        return Ok(None);
    }
    if range.is_whole(&payload)? {
        task.change(place, "recordings written whole, which their rows end up to 10 ms early");
        return Ok(None);
    }
    wav(task, place, payload, range.segment)
}

fn wav(task: &Task, place: Place, payload: Payload, segment: Segment) -> Result<Option<Vec<u8>>> {
    match AudioDecoder::default().wav_of(payload, segment) {
        Ok(wav) => {
            task.change(place, AS_WAV);
            Ok(Some(wav))
        }
        Err(error) if matches!(error.kind(), ErrorKind::WrongType { .. }) => {
            task.lose(place, &UNCUT).map(|()| None)
        }
        Err(error) => Err(error.into()),
    }
}
