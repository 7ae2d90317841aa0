//! Which rows a run takes: those of a shard, of a part, or after a checkpoint.
//!
//! A row's place is its input's number and the position that it is added with, which must rise from
//! row to row. [`Batch`](super::Batch) passes over rows outside the scope without building them, so
//! every source is right. One that looks at the scope itself is also quick.

use std::ops::Range;

use dspack_common::Result;
use dspack_write::Origin;

use crate::io::{Context, Input};
use crate::options::{Fraction, Portion, Shard};

pub(crate) const END: Origin = Origin { source: u32::MAX, position: u64::MAX };
/// A survey keeps at most this many places, evenly spaced.
const SURVEYED_PLACES: usize = 1 << 18;

/// How a shard finds its rows in a source.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ShardStrategy {
    /// All inputs are read once to count their rows, and again by a source that is opened anew.
    Whole,
    /// The source passes over inputs that are not [wanted](Scope::wants_input), and can be read
    /// twice. Inputs are shared out by size, and only one that is cut through is counted.
    Inputs,
    /// As `Inputs`, and a row's place in words is a file's name. The source may be stopped early.
    Files,
    /// As `Inputs`, for `Run::extend_by_lines`. Plain text is cut at a line's end, uncounted.
    Lines,
    /// The source knows how many rows there are, and offers just the [shard's](Scope::rows).
    Counted,
}

pub(crate) struct Scope {
    pub strategy: ShardStrategy,
    pub shard: Shard,
    /// The shard's share of each input.
    pub(super) portions: Vec<Portion>,
    pub span: Range<Origin>,
    /// The rows before this are in the pack already.
    pub resumed: Origin,
    /// Inputs before this need not be read.
    pub(super) first_input: u32,
    /// A survey takes no rows, and only notes their places.
    pub is_survey: bool,
    /// What all shards have found out about the sources, and so must agree on.
    pub common: [u64; 2],
    /// The inputs that the shard starts and ends in the middle of, if their rows had to be counted.
    pub cuts: [Option<Cut>; 2],
}

/// What a survey has found in an input that two shards share.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub input: usize,
    pub rows: u64,
    /// A hash of the names of the rows' files.
    pub names: u64,
}

/// The places of some rows.
#[derive(Default)]
pub(crate) struct Survey {
    pub rows: u64,
    /// A hash of their files' names.
    pub names: u64,
    /// The place of every row whose number is a multiple of 2^`thinned`.
    places: Vec<Origin>,
    thinned: u32,
}

impl Survey {
    pub fn add(&mut self, place: Origin) {
        if self.rows.is_multiple_of(1 << self.thinned) {
            if self.places.len() == SURVEYED_PLACES {
                self.places = self.places.iter().copied().step_by(2).collect();
                self.thinned += 1;
            }
            self.places.push(place);
        }
        self.rows += 1;
    }

    pub fn place_at(&self, fraction: Fraction) -> Option<Origin> {
        self.places.get((fraction.of(self.rows) >> self.thinned) as usize).copied()
    }
}

pub(super) fn start_of(source: usize) -> Origin {
    Origin { source: source as u32, position: 0 }
}

impl Scope {
    pub(super) fn new(context: &Context, strategy: ShardStrategy, shard: Shard) -> Self {
        // A folder's size says nothing.
        let by_size = !context.inputs.iter().any(|input| input.is_folder());
        let sizes = context.inputs.iter().map(|it| it.size().filter(|_| by_size).unwrap_or(1));
        Self {
            strategy,
            shard,
            portions: shard.portions(&sizes.collect::<Vec<_>>()),
            span: start_of(0)..END,
            resumed: start_of(0),
            first_input: 0,
            is_survey: false,
            common: [0; 2],
            cuts: [None; 2],
        }
    }

    /// Takes only the rows of one part.
    pub fn narrow(&mut self, part: Range<Origin>) {
        self.span = self.span.start.max(part.start)..self.span.end.min(part.end);
    }

    /// Takes only the rows from `place` on.
    pub fn resume(&mut self, context: &Context, place: Origin) {
        self.resumed = place;
        // The names in a folder are compared with those that were read.
        let is_listed = |&number: &u32| self.hashes_names(context, number as usize);
        self.first_input = (0..place.source).find(is_listed).unwrap_or(place.source);
    }

    pub fn hashes_names(&self, context: &Context, source: usize) -> bool {
        self.strategy == ShardStrategy::Files
            && (self.is_survey || context.inputs[source].is_folder())
    }

    /// Whether every row of the sources is taken. If not, what no row has used is not left over.
    pub fn is_whole(&self) -> bool {
        let has_all = self.span == (start_of(0)..END) && self.resumed == start_of(0);
        has_all && self.shard.count() == 1 && !self.is_survey
    }

    #[inline]
    pub fn takes(&self, place: Origin) -> bool {
        self.span.contains(&place) && place >= self.resumed && !self.is_survey
    }

    pub fn wants_input(&self, source: usize) -> bool {
        source as u32 >= self.span.start.source.max(self.first_input)
            && start_of(source) < self.span.end
    }

    /// Takes one item for each input, and gives those of the wanted inputs with their numbers.
    pub fn wanted<I: IntoIterator>(&self, items: I) -> impl Iterator<Item = (usize, I::Item)> {
        items.into_iter().enumerate().filter(|&(source, _)| self.wants_input(source))
    }

    /// Sets the total of the progress display from the sizes of the shard's own inputs, for a source
    /// that must work to know a size.
    pub fn expect<'a>(
        &self,
        context: &'a Context,
        size_of: impl Fn(&'a Input) -> Result<Option<u64>>,
    ) -> Result<()> {
        let own = self.portions.iter().zip(&context.inputs);
        let own = own.filter(|(portion, _)| !portion.is_empty() && !self.is_survey);
        let share = |(portion, input): (&Portion, _)| {
            Ok(size_of(input)?.map(|size| portion.of(size)).map(|it| it.end - it.start))
        };
        let total = own.map(share).sum::<Result<Option<u64>>>()?.unwrap_or(0);
        context.options.progress.set_total(total.saturating_mul(self.shard.count().into()));
        Ok(())
    }

    /// For [`ShardStrategy::Counted`]: the positions to offer of an input's `len` rows, from 0.
    pub fn rows(&self, source: usize, len: u64) -> Range<u64> {
        self.clip(source, self.portions[source].of(len))
    }

    /// Narrows the shard's `positions` in an input to those that this run takes.
    pub fn clip(&self, source: usize, positions: Range<u64>) -> Range<u64> {
        let within = |place: Origin| match (place.source as usize).cmp(&source) {
            std::cmp::Ordering::Less => positions.start,
            std::cmp::Ordering::Equal => place.position.clamp(positions.start, positions.end),
            std::cmp::Ordering::Greater => positions.end,
        };
        let end = within(self.span.end);
        within(self.span.start.max(self.resumed)).min(end)..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_survey_stays_small_and_even() {
        let (mut survey, rows) = (Survey::default(), 5 * SURVEYED_PLACES as u64 + 3);
        (0..rows).for_each(|position| survey.add(Origin { source: 0, position }));
        assert!(survey.places.len() <= SURVEYED_PLACES);
        let third = Shard::new(1, 3).unwrap().portions(&[1])[0];
        assert_eq!(survey.place_at(third.start).unwrap().position, rows / 3 / 8 * 8);
    }
}
