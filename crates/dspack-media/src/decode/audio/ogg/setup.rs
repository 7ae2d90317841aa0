//! Looks through a Vorbis setup header before any decoder does (the specification's section 4.2.4).

use symphonia::core::io::{BitReaderRtl, ReadBitsRtl};

/// Every setup of libvorbis fits. A few crafted bytes could ask for gigabytes.
const MAX_TABLE_VALUES: u64 = 1 << 22;

struct Fields<'a>(BitReaderRtl<'a>);

impl Fields<'_> {
    fn read(&mut self, width: u32) -> Option<u32> {
        self.0.read_bits_leq32(width).ok()
    }

    fn skip(&mut self, bits: u64) -> Option<()> {
        self.0.ignore_bits(bits.try_into().ok()?).ok()
    }

    /// Takes the values that its tables will hold from `budget`.
    fn skip_codebook(&mut self, budget: &mut u64) -> Option<()> {
        self.skip(24)?;
        let (dimensions, entries) = (self.read(16).filter(|&it| it > 0)?, self.read(24)?);
        let values = u64::from(entries) * u64::from(dimensions);
        *budget = budget.checked_sub(values)?;
        if self.read(1)? == 1 {
            // Runs of entries, each a bit longer than the last.
            let mut len = self.read(5)?;
            let mut left = entries;
            while left > 0 {
                left = left.checked_sub(self.read(left.ilog2() + 1)?).filter(|_| len < 32)?;
                len += 1;
            }
        } else {
            let is_sparse = self.read(1)? == 1;
            for _ in 0..entries {
                if !is_sparse || self.read(1)? == 1 {
                    self.skip(5)?;
                }
            }
        }
        let fits = |side: &u32| side.checked_pow(dimensions).is_some_and(|it| it <= entries);
        let stored = match self.read(4)? {
            0 => return Some(()),
            1 => (1..).take_while(fits).count() as u64,
            _ => values,
        };
        self.skip(64)?;
        let width = self.read(4)? + 1;
        self.skip(1 + stored * u64::from(width))
    }

    fn skip_floor(&mut self) -> Option<()> {
        if self.read(16)? == 0 {
            self.skip(8 + 16 + 16 + 6 + 8)?;
            let books = self.read(4)? + 1;
            return self.skip(8 * u64::from(books));
        }
        let classes: Vec<_> = (0..self.read(5)?).map(|_| self.read(4)).collect::<Option<_>>()?;
        let mut dimensions = Vec::new();
        for _ in 0..classes.iter().max().map_or(0, |most| most + 1) {
            dimensions.push(self.read(3)? + 1);
            let subclass_bits = self.read(2)?;
            self.skip(8 * (u64::from(subclass_bits > 0) + (1 << subclass_bits)))?;
        }
        let points: u32 = classes.iter().map(|&class| dimensions[class as usize]).sum();
        self.skip(2)?;
        let width = self.read(4)?;
        self.skip((points * width).into())
    }

    /// Gives its type.
    fn skip_residue(&mut self) -> Option<u32> {
        let kind = self.read(16)?;
        self.skip(3 * 24)?;
        let classes = self.read(6)? + 1;
        self.skip(8)?;
        let mut books = 0;
        for _ in 0..classes {
            books += self.read(3)?.count_ones();
            if self.read(1)? == 1 {
                books += self.read(5)?.count_ones();
            }
        }
        self.skip(8 * u64::from(books)).map(|()| kind)
    }
}

/// The type of each residue. `None` if the header is malformed, or its tables are absurdly large.
pub(super) fn residue_types(setup: &[u8]) -> Option<Vec<u32>> {
    let mut fields = Fields(BitReaderRtl::new(setup.strip_prefix(b"\x05vorbis")?));
    let mut budget = MAX_TABLE_VALUES;
    (0..=fields.read(8)?).try_for_each(|_| fields.skip_codebook(&mut budget))?;
    (0..=fields.read(6)?).try_for_each(|_| fields.skip(16))?;
    (0..=fields.read(6)?).try_for_each(|_| fields.skip_floor())?;
    (0..=fields.read(6)?).map(|_| fields.skip_residue()).collect()
}
