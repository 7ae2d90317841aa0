//! Writes small integers as the bit-packed runs of Parquet's RLE encoding. The library's encoder
//! is public only as an experimental feature.

/// The longest packed run that every reader takes.
const PACKED_VALUES: usize = 504;

/// The bits that the numbers up to `greatest` need.
pub(super) fn width_for(greatest: u32) -> u8 {
    (u32::BITS - greatest.leading_zeros()) as u8
}

pub(super) fn encode(values: &[u32], width: u8, out: &mut Vec<u8>) {
    for run in values.chunks(PACKED_VALUES) {
        let groups = run.len().div_ceil(8);
        out.push((groups << 1 | 1) as u8);
        let (mut bits, mut held) = (0u64, 0);
        for index in 0..groups * 8 {
            bits |= u64::from(run.get(index).copied().unwrap_or(0)) << held;
            held += width;
            while held >= 8 {
                out.push(bits as u8);
                (bits, held) = (bits >> 8, held - 8);
            }
        }
    }
}

/// As a page of the first version holds its levels: after their length.
pub(super) fn encode_levels(levels: &[u32], greatest: u32, out: &mut Vec<u8>) {
    if greatest > 0 {
        let mut encoded = Vec::new();
        encode(levels, width_for(greatest), &mut encoded);
        out.extend((encoded.len() as u32).to_le_bytes().into_iter().chain(encoded));
    }
}
