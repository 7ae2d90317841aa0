//! Stands in for this module without the feature `hdf5`. No `File` can exist then.

mod signature;

use std::convert::Infallible;

use dspack_common::Result;
pub(crate) use signature::is_hdf5;

pub(crate) struct File<'a>(&'a Infallible);

pub(super) struct Heap<'a>(&'a Infallible);

impl<'a> Heap<'a> {
    pub fn new(file: &File<'a>) -> Self {
        Self(file.0)
    }

    pub fn get(&mut self, _reference: &[u8], _item_size: usize) -> Result<(u64, &[u8])> {
        match *self.0 {}
    }
}
