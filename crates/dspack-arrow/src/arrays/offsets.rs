//! Offsets for an array whose items are counted or copied.

use arrow_buffer::Buffer;
use arrow_schema::DataType as Arrow;
use dspack::{ErrorKind, Field, Result};

pub(super) struct Offsets {
    ends: Vec<i64>,
    total: usize,
}

impl Offsets {
    pub(super) fn new(capacity: usize) -> Self {
        let mut ends = Vec::with_capacity(capacity + 1);
        ends.push(0);
        Self { ends, total: 0 }
    }

    /// Adds an item of `len` elements.
    #[inline]
    pub(super) fn push(&mut self, len: usize) {
        self.total = self.total.saturating_add(len);
        self.ends.push(self.total.try_into().unwrap_or(i64::MAX));
    }

    /// The offsets at the width that `arrow` has.
    pub(super) fn into_buffer(self, field: Field<'_>, arrow: &Arrow) -> Result<Buffer> {
        if matches!(arrow, Arrow::LargeUtf8 | Arrow::LargeBinary | Arrow::LargeList(_)) {
            return Ok(Buffer::from_vec(self.ends));
        }
        if i32::try_from(self.total).is_err() {
            let (found, wanted) = ("a row of over 2 GiB".into(), "an Arrow array".into());
            return Err(ErrorKind::WrongType { field: Some(field.path()), found, wanted }.into());
        }
        Ok(self.ends.iter().map(|&end| end as i32).collect())
    }
}
