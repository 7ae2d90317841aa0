//! Row numbers in a mapped file, which every process that has it shares.

use std::fs::File;

use dspack::{Field, Pack, Result};

use super::list_file::{self, ROW};
use crate::set::out_of_range;
use crate::{io_failure, refusal};

/// Row numbers for [`View::take`](crate::View::take). They lie in a pack with no name, whose index
/// leads back from a row to its places in the list.
#[derive(Clone, Debug)]
pub struct RowList(Pack);

/// A memfd on Linux; elsewhere a file that is unlinked, or deleted on close.
pub(crate) fn unnamed_file() -> Result<File> {
    #[cfg(target_os = "linux")]
    let file = {
        use rustix::fs::{MemfdFlags, memfd_create};
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        memfd_create("dspack", flags).map(File::from).map_err(Into::into)
    };
    #[cfg(not(target_os = "linux"))]
    let file = tempfile::tempfile();
    file.map_err(io_failure)
}

impl RowList {
    /// Lists rows of a view of `len` rows.
    pub fn new(rows: impl IntoIterator<Item = usize>, len: usize) -> Result<Self> {
        Ok(Self::from_pack(Pack::from_file(Self::write_in(unnamed_file()?, rows, len)?)?))
    }

    /// The same in an empty file of the caller's, which can then be passed to other processes.
    #[doc(hidden)]
    pub fn write_in(file: File, rows: impl IntoIterator<Item = usize>, len: usize) -> Result<File> {
        let rows = Vec::from_iter(rows);
        if let Some(&row) = rows.iter().find(|&&row| row >= len) {
            return Err(out_of_range(row, len));
        }
        list_file::write(&file, &rows, len).map_err(io_failure)?;
        Ok(file)
    }

    #[doc(hidden)]
    pub fn from_pack(pack: Pack) -> Self {
        Self(pack)
    }

    /// How many rows it lists.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it lists none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn pack(&self) -> &Pack {
        &self.0
    }

    fn column(&self) -> Option<Field<'_>> {
        self.0.schema().fields().next()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Result<usize> {
        let value = self.column().map(|column| column.value(index)).transpose()?;
        let row = value.and_then(|value| usize::try_from(value.as_i64()?).ok());
        row.ok_or_else(|| refusal("the view's list of rows is damaged"))
    }

    pub(super) fn places_of(&self, row: usize, places: &mut Vec<usize>) -> Result<()> {
        if !self.is_empty() {
            for place in self.0.key_table(ROW)?.rows(row)? {
                places.push(place?);
            }
        }
        Ok(())
    }

    pub(super) fn require_below(&self, len: usize) -> Result<()> {
        match self.column().and_then(Field::bounds).filter(|_| !self.is_empty()) {
            Some((_, greatest)) if greatest >= len as i128 => {
                Err(out_of_range(greatest as usize, len))
            }
            _ => Ok(()),
        }
    }
}
