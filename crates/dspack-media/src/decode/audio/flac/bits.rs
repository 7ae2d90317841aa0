//! Reading bits, highest first, and the Rice codes that most of a FLAC consists of.

/// A word from [`Bits::peek`] has at least this many real bits.
const PEEKED: u32 = 57;

/// Beyond its end it reads zeros. The caller checks [`Bits::is_past_end`] afterwards.
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes, position: offset * 8 }
    }

    pub(super) fn bytes_begun(&self) -> usize {
        self.position.div_ceil(8)
    }

    pub(super) fn is_past_end(&self) -> bool {
        self.bytes_begun() > self.bytes.len()
    }

    #[inline(always)]
    fn peek(&self) -> u64 {
        #[cold]
        fn padded(rest: &[u8]) -> [u8; 8] {
            std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
        }
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        u64::from_be_bytes(word) << (self.position % 8)
    }

    #[inline(always)]
    pub(super) fn unsigned(&mut self, width: u32) -> u64 {
        let value = self.peek() >> 1 >> (63 - width);
        self.position += width as usize;
        value
    }

    pub(super) fn signed(&mut self, width: u32) -> i64 {
        let value = (self.peek() as i64).checked_shr(64 - width).unwrap_or(0);
        self.position += width as usize;
        value
    }

    /// The number of zeros before the next one.
    pub(super) fn unary(&mut self) -> u64 {
        let start = self.position;
        loop {
            let zeros = self.peek().leading_zeros().min(PEEKED);
            self.position += zeros as usize;
            if zeros < PEEKED || self.is_past_end() {
                self.position += 1;
                return (self.position - start - 1) as u64;
            }
        }
    }

    /// Fills `out` from codes of a unary high part and `width` low bits.
    pub(super) fn rice(&mut self, width: u32, out: &mut [i64]) {
        match width {
            ..=10 => self.rice_in_groups::<4>(width, out),
            11..=22 => self.rice_in_groups::<2>(width, out),
            _ => self.rice_in_groups::<1>(width, out),
        }
    }

    /// Takes `N` codes from one word, with no branch between them. The rare group that does not fit
    /// in a word is read again.
    fn rice_in_groups<const N: usize>(&mut self, width: u32, out: &mut [i64]) {
        let (groups, rest) = out.as_chunks_mut::<N>();
        for group in groups {
            let mut word = self.peek();
            let mut used = 0;
            for slot in group.iter_mut() {
                let zeros = (word | 1).leading_zeros();
                let len = zeros + 1 + width;
                // The code ends up in the low bits. Its closing one counts as one of the zeros.
                let code = word.wrapping_shr(64u32.wrapping_sub(len));
                *slot = unfold(code.wrapping_add(u64::from(zeros).wrapping_sub(1) << width));
                word = word.wrapping_shl(len);
                used += len;
            }
            if used <= PEEKED {
                self.position += used as usize;
            } else {
                self.rice_one_by_one(width, group);
            }
        }
        self.rice_one_by_one(width, rest);
    }

    #[inline(never)]
    fn rice_one_by_one(&mut self, width: u32, out: &mut [i64]) {
        out.fill_with(|| unfold(self.unary() << width | self.unsigned(width)));
    }
}

/// Odd numbers stand for the negative ones.
#[inline(always)]
fn unfold(folded: u64) -> i64 {
    (folded >> 1) as i64 ^ -((folded & 1) as i64)
}
