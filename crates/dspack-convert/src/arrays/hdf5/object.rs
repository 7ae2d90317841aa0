//! The header of a group or an array: a chain of blocks of messages.

use std::collections::HashSet;
use std::ops::Range;

use dspack_common::Result;
use rust_hdf5::format::messages::continuation::ContinuationMessage;
use rust_hdf5::format::messages::{
    MSG_DATA_LAYOUT, MSG_DATASPACE, MSG_DATATYPE, MSG_FLAG_SHARED, MSG_LINK_INFO,
    MSG_OBJ_HEADER_CONTINUATION, MSG_SYMBOL_TABLE,
};
use rust_hdf5::format::sohm::{SharedLocation, SharedMessagePointer};

use super::{File, damaged, decode, integer, part, unsupported};

/// Most headers are whole within this much.
const FIRST_READ: u64 = 512;
const SIGNATURE_BYTES: usize = 4;
const CHECKSUM_BYTES: usize = 4;

pub(crate) struct Object {
    pub(super) address: u64,
    /// The blocks, end to end.
    bytes: Vec<u8>,
    messages: Vec<Message>,
    /// Whether attributes are in the order of their creation, and not of their names.
    pub(super) tracks_order: bool,
}

pub(super) struct Message {
    kind: u16,
    /// Its body only says where the real one is.
    pub is_shared: bool,
    pub order: u16,
    body: Range<usize>,
}

impl Object {
    pub(super) fn read(file: &File, address: u64) -> Result<Self> {
        let head = file.extent.up_to(address, FIRST_READ)?;
        let (is_old, flags, start, len) = match head[..] {
            [1, ..] => (true, 0, 16, integer(&head, 8, 4)?),
            [b'O', b'H', b'D', b'R', 2, flags, ..] => {
                let optional = |flag: u8, len| if flags & flag != 0 { len } else { 0 };
                let (offset, width) =
                    (6 + optional(0x20, 16) + optional(0x10, 4), 1 << (flags & 3));
                (false, flags, offset + width, integer(&head, offset, width)?)
            }
            _ => return Err(damaged(format!("there is no object at {address}"))),
        };
        let end = len.saturating_add(start as u64);
        let first = match is_old {
            true if end <= head.len() as u64 => head[..end as usize].to_vec(),
            true => file.extent.bytes_at(address, end)?,
            false => file.checked_block(address, end.saturating_add(CHECKSUM_BYTES as u64))?,
        };
        let tracks_order = flags & 4 != 0;
        let mut object = Self { address, bytes: Vec::new(), messages: Vec::new(), tracks_order };
        object.add_block(&first[start..end as usize], is_old)?;

        let (mut next, mut visited) = (0, HashSet::new());
        while let Some(message) = object.messages.get(next) {
            next += 1;
            if message.kind != MSG_OBJ_HEADER_CONTINUATION {
                continue;
            }
            let body = object.body(message);
            let (block, _) = decode(|| ContinuationMessage::decode(body, &file.widths))?;
            if !visited.insert(block.offset) || object.bytes.len() as u64 > file.size() {
                return Err(damaged("an object's header goes round in a circle"));
            }
            if is_old {
                object.add_block(&file.extent.bytes_at(block.offset, block.length)?, true)?;
            } else {
                let block = file.checked_block(block.offset, block.length)?;
                let len = block.len().saturating_sub(SIGNATURE_BYTES + CHECKSUM_BYTES);
                object.add_block(part(&block, SIGNATURE_BYTES, len)?, false)?;
            }
        }
        Ok(object)
    }

    fn add_block(&mut self, block: &[u8], is_old: bool) -> Result<()> {
        let kind_width = if is_old { 2 } else { 1 };
        let head = if is_old { 8 } else { 4 + 2 * usize::from(self.tracks_order) };
        let mut at = 0;
        while let Some(fields) = block.get(at..at + head) {
            let len = integer(fields, kind_width, 2)? as usize;
            part(block, at + head, len)?;
            let start = self.bytes.len() + at + head;
            self.messages.push(Message {
                kind: integer(fields, 0, kind_width)? as u16,
                is_shared: fields[kind_width + 2] & MSG_FLAG_SHARED != 0,
                order: if self.tracks_order { integer(fields, 4, 2)? as u16 } else { 0 },
                body: start..start + len,
            });
            at += head + len;
        }
        self.bytes.extend_from_slice(block);
        Ok(())
    }

    pub fn is_group(&self) -> bool {
        self.all(MSG_SYMBOL_TABLE).chain(self.all(MSG_LINK_INFO)).next().is_some()
    }

    pub fn is_array(&self) -> bool {
        self.all(MSG_DATA_LAYOUT).next().is_some()
    }

    pub(super) fn is_named_type(&self) -> bool {
        self.all(MSG_DATATYPE).next().is_some() && self.all(MSG_DATASPACE).next().is_none()
    }

    pub(super) fn all(&self, kind: u16) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    pub(super) fn body(&self, message: &Message) -> &[u8] {
        &self.bytes[message.body.clone()]
    }

    /// The body of the first message of a kind.
    pub(super) fn first(&self, kind: u16) -> Result<Option<&[u8]>> {
        match self.all(kind).next() {
            Some(message) if message.is_shared => {
                Err(unsupported("a table of shared header messages"))
            }
            message => Ok(message.map(|message| self.body(message))),
        }
    }

    /// The object that holds this one's type, if that was stored under a name of its own.
    pub(super) fn named_type(&self, file: &File) -> Result<Option<Self>> {
        let Some(message) = self.all(MSG_DATATYPE).find(|message| message.is_shared) else {
            return Ok(None);
        };
        let pointer = decode(|| SharedMessagePointer::decode(self.body(message), &file.widths))?;
        (pointer.location == SharedLocation::Committed)
            .then(|| Self::read(file, pointer.oh_addr))
            .transpose()
    }
}
