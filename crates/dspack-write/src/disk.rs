//! Every read and write of the output and the spill files goes through here.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::atomic_file::sync_file;
use crate::turns::lock;
use crate::{Error, Result};

/// Writes of this size are aligned to it, so that the page cache can take each in one piece.
pub(crate) const LARGE_WRITE: usize = 256 << 10;

/// A file that threads use by position. Its errors name the output, which is what the user knows.
#[derive(Clone, Debug)]
pub(crate) struct DiskFile {
    file: Arc<File>,
    output: Arc<Path>,
    /// Set by the first sync that fails.
    lost: Arc<Mutex<Option<(io::ErrorKind, String)>>>,
}

impl DiskFile {
    /// Makes the file if it is not there. One that a killed writer left keeps its content.
    pub(crate) fn open(path: &Path, output: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(|error| Error::io("write", output, error))?;
        Ok(Self::new(file, output))
    }

    pub(crate) fn new(file: File, output: &Path) -> Self {
        Self { file: Arc::new(file), output: output.into(), lost: Arc::default() }
    }

    pub(crate) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        write_all_at(&self.file, bytes, offset).map_err(|error| self.error(error))
    }

    pub(crate) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file, bytes, offset).map_err(|error| self.error(error))
    }

    pub(crate) fn set_len(&self, len: u64) -> Result<()> {
        self.file.set_len(len).map_err(|error| self.error(error))
    }

    /// A hint, which leaves the length as it is. ext4 writes a quarter faster into blocks that it has
    /// set aside at once. Where that fails, the writes themselves tell.
    #[cfg(target_os = "linux")]
    pub(crate) fn preallocate(&self, range: Range<u64>) {
        use rustix::fs::{FallocateFlags, fallocate};
        let len = range.end - range.start;
        if len > LARGE_WRITE as u64 {
            let _ = fallocate(&*self.file, FallocateFlags::KEEP_SIZE, range.start, len);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn preallocate(&self, _: Range<u64>) {}

    pub(crate) fn len(&self) -> Result<u64> {
        self.file.metadata().map(|metadata| metadata.len()).map_err(|error| self.error(error))
    }

    /// Keeps the first `len` bytes, which must be there.
    pub(crate) fn cut(&self, len: u64) -> Result<()> {
        match self.len()? {
            own if own < len => Err(self.changed()),
            own if own == len => Ok(()),
            _ => self.set_len(len),
        }
    }

    /// The system reports a lost write to one sync only, so threads take turns, and once a sync has
    /// failed all later ones do.
    pub(crate) fn sync(&self) -> Result<()> {
        let mut lost = lock(&self.lost);
        if let Some((kind, cause)) = &*lost {
            return Err(self.error(io::Error::new(*kind, cause.clone())));
        }
        sync_file(&self.file).map_err(|error| {
            *lost = Some((error.kind(), error.to_string()));
            self.error(error)
        })
    }

    /// What was read back is not what was written.
    pub(crate) fn changed(&self) -> Error {
        self.error(io::Error::other("a temporary file beside it changed while it was in use"))
    }

    /// A buffer is not of the size that was planned for it.
    pub(crate) fn miscounted(&self) -> Error {
        self.error(io::Error::other(
            "a buffer came out at the wrong size, which is a bug in dspack",
        ))
    }

    pub(crate) fn error(&self, error: io::Error) -> Error {
        Error::io("write", &self.output, error)
    }
}

/// Appends to a range of a file, holding small pieces back to make large writes.
#[derive(Debug)]
pub(crate) struct Appender {
    file: DiskFile,
    /// Where `held` goes.
    offset: u64,
    held: Vec<u8>,
    capacity: usize,
    /// After a failed write nobody knows what the file holds, even if the caller goes on.
    has_failed: bool,
}

impl Appender {
    pub(crate) fn new(file: &DiskFile, offset: u64, capacity: usize) -> Self {
        let capacity = capacity.min(LARGE_WRITE);
        Self { file: file.clone(), offset, held: Vec::new(), capacity, has_failed: false }
    }

    /// Goes on after the first `len` bytes of a file, and drops the others.
    pub(crate) fn after(file: &DiskFile, len: u64) -> Result<Self> {
        file.cut(len).map(|()| Self::new(file, len, LARGE_WRITE))
    }

    pub(crate) fn file(&self) -> &DiskFile {
        &self.file
    }

    /// The bytes before this are in the file.
    pub(crate) fn written(&self) -> u64 {
        self.offset
    }

    /// Where the next byte goes.
    pub(crate) fn position(&self) -> u64 {
        self.offset + self.held.len() as u64
    }

    #[inline]
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= self.room() {
            return self.write_through(bytes);
        }
        self.hold(bytes);
        Ok(())
    }

    /// What is left of `len` bytes after whole aligned writes. A small appender does not align.
    fn excess(&self, len: u64) -> usize {
        if self.capacity == LARGE_WRITE { len as usize % LARGE_WRITE } else { 0 }
    }

    /// What the next write still lacks.
    fn room(&self) -> usize {
        self.capacity - self.excess(self.offset) - self.held.len()
    }

    #[inline]
    fn hold(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.held.reserve_exact(self.capacity - self.held.len());
            self.held.extend_from_slice(bytes);
        }
    }

    /// Completes the next write, makes one of all that is large enough, and holds the rest.
    fn write_through(&mut self, bytes: &[u8]) -> Result<()> {
        let (head, rest) = bytes.split_at(self.room());
        let kept =
            if rest.len() < self.capacity { rest.len() } else { self.excess(rest.len() as u64) };
        let (whole, tail) = rest.split_at(rest.len() - kept);
        let direct = if self.held.is_empty() {
            &bytes[..head.len() + whole.len()]
        } else {
            self.hold(head);
            whole
        };
        self.flush()?;
        self.file.write_at(self.offset, direct).inspect_err(|_| self.has_failed = true)?;
        self.offset += direct.len() as u64;
        self.hold(tail);
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.has_failed {
            return Err(crate::turns::failed());
        }
        self.file.write_at(self.offset, &self.held).inspect_err(|_| self.has_failed = true)?;
        self.offset = self.position();
        self.held.clear();
        Ok(())
    }

    /// Goes back to an earlier position. What lies beyond it stays in the file until overwritten.
    pub(crate) fn rewind(&mut self, position: u64) {
        self.held.truncate(position.saturating_sub(self.offset) as usize);
        self.offset = self.offset.min(position);
    }
}

/// Writes by position, so that threads can share the file.
#[cfg(unix)]
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

/// Writes by position, so that threads can share the file.
#[cfg(windows)]
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    repeat(bytes.len(), |done| file.seek_write(&bytes[done..], offset + done as u64))
}

#[cfg(windows)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    repeat(bytes.len(), |done| file.seek_read(&mut bytes[done..], offset + done as u64))
}

#[cfg(windows)]
fn repeat(len: usize, mut transfer: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match transfer(done)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => done += more,
        }
    }
    Ok(())
}
