//! The buffers of a record batch, of which any range can be read.

use std::io::Read;
use std::ops::Range;

use arrow_buffer::Buffer;
use arrow_ipc::CompressionType;
use dspack_common::Result;

use crate::io::{Extent, Reader, Scratch, damaged, undecodable};

/// What a batch may keep in memory once it is decompressed. The rest goes into a file.
const LOADED_BYTES: u64 = 16 << 20;
const INPUT_BYTES: usize = 128 << 10;

pub(super) enum IpcBuffer {
    InFile(Extent),
    InMemory(Buffer),
    /// With its decompressed size. [`Decompressor::load`] makes it readable.
    Compressed(Extent, CompressionType, u64),
}

pub(super) struct Decompressor {
    spool: Scratch,
    memory_left: u64,
}

impl IpcBuffer {
    pub fn new(extent: Extent, compression: Option<CompressionType>) -> Result<Self> {
        let Some(compression) = compression.filter(|_| extent.len() > 0) else {
            return Ok(Self::InFile(extent));
        };
        Ok(match (i64::from_le_bytes(extent.first()?), extent.from(8)?) {
            // The writer left it uncompressed.
            (-1, rest) => Self::InFile(rest),
            (0, rest) => Self::InFile(rest.part(0, 0)?),
            (size, rest) => Self::Compressed(rest, compression, size.unsigned_abs()),
        })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::InFile(extent) => extent.len(),
            Self::InMemory(buffer) => buffer.len() as u64,
            Self::Compressed(.., size) => *size,
        }
    }

    pub fn read(&self, range: Range<u64>) -> Result<Buffer> {
        let len = range.end.checked_sub(range.start).filter(|_| range.end <= self.len());
        match (self, len) {
            (Self::InFile(extent), Some(len)) => {
                Ok(extent.part(range.start, len)?.to_vec()?.into())
            }
            (Self::InMemory(buffer), Some(len)) => {
                Ok(buffer.slice_with_length(range.start as usize, len as usize))
            }
            _ => Err(damaged("a value lies outside its buffer")),
        }
    }
}

impl Decompressor {
    pub fn new(spool: Scratch) -> Self {
        Self { spool, memory_left: LOADED_BYTES }
    }

    pub fn load(&mut self, buffer: &mut IpcBuffer) -> Result<()> {
        let &mut IpcBuffer::Compressed(ref extent, compression, size) = buffer else {
            return Ok(());
        };
        let input = extent.reader(INPUT_BYTES);
        let reader: Reader = match compression {
            CompressionType::LZ4_FRAME => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
            CompressionType::ZSTD => Box::new(zstd::Decoder::with_buffer(input)?),
            _ => return Err(damaged("it is compressed in an unknown way")),
        };
        let mut reader = reader.take(size.saturating_add(1));
        *buffer = if size <= self.memory_left {
            self.memory_left -= size;
            let mut bytes = Vec::with_capacity(size as usize);
            reader.read_to_end(&mut bytes).map_err(undecodable)?;
            IpcBuffer::InMemory(bytes.into())
        } else {
            IpcBuffer::InFile(self.spool.keep(reader)?)
        };
        if buffer.len() != size {
            return Err(damaged("a buffer is not of the size that it says"));
        }
        Ok(())
    }
}
