//! A seeded permutation, computed for one index at a time.

use serde::{Deserialize, Serialize};

use crate::mix::{STRIDE, below, scramble};

/// Up to this length all permutations are exactly equally likely. A Feistel network over so few
/// values would need dozens of rounds to come close.
const TRACED: u64 = 128;
/// Up to this length a round has few inputs, so more rounds are run.
const NARROW: u64 = 1 << 16;

/// A permutation of `0..len` that takes no memory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Permutation {
    len: u64,
    /// The sides of a nearly square grid that has a cell for every index.
    height: u64,
    width: u64,
    key: u64,
}

impl Permutation {
    /// The one that `key` picks.
    pub fn new(len: u64, key: u64) -> Self {
        let width = len.isqrt().max(1);
        Self { len, height: len.div_ceil(width), width, key }
    }

    /// How many indices it permutes.
    pub fn count(&self) -> u64 {
        self.len
    }

    /// Another of the same length.
    pub fn with_key(self, key: u64) -> Self {
        Self { key, ..self }
    }

    /// Where an index below the length goes.
    #[inline]
    pub fn at(&self, index: u64) -> u64 {
        debug_assert!(index < self.len);
        if self.len <= TRACED {
            return self.trace(index);
        }
        // The few cells past the end are stepped over, which leaves a bijection of the rest.
        let mut cell = self.feistel(index);
        while cell >= self.len {
            cell = self.feistel(cell);
        }
        cell
    }

    /// The inverse of [`Permutation::at`].
    pub fn index_of(&self, value: u64) -> u64 {
        if self.len <= TRACED {
            return (0..self.len).find(|&index| self.trace(index) == value).unwrap_or(value);
        }
        let mut cell = self.undo_feistel(value);
        while cell >= self.len {
            cell = self.undo_feistel(cell);
        }
        cell
    }

    #[inline]
    fn passes(&self) -> u64 {
        if self.len <= NARROW { 6 } else { 4 }
    }

    fn undo_feistel(&self, cell: u64) -> u64 {
        let cell = if cell < 2 { cell ^ (self.key >> 63) } else { cell };
        let (mut row, mut column) = (cell / self.width, cell % self.width);
        for pass in (0..self.passes()).rev() {
            column = (column + self.width - self.draw(2 * pass + 1, row, self.width)) % self.width;
            row = (row + self.height - self.draw(2 * pass, column, self.height)) % self.height;
        }
        row * self.width + column
    }

    #[inline]
    fn draw(&self, round: u64, input: u64, limit: u64) -> u64 {
        let round_key = self.key.wrapping_add(round.wrapping_mul(STRIDE));
        below(scramble(round_key.wrapping_add(input)), limit)
    }

    /// Follows one item through Fisher and Yates's shuffle, in which step `i` swaps place `i` with
    /// one of the places up to it.
    fn trace(&self, index: u64) -> u64 {
        let partner = |step| self.draw(step, 0, step + 1);
        let follow = |place, step| if partner(step) == place { step } else { place };
        (index + 1..self.len).fold(partner(index), follow)
    }

    /// Rotates each column of the grid by its own amount, then each row, several times over.
    #[inline]
    fn feistel(&self, cell: u64) -> u64 {
        let rotate = |at: u64, by: u64, side: u64| (at + by).min((at + by).wrapping_sub(side));
        let (mut row, mut column) = (cell / self.width, cell % self.width);
        for pass in 0..self.passes() {
            row = rotate(row, self.draw(2 * pass, column, self.height), self.height);
            column = rotate(column, self.draw(2 * pass + 1, row, self.width), self.width);
        }
        // Rotations of odd length are even permutations. One swap, or none, gives the odd ones too.
        let cell = row * self.width + column;
        if cell < 2 { cell ^ (self.key >> 63) } else { cell }
    }
}
