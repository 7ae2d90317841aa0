//! What an export's files go into: a ZIP, a tar or a folder. Nothing in them depends on the clock.

mod folder;
mod sync;
mod tar;
mod zip;

use std::fs::File;
use std::io::{Read, Seek};

use dspack::Payload;
pub(super) use folder::Folder;
pub(super) use tar::Tar;
pub(super) use zip::Zip;

use super::stream::{PIECE_BYTES, each_piece};
use crate::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Folder,
    Tar,
    Zip,
}

pub(super) trait Sink {
    fn kind(&self) -> Kind;

    /// `name` is in WTF-8, and has been checked.
    fn add(&mut self, name: &[u8], content: Content) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Bytes(&'a [u8]),
    /// After a header, which may be empty.
    Payload(&'a [u8], Payload<'a>),
    File(&'a File),
}

impl Content<'_> {
    fn len(self) -> Result<u64> {
        Ok(match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Payload(header, payload) => (header.len() + payload.len()) as u64,
            Self::File(file) => file.metadata()?.len(),
        })
    }

    fn each_piece(self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::Bytes(bytes) => take(bytes),
            Self::Payload(header, payload) => take(header).and_then(|()| each_piece(payload, take)),
            Self::File(mut file) => {
                let mut buffer = vec![0; PIECE_BYTES];
                file.rewind()?;
                while let len @ 1.. = file.read(&mut buffer)? {
                    take(&buffer[..len])?;
                }
                Ok(())
            }
        }
    }
}
