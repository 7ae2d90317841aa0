//! The digest of all bytes between the header and the checksums.

use xxhash_rust::xxh3::Xxh3;

/// The sum of the blocks' XXH3-128 hashes, each seeded with its block's number. Being a sum, it takes
/// the blocks in any order, from any thread, and needs no memory for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub u128);

impl Digest {
    /// What the block of this number adds.
    pub fn of_block(number: u64, bytes: &[u8]) -> Self {
        let mut hasher = BlockHasher::new(number);
        hasher.update(bytes);
        hasher.finish()
    }

    /// Takes in other blocks.
    pub fn add(&mut self, blocks: Self) {
        self.0 = self.0.wrapping_add(blocks.0);
    }

    /// Undoes [`Digest::add`].
    pub fn remove(&mut self, blocks: Self) {
        self.0 = self.0.wrapping_sub(blocks.0);
    }
}

/// Hashes a block that comes in pieces.
#[derive(Clone)]
pub struct BlockHasher(Xxh3);

impl BlockHasher {
    /// For the block of this number.
    pub fn new(number: u64) -> Self {
        Self(Xxh3::with_seed(number))
    }

    /// Takes the next piece.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// What the block adds to the digest.
    pub fn finish(&self) -> Digest {
        Digest(self.0.digest128())
    }
}
