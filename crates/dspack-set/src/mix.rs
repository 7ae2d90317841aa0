//! The fixed functions that all randomness comes from. They are the same on every machine.

/// 2^64 over the golden ratio. Its multiples are spread as evenly as any can be.
pub const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// A bijection in which each bit of the input flips half of the output, with SplitMix64's constants.
#[inline]
pub fn scramble(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// A hash of the words and their order, so that seed 1 in epoch 0 is unrelated to seed 0 in epoch 1.
#[inline]
pub fn key(words: &[u64]) -> u64 {
    let absorb = |hash: u64, word: &u64| scramble((hash ^ word).wrapping_add(STRIDE));
    words.iter().fold(scramble(words.len() as u64), absorb)
}

/// A hash as a number in `0..limit`, with a bias of at most `limit` in 2^64.
#[inline]
pub fn below(hash: u64, limit: u64) -> u64 {
    ((u128::from(hash) * u128::from(limit)) >> 64) as u64
}

/// A hash of the bytes and their length.
pub fn of_bytes(seed: u64, bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(key(&[seed, bytes.len() as u64]), |hash, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        scramble((hash ^ u64::from_le_bytes(word)).wrapping_add(STRIDE))
    })
}
