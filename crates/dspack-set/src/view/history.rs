//! What a view remembers of the steps that made it, which folding them would lose.

use dspack::ContentId;
use serde::{Deserialize, Serialize};

use super::Slice;
use crate::mix;

/// Saved states of samplers depend on the fingerprint staying as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// It began as a pack, and has only been sliced.
    pub(super) is_pack: bool,
    /// How many splits have led to it.
    pub(super) splits: u64,
    /// A hash of each step that picked rows, but for a last slice.
    hashes: Vec<u64>,
    slice: Option<Slice>,
}

impl History {
    pub(super) fn add_slice(&mut self, slice: Slice) {
        self.slice = Some(self.slice.map_or(slice, |outer| outer.then(slice)));
    }

    pub(super) fn add(&mut self, hash: u64) {
        self.hashes.extend(self.slice.take().map(|it| mix::key(&words(it))));
        self.hashes.push(hash);
        self.is_pack = false;
    }

    pub(super) fn fingerprint(&self, id: ContentId) -> u64 {
        let halves = |id: u128| [id as u64, (id >> 64) as u64];
        if let Some(slice) = self.slice.filter(|_| self.is_pack) {
            let id = halves(u128::from_le_bytes(id.to_bytes()));
            return mix::key(&[&id[..], &words(slice)].concat());
        }
        let id = halves(u128::from_be_bytes(id.to_bytes()));
        let slice = self.slice.map(|it| mix::key(&words(it)));
        mix::key(&[&id[..], &self.hashes, slice.as_slice()].concat())
    }
}

fn words(slice: Slice) -> [u64; 3] {
    [slice.start as u64, slice.step as u64, slice.len as u64]
}
