//! The contents that hard links stand for.
//!
//! A link names an earlier member, which has gone by. Remembering every member would take memory
//! for each, so at the first link the tar is read twice more: for the names, then for the contents.

use std::collections::HashMap;

use dspack_common::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::data::Data;
use super::entries::{Entries, Entry, Kind};

/// By a hash of the name, each content that it has had, with the number of its member.
pub(super) struct Links(HashMap<u128, Vec<(u64, Data)>>);

impl Links {
    /// `keep` takes the content that `Entries` is at.
    pub fn collect(
        open: impl Fn() -> Result<Entries>,
        mut keep: impl FnMut(&mut Entries, &Entry) -> Result<Data>,
    ) -> Result<Self> {
        let (mut links, mut entries, mut last) = (Self(HashMap::new()), open()?, 0);
        while let Some(entry) = entries.next()? {
            if let Kind::HardLink(target) = &entry.kind {
                links.0.entry(hash(target)).or_default();
                last = entry.number;
            }
        }
        let mut entries = open()?;
        while let Some(entry) = entries.next()?.filter(|entry| entry.number < last) {
            let name = hash(&entry.name);
            let data = match &entry.kind {
                _ if !links.0.contains_key(&name) => None,
                Kind::File => Some(keep(&mut entries, &entry)?),
                Kind::HardLink(target) => links.find(target, entry.number),
                Kind::Folder | Kind::Other(_) => None,
            };
            if let Some((versions, data)) = links.0.get_mut(&name).zip(data) {
                // Nearly every name has one, for which a vector would make room for four.
                versions.reserve_exact(usize::from(versions.is_empty()));
                versions.push((entry.number, data));
            }
        }
        Ok(links)
    }

    /// The content that `name` had before member `number`.
    pub fn find(&self, name: &[u8], number: u64) -> Option<Data> {
        let versions = self.0.get(&hash(name))?;
        let earlier = versions.partition_point(|(own, _)| *own < number);
        versions[..earlier].last().map(|(_, data)| data.clone())
    }
}

/// `./a//b` is `a/b`.
fn hash(name: &[u8]) -> u128 {
    let mut hasher = Xxh3Default::new();
    for part in name.split(|&c| c == b'/').filter(|part| !matches!(*part, b"" | b".")) {
        hasher.update(part);
        hasher.update(b"/");
    }
    hasher.digest128()
}
