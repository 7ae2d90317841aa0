//! Which pictures of a pack are not to be turned by their EXIF orientation.

use dspack::{Pack, Payload, Value};

/// Whether a picture stays as stored, because its source states a size that fits only that.
/// `file` is the content of `picture`, and `row` its pack and its number there, where that is known.
pub fn stays_as_stored(row: Option<(&Pack, usize)>, picture: Payload<'_>, file: &[u8]) -> bool {
    if let Some(orientation) = picture.attribute("orientation") {
        return orientation == 1;
    }
    // The first release wrote no such attribute, so the row itself has to be asked.
    let Some((pack, row)) = row else { return false };
    let side = |name| match pack.schema().field(name)?.value(row).ok()? {
        Value::Str(text) => text.parse().ok(),
        Value::Int(side) => Some(side as f64),
        other => other.as_f64(),
    };
    let Some((height, width)) = side("height").zip(side("width")) else { return false };
    dspack_media::probe(file).and_then(|info| info.image()).is_some_and(|upright| {
        let fits_stored = height == f64::from(upright.width) && width == f64::from(upright.height);
        upright.orientation >= 5 && height != width && fits_stored
    })
}
