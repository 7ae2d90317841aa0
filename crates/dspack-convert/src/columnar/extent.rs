//! A range of a file, which any thread can read.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rawzip::{FileReader, RangeReader, ReaderAt};

use super::damaged;
use crate::context::Context;
use crate::input::quoted;
use crate::{Error, Progress, Result};

const COPY_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Extent {
    file: Arc<FileReader>,
    range: Range<u64>,
}

impl Extent {
    pub fn new(file: Arc<FileReader>, size: u64) -> Self {
        Self { file, range: 0..size }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Takes numbers as a file gives them, so they may be negative or absurd.
    pub fn part(&self, start: impl TryInto<u64>, len: impl TryInto<u64>) -> Result<Self> {
        let range = start.try_into().ok().zip(len.try_into().ok()).and_then(|(start, len)| {
            let end = start.checked_add(len).filter(|&end| end <= self.len())?;
            Some(self.range.start + start..self.range.start + end)
        });
        let range = range.ok_or_else(|| damaged("a part of it lies outside its place"))?;
        Ok(Self { file: self.file.clone(), range })
    }

    /// All from `start` on.
    pub fn from(&self, start: u64) -> Result<Self> {
        self.part(start, self.len().saturating_sub(start))
    }

    /// The last `N` bytes and what is before them, if there are so many.
    pub fn split_last<const N: usize>(&self) -> Result<Option<(Self, [u8; N])>> {
        let Some(start) = self.len().checked_sub(N as u64) else { return Ok(None) };
        Ok(Some((self.part(0, start)?, self.from(start)?.first()?)))
    }

    pub fn first<const N: usize>(&self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.part(0, N)?.read_into(&mut bytes)?;
        Ok(bytes)
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let len = self.len() as usize;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(io::Error::from)?;
        bytes.resize(len, 0);
        self.read_into(&mut bytes)?;
        Ok(bytes)
    }

    fn read_into(&self, bytes: &mut [u8]) -> Result<()> {
        Ok(self.file.read_exact_at(bytes, self.range.start)?)
    }

    pub fn reader(&self, buffer_bytes: usize) -> BufReader<RangeReader<Arc<FileReader>>> {
        let reader = RangeReader::new(self.file.clone(), self.range.clone());
        BufReader::with_capacity(buffer_bytes.min(self.len() as usize), reader)
    }
}

/// Keeps what is too large for memory in a file without a name, beside the output.
pub(crate) struct Spool {
    folder: PathBuf,
    progress: Progress,
    file: Option<(File, Arc<FileReader>)>,
}

impl Spool {
    pub fn new(context: &Context) -> Self {
        let progress = context.options.progress.clone();
        Self { folder: context.spool_folder(), progress, file: None }
    }

    /// One with a file of its own, which goes when its last extent does.
    pub fn another(&self) -> Self {
        Self { folder: self.folder.clone(), progress: self.progress.clone(), file: None }
    }

    /// Copies all that `reader` gives.
    pub fn keep(&mut self, mut reader: impl Read) -> Result<Extent> {
        let cannot_write = |error| {
            Error::from(error).during(format!("cannot write into {}", quoted(&self.folder)))
        };
        let create = || {
            let file = tempfile::tempfile_in(&self.folder)?;
            Ok((file.try_clone()?, Arc::new(file.into())))
        };
        let opened = self.file.take().map_or_else(create, Ok).map_err(cannot_write)?;
        let (writer, file) = self.file.insert(opened);
        let start = writer.seek(SeekFrom::End(0))?;
        let (mut block, mut end) = (vec![0; COPY_BYTES], start);
        loop {
            self.progress.check()?;
            match reader.read(&mut block).map_err(undecodable)? {
                0 => return Ok(Extent { file: file.clone(), range: start..end }),
                len => {
                    writer.write_all(&block[..len]).map_err(cannot_write)?;
                    end += len as u64;
                }
            }
        }
    }
}

/// For an error from a reader that decompresses or parses. Only the system's is not damage.
pub(crate) fn undecodable(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if error.raw_os_error().is_some() => error.into(),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            damaged("a part of it ends too early")
        }
        Err(error) => damaged(error),
    }
}
