//! Images: decodes the rows that are needed, turns them upright, resizes, and writes the channels apart.

mod ending;
mod gif;
mod jpeg;
mod options;
mod orientation;
mod plan;
mod png;
mod raster;
mod tiff;
mod webp;
#[cfg(target_arch = "x86_64")]
mod window;
mod write;

use std::ops::Range;

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x4;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use super::{Error, KEPT_BYTES, Result, catch_panic, release_if_large, scratch};
use crate::probe::ImageFormat;
pub use options::{ImageOptions, Normalize, RandomResizedCrop, Resize, Size};
use orientation::{Orientation, Region};
pub use plan::ImagePlan;
use plan::Layout;
pub use write::Pixels;

/// Red, green, blue and a byte to ignore, which lets vector instructions take whole pixels.
type Pixel = [u8; 4];

/// Decodes JPEG, PNG, WebP, GIF, BMP, TIFF and the Netpbm formats. Keep one for each thread.
///
/// ```
/// use dspack_media::decode::{ImageDecoder, ImageOptions, Pixels, RandomResizedCrop, Size};
///
/// let file = std::fs::read("../../fixtures/images/colour.jpg")?;
/// let mut options = ImageOptions::default();
/// options.random_resized_crop = Some(RandomResizedCrop::new(Size::new(224, 224)));
/// let mut pixels = vec![0; options.plan(&file, 7)?.samples()];
/// let done = ImageDecoder::default().decode_into(&file, &options, 7, Pixels::U8(&mut pixels))?;
/// assert_eq!((done.source, pixels.len()), (Size::new(37, 50), 3 * 224 * 224));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct ImageDecoder {
    /// What a codec gives, where that is not [`Pixel`]s.
    native: Vec<u8>,
    decoded: Vec<Pixel>,
    turned: Vec<Pixel>,
    resized: Vec<Pixel>,
    resizer: Resizer,
    #[cfg(target_arch = "x86_64")]
    window: window::WindowDecoder,
}

impl ImageDecoder {
    /// Writes the red rows, the green and the blue to `out`, which has [`ImagePlan::samples`] values.
    /// After an error, it may hold anything.
    pub fn decode_into(
        &mut self,
        file: &[u8],
        options: &ImageOptions,
        seed: u64,
        out: Pixels<'_>,
    ) -> Result<ImagePlan> {
        let layout = options.layout(file, seed)?;
        out.check(&layout.plan, options.normalize)?;
        let result = catch_panic(self, |this| this.run(file, &layout, options.normalize, out));
        release_if_large(&mut self.native);
        release_if_large(&mut self.decoded);
        release_if_large(&mut self.turned);
        release_if_large(&mut self.resized);
        if self.resizer.size_of_internal_buffers() > KEPT_BYTES {
            self.resizer.reset_internal_buffers();
        }
        result.map(|()| layout.plan)
    }

    fn run(
        &mut self,
        file: &[u8],
        layout: &Layout,
        normalize: Option<Normalize>,
        out: Pixels<'_>,
    ) -> Result<()> {
        let Layout { format, orientation, plan, columns, rows } = layout;
        let size = orientation.stored_size(plan.source);
        let upright = Region { columns: columns.read.clone(), rows: rows.read.clone() };
        let stored = orientation.stored_region(upright, size);
        let width = size.width as usize;
        let pixels = scratch(&mut self.decoded, stored.rows.len() * width)?;
        let mut wanted = Target {
            #[cfg(target_arch = "x86_64")]
            columns: stored.columns.clone(),
            size,
            rows: stored.rows.clone(),
            pixels: &mut *pixels,
        };
        let native = &mut self.native;
        match format {
            #[cfg(target_arch = "x86_64")]
            ImageFormat::Jpeg if self.window.decode(file, &mut wanted) => {}
            ImageFormat::Jpeg => jpeg::decode(file, &mut wanted, native)?,
            ImageFormat::Png => png::decode(file, &mut wanted, native).or_else(|error| {
                png::decode(&ending::of_png(file).ok_or(error)?, &mut wanted, native)
            })?,
            ImageFormat::Webp => webp::decode(file, &mut wanted, native)?,
            ImageFormat::Gif => gif::decode(file, &mut wanted, native)?,
            ImageFormat::Bmp => raster::decode_bmp(file, &mut wanted, native)?,
            ImageFormat::Pnm => raster::decode_pnm(file, &mut wanted, native)?,
            ImageFormat::Tiff => tiff::decode(file, &mut wanted, native)?,
        }
        let read = if *orientation == Orientation::UPRIGHT {
            Lines { pixels, stride: width, columns: stored.columns }
        } else {
            let stride = columns.read.len();
            let turned = scratch(&mut self.turned, rows.read.len() * stride)?;
            orientation.turn(pixels, width, &stored, turned);
            Lines { pixels: turned, stride, columns: 0..stride }
        };
        if columns.is_resized() || rows.is_resized() {
            let resized = scratch(&mut self.resized, columns.written.len() * rows.written.len())?;
            resize(&mut self.resizer, &read, layout, resized)?;
            out.write(resized.chunks_exact(columns.written.len()), layout, normalize);
        } else {
            let lines = read.pixels.chunks_exact(read.stride).map(|it| &it[read.columns.clone()]);
            out.write(lines, layout, normalize);
        }
        Ok(())
    }
}

/// The upright rows that the output is made from. Only `columns` of each are valid.
struct Lines<'a> {
    pixels: &'a [Pixel],
    stride: usize,
    columns: Range<usize>,
}

/// The stored rows that a codec is asked for, and the place for them.
struct Target<'a> {
    size: Size,
    rows: Range<usize>,
    /// Of each row, only these are looked at.
    #[cfg(target_arch = "x86_64")]
    columns: Range<usize>,
    pixels: &'a mut [Pixel],
}

impl Target<'_> {
    /// A codec that reads another size from the header than we did could allocate past `max_pixels`.
    fn check_size(&self, format: &str, width: u32, height: u32) -> Result<()> {
        match self.size == Size::new(height, width) {
            true => Ok(()),
            false => Err(Error::damaged(format, "it states two different sizes")),
        }
    }

    /// Takes the rows from a whole image with `N` bytes to a pixel.
    fn fill<const N: usize>(&mut self, image: &[u8], to_rgb: impl Fn([u8; N]) -> [u8; 3]) {
        let skipped = self.rows.start * self.size.width as usize;
        for (pixel, &native) in self.pixels.iter_mut().zip(&image.as_chunks().0[skipped..]) {
            let [red, green, blue] = to_rgb(native);
            *pixel = [red, green, blue, 0];
        }
    }
}

fn not_decoded(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("{what} cannot be decoded"))
        .with_hint("convert it to PNG first")
}

/// As libjpeg does it.
#[inline(always)]
fn ycbcr_to_rgb(luma: i32, blue: i32, red: i32) -> [i32; 3] {
    let (blue, red) = (blue - 128, red - 128);
    let with = |change: i32| (luma + ((change + 32768) >> 16)).clamp(0, 255);
    [with(91881 * red), with(-22554 * blue - 46802 * red), with(116_130 * blue)]
}

fn resize(
    resizer: &mut Resizer,
    from: &Lines<'_>,
    layout: &Layout,
    to: &mut [Pixel],
) -> Result<()> {
    fn failed(error: impl std::fmt::Display) -> Error {
        Error::unsupported(format_args!("the image cannot be resized: {error}"))
    }
    let Layout { columns, rows, .. } = layout;
    let [left, width, stride, height] =
        [from.columns.start, from.columns.len(), from.stride, rows.read.len()].map(|it| it as u32);
    let from = TypedImageRef::<U8x4>::from_buffer(stride, height, from.pixels.as_flattened());
    let from = TypedCroppedImage::new(from.map_err(failed)?, left, 0, width, height);
    let (width, height) = (columns.written.len() as u32, rows.written.len() as u32);
    let mut to = TypedImage::from_buffer(width, height, to.as_flattened_mut()).map_err(failed)?;
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
        .use_alpha(false)
        .crop(columns.span.0, rows.span.0, columns.span.1, rows.span.1);
    resizer.resize_typed(&from.map_err(failed)?, &mut to, &options).map_err(failed)
}
