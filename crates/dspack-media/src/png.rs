//! PNG, whose first chunk holds the size. EXIF may come before or after the pixels.

use crate::ImageInfo;
use crate::input::{Buffer, field, take_from};
use crate::metadata::{Metadata, Section};

const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// The signature, a chunk header, the width and the height.
const HEADER_LEN: usize = 8 + 8 + 8;
const CRC_LEN: u64 = 4;

pub(crate) fn matches(head: &[u8]) -> bool {
    head.starts_with(SIGNATURE)
}

pub(crate) struct Parser {
    header: Buffer<HEADER_LEN>,
    /// The bytes between a chunk's data and the next chunk.
    gap: u64,
    chunk: Buffer<8>,
    metadata: Metadata,
}

impl Default for Parser {
    fn default() -> Self {
        Self {
            header: Buffer::default(),
            gap: SIGNATURE.len() as u64,
            chunk: Buffer::default(),
            metadata: Metadata::default(),
        }
    }
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        self.header.fill(&mut { input });
        loop {
            self.metadata.take(&mut input);
            take_from(&mut input, &mut self.gap);
            if !self.chunk.fill(&mut input) {
                return;
            }
            let len = field(self.chunk.bytes(), 0).map_or(0, u32::from_be_bytes).into();
            match self.chunk.bytes().get(4..).unwrap_or_default() {
                b"eXIf" => self.metadata.begin(Section::Exif, len),
                b"iTXt" => self.metadata.begin(Section::Xmp, len),
                b"IEND" => self.metadata.begin(Section::Other, u64::MAX),
                _ => self.metadata.begin(Section::Other, len),
            }
            self.gap = CRC_LEN;
            self.chunk.clear();
        }
    }

    pub(crate) fn finish(&self) -> Option<ImageInfo> {
        let size = self.header.bytes().get(8..)?.strip_prefix(b"\0\0\0\x0dIHDR")?;
        let width = u32::from_be_bytes(field(size, 0)?);
        let height = u32::from_be_bytes(field(size, 4)?);
        Some(self.metadata.orient(ImageInfo::new(width, height)?))
    }
}
