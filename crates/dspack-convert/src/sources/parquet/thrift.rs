//! As much of Thrift's compact protocol as it takes to pick numbers out of a header.

use std::io::{self, Read};

pub(super) const INT32: u8 = 5;
pub(super) const INT64: u8 = 6;
pub(super) const BINARY: u8 = 8;
pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const INT16: u8 = 4;
const DOUBLE: u8 = 7;
const SET: u8 = 10;
const MAP: u8 = 11;
const UUID: u8 = 13;
const MAX_DEPTH: u8 = 32;

pub(super) struct Thrift<R> {
    /// Its limit starts at `u64::MAX`, so it also tells how many bytes were read.
    reader: io::Take<R>,
    level: u8,
}

impl<R: Read> Thrift<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: reader.take(u64::MAX), level: 0 }
    }

    pub fn position(&self) -> u64 {
        u64::MAX - self.reader.limit()
    }

    pub fn int(&mut self) -> io::Result<i64> {
        let folded = varint(&mut self.reader)?;
        Ok((folded >> 1) as i64 ^ -((folded & 1) as i64))
    }

    /// Reads a struct. `field` gets the id and the kind of each field, and reads or skips it.
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&mut Self, i64, u8) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut id = 0i64;
        loop {
            let head = byte(&mut self.reader)?;
            id = match (head >> 4, head & 15) {
                (_, 0) => return Ok(()),
                (0, _) => self.int()?,
                (step, _) => id.wrapping_add(step.into()),
            };
            field(self, id, head & 15)?;
        }
    }

    /// The number and the kind of a list's items, which follow.
    pub fn list(&mut self) -> io::Result<(u64, u8)> {
        let head = byte(&mut self.reader)?;
        let len = if head >> 4 == 15 { varint(&mut self.reader)? } else { (head >> 4).into() };
        Ok((len, head & 15))
    }

    pub fn skip(&mut self, kind: u8) -> io::Result<()> {
        self.level += 1;
        match kind {
            _ if self.level > MAX_DEPTH => return Err(malformed()),
            TRUE | FALSE => {}
            BYTE => self.skip_bytes(1)?,
            INT16 | INT32 | INT64 => drop(self.int()?),
            DOUBLE => self.skip_bytes(8)?,
            BINARY => varint(&mut self.reader).and_then(|len| self.skip_bytes(len))?,
            LIST | SET => {
                let (len, kind) = self.list()?;
                (0..len).try_for_each(|_| self.skip_item(kind))?;
            }
            MAP => {
                let len = varint(&mut self.reader)?;
                let kinds = if len == 0 { 0 } else { byte(&mut self.reader)? };
                (0..len).try_for_each(|_| {
                    self.skip_item(kinds >> 4).and_then(|()| self.skip_item(kinds & 15))
                })?;
            }
            STRUCT => self.fields(|thrift, _, kind| thrift.skip(kind))?,
            UUID => self.skip_bytes(16)?,
            _ => return Err(malformed()),
        }
        self.level -= 1;
        Ok(())
    }

    /// A boolean takes a byte here, and none as a field.
    fn skip_item(&mut self, kind: u8) -> io::Result<()> {
        self.skip(if matches!(kind, TRUE | FALSE) { BYTE } else { kind })
    }

    fn skip_bytes(&mut self, len: u64) -> io::Result<()> {
        let skipped = io::copy(&mut self.reader.by_ref().take(len), &mut io::sink())?;
        if skipped == len { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

fn byte(reader: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    reader.read_exact(&mut byte).map(|()| byte[0])
}

/// An integer of seven bits a byte, the lowest first.
pub(super) fn varint(reader: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = byte(reader)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(io::Error::other("a number is too long"))
}

pub(super) fn malformed() -> io::Error {
    io::Error::other("a header is malformed")
}
