//! Turns the part of a picture that is needed upright, by its EXIF orientation.

use std::ops::Range;

use super::{Pixel, Size};

/// A transposition goes by strips this wide, so that the rows that it reads stay in the cache.
const STRIP: usize = 32;

/// How to find an upright pixel among the stored ones: swap its coordinates, then mirror them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Orientation {
    transposed: bool,
    mirrors_columns: bool,
    mirrors_rows: bool,
}

/// A rectangle of pixels.
pub(super) struct Region {
    pub(super) columns: Range<usize>,
    pub(super) rows: Range<usize>,
}

impl Orientation {
    pub(super) const UPRIGHT: Self = Self::from_exif(1);

    pub(super) const fn from_exif(value: u8) -> Self {
        Self {
            transposed: value >= 5,
            mirrors_columns: matches!(value, 2 | 3 | 7 | 8),
            mirrors_rows: matches!(value, 3 | 4 | 6 | 7),
        }
    }

    pub(super) fn stored_size(self, upright: Size) -> Size {
        if self.transposed { Size::new(upright.width, upright.height) } else { upright }
    }

    /// Where a region of the upright picture lies in the stored one, which has this size.
    pub(super) fn stored_region(self, upright: Region, size: Size) -> Region {
        let Region { mut columns, mut rows } = upright;
        if self.transposed {
            std::mem::swap(&mut columns, &mut rows);
        }
        if self.mirrors_columns {
            columns = size.width as usize - columns.end..size.width as usize - columns.start;
        }
        if self.mirrors_rows {
            rows = size.height as usize - rows.end..size.height as usize - rows.start;
        }
        Region { columns, rows }
    }

    /// Writes a stored region upright. `from` has the region's rows whole, each `stride` long.
    pub(super) fn turn(self, from: &[Pixel], stride: usize, stored: &Region, to: &mut [Pixel]) {
        let Region { columns, rows } = stored;
        let column = |x| if self.mirrors_columns { columns.end - 1 - x } else { columns.start + x };
        let row = |y| if self.mirrors_rows { rows.len() - 1 - y } else { y };
        if !self.transposed {
            for (y, line) in to.chunks_exact_mut(columns.len()).enumerate() {
                line.copy_from_slice(&from[row(y) * stride..][columns.clone()]);
                if self.mirrors_columns {
                    line.reverse();
                }
            }
            return;
        }
        for left in (0..rows.len()).step_by(STRIP) {
            for (y, line) in to.chunks_exact_mut(rows.len()).enumerate() {
                for (x, pixel) in (left..).zip(line[left..].iter_mut().take(STRIP)) {
                    *pixel = from[row(x) * stride + column(y)];
                }
            }
        }
    }
}
