//! Writes pixels into the caller's memory, a channel at a time, flipped and normalised on the way.

use super::plan::{ImagePlan, Layout};
use super::{Normalize, Pixel};
use crate::decode::{Error, Result};

/// The place for a decoded image, of shape `(3, height, width)`.
#[derive(Debug)]
#[non_exhaustive]
pub enum Pixels<'a> {
    /// For options that do not normalise.
    U8(&'a mut [u8]),
    /// For options that do.
    F32(&'a mut [f32]),
}

impl Pixels<'_> {
    pub(super) fn check(&self, plan: &ImagePlan, normalize: Option<Normalize>) -> Result<()> {
        let len = match (self, normalize) {
            (Self::U8(values), None) => values.len(),
            (Self::F32(values), Some(_)) => values.len(),
            _ => return Err(Error::options("the output is `F32` with `normalize`, else `U8`")),
        };
        let needed = plan.samples();
        match len == needed {
            true => Ok(()),
            false => Err(Error::options(format_args!("the output has {len} values, not {needed}"))),
        }
    }

    pub(super) fn write<'p>(
        self,
        lines: impl Iterator<Item = &'p [Pixel]> + Clone,
        layout: &Layout,
        normalize: Option<Normalize>,
    ) {
        let Normalize { mean, std } = normalize.unwrap_or(Normalize::new([0.0; 3], [1.0; 3]));
        let plane_len = layout.plan.samples() / 3;
        match self {
            Self::U8(values) => {
                for (channel, plane) in values.chunks_exact_mut(plane_len).enumerate() {
                    write_plane(plane, lines.clone(), layout, channel, |value| value as u8);
                }
            }
            Self::F32(values) => {
                for (channel, plane) in values.chunks_exact_mut(plane_len).enumerate() {
                    let scale = 1.0 / 255.0 / std[channel];
                    let shift = mean[channel] / std[channel];
                    let convert = |value| value as f32 * scale - shift;
                    write_plane(plane, lines.clone(), layout, channel, convert);
                }
            }
        }
    }
}

fn write_plane<'p, T: Copy>(
    plane: &mut [T],
    lines: impl Iterator<Item = &'p [Pixel]>,
    layout: &Layout,
    channel: usize,
    convert: impl Fn(i32) -> T,
) {
    let Layout { plan, columns, rows, .. } = layout;
    let width = plan.output.width as usize;
    if columns.written.len() * rows.written.len() < plane.len() {
        plane.fill(convert(0));
    }
    // A shift of the whole pixel vectorises, and indexing its bytes does not.
    let value = |pixel: &Pixel| convert(i32::from_le_bytes(*pixel) >> (8 * channel) & 0xff);
    for (row, line) in plane.chunks_exact_mut(width).skip(rows.written.start).zip(lines) {
        if plan.flipped {
            let slots = &mut row[width - columns.written.end..width - columns.written.start];
            slots.iter_mut().zip(line.iter().rev()).for_each(|(slot, pixel)| *slot = value(pixel));
        } else {
            let slots = &mut row[columns.written.clone()];
            slots.iter_mut().zip(line).for_each(|(slot, pixel)| *slot = value(pixel));
        }
    }
}
