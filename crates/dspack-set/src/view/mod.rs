//! Some rows and fields of a set, with those of others joined to them.

mod fields;
mod join;
mod keys;
mod list;
mod list_file;
mod save;
mod split;
mod step;

use std::sync::Arc;

use dspack::{OwnedValue, Pack, Result, Value};
pub use join::JoinOptions;
pub use keys::Finder;
pub use list::RowList;
pub use save::SaveOptions;
pub use split::{Size, Split};
use step::Step;

use crate::permutation::Permutation;
use crate::set::out_of_range;
use crate::{PackSet, mix, refusal};

/// Sets the order of a shuffled view apart from an epoch's of the same seed.
const SHUFFLE_TAG: u64 = u64::from_be_bytes(*b"splitter");

/// Rows of a set, picked and ordered, to which other sets may add fields. It rewrites nothing, holds
/// nothing private that follows the rows, and is cheap to clone.
///
/// A row is made of **sides**. Side 0 gives the keys, and each join adds more.
#[derive(Clone, Debug)]
pub struct View {
    sides: Arc<[Side]>,
    len: usize,
    /// The fields of a row, in order, unless side 0 gives all that it has.
    names: Option<Arc<[String]>>,
    /// How many splits have led to it.
    splits: u64,
}

#[derive(Clone, Debug)]
struct Side {
    set: PackSet,
    /// The last takes an index of the view, and the first gives a row of the set.
    steps: Vec<Step>,
    /// The fields that it adds. Empty for side 0, which has the others.
    names: Vec<String>,
}

impl Side {
    #[inline]
    fn row(&self, index: usize) -> Result<usize> {
        self.steps.iter().rev().try_fold(index, |index, step| step.at(index))
    }

    fn then(&self, step: &Step) -> Self {
        let mut side = self.clone();
        step.follow(&mut side.steps);
        side
    }
}

impl From<PackSet> for View {
    fn from(set: PackSet) -> Self {
        let len = set.len();
        let side = Side { set, steps: Vec::new(), names: Vec::new() };
        Self { sides: Arc::new([side]), len, names: None, splits: 0 }
    }
}

impl From<Pack> for View {
    fn from(pack: Pack) -> Self {
        PackSet::from(pack).into()
    }
}

impl View {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Each side's set, and the fields that it adds. Side 0 lists none, and has all others.
    pub fn sides(&self) -> impl ExactSizeIterator<Item = (&PackSet, &[String])> {
        self.sides.iter().map(|side| (&side.set, &*side.names))
    }

    /// The set of a side. It panics if there is no such side.
    pub fn set(&self, side: usize) -> &PackSet {
        &self.sides[side].set
    }

    /// The side that has a field of the rows.
    pub fn side_of(&self, name: &str) -> usize {
        self.sides.iter().position(|side| side.names.iter().any(|it| it == name)).unwrap_or(0)
    }

    /// The number of the part that has one side of a row, and the row there. It opens nothing.
    #[inline]
    pub fn locate(&self, side: usize, index: usize) -> Result<(usize, usize)> {
        let side = self.sides.get(side).ok_or_else(|| out_of_range(side, self.sides.len()))?;
        if index >= self.len {
            return Err(out_of_range(index, self.len));
        }
        side.set.locate(side.row(index)?)
    }

    /// The pack that has one side of a row, and the row there.
    pub fn get(&self, side: usize, index: usize) -> Result<(Pack, usize)> {
        let (part, row) = self.locate(side, index)?;
        Ok((self.set(side).part(part)?, row))
    }

    /// A copy of a whole row. [`View::get`] copies nothing.
    pub fn row(&self, index: usize) -> Result<OwnedValue> {
        let (pack, row) = self.get(0, index)?;
        let mut entries = match (pack.row(row)?, &self.names) {
            (value, None) if self.sides.len() == 1 => return value.to_owned_value(),
            (Value::Null, _) if self.sides.len() == 1 => return Ok(OwnedValue::Null),
            (value, names) => match require_object(value, index)? {
                value @ Value::Object(_) if names.is_none() => match value.to_owned_value()? {
                    OwnedValue::Object(entries) => entries,
                    _ => Vec::new(),
                },
                _ => Vec::new(),
            },
        };
        for name in self.named_fields() {
            let (pack, row) = self.get(self.side_of(name), index)?;
            if let Some(value) = pack.row(row)?.get(name)? {
                entries.push((name.as_str().into(), value.to_owned_value()?));
            }
        }
        Ok(OwnedValue::Object(entries))
    }

    /// The `len` rows `start`, `start + step` and so on.
    pub fn slice(&self, start: usize, step: isize, len: usize) -> Result<Self> {
        let (start, step) = (if len > 0 { start } else { 0 }, if len > 1 { step } else { 1 });
        let last = start as i128 + step as i128 * (len as i128 - 1);
        if len > 0 && (step == 0 || start >= self.len || !(0..self.len as i128).contains(&last)) {
            return Err(refusal(format!("the slice reaches outside the {} rows", self.len)));
        }
        Ok(self.then(&Step::Slice { start, step, len }, len))
    }

    /// All rows, in an order that follows from the seed and their number.
    pub fn shuffled(&self, seed: u64) -> Self {
        let permutation = Permutation::new(self.len as u64, mix::key(&[SHUFFLE_TAG, seed]));
        self.then(&Step::Shuffled { permutation, seed, len: self.len }, self.len)
    }

    /// The rows at these indices, in this order. They may repeat.
    pub fn take(&self, indices: &RowList) -> Result<Self> {
        indices.require_below(self.len)?;
        Ok(self.then(&Step::Listed(indices.clone()), indices.len()))
    }

    fn then(&self, step: &Step, len: usize) -> Self {
        let sides = self.sides.iter().map(|side| side.then(step)).collect();
        Self { sides, len, ..self.clone() }
    }

    /// A hash of which rows of which packs these are, whatever their fields.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        let Side { set, steps, .. } = &self.sides[0];
        let id = u128::from_be_bytes(set.content_id().to_bytes());
        let words = [id as u64, (id >> 64) as u64].into_iter();
        mix::key(&words.chain(steps.iter().map(Step::fingerprint)).collect::<Vec<_>>())
    }
}

/// Null passes, as an object with no fields.
fn require_object(value: Value<'_>, index: usize) -> Result<Value<'_>> {
    match value {
        Value::Object(_) | Value::Null => Ok(value),
        other => Err(refusal(format!("row {index} is {}, which has no fields", other.kind()))),
    }
}
