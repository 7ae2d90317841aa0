//! Reads `dspack.Audio` and `dspack.Image`, whose constructors have settled the fields' types.

use dspack_media::decode::{
    AudioOptions, ImageOptions, Normalize, RandomResizedCrop, Resize, Size,
};
use pyo3::intern;
use pyo3::prelude::*;

use super::from_decode;

/// Finds the class by a mark on it, since the module that defines it imports this one.
fn is_a(object: &Bound<'_, PyAny>, kind: &str) -> PyResult<bool> {
    let mark = object.get_type().getattr_opt(intern!(object.py(), "_dspack_decodes"))?;
    mark.map_or(Ok(false), |mark| mark.eq(kind))
}

/// `None` if the object is not an `Audio`.
pub(crate) fn audio_options(object: &Bound<'_, PyAny>) -> PyResult<Option<AudioOptions>> {
    if !is_a(object, "audio")? {
        return Ok(None);
    }
    let mut options = AudioOptions::default();
    options.sample_rate = object.getattr("sample_rate")?.extract()?;
    options.mono = object.getattr("mono")?.extract()?;
    options.random_crop = object.getattr("random_crop")?.extract()?;
    options.max_samples = object.getattr("max_samples")?.extract()?;
    options.validate().map_err(|error| from_decode(error, ""))?;
    Ok(Some(options))
}

/// `None` if the object is not an `Image`.
pub(crate) fn image_options(object: &Bound<'_, PyAny>) -> PyResult<Option<ImageOptions>> {
    if !is_a(object, "image")? {
        return Ok(None);
    }
    let size = |name| -> PyResult<_> {
        let sides: Option<(u32, u32)> = object.getattr(name)?.extract()?;
        Ok(sides.map(|(height, width)| Size::new(height, width)))
    };
    let mut options = ImageOptions::default();
    options.exif = object.getattr("exif")?.extract()?;
    options.resize = match object.getattr("resize")?.extract() {
        Ok(side) => Some(Resize::ShorterSide(side)),
        Err(_) => size("resize")?.map(Resize::Exact),
    };
    options.center_crop = size("center_crop")?;
    if let Some(size) = size("random_resized_crop")? {
        let crop = options.random_resized_crop.insert(RandomResizedCrop::new(size));
        crop.scale = object.getattr("scale")?.extract()?;
        crop.ratio = object.getattr("ratio")?.extract()?;
    }
    options.flip = object.getattr("flip")?.extract()?;
    let mean: Option<[f32; 3]> = object.getattr("mean")?.extract()?;
    let std: Option<[f32; 3]> = object.getattr("std")?.extract()?;
    if mean.is_some() || std.is_some() {
        options.normalize = Some(Normalize::new(mean.unwrap_or([0.0; 3]), std.unwrap_or([1.0; 3])));
    }
    options.max_pixels = object.getattr("max_pixels")?.extract()?;
    options.validate().map_err(|error| from_decode(error, ""))?;
    Ok(Some(options))
}
