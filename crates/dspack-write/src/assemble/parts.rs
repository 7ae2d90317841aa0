//! One chunk's share of a column's buffers, and how it joins the file's.

use dspack::BufferRole;
use dspack::format::{FILE_BLOCK, Record};

use super::checksums::span;
use super::plan::{Buffer, Plan, Source};
use crate::Result;
use crate::disk::{Appender, DiskFile, LARGE_WRITE};

#[derive(Default)]
pub(crate) struct Bits {
    words: Vec<u64>,
    /// The bits after `words`, fewer than 64.
    open: u64,
    open_len: u32,
}

impl Bits {
    #[inline(always)]
    pub(crate) fn push(&mut self, bit: bool) {
        self.push_many(bit.into(), 1);
    }

    /// Appends the low `len` bits of `bits`, whose others are 0.
    #[inline(always)]
    fn push_many(&mut self, bits: u64, len: u32) {
        self.open |= bits << self.open_len;
        self.open_len += len;
        if self.open_len >= 64 {
            self.words.push(self.open);
            self.open_len -= 64;
            self.open = bits.checked_shr(len - self.open_len).unwrap_or(0);
        }
    }

    pub(crate) fn push_same(&mut self, bit: bool, count: usize) {
        let word = u64::from(bit).wrapping_neg();
        (0..count / 64).for_each(|_| self.push_many(word, 64));
        self.push_many(word & ((1 << (count % 64)) - 1), count as u32 % 64);
    }

    /// Appends a bit for each byte, which is 0 or 1.
    pub(crate) fn push_each(&mut self, bytes: &[u8]) {
        for group in bytes.chunks(64) {
            let word = group.iter().rfold(0, |word, &byte| word << 1 | u64::from(byte));
            self.push_many(word, group.len() as u32);
        }
    }

    fn take_from(&mut self, other: &mut Self) {
        other.words.drain(..).for_each(|word| self.push_many(word, 64));
        self.push_many(std::mem::take(&mut other.open), std::mem::take(&mut other.open_len));
    }
}

/// Positions in it count from the chunk's start.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) validity: Bits,
    /// Booleans, or which numbers are integers.
    pub(crate) flags: Bits,
    /// Where each slot ends, in whatever the offsets index.
    ends: Vec<u64>,
    pub(crate) values: Vec<u8>,
    /// Codes, records or a map's order.
    pub(crate) extra: Vec<u8>,
    pub(crate) dims: Vec<u8>,
    /// Where in `extra` the records are that point into `values`.
    pub(crate) local_records: Vec<usize>,
}

impl Parts {
    /// Ends a slot of `len` elements.
    #[inline(always)]
    pub(crate) fn end_slot(&mut self, len: usize) {
        self.ends.push(self.ends.last().unwrap_or(&0) + len as u64);
    }

    /// Ends several slots, of which the first starts at `start`.
    pub(crate) fn end_slots(&mut self, ends: &[[u8; 4]], start: usize) {
        let base = self.ends.last().copied().unwrap_or(0);
        self.ends.extend(
            ends.iter().map(|&end| base + u64::from(u32::from_le_bytes(end)) - start as u64),
        );
    }

    /// Moves the last `count` slots apart, so that each null among them is empty.
    pub(crate) fn insert_empty_slots(&mut self, count: usize, validity: &[u8]) {
        let mut len = self.ends.len();
        let start = len - count;
        self.ends.resize(start + validity.len(), 0);
        for (slot, &is_valid) in validity.iter().enumerate().rev() {
            self.ends[start + slot] = len.checked_sub(1).map_or(0, |last| self.ends[last]);
            len -= usize::from(is_valid);
        }
    }
}

/// Appends chunks to every buffer of the file.
pub(crate) struct Assembly<'a> {
    plan: &'a Plan,
    file: DiskFile,
    /// By column, in the order of its buffers.
    streams: Vec<Vec<Stream>>,
    scratch: Vec<u8>,
}

struct Stream {
    appender: Appender,
    /// The last offset so far.
    base: u64,
    /// The bits that do not fill a word yet.
    bits: Bits,
    /// The first of the file's blocks that lie inside the buffer and are not whole yet.
    next_block: u64,
}

impl<'a> Assembly<'a> {
    /// `memory` is for all buffers together.
    pub(crate) fn new(plan: &'a Plan, file: &DiskFile, memory: usize) -> Result<Self> {
        let buffer_count: usize = plan.columns.iter().map(|column| column.buffers.len()).sum();
        let capacity = (memory / buffer_count.max(1)).clamp(256, LARGE_WRITE) as u64;
        let begin = |buffer: &Buffer| {
            let mut appender =
                Appender::new(file, buffer.offset, capacity.min(buffer.len) as usize);
            match &buffer.source {
                Source::Known(bytes) => appender.append(bytes)?,
                Source::Ends => appender.append(&[0; 8][..buffer.width])?,
                _ => {}
            }
            let next_block = buffer.offset.div_ceil(FILE_BLOCK);
            Ok(Stream { appender, base: 0, bits: Bits::default(), next_block })
        };
        let streams = plan.columns.iter().map(|column| column.buffers.iter().map(begin).collect());
        Ok(Self {
            plan,
            file: file.clone(),
            streams: streams.collect::<Result<_>>()?,
            scratch: Vec::new(),
        })
    }

    /// Empties the parts of every column into the file. Gives the bytes that this added, and adds
    /// the blocks that it completed to `whole_blocks`.
    pub(crate) fn append(
        &mut self,
        all_parts: &mut [Parts],
        whole_blocks: &mut Vec<u64>,
    ) -> Result<u64> {
        let mut added = 0;
        for ((column, streams), parts) in
            self.plan.columns.iter().zip(&mut self.streams).zip(all_parts)
        {
            if let Some(values) = column.buffers.iter().position(|it| it.role == BufferRole::Values)
            {
                rebase_records(parts, streams[values].appender.position());
            }
            for (buffer, stream) in column.buffers.iter().zip(streams) {
                let bytes = stream.encode(buffer, parts, &mut self.scratch);
                stream.appender.append(bytes)?;
                added += bytes.len() as u64;
                bytes.clear();
                while span(stream.next_block).end <= stream.appender.written() {
                    whole_blocks.push(stream.next_block);
                    stream.next_block += 1;
                }
            }
        }
        Ok(added)
    }

    pub(crate) fn finish(self) -> Result<()> {
        let buffers = self.plan.columns.iter().flat_map(|column| &column.buffers);
        for (buffer, Stream { mut appender, bits, .. }) in
            buffers.zip(self.streams.into_iter().flatten())
        {
            appender.append(&bits.open.to_le_bytes()[..bits.open_len.div_ceil(8) as usize])?;
            appender.flush()?;
            // The two passes count independently, so a fault in either shows here and not in a pack.
            if appender.position() != buffer.offset + buffer.len {
                return Err(self.file.miscounted());
            }
        }
        Ok(())
    }
}

fn rebase_records(parts: &mut Parts, values_position: u64) {
    for at in parts.local_records.drain(..) {
        let bytes = parts.extra[at..].first_chunk_mut().expect("a record is whole");
        let record = Record::from_bytes(*bytes);
        *bytes = Record { offset: values_position + record.offset, ..record }.to_bytes();
    }
}

impl Stream {
    /// The bytes that `parts` add to this buffer, for the caller to clear.
    fn encode<'a>(
        &mut self,
        buffer: &Buffer,
        parts: &'a mut Parts,
        scratch: &'a mut Vec<u8>,
    ) -> &'a mut Vec<u8> {
        match buffer.source {
            Source::Known(_) => {}
            Source::Values => return &mut parts.values,
            Source::Extra => return &mut parts.extra,
            Source::Dims => return &mut parts.dims,
            Source::Validity | Source::Flags => {
                let is_validity = matches!(buffer.source, Source::Validity);
                self.bits.take_from(if is_validity {
                    &mut parts.validity
                } else {
                    &mut parts.flags
                });
                scratch.extend(self.bits.words.drain(..).flat_map(u64::to_le_bytes));
            }
            Source::Ends => {
                let base = self.base;
                self.base += parts.ends.last().unwrap_or(&0);
                let ends = parts.ends.drain(..).map(|end| base + end);
                match buffer.width {
                    4 => scratch.extend(ends.flat_map(|end| (end as u32).to_le_bytes())),
                    _ => scratch.extend(ends.flat_map(u64::to_le_bytes)),
                }
            }
        }
        scratch
    }
}
