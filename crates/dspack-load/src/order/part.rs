//! The data that is ordered: packs, slices of packs, sets and their views, or just a number of rows.

use dspack::{FieldPath, Pack};
use dspack_set::View;

use super::Result;
use super::mix::key;
use super::options::{MOST_ROWS, refuse};
use super::sequence::Sample;

/// Some rows to order.
#[derive(Clone, Debug)]
pub struct Part {
    pack: Option<Pack>,
    view: Option<View>,
    start: usize,
    step: isize,
    len: usize,
}

/// One row of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pick {
    /// The number of its part.
    pub pack: usize,
    /// Its row in that part's whole pack, whatever slice of it the part is. In an order's
    /// batch, that of a view is its index there; in a loader's it is the row in its file.
    pub row: usize,
    /// Its place among the rows of all parts, laid end to end.
    pub index: usize,
    /// Differs between the times that a row comes in one epoch, by `weights` or as padding.
    pub occurrence: u64,
}

impl Pick {
    /// The same row, repeated as padding for the `copy`th time. Copy 0 is the row itself.
    pub(super) fn padding(self, copy: u64) -> Self {
        Self { occurrence: self.occurrence | copy << 32, ..self }
    }
}

impl Part {
    /// So many rows of anything. They cannot be batched by length.
    pub fn rows(len: usize) -> Self {
        Self { pack: None, view: None, start: 0, step: 1, len }
    }

    /// Every row of a pack.
    pub fn pack(pack: Pack) -> Self {
        let len = pack.len();
        Self::slice(pack, 0, 1, len)
    }

    /// The `len` rows `start`, `start + step` and so on.
    pub fn slice(pack: Pack, start: usize, step: isize, len: usize) -> Self {
        // Equal rows have equal fingerprints, however they were sliced.
        let (start, step) = (if len > 0 { start } else { 0 }, if len > 1 { step } else { 1 });
        Self { pack: Some(pack), view: None, start, step, len }
    }

    /// Every row of a [`PackSet`](dspack_set::PackSet), or of a view. It counts as one part.
    pub fn view(view: impl Into<View>) -> Self {
        let view = view.into();
        Self { len: view.len(), view: Some(view), ..Self::rows(0) }
    }

    /// The view, if it was made of one.
    pub fn as_view(&self) -> Option<&View> {
        self.view.as_ref()
    }

    /// The side of its view that has a field.
    #[inline]
    pub(crate) fn side_of(&self, path: &FieldPath) -> usize {
        let name = path.segments().first();
        self.view.as_ref().zip(name).map_or(0, |(view, name)| view.side_of(name))
    }

    /// The pack that the rows are in, if it was made of one.
    pub fn source(&self) -> Option<&Pack> {
        self.pack.as_ref()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn lies_in_its_pack(&self) -> bool {
        let Some(pack) = self.pack.as_ref().filter(|_| !self.is_empty()) else { return true };
        let last = self.start as i128 + self.step as i128 * (self.len as i128 - 1);
        self.start < pack.len() && (0..pack.len() as i128).contains(&last)
    }

    fn fingerprint(&self) -> Option<u64> {
        if let Some(view) = &self.view {
            return Some(view.fingerprint());
        }
        let id = u128::from_le_bytes(self.pack.as_ref()?.content_id().to_bytes());
        let Self { start, step, len, .. } = *self;
        Some(key(&[id as u64, (id >> 64) as u64, start as u64, step as u64, len as u64]))
    }
}

/// The parts, laid end to end.
#[derive(Debug)]
pub(super) struct Parts {
    parts: Vec<Part>,
    starts: Vec<u64>,
}

impl Parts {
    pub(super) fn new(parts: Vec<Part>) -> Result<Self> {
        let rows: u128 = parts.iter().map(|part| part.len as u128).sum();
        if rows > u128::from(MOST_ROWS.min(usize::MAX as u64)) {
            return refuse(format_args!("{rows} rows are too many to order"));
        }
        if let Some(number) = parts.iter().position(|part| !part.lies_in_its_pack()) {
            return refuse(format_args!("the slice of pack {number} reaches outside the pack"));
        }
        Ok(Self { starts: running_total(parts.iter().map(|part| part.len as u64)), parts })
    }

    pub(super) fn as_slice(&self) -> &[Part] {
        &self.parts
    }

    pub(super) fn rows(&self) -> u64 {
        self.start(self.parts.len())
    }

    pub(super) fn start(&self, part: usize) -> u64 {
        self.starts[part]
    }

    #[inline]
    pub(super) fn pick(&self, index: u64) -> Pick {
        let pack = self.starts.partition_point(|&start| start <= index) - 1;
        let (part, within) = (&self.parts[pack], (index - self.starts[pack]) as isize);
        let row = part.start.wrapping_add_signed(part.step.wrapping_mul(within));
        Pick { pack, row, index: index as usize, occurrence: 0 }
    }

    #[inline]
    pub(super) fn pick_of(&self, Sample { index, lap }: Sample) -> Pick {
        Pick { occurrence: lap.into(), ..self.pick(index) }
    }

    /// A hash of which rows of which packs these are. `None` if some are only a number.
    pub(super) fn fingerprint(&self) -> Option<u64> {
        Some(key(&self.parts.iter().map(Part::fingerprint).collect::<Option<Vec<_>>>()?))
    }
}

/// 0, the first count, the sum of the first two, and so on to the sum of all.
pub(super) fn running_total(counts: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut total = 0;
    let add = |count| {
        total += count;
        total
    };
    [0].into_iter().chain(counts).map(add).collect()
}
