//! Which of several consecutive runs of rows a conversion takes.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use dspack_common::{Error, Result};

/// The `index`th of `count` consecutive runs of rows, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// Fails unless `index` is below `count`.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        match count.checked_sub(1) {
            Some(last) if index <= last => Ok(Self { index, count }),
            Some(last) => Err(Error::usage(format!(
                "there is no shard {index}/{count}: shards count from 0, so the last is {last}/{count}"
            ))),
            None => Err(Error::usage("there must be at least one shard")),
        }
    }

    /// Which shard it is.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many there are.
    pub fn count(self) -> u32 {
        self.count
    }

    /// Lays things of these sizes end to end, and says what of each belongs to this shard.
    pub(crate) fn portions(self, sizes: &[u64]) -> Vec<Portion> {
        // In units of one Nth of a byte, so that nothing is rounded.
        let (index, count) = (u128::from(self.index), u128::from(self.count));
        let total: u128 = sizes.iter().map(|&size| u128::from(size.max(1))).sum();
        let mut before = 0;
        let portion = |&size: &u64| {
            let len = u128::from(size.max(1)) * count;
            let within = |cut: u128| Fraction::new(cut.clamp(before, before + len) - before, len);
            let portion = within(total * index)..within(total * (index + 1));
            before += len;
            Portion { start: portion.start, end: portion.end }
        };
        sizes.iter().map(portion).collect()
    }
}

/// Reads `I/N`.
impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
        let (index, count) = numbers
            .ok_or_else(|| Error::usage(format!("`{text}` is not a shard such as 0/8 or 7/8")))?;
        Self::new(index, count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fraction {
    above: u128,
    below: u128,
}

impl Fraction {
    /// Keeps 64 bits of each number, so that [`Fraction::of`] cannot overflow.
    fn new(above: u128, below: u128) -> Self {
        let shift = 64u32.saturating_sub(below.leading_zeros());
        Self { above: above >> shift, below: below >> shift }
    }

    pub fn is_zero(self) -> bool {
        self.above == 0
    }

    pub fn is_one(self) -> bool {
        self.above == self.below
    }

    pub fn of(self, len: u64) -> u64 {
        (u128::from(len) * self.above / self.below) as u64
    }
}

/// A shard's part of one thing. It ends exactly where the next shard's starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Portion {
    pub start: Fraction,
    pub end: Fraction,
}

impl Portion {
    pub fn is_empty(self) -> bool {
        self.start.is_one() || self.end.is_zero()
    }

    pub fn is_all(self) -> bool {
        self.start.is_zero() && self.end.is_one()
    }

    pub fn of(self, len: u64) -> Range<u64> {
        self.start.of(len)..self.end.of(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn portions_cover_every_row_once() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let mut any = || random.u64(..) >> random.u32(..64);
            let (sizes, rows) = ([any(), any(), 0, any()], [any(), any(), any(), 3]);
            let (count, mut ends) = (random.u32(1..40), [0; 4]);
            for index in 0..count {
                let portions = Shard::new(index, count).unwrap().portions(&sizes);
                for ((portion, len), end) in portions.into_iter().zip(rows).zip(&mut ends) {
                    assert_eq!(portion.of(len).start, *end);
                    assert!(!portion.is_empty() || portion.of(len).is_empty());
                    *end = portion.of(len).end;
                }
            }
            assert_eq!(ends, rows);
        }
    }

    #[test]
    fn shards_count_from_zero() {
        assert_eq!("7/8".parse::<Shard>().unwrap().to_string(), "7/8");
        assert!("8/8".parse::<Shard>().unwrap_err().to_string().ends_with("the last is 7/8"));
        for text in ["", "1", "0/0", "-1/2", "1/2/3", "a/b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
