//! Writes a ZIP of stored members, with ZIP64 where it is needed.
//!
//! The ZIP crates keep the directory in memory, which would follow the number of rows. Here it
//! waits in a file.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::{Content, Kind, Sink};
use crate::stream::{Out, PIECE_BYTES};
use crate::{Result, Task};

const MAX_32: u64 = u32::MAX as u64;
const PLAIN_VERSION: u64 = 20;
const ZIP64_VERSION: u64 = 45;
const MADE_ON_UNIX: u64 = 3 << 8 | ZIP64_VERSION;
const NAME_IS_UTF8: u64 = 1 << 11;
const JANUARY_1980: u64 = 1 << 5 | 1;
const REGULAR_FILE: u64 = 0o100_644 << 16;

pub(crate) struct Zip<'a, 'o> {
    task: &'a Task<'a>,
    out: &'a mut Out<'o>,
    position: u64,
    count: u64,
    directory: BufWriter<File>,
    small: Vec<u8>,
}

/// Little-endian numbers, each with its width in bytes.
fn record(signature: &[u8], fields: &[(usize, u64)]) -> Vec<u8> {
    let bytes = |&(width, value): &(usize, u64)| {
        let limit = u64::MAX >> (64 - 8 * width);
        value.min(limit).to_le_bytes().into_iter().take(width)
    };
    signature.iter().copied().chain(fields.iter().flat_map(bytes)).collect()
}

/// The ZIP64 extra field, with those numbers that do not fit 32 bits.
fn zip64_field(numbers: &[u64]) -> Vec<u8> {
    let large = numbers.iter().filter(|&&number| number >= MAX_32).map(|&number| (8, number));
    match record(&[], &large.collect::<Vec<_>>()) {
        body if body.is_empty() => body,
        body => [record(&[1, 0], &[(2, body.len() as u64)]), body].concat(),
    }
}

impl<'a, 'o> Zip<'a, 'o> {
    pub fn new(task: &'a Task, out: &'a mut Out<'o>) -> Result<Self> {
        let directory = BufWriter::with_capacity(64 << 10, task.scratch_file()?);
        Ok(Self { task, out, position: 0, count: 0, directory, small: Vec::new() })
    }
}

impl Sink for Zip<'_, '_> {
    fn kind(&self) -> Kind {
        Kind::Zip
    }

    fn add(&mut self, name: &[u8], content: Content) -> Result<()> {
        // The CRC goes before the content, so a large one is read twice.
        let (size, mut crc) = (content.len()?, crc32fast::Hasher::new());
        let is_small = size <= 4 * PIECE_BYTES as u64;
        self.small.clear();
        content.each_piece(|piece| {
            crc.update(piece);
            self.small.extend_from_slice(if is_small { piece } else { &[] });
            Ok(self.task.options.progress.check()?)
        })?;
        let content = if is_small { Content::Bytes(&self.small) } else { content };

        let local_extra = zip64_field(&[size, size]);
        let central_extra = zip64_field(&[size, size, self.position]);
        let shared = [
            (2, if central_extra.is_empty() { PLAIN_VERSION } else { ZIP64_VERSION }),
            (2, NAME_IS_UTF8),
            (4, 0), // Stored, at midnight.
            (2, JANUARY_1980),
            (4, crc.finalize().into()),
            (4, size),
            (4, size),
            (2, name.len() as u64),
        ];
        let local =
            record(b"PK\x03\x04", &[&shared[..], &[(2, local_extra.len() as u64)]].concat());
        // No comment, the first disk, and no mark as text.
        let rest = [(2, central_extra.len() as u64), (6, 0), (4, REGULAR_FILE), (4, self.position)];
        let central = record(b"PK\x01\x02", &[&[(2, MADE_ON_UNIX)][..], &shared, &rest].concat());

        self.directory.write_all(&[&central, name, &central_extra].concat())?;
        let local = [&local, name, &local_extra].concat();
        self.out.write_all(&local)?;
        content.each_piece(|piece| Ok(self.out.write_all(piece)?))?;
        self.position += local.len() as u64 + size;
        self.count += 1;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.directory.flush()?;
        let directory = Content::File(self.directory.get_ref());
        let (count, start, size) = (self.count, self.position, directory.len()?);
        directory.each_piece(|piece| Ok(self.out.write_all(piece)?))?;
        if count >= u16::MAX.into() || start.max(size) >= MAX_32 {
            let head = [(8, 44), (2, MADE_ON_UNIX), (2, ZIP64_VERSION), (8, 0)];
            let numbers = [(8, count), (8, count), (8, size), (8, start)];
            self.out.write_all(&record(b"PK\x06\x06", &[head, numbers].concat()))?;
            self.out.write_all(&record(b"PK\x06\x07", &[(4, 0), (8, start + size), (4, 1)]))?;
        }
        let end = [(4, 0), (2, count), (2, count), (4, size), (4, start), (2, 0)];
        Ok(self.out.write_all(&record(b"PK\x05\x06", &end))?)
    }
}
