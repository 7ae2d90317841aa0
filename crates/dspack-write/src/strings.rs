//! Numbers short byte strings: field names, dictionary entries and shapes.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use hashbrown::{DefaultHashBuilder, HashTable};

/// What an entry is taken to cost besides its bytes.
const ENTRY_OVERHEAD: usize = 16;

/// Strings, numbered in the order of their arrival. No order depends on the hash.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strings {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    table: HashTable<Slot>,
    hasher: DefaultHashBuilder,
}

/// An entry of the hash table. It holds a short string itself, which spares two cache misses.
#[derive(Clone, Copy, Debug)]
struct Slot {
    digest: [u8; 8],
    /// The string's number, and in the low bits its length up to `LONG`.
    number_and_len: u32,
}

const LEN_BITS: u32 = 4;
/// From this length on, equal digests do not prove equal strings.
const LONG: usize = 9;

impl Slot {
    fn number(self) -> usize {
        (self.number_and_len >> LEN_BITS) as usize
    }
}

/// Most of these strings are short, and calling `memcmp` for them took a tenth of a conversion.
#[inline(always)]
pub(crate) fn same(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        (one.first_chunk::<N>() == other.first_chunk())
            & (one.last_chunk::<N>() == other.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            0..2 => ends::<1>(one, other),
            2..4 => ends::<2>(one, other),
            4..8 => ends::<4>(one, other),
            8..=16 => ends::<8>(one, other),
            _ => one == other,
        }
}

/// Every byte of a short string, or the hash of a long one.
#[inline(always)]
fn digest(hasher: &DefaultHashBuilder, string: &[u8]) -> [u8; 8] {
    match (string, string.last_chunk()) {
        ([], _) => [0; 8],
        _ if string.len() >= LONG => {
            // Unlike `hash_one`, this spends no round on the length.
            let mut state = hasher.build_hasher();
            state.write(string);
            state.finish().to_le_bytes()
        }
        (&[a, b, c, d, ..], Some(&last)) => {
            let [first, last] = [[a, b, c, d], last].map(u32::from_le_bytes).map(u64::from);
            (first | last << 32).to_le_bytes()
        }
        _ => {
            let byte = |at: usize| u64::from(string[at]);
            (byte(0) | byte(string.len() / 2) << 8 | byte(string.len() - 1) << 16).to_le_bytes()
        }
    }
}

#[inline(always)]
fn hash(hasher: &DefaultHashBuilder, digest: [u8; 8]) -> u64 {
    hasher.hash_one(u64::from_le_bytes(digest))
}

impl Strings {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The memory that it takes, as a function of its content alone.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + self.len() * ENTRY_OVERHEAD
    }

    #[inline]
    pub(crate) fn get(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[number] as usize]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|number| self.get(number))
    }

    #[inline(always)]
    pub(crate) fn find(&self, string: &[u8]) -> Option<usize> {
        if string.len() >= LONG {
            return self.find_long(string);
        }
        let (digest, len) = (digest(&self.hasher, string), string.len() as u32);
        // Kept this small so that it is inlined, and several lookups wait for memory at once.
        let is_it = move |slot: &Slot| {
            (slot.digest == digest) & (slot.number_and_len % (1 << LEN_BITS) == len)
        };
        self.table.find(hash(&self.hasher, digest), is_it).map(|slot| slot.number())
    }

    fn find_long(&self, string: &[u8]) -> Option<usize> {
        let digest = digest(&self.hasher, string);
        let is_it = |slot: &Slot| slot.digest == digest && same(self.get(slot.number()), string);
        self.table.find(hash(&self.hasher, digest), is_it).map(|slot| slot.number())
    }

    /// Reads the table in order ahead of so many lookups. Each chunk pushes it out of the processor's
    /// cache, and lookups would fetch it back one miss at a time.
    pub(crate) fn prefetch(&self, lookups: usize) {
        if 4 * lookups >= self.len() {
            black_box(self.table.iter().fold(0, |all, slot| all ^ slot.number_and_len));
        }
    }

    /// As `find`, but tries `guess` first: fields mostly come in the order of the last row.
    #[inline(always)]
    pub(crate) fn find_near(&self, string: &[u8], guess: usize) -> Option<usize> {
        if guess < self.len() && same(self.get(guess), string) {
            Some(guess)
        } else {
            self.find(string)
        }
    }

    /// Adds a string that is not there yet.
    pub(crate) fn push(&mut self, string: &[u8]) -> usize {
        let Self { bytes, ends, table, hasher } = self;
        bytes.extend_from_slice(string);
        ends.push(bytes.len() as u32);
        let slot = Slot {
            digest: digest(hasher, string),
            number_and_len: (ends.len() as u32 - 1) << LEN_BITS | string.len().min(LONG) as u32,
        };
        table.insert_unique(hash(hasher, slot.digest), slot, |it| hash(hasher, it.digest));
        ends.len() - 1
    }

    /// The `offsets` and `values` buffers that hold these strings, in elements of `width` bytes.
    pub(crate) fn buffers(&self, width: u32) -> (Vec<u8>, Vec<u8>) {
        let offsets = [0].iter().chain(&self.ends).flat_map(|end| (end / width).to_le_bytes());
        (offsets.collect(), self.bytes.clone())
    }

    pub(crate) fn sorted<S: AsRef<[u8]> + Ord>(strings: impl Iterator<Item = S>) -> Self {
        let mut strings: Vec<S> = strings.collect();
        strings.sort_unstable();
        let mut sorted = Self::default();
        for string in strings {
            sorted.push(string.as_ref());
        }
        sorted
    }
}

/// The different strings seen, until they take more than a limit. Whether they do depends on the
/// strings alone, not on their order or on who saw which.
#[derive(Clone, Debug, Default)]
pub(crate) enum Distinct {
    #[default]
    Empty,
    Few(Box<Strings>),
    Many,
}

impl Distinct {
    #[inline(always)]
    pub(crate) fn insert(&mut self, string: &[u8], limit: usize) {
        match self {
            Self::Many => {}
            Self::Few(strings) if strings.find(string).is_some() => {}
            _ => self.insert_new(string, limit),
        }
    }

    #[cold]
    fn insert_new(&mut self, string: &[u8], limit: usize) {
        let mut strings = match std::mem::replace(self, Self::Many) {
            Self::Few(strings) => strings,
            _ => Box::default(),
        };
        if strings.size() + string.len() + ENTRY_OVERHEAD <= limit {
            strings.push(string);
            *self = Self::Few(strings);
        }
    }

    /// Adds the other's strings, each as `translate` gives it.
    pub(crate) fn merge(&mut self, other: Self, translate: impl Fn(&[u8]) -> Vec<u8>) {
        match other {
            Self::Empty => {}
            Self::Few(strings) => {
                strings.iter().for_each(|it| self.insert(&translate(it), usize::MAX))
            }
            Self::Many => *self = Self::Many,
        }
    }

    /// The strings, if they are within the limit or no more than `few`.
    pub(crate) fn within(self, limit: usize, few: usize) -> Option<Strings> {
        match self {
            Self::Few(strings) if strings.size() <= limit || strings.len() <= few => Some(*strings),
            _ => None,
        }
    }
}
