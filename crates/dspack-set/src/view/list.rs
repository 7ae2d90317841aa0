//! Row numbers in a mapped file, which every process that has it shares.

use std::fs::File;

use dspack::{BufferRole, Io, OpenOptions, Pack, Result};

use super::list_file::{self, ROW};
use crate::set::out_of_range;
use crate::{io_failure, refusal};

/// The rows that a view has picked. They lie in a pack with no name, whose index leads back from a
/// row to its places in the list.
#[derive(Clone, Debug)]
pub struct RowList {
    /// The pack.
    pub pack: Pack,
    /// Of its file, or on Windows the handle, for another process to map. `pack` keeps it open.
    pub descriptor: Option<usize>,
}

/// A memfd on Linux; elsewhere a file that is unlinked, or deleted on close.
fn unnamed_file() -> Result<File> {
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
    pub(super) fn new(rows: &[usize], len: usize) -> Result<Self> {
        if let Some(&row) = rows.iter().find(|&&row| row >= len) {
            return Err(out_of_range(row, len));
        }
        let file = unnamed_file()?;
        list_file::write(&file, rows, len).map_err(io_failure)?;
        #[cfg(unix)]
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file) as usize;
        #[cfg(windows)]
        let descriptor = std::os::windows::io::AsRawHandle::as_raw_handle(&file) as usize;
        let pack = OpenOptions::new().io(Io::Mmap).open_file(file)?;
        // Otherwise the kernel reports a page as private to the only worker that has read it.
        pack.populate()?;
        Ok(Self { pack, descriptor: Some(descriptor) })
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Result<usize> {
        let rows = self.pack.field_by_number(1).and_then(|it| it.buffer(BufferRole::Values));
        let row = rows.map(|rows| rows.unsigned(index)).transpose()?.flatten();
        row.ok_or_else(|| refusal("the view's list of rows is damaged"))
    }

    pub(super) fn places_of(&self, row: usize, places: &mut Vec<usize>) -> Result<()> {
        for place in self.pack.key_table(ROW)?.rows(row)? {
            places.push(place?);
        }
        Ok(())
    }
}
