//! The slots of a column that a batch takes, and checked reads of the buffers that locate them.

use std::ops::Range;

use dspack::{BufferRole, Error, ErrorKind, Field, Result};

/// Slots of one column, all within its length.
#[derive(Clone, Debug)]
pub(crate) enum Slots {
    /// Consecutive slots, whose buffers can be shared.
    Run(Range<usize>),
    Picked(Vec<usize>),
}

impl Slots {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Run(range) => range.len(),
            Self::Picked(slots) => slots.len(),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        let (run, picked) = match self {
            Self::Run(range) => (range.clone(), &[][..]),
            Self::Picked(slots) => (0..0, &slots[..]),
        };
        run.chain(picked.iter().copied())
    }
}

/// The bytes in one of a column's buffers; 0 if it has no such buffer.
pub(crate) fn size(field: Field<'_>, role: BufferRole) -> usize {
    field.buffer(role).map_or(0, |buffer| buffer.len())
}

pub(crate) fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}

#[inline]
fn offset(field: Field<'_>, index: usize) -> Result<Option<usize>> {
    field.buffer(BufferRole::Offsets).map_or(Ok(None), |offsets| offsets.unsigned(index))
}

/// What the offsets give to `items` together, among `limit` elements. The offsets in between are
/// not looked at.
#[inline]
pub(crate) fn span(field: Field<'_>, items: Range<usize>, limit: usize) -> Result<Range<usize>> {
    match (offset(field, items.start)?, offset(field, items.end)?) {
        (Some(start), Some(end)) if start <= end && end <= limit => Ok(start..end),
        _ => Err(damaged(field, &Slots::Run(items))),
    }
}

/// The error for damage that was found among `slots`: the reader's own, if it meets the damage too.
#[cold]
pub(crate) fn damaged(field: Field<'_>, slots: &Slots) -> Error {
    let within = slots.iter().filter(|&slot| slot < field.len());
    within.filter_map(|slot| field.value(slot).err()).next().unwrap_or_else(|| {
        let column = dspack::quote(field.path());
        ErrorKind::Damaged(format!("column {column} breaks the format's rules")).into()
    })
}
