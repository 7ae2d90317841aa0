//! Errors that name a file, and telling a file's versions apart.

use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use dspack_common::Error;
use dspack_common::files::quoted;

pub(crate) fn unreadable(error: io::Error, path: &Path) -> Error {
    while_reading(Error::from(error).skippable(true), quoted(path))
}

/// Blames the file, unless the error is the writer's.
pub(crate) fn while_reading(error: Error, file: String) -> Error {
    if error.is_skippable() { error.during(format!("cannot read {file}")) } else { error }
}

pub(crate) fn cannot_write(error: io::Error, path: &Path) -> Error {
    Error::from(error).during(format!("cannot write {}", quoted(path)))
}

/// A file's size, and when it last changed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp(pub(super) [[u8; 8]; 2]);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let time = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self([metadata.len(), time.map_or(0, |time| time.as_nanos() as u64)].map(u64::to_le_bytes))
    }

    pub fn size(self) -> u64 {
        u64::from_le_bytes(self.0[0])
    }
}
