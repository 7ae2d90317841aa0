//! Finding members by name, without keeping the names.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use dspack_common::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::{Archive, Kind, Member};
use crate::io::is_junk;

/// The files of an archive, sorted by a 128-bit hash of the name: 64 bytes for each.
pub(crate) struct Index {
    slots: Vec<Slot>,
    /// Files that a later one of the same name replaces.
    pub replaced: u64,
}

struct Slot {
    hash: u128,
    member: Member,
    number: u32,
    /// It was looked up, or is junk that nobody would miss.
    accounted_for: AtomicBool,
}

impl Index {
    pub fn build(archive: &Archive) -> Result<Self> {
        let mut slots = Vec::new();
        archive.for_each(|entry| {
            if entry.kind == Kind::File {
                let name = entry.name.as_bytes();
                slots.push(Slot {
                    hash: xxh3_128(name),
                    member: entry.member,
                    number: entry.number.try_into().unwrap_or(u32::MAX),
                    accounted_for: is_junk(name).into(),
                });
            }
        })?;
        let count = slots.len();
        slots.sort_unstable_by_key(|slot| (slot.hash, !slot.number));
        slots.dedup_by_key(|slot| slot.hash);
        slots.shrink_to_fit();
        Ok(Self { replaced: (count - slots.len()) as u64, slots })
    }

    /// The last file with this name.
    pub fn find(&self, name: &[u8]) -> Option<&Member> {
        let found = self.slots.binary_search_by_key(&xxh3_128(name), |slot| slot.hash).ok()?;
        self.slots[found].accounted_for.store(true, Relaxed);
        Some(&self.slots[found].member)
    }

    /// How many files have not been looked up.
    pub fn unused(&self) -> u64 {
        self.slots.iter().filter(|slot| !slot.accounted_for.load(Relaxed)).count() as u64
    }
}
