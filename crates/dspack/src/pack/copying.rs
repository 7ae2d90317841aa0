//! What a program needs to copy a pack, or to rewrite its rows, without knowing where its bytes lie.

use std::ops::ControlFlow;

use crate::format::{FILE_BLOCK, PAGE};
use crate::payload::{Extent, Notes, Origin};
use crate::{Buffer, ErrorKind, Location, Pack, Payload, Result};

impl Pack {
    /// Checks all but the heap now, as reads would one by one. It asks `progress` after each
    /// megabyte; if that breaks, the error is [`ErrorKind::Cancelled`].
    pub fn check_columns(&self, mut progress: impl FnMut() -> ControlFlow<()>) -> Result<()> {
        let columns = self.0.columns();
        for start in columns.clone().step_by(FILE_BLOCK as usize) {
            self.0.check_range(start..columns.end.min(start + FILE_BLOCK))?;
            if progress().is_break() {
                return Err(self.0.error(ErrorKind::Cancelled));
            }
        }
        Ok(())
    }

    /// The payload at a [location](Payload::location) in this pack, without its attributes.
    pub fn payload_at(&self, location: Location) -> Result<Payload<'_>> {
        let extent = Extent::stored(&self.0, location.0, Origin::UNKNOWN).ok_or_else(|| {
            self.0.error(ErrorKind::OutOfRange { index: location.0.end(), len: self.file_size() })
        })?;
        Ok(Payload { extent, notes: Notes::None })
    }

    /// Whether the content id rests on a digest of all the bytes. If not, it rests on CRCs, and
    /// equal ids do not prove equal bytes.
    pub fn has_digest(&self) -> bool {
        self.0.directory.digest.is_some()
    }

    /// The metadata as the format's tagged object, if there is any.
    pub fn metadata_section(&self) -> Option<Buffer<'_>> {
        self.0.directory.metadata.as_ref().map(|span| self.0.buffer(span))
    }

    /// The format's list of shared payloads, which a part of a conversion has.
    pub fn sharing_section(&self) -> Option<Buffer<'_>> {
        self.0.directory.sharing.as_ref().map(|span| self.0.buffer(span))
    }

    /// Fills `buffer` with the file's bytes from `start` on, checksums and any damage included. It
    /// is for making a copy of the pack, which its readers check as they would this one.
    pub fn copy_file_bytes(&self, start: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.copy_unmapped(start, buffer)
    }

    /// Touches every page of the map, so that the system counts them all as this process's.
    pub fn populate(&self) -> Result<()> {
        let bytes = self.0.mapped(0, self.file_size())?;
        bytes.iter().step_by(PAGE as usize).for_each(|&byte| _ = std::hint::black_box(byte));
        Ok(())
    }
}
