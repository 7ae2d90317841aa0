//! Opens a pack from a path, a file or bytes.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::directory::{COPIED_LEN, Directory, Ends};
use crate::storage::{Source, Storage};
use crate::sys::Memory;
use crate::{Error, ErrorKind, Pack, Result};

/// How payloads and [long values](crate::Field::is_long) are copied out of the file. Other values,
/// and all that is borrowed, use the map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Io {
    /// A system call for each. It reads only what is wanted, and a process's page tables do not
    /// grow with it.
    #[default]
    Pread,
    /// Through the map. Faster for small payloads that are cached, at the price of 2 MB of page
    /// tables per GB read, in each process.
    Mmap,
}

/// Opens packs with other than the default settings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    io: Io,
    closes_file: bool,
    closes_unused_file: bool,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how payloads are copied.
    #[must_use]
    pub fn io(mut self, io: Io) -> Self {
        self.io = io;
        self
    }

    /// Keeps only the map, and so takes no descriptor. [`Io::Pread`] then opens the path anew for
    /// each copy, and uses the map if the file is no longer there.
    #[must_use]
    pub fn close_file(mut self, closes_file: bool) -> Self {
        self.closes_file = closes_file;
        self
    }

    /// As [`OpenOptions::close_file`], but only for a pack that is all read through the map: one
    /// without [bulk](Pack::has_bulk).
    #[must_use]
    pub fn close_unused_file(mut self, closes_unused_file: bool) -> Self {
        self.closes_unused_file = closes_unused_file;
        self
    }

    /// As [`Pack::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Pack> {
        let path = path.as_ref();
        // Asked before opening, which would wait for ever on a named pipe.
        let file = fs::metadata(path).and_then(require_file).and_then(|()| File::open(path));
        self.map(file, Some(path))
    }

    /// As [`Pack::from_file`].
    pub fn open_file(&self, file: File) -> Result<Pack> {
        self.map(file.metadata().and_then(require_file).map(|()| file), None)
    }

    fn map(&self, file: io::Result<File>, path: Option<&Path>) -> Result<Pack> {
        let mapped = file.and_then(|file| Ok((Memory::map(&file).map_err(cannot_map)?, file)));
        let (memory, file) = mapped.map_err(|error| Error::new(ErrorKind::Io(error), path))?;
        self.parse(memory, Some(file), path)
    }

    pub(crate) fn parse(
        &self,
        memory: Memory,
        file: Option<File>,
        path: Option<&Path>,
    ) -> Result<Pack> {
        let mut copies = [0; COPIED_LEN];
        let ends = match &file {
            Some(file) => Ends::copied(file, memory.bytes(), &mut copies).map_err(ErrorKind::Io),
            None => Ok(Ends::of(memory.bytes())),
        };
        let directory = ends.and_then(|ends| Directory::parse(&ends));
        let directory = directory.map_err(|kind| Error::new(kind, path))?;
        let closes_file = self.closes_file || self.closes_unused_file && !directory.has_bulk();
        let source = Source { memory, file, path: path.map(Path::to_owned) };
        Ok(Pack(Arc::new(Storage::new(source, directory, self.io, closes_file))))
    }
}

/// The system's own words, such as "No such device", do not say that it was mapping that failed.
fn cannot_map(error: io::Error) -> io::Error {
    let cure = match error.kind() {
        io::ErrorKind::OutOfMemory => {
            "raise `ulimit -v` above the size of the open packs or `vm.max_map_count` above their \
             number, or keep fewer open"
        }
        _ => "copy it to a local disk, or to another filesystem that allows `mmap`",
    };
    io::Error::new(
        error.kind(),
        format!("the system refuses to map it into memory: {error}; {cure}"),
    )
}

fn require_file(metadata: fs::Metadata) -> io::Result<()> {
    match (metadata.is_file(), metadata.is_dir()) {
        (true, _) => Ok(()),
        (_, true) => Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder")),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "only a regular file can be mapped")),
    }
}
