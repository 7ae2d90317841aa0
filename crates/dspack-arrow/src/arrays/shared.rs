//! Lends a pack's memory to Arrow. All of this crate's `unsafe` is here.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::DataType as Arrow;
use dspack::{BufferRole, Result};

use super::{ColumnSlice, refused};
use crate::slots::span;

impl ColumnSlice<'_> {
    /// A range of the bytes in one of the column's buffers, checked.
    pub(super) fn shared(self, role: BufferRole, range: Range<usize>) -> Result<Buffer> {
        let bytes = self.field.buffer(role).map_or(Ok(None), |buffer| buffer.get(range))?;
        Ok(self.share(bytes.ok_or_else(|| self.damaged())?))
    }

    /// Bytes that the column has lent, as a buffer that keeps the pack open.
    fn share(self, bytes: &[u8]) -> Buffer {
        let owner = Arc::new(AssertUnwindSafe(self.pack.clone()));
        // SAFETY: every `Field` in this crate is reached from the schema of the pack that is passed
        // with it, so `bytes` lie in that pack's memory, which neither moves nor changes while a
        // clone of the pack lives. Arrow never writes to a custom allocation.
        unsafe { Buffer::from_custom_allocation(NonNull::from(bytes).cast(), bytes.len(), owner) }
    }

    /// The strings of `run`, in a plain column, with its offsets and its values shared.
    ///
    /// Arrow's own validation would read all the column's text for each batch.
    pub(super) fn shared_strings(self, run: Range<usize>) -> Result<ArrayData> {
        let width = if *self.arrow == Arrow::Utf8 { 4 } else { 8 };
        let window = run.start * width..(run.end + 1) * width;
        let offsets = self.shared(BufferRole::Offsets, window)?;
        let values = self.field.buffer(BufferRole::Values).ok_or_else(|| self.damaged())?;
        // Arrow reads only what the offsets span.
        let values = values.all_checked_in(span(self.field, run.clone(), values.len())?)?;
        let is_valid = match self.arrow {
            Arrow::Utf8 => check(offsets.as_chunks().0, |it| i32::from_le_bytes(it).into(), values),
            Arrow::LargeUtf8 => check(offsets.as_chunks().0, i64::from_le_bytes, values),
            _ => None,
        };
        is_valid.ok_or_else(|| self.damaged())?;
        let array = self.array().len(run.len()).align_buffers(true);
        let array = array.buffers(vec![offsets, self.share(values)]);
        // SAFETY: the type is a string's, and there is one more offset of its width than slots.
        // `check` found that they never decrease, lie within the values, and cut valid UTF-8 at the
        // edges of characters. `build` aligns the buffers, and `validate` checks the nulls' length.
        let array = unsafe { array.skip_validation(true) }.build();
        array.and_then(|it| it.validate().map(|()| it)).map_err(|it| refused(self.field, it))
    }
}

fn check<const N: usize>(
    offsets: &[[u8; N]],
    decode: impl Fn([u8; N]) -> i64,
    values: &[u8],
) -> Option<()> {
    let offset = |bytes: &[u8; N]| usize::try_from(decode(*bytes)).ok();
    let (start, end) = (offset(offsets.first()?)?, offset(offsets.last()?)?);
    let text = simdutf8::basic::from_utf8(values.get(start..end)?).ok()?;
    let mut previous = start;
    for bytes in offsets {
        let next = offset(bytes)?;
        (previous <= next && text.is_char_boundary(next - start)).then_some(())?;
        previous = next;
    }
    Some(())
}
