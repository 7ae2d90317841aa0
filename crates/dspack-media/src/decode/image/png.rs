//! PNG. As in Pillow, alpha is dropped rather than blended, and of an animation the first image counts.

use std::io::Cursor;

use png::{BitDepth, Decoder, DecodingError, Limits, Transformations};

use super::Target;
use crate::decode::{Error, Result, scratch};

/// What the chunks that are not pixels may take, beside a row.
const CHUNK_BYTES: usize = 64 << 20;

fn damaged(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(_) => Error::cut_short("PNG"),
        other => Error::damaged("PNG", other),
    }
}

pub(super) fn decode(file: &[u8], wanted: &mut Target<'_>, native: &mut Vec<u8>) -> Result<()> {
    let limits = Limits { bytes: CHUNK_BYTES + wanted.size.width as usize * 8 };
    let mut decoder = Decoder::new_with_limits(Cursor::new(file), limits);
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let image = scratch(native, reader.output_buffer_size().unwrap_or(usize::MAX))?;
    let frame = reader.next_frame(image).map_err(damaged)?;
    wanted.check_size("PNG", frame.width, frame.height)?;
    // Of 16 bits the high byte is kept. Pillow does so too, except in plain grey, which it clips.
    match (frame.color_type.samples(), frame.bit_depth == BitDepth::Sixteen) {
        (1, false) => wanted.fill(image, |[grey]| [grey; 3]),
        (2, false) => wanted.fill(image, |[grey, _]| [grey; 3]),
        (3, false) => wanted.fill(image, |rgb| rgb),
        (_, false) => wanted.fill(image, |[red, green, blue, _]| [red, green, blue]),
        (1, true) => wanted.fill(image, |[grey, _]| [grey; 3]),
        (2, true) => wanted.fill(image, |[grey, _, _, _]| [grey; 3]),
        (3, true) => wanted.fill(image, |[red, _, green, _, blue, _]| [red, green, blue]),
        (_, true) => wanted.fill(image, |[red, _, green, _, blue, _, _, _]| [red, green, blue]),
    }
    Ok(())
}
