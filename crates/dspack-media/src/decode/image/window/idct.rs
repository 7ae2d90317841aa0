//! The inverse cosine transform of Loeffler, Ligtenberg and Moschytz, rounded as libjpeg's is.

use std::arch::x86_64::*;

use super::huffman::Block;

/// The constants are fixed-point numbers with this many bits after the point.
const FRACTION_BITS: i32 = 13;
/// The bits of extra precision that are kept between the two passes.
const PASS_1_BITS: i32 = 2;

type Rows = [__m256i; 8];

/// Writes eight rows of eight samples.
#[target_feature(enable = "avx2")]
pub(super) fn transform(block: &Block, quantization: &[i32; 64], out: &mut [u8], stride: usize) {
    let load = |values: &[i32], row: usize| {
        let v = &values[8 * row..8 * row + 8];
        _mm256_setr_epi32(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7])
    };
    let mut rows = [_mm256_setzero_si256(); 8];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = _mm256_mullo_epi32(load(block, index), load(quantization, index));
    }
    let columns = transpose(pass::<{ FRACTION_BITS - PASS_1_BITS }>(rows, 0));
    let rows = transpose(pass::<{ FRACTION_BITS + PASS_1_BITS + 3 }>(columns, 128));
    for (half, &[a, b, c, d]) in rows.as_chunks().0.iter().enumerate() {
        let bytes = _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
        let bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        let lines = [
            _mm256_extract_epi64::<0>(bytes),
            _mm256_extract_epi64::<1>(bytes),
            _mm256_extract_epi64::<2>(bytes),
            _mm256_extract_epi64::<3>(bytes),
        ];
        for (index, line) in lines.iter().enumerate() {
            out[(4 * half + index) * stride..][..8].copy_from_slice(&line.to_le_bytes());
        }
    }
}

/// Transforms each column, drops `SHIFT` bits and adds `level`.
#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SHIFT: i32>(x: Rows, level: i32) -> Rows {
    let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let times = |a, factor| _mm256_mullo_epi32(a, _mm256_set1_epi32(factor));

    let bias = _mm256_set1_epi32((2 * level + 1) << (SHIFT - 1));
    let sum = add(_mm256_slli_epi32::<FRACTION_BITS>(add(x[0], x[4])), bias);
    let difference = add(_mm256_slli_epi32::<FRACTION_BITS>(sub(x[0], x[4])), bias);
    let shared = times(add(x[2], x[6]), 4433);
    let (outer, inner) = (add(shared, times(x[2], 6270)), sub(shared, times(x[6], 15137)));
    let even = [add(sum, outer), add(difference, inner), sub(difference, inner), sub(sum, outer)];

    let (of_3_7, of_1_5) = (add(x[3], x[7]), add(x[1], x[5]));
    let shared = times(add(of_3_7, of_1_5), 9633);
    let (of_3_7, of_1_5) = (sub(shared, times(of_3_7, 16069)), sub(shared, times(of_1_5, 3196)));
    let (of_1_7, of_3_5) = (times(add(x[1], x[7]), 7373), times(add(x[3], x[5]), 20995));
    let odd = [
        add(times(x[1], 12299), sub(of_1_5, of_1_7)),
        add(times(x[3], 25172), sub(of_3_7, of_3_5)),
        add(times(x[5], 16819), sub(of_1_5, of_3_5)),
        add(times(x[7], 2446), sub(of_3_7, of_1_7)),
    ];

    let mut out = x;
    for index in 0..4 {
        out[index] = _mm256_srai_epi32::<SHIFT>(add(even[index], odd[index]));
        out[7 - index] = _mm256_srai_epi32::<SHIFT>(sub(even[index], odd[index]));
    }
    out
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose(rows: Rows) -> Rows {
    let mut pairs = rows;
    let mut fours = rows;
    let mut out = rows;
    for at in [0, 2, 4, 6] {
        pairs[at] = _mm256_unpacklo_epi32(rows[at], rows[at + 1]);
        pairs[at + 1] = _mm256_unpackhi_epi32(rows[at], rows[at + 1]);
    }
    for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
        fours[to] = _mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
        fours[to + 1] = _mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
    }
    for at in 0..4 {
        out[at] = _mm256_permute2x128_si256::<0x20>(fours[at], fours[at + 4]);
        out[at + 4] = _mm256_permute2x128_si256::<0x31>(fours[at], fours[at + 4]);
    }
    out
}
