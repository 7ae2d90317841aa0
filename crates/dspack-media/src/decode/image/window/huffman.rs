//! Reads or passes over the Huffman codes of a block. `None` means that they are malformed.

/// Codes of up to this many bits are found by one look-up.
const INDEX_BITS: u32 = 11;
const ENTRIES: usize = 1 << INDEX_BITS;
/// The advance of the end-of-block code. It is larger than any position that other codes reach.
const END: usize = 128;
/// In an entry of [`Table::several`], all codes but the last advance by at most this together.
const MAX_LEAD: u8 = 15;

/// The coefficients, and a slot for what is written past them.
pub(super) type Block = [i32; 65];

/// The natural index of each coefficient in zigzag order. Positions past 63 go to the spare slot.
pub(super) const ZIGZAG: [u8; 256] = {
    let mut order = [64; 256];
    let mut place = 0;
    let mut diagonal = 0u8;
    while diagonal < 15 {
        let mut step = diagonal.saturating_sub(7);
        while step <= diagonal && step < 8 {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            order[place] = 8 * row + diagonal - row;
            place = place + 1;
            step = step + 1;
        }
        diagonal += 1;
    }
    order
};

/// A code, and the bits of the value that follow it.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Code {
    /// The length of the code and the value together, or zero if there is no such code.
    len: u8,
    /// How many coefficients it advances by: its run of zeros, and one.
    advance: u8,
    value_bits: u8,
}

pub(super) struct Table {
    /// What it was made from. Most files of a dataset have the same.
    definition: Vec<u8>,
    single: Box<[Code; ENTRIES]>,
    /// For skipping: the total length and advance of all the codes that fit in one look-up.
    several: Box<[Code; ENTRIES]>,
    /// The longer codes, in order, each with the first 16 bits that come after its range.
    long: Vec<(u32, Code)>,
}

impl Default for Table {
    fn default() -> Self {
        let empty = || Box::new([Code::default(); ENTRIES]);
        Self { definition: Vec::new(), single: empty(), several: empty(), long: Vec::new() }
    }
}

impl Table {
    /// `definition` is the number of codes of each length, and then their symbols.
    pub(super) fn define(&mut self, definition: &[u8], is_ac: bool) -> Option<()> {
        if self.definition == definition {
            return Some(());
        }
        self.definition.clear();
        self.long.clear();
        self.single.fill(Code::default());
        let (counts, symbols) = definition.split_at(16);
        let lens = (1u8..).zip(counts).flat_map(|(len, &n)| std::iter::repeat_n(len, n.into()));
        let mut start = 0;
        for (len, &symbol) in lens.zip(symbols) {
            let advance = match (symbol >> 4, symbol & 15) {
                (0, 0) => END as u8,
                (0, ..12) => 1,
                (run @ 15, 0) | (run, 1..12) if is_ac => run + 1,
                _ => return None,
            };
            let code = Code { len: len + (symbol & 15), advance, value_bits: symbol & 15 };
            let end = Some(start + (1 << (16 - len))).filter(|&end| end < 1 << 16)?;
            match u32::from(len) <= INDEX_BITS {
                true => {
                    self.single[start >> (16 - INDEX_BITS)..end >> (16 - INDEX_BITS)].fill(code)
                }
                false => self.long.push((end as u32, code)),
            }
            start = end;
        }
        for (index, sum) in self.several.iter_mut().enumerate().filter(|_| is_ac) {
            *sum = self.single[index];
            while sum.len > 0 && sum.advance <= MAX_LEAD {
                let next = self.single[(index << sum.len) % ENTRIES];
                if next.len == 0 || u32::from(sum.len + next.len - next.value_bits) > INDEX_BITS {
                    break;
                }
                sum.len += next.len;
                sum.advance += next.advance;
            }
        }
        self.definition.extend(definition);
        Some(())
    }

    #[cold]
    fn long_code(&self, word: u64) -> Option<Code> {
        let at = self.long.partition_point(|&(end, _)| end <= (word >> 48) as u32);
        self.long.get(at).map(|&(_, code)| code)
    }
}

pub(super) struct Bits<'a> {
    /// With 16 bytes of padding.
    bytes: &'a [u8],
    loaded: usize,
    /// The next bits, from the top. Between two codes, at least 29 are real.
    word: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    /// Copies the codes to `buffer` without the zero that follows each 0xff. The file must end next.
    pub(super) fn new(scan: &[u8], buffer: &'a mut Vec<u8>) -> Option<Self> {
        let codes = scan.strip_suffix(b"\xff\xd9")?;
        let mut start = 0;
        buffer.clear();
        for at in memchr::memchr_iter(0xff, codes) {
            codes.get(at + 1).filter(|&&next| next == 0)?;
            buffer.extend(&codes[start..=at]);
            start = at + 2;
        }
        buffer.extend(&codes[start..]);
        buffer.extend([0; 16]);
        let mut bits = Self { bytes: buffer, loaded: 0, word: 0, count: 0 };
        bits.refill().map(|()| bits)
    }

    /// Fails if padding has been taken for codes.
    #[inline(always)]
    pub(super) fn check_end(&self) -> Option<()> {
        (self.loaded * 8 - self.count as usize <= (self.bytes.len() - 16) * 8).then_some(())
    }

    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        let next = self.bytes.get(self.loaded..self.loaded + 8)?.first_chunk()?;
        self.word |= u64::from_be_bytes(*next) >> self.count;
        self.loaded += (63 - self.count as usize) / 8;
        self.count |= 56;
        Some(())
    }

    /// Moves past a code, and gives the bits that began with it. The look-up comes before the refill
    /// so that it does not wait for it.
    #[inline(always)]
    fn take(&mut self, short: &[Code; ENTRIES], table: &Table) -> Option<(Code, u64)> {
        let mut code = short[(self.word >> (64 - INDEX_BITS)) as usize];
        self.refill()?;
        let word = self.word;
        if code.len == 0 {
            code = table.long_code(word)?;
        }
        self.word = word << code.len;
        self.count -= u32::from(code.len);
        Some((code, word))
    }

    /// How far the next code moves, and its value.
    #[inline(always)]
    fn read(&mut self, table: &Table) -> Option<(usize, i32)> {
        let (code, word) = self.take(&table.single, table)?;
        let most = (1 << code.value_bits) - 1;
        let raw = word.rotate_left(code.len.into()) as i32 & most;
        // The lower half of the range stands for the negative values.
        Some((code.advance.into(), raw - (most & (raw - (most >> 1) - 1) >> 31)))
    }

    /// How a block's DC coefficient differs from that of the block before it.
    #[inline(always)]
    pub(super) fn dc_difference(&mut self, table: &Table) -> Option<i32> {
        Some(self.read(table)?.1)
    }

    #[inline(always)]
    pub(super) fn read_block(&mut self, table: &Table, block: &mut Block) -> Option<()> {
        let mut place = 0;
        while place < 63 {
            let (advance, value) = self.read(table)?;
            place += advance;
            block[usize::from(ZIGZAG[place % 256])] = value;
        }
        ends_well(place)
    }

    #[inline(always)]
    pub(super) fn skip_block(&mut self, table: &Table) -> Option<()> {
        let mut place = 0;
        // A full block has no end-of-block code. Near its end, skipping several codes at once could
        // run into the next block.
        while place < 63 {
            let is_clear = place + usize::from(MAX_LEAD) < 63;
            let short = std::hint::select_unpredictable(is_clear, &table.several, &table.single);
            place += usize::from(self.take(short, table)?.0.advance);
        }
        ends_well(place)
    }
}

#[inline(always)]
fn ends_well(place: usize) -> Option<()> {
    (!(64..END).contains(&place)).then_some(())
}
