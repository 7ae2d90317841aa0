//! Finding values by key among more than fit in memory, for sources that join tables.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dspack_common::Result;
use dspack_write::DiskTable;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Context;

const MAX_BUCKETS: u64 = 1 << 22;
/// So that even a compressed text has about a bucket for each key.
const BYTES_PER_BUCKET: u64 = 16;

/// A key within one of several spaces, such as those of utterances and of speakers.
#[derive(Clone, Copy)]
pub(crate) struct JoinKey(u128);

impl JoinKey {
    pub fn new(space: u64, key: &[u8]) -> Self {
        Self(xxh3_128_with_seed(key, space))
    }
}

pub(crate) struct Join {
    table: DiskTable,
    count: u64,
    /// A bit for each record, set once it has been looked up.
    found: Vec<AtomicU64>,
}

pub(crate) struct Record {
    /// Counts from 0, in the order in which the records were added.
    pub number: u64,
    pub position: u64,
    pub value: Vec<u8>,
}

impl Join {
    /// `size` is about that of the files that the records come from, if it is known.
    pub fn new(context: &Context, size: Option<u64>) -> Result<Self> {
        let buckets = (size.unwrap_or(u64::MAX) / BYTES_PER_BUCKET).clamp(1 << 12, MAX_BUCKETS);
        let table = context.scratch().into_table(buckets as usize)?;
        Ok(Self { table, count: 0, found: Vec::new() })
    }

    /// How many records there are, which is the number that the next one gets.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// `position` is the caller's own, such as a line.
    pub fn add(&mut self, key: JoinKey, position: u64, value: &[u8]) -> Result<()> {
        self.table.insert(key.0, &[&self.count.to_le_bytes(), &position.to_le_bytes(), value])?;
        self.count += 1;
        self.found.resize_with(self.count.div_ceil(64) as usize, AtomicU64::default);
        Ok(())
    }

    /// The records of a key, by position.
    pub fn find(&self, key: JoinKey) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for value in self.table.find(key.0) {
            let mut value = value?;
            let [number, position] =
                [0, 1].map(|word| u64::from_le_bytes(value.as_chunks().0[word]));
            value.drain(..16);
            self.found[(number / 64) as usize].fetch_or(1 << (number % 64), Relaxed);
            records.push(Record { number, position, value });
        }
        records.sort_unstable_by_key(|record| record.position);
        Ok(records)
    }

    /// How many of the records with these numbers were never found.
    pub fn unused(&self, numbers: Range<u64>) -> u64 {
        let bit = |number: u64| self.found[(number / 64) as usize].load(Relaxed) >> (number % 64);
        numbers.map(|number| !bit(number) & 1).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::options::Options;

    #[test]
    fn it_finds_what_a_map_finds_although_buckets_are_shared() {
        let context = Context::new(Options::default(), Vec::new(), None);
        let mut join = Join::new(&context, Some(0)).unwrap();
        let (mut random, mut model) = (fastrand::Rng::with_seed(3), BTreeMap::<_, Vec<_>>::new());
        let join_key = |(space, key): (u64, u16)| JoinKey::new(space, &key.to_le_bytes());
        for position in 0..20_000 {
            let key = (random.u64(..2), random.u16(..5000));
            let len = random.usize(if position % 50 == 0 { 450..3000 } else { 0..20 });
            let value: Vec<_> = (0..len).map(|_| random.u8(..)).collect();
            join.add(join_key(key), position, &value).unwrap();
            model.entry(key).or_default().push((position, value));
        }
        let (_, never_asked_for) = model.pop_first().unwrap();
        for (key, values) in model {
            let found = join.find(join_key(key)).unwrap().into_iter();
            assert_eq!(found.map(|it| (it.position, it.value)).collect::<Vec<_>>(), values);
        }
        assert!(join.find(join_key((2, 0))).unwrap().is_empty());
        assert_eq!(join.unused(0..20_000), never_asked_for.len() as u64);
    }
}
