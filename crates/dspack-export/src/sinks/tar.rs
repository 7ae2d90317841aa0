//! Writes a tar in GNU's format, which takes any name and any size.
//!
//! The `tar` crate's `Builder` is not used, since it would give an end mark to an export that
//! failed, which in a pipe would then look whole.

use dspack_common::wtf8;
use tar::{EntryType, Header};

use super::{Content, Kind, Sink};
use crate::Result;
use crate::stream::Out;

const BLOCK: usize = 512;
const NAME_BYTES: usize = 100;

pub(crate) struct Tar<'a, 'o>(pub &'a mut Out<'o>);

impl Tar<'_, '_> {
    fn member(&mut self, name: &[u8], kind: EntryType, content: Content) -> Result<()> {
        let (mut header, size) = (Header::new_gnu(), content.len()?);
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_cksum();
        self.0.write_all(header.as_bytes())?;
        content.each_piece(|piece| Ok(self.0.write_all(piece)?))?;
        Ok(self.0.write_all(&[0; BLOCK][..(size.wrapping_neg() % BLOCK as u64) as usize])?)
    }
}

impl Sink for Tar<'_, '_> {
    fn kind(&self) -> Kind {
        Kind::Tar
    }

    fn add(&mut self, name: &[u8], content: Content) -> Result<()> {
        let name = wtf8::to_bytes(name);
        if name.len() > NAME_BYTES {
            let ended = [&name[..], b"\0"].concat();
            self.member(b"././@LongLink", EntryType::GNULongName, Content::Bytes(&ended))?;
        }
        // What is left of a long name must not end in a slash, which would mark a folder.
        let short = &name[..name.len().min(NAME_BYTES)];
        let end = short.iter().rposition(|&c| c != b'/').map_or(0, |last| last + 1);
        self.member(&short[..end], EntryType::Regular, content)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.write_all(&[0; 2 * BLOCK])?)
    }
}
