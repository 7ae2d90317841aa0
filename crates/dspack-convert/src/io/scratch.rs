//! A file without a name, for what is too large for memory or can be read only once.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use dspack_common::{Error, Progress, Result};
use dspack_write::DiskTable;

use super::{Extent, quoted, undecodable};

const COPY_BYTES: usize = 256 << 10;

/// The file is made when it is first needed, and goes with the last [`Extent`] of it.
pub(crate) struct Scratch {
    folder: Arc<Path>,
    progress: Progress,
    file: OnceLock<Arc<File>>,
    len: AtomicU64,
}

impl Scratch {
    /// It lies beside `output`, or without one in the system's temporary folder.
    pub fn new(output: Option<&Path>, progress: &Progress) -> Self {
        let folder = output.map_or_else(std::env::temp_dir, |path| super::folder_of(path).into());
        Self::in_folder(folder.into(), progress)
    }

    /// An empty one in the same folder.
    pub fn another(&self) -> Self {
        Self::in_folder(self.folder.clone(), &self.progress)
    }

    fn in_folder(folder: Arc<Path>, progress: &Progress) -> Self {
        Self { folder, progress: progress.clone(), file: OnceLock::new(), len: 0.into() }
    }

    /// For a caller that writes it by itself.
    pub fn into_file(self) -> Result<File> {
        self.create()
    }

    pub fn into_table(self, buckets: usize) -> Result<DiskTable> {
        Ok(DiskTable::new(self.create()?, &self.folder, buckets))
    }

    fn create(&self) -> Result<File> {
        tempfile::tempfile_in(&self.folder).map_err(|error| self.blame(error))
    }

    fn file(&self) -> Result<&Arc<File>> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = self.create()?;
        Ok(self.file.get_or_init(|| file.into()))
    }

    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn extent(&self, range: Range<u64>) -> Result<Extent> {
        Ok(Extent::new(self.file()?.clone(), range))
    }

    /// Gives the offset at which the bytes lie.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.len.fetch_add(bytes.len() as u64, Relaxed);
        self.write_at(offset, bytes).map(|()| offset)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        dspack_write::write_all_at(self.file()?, bytes, offset).map_err(|error| self.blame(error))
    }

    /// Appends all that `reader` gives.
    pub fn keep(&mut self, mut reader: impl Read) -> Result<Extent> {
        let start = self.len();
        let mut block = vec![0; COPY_BYTES];
        while let len @ 1.. = reader.read(&mut block).map_err(undecodable)? {
            self.progress.check()?;
            self.append(&block[..len])?;
        }
        self.extent(start..self.len())
    }

    fn blame(&self, error: io::Error) -> Error {
        let folder = quoted(&self.folder);
        Error::from(error).during(format!("cannot write a temporary file in {folder}"))
    }
}
