//! A shuffle that stays within a few runs of consecutive rows at a time.

use super::Blocks;
use super::mix::{below, key};
use dspack_set::Permutation;

/// The blocks are shuffled, and `lanes` of them are read side by side, a row of each in turn. Ranks
/// take positions in turn too, so where their number divides `lanes`, no two read the same block.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockShuffle {
    len: u64,
    size: u64,
    lanes: u64,
    /// Where the first block starts. It moves the boundaries, and the short block, in each epoch.
    offset: u64,
    whole_blocks: Permutation,
    within_whole: Permutation,
    key: u64,
}

impl BlockShuffle {
    pub(super) fn new(len: u64, blocks: Blocks, shuffle_key: u64) -> Self {
        let size = blocks.size.min(len).max(1);
        Self {
            len,
            size,
            lanes: blocks.window.min(len / size + 1),
            offset: below(key(&[shuffle_key, 0]), len),
            whole_blocks: Permutation::new(len / size, key(&[shuffle_key, 1])),
            within_whole: Permutation::new(size, 0),
            key: key(&[shuffle_key, 2]),
        }
    }

    pub(super) fn at(&self, position: u64) -> u64 {
        let (slot, depth) = self.locate(position);
        let within_key = key(&[self.key, slot]);
        let (block, within) = match slot < self.len / self.size {
            true => (self.whole_blocks.at(slot), self.within_whole.with_key(within_key)),
            false => (slot, Permutation::new(self.len % self.size, within_key)),
        };
        (self.offset + block * self.size + within.at(depth)) % self.len
    }

    /// Which block of the epoch a position reads, and how many of its rows came before.
    fn locate(&self, position: u64) -> (u64, u64) {
        let (whole, short) = (self.len / self.size, self.len % self.size);
        let first = position / (self.lanes * self.size) * self.lanes;
        let within = position - first * self.size;
        let whole_lanes = self.lanes.min(whole - first);
        if whole_lanes == self.lanes {
            return (first + within % whole_lanes, within / whole_lanes);
        }
        // The last window has the short block as one more lane, until that runs out.
        match within.checked_sub(short * (whole_lanes + 1)) {
            None => (first + within % (whole_lanes + 1), within / (whole_lanes + 1)),
            Some(later) => (first + later % whole_lanes, short + later / whole_lanes),
        }
    }
}
