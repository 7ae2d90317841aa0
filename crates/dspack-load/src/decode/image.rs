//! Images, as `(3, height, width)`.

use std::cell::RefCell;

use dspack::{DType, Field, Pack, Payload, Value};
use dspack_media::decode::{ImageDecoder, ImageOptions, Pixels, Size};

use super::{DecodeError, Decoded, FieldDecoder, Input, KEPT_BYTES, Layout};

thread_local! {
    static STATE: RefCell<(ImageDecoder, Vec<u8>)> = RefCell::default();
}

impl FieldDecoder for ImageOptions {
    fn layout(&self, _: &[Field<'_>], _: &[Value<'_>]) -> Result<Layout, String> {
        self.validate().map_err(|error| error.to_string())?;
        Ok(Layout {
            dtype: if self.normalize.is_some() { DType::F32 } else { DType::U8 },
            min_shape: shape(self.fixed_size().unwrap_or(Size::new(0, 0))),
            details: vec![
                ("sizes", DType::I64, &[2]),
                ("source_sizes", DType::I64, &[2]),
                ("crops", DType::F64, &[4]),
                ("flips", DType::Bool, &[]),
            ],
            takes_lists: false,
        })
    }

    fn decode(&self, input: &Input<'_>) -> Result<Decoded, DecodeError> {
        STATE.with_borrow_mut(|(decoder, file)| {
            let picture = input.file()?;
            picture.read_into(file)?;
            let mut options = self.clone();
            options.exif &= !stays_as_stored(Some(input.row), picture, file);
            let mut array = input.array(shape(options.plan(file, input.seed)?.output))?;
            let pixels = match self.normalize {
                None => Pixels::U8(array.as_bytes_mut()),
                Some(_) => Pixels::F32(bytemuck::cast_slice_mut(array.as_bytes_mut())),
            };
            let done = decoder.decode_into(file, &options, input.seed, pixels)?;
            if file.capacity() > KEPT_BYTES {
                *file = Vec::new();
            }
            let sides = [done.output, done.source].map(|it| [it.height, it.width].map(f64::from));
            let details = [sides.as_flattened(), &done.crop, &[f64::from(done.flipped)]].concat();
            Ok(Decoded { array, details })
        })
    }
}

fn shape(size: Size) -> Vec<usize> {
    vec![3, size.height as usize, size.width as usize]
}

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
