//! WAV: chunks up to `data`, whose length gives the frames. Also big-endian RIFX and 64-bit RF64.

use std::ops::{Range, RangeInclusive};

use crate::AudioInfo;
use crate::input::{Buffer, field, take_from};

const FILE_HEADER_LEN: usize = 12;
const CHUNK_HEADER_LEN: usize = 8;
/// The length of an extensible `fmt ` chunk. Nothing further into any chunk is needed.
const BODY_LEN: usize = 40;

pub(crate) const PCM: u16 = 0x01;
pub(crate) const MS_ADPCM: u16 = 0x02;
pub(crate) const FLOAT: u16 = 0x03;
pub(crate) const A_LAW: u16 = 0x06;
pub(crate) const MU_LAW: u16 = 0x07;
pub(crate) const IMA_ADPCM: u16 = 0x11;
pub(crate) const GSM: u16 = 0x31;
const NMS_ADPCM: u16 = 0x38;
const G721_ADPCM: u16 = 0x40;
const EXTENSIBLE: u16 = 0xfffe;

/// Data sizes left by writers that cannot seek back: zero, or close to a 32-bit limit.
const PLACEHOLDERS: [RangeInclusive<u64>; 3] =
    [0..=0, 0x7fff_0000..=0x8000_0000, 0xffff_0000..=0xffff_ffff];

/// Ten bytes tell it from a WebP or an AVI. The parser checks the rest.
pub(crate) fn matches(head: &[u8]) -> bool {
    matches!(head.first_chunk(), Some(b"RIFF" | b"RIFX" | b"RF64" | b"BW64"))
        && head.get(8..10) == Some(b"WA")
}

#[derive(Default)]
pub(crate) struct Parser {
    state: State,
    buffer: Buffer<BODY_LEN>,
    /// Bytes to pass over before the next chunk header.
    skip: u64,
    file_len: u64,
    order: ByteOrder,
    is_64_bit: bool,
    riff_size: u64,
    /// RF64's replacement for the size of the `data` chunk.
    long_data_size: Option<u64>,
    format: Option<Format>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    FileHeader,
    ChunkHeader,
    ChunkBody {
        id: [u8; 4],
        size: u32,
    },
    Data {
        start: u64,
        size: u64,
    },
    Unreadable,
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        self.file_len = self.file_len.saturating_add(input.len() as u64);
        loop {
            let wanted = match self.state {
                State::FileHeader => FILE_HEADER_LEN,
                State::ChunkHeader => CHUNK_HEADER_LEN,
                State::ChunkBody { size, .. } => BODY_LEN.min(size as usize),
                State::Data { .. } => {
                    // Kept to tell the samples from a chunk, if the size is 0.
                    self.buffer.fill_to(CHUNK_HEADER_LEN, &mut input);
                    return;
                }
                State::Unreadable => return,
            };
            take_from(&mut input, &mut self.skip);
            if !self.buffer.fill_to(wanted, &mut input) {
                return;
            }
            let position = self.file_len.saturating_sub(input.len() as u64);
            self.state = self.read_buffer(position).unwrap_or(State::Unreadable);
            self.buffer.clear();
        }
    }

    /// Reads the structure that ends at `position`, and returns what comes next.
    fn read_buffer(&mut self, position: u64) -> Option<State> {
        let bytes = self.buffer.bytes();
        match self.state {
            State::FileHeader => {
                if bytes.starts_with(b"RIFX") {
                    self.order = ByteOrder::Big;
                }
                self.is_64_bit = !bytes.starts_with(b"RIF");
                self.riff_size = self.order.u32(bytes, 4)?.into();
                bytes.ends_with(b"WAVE").then_some(State::ChunkHeader)
            }
            State::ChunkHeader => {
                let id = field(bytes, 0)?;
                let size = self.order.u32(bytes, 4)?;
                match &id {
                    b"data" => {
                        let size = self.long_data_size.unwrap_or(size.into());
                        Some(State::Data { start: position, size })
                    }
                    [0, 0, 0, 0] => None,
                    _ => Some(State::ChunkBody { id, size }),
                }
            }
            State::ChunkBody { id, size } => {
                match &id {
                    b"fmt " if self.format.is_none() => {
                        self.format = Some(Format::parse(bytes, self.order)?);
                    }
                    b"ds64" if self.is_64_bit => {
                        self.riff_size = u64::from_le_bytes(field(bytes, 0)?);
                        self.long_data_size = Some(u64::from_le_bytes(field(bytes, 8)?));
                    }
                    _ => {}
                }
                // A chunk of odd size is followed by a byte of padding.
                self.skip = u64::from(size).next_multiple_of(2).checked_sub(bytes.len() as u64)?;
                Some(State::ChunkHeader)
            }
            State::Data { .. } | State::Unreadable => None,
        }
    }

    /// Whether more input could not change what [`Parser::data`] says.
    #[cfg(feature = "decode")]
    pub(crate) fn is_done(&self) -> bool {
        match self.state {
            State::Data { .. } => self.buffer.bytes().len() == CHUNK_HEADER_LEN,
            state => matches!(state, State::Unreadable),
        }
    }

    pub(crate) fn finish(&self) -> Option<AudioInfo> {
        Some(self.data(self.file_len)?.info)
    }

    /// The samples of a file of this length.
    pub(crate) fn data(&self, file_len: u64) -> Option<Data> {
        let State::Data { start, size } = self.state else { return None };
        let format = self.format?;
        let present = file_len.checked_sub(start)?;
        // A size that looks like a placeholder is real if the file's own size accounts for what
        // follows the data, as in an empty recording with tags at its end.
        let riff_end = self.riff_size.saturating_add(CHUNK_HEADER_LEN as u64);
        let chunks_follow = start.saturating_add(size) < riff_end && riff_end <= file_len;
        let unset = !chunks_follow && PLACEHOLDERS.iter().any(|sizes| sizes.contains(&size));
        let data_len = if unset {
            present
        } else if size == 0 && !self.starts_chunk(riff_end.saturating_sub(start)) {
            // The writer filled in the file's size, but not the data's.
            riff_end.saturating_sub(start)
        } else {
            size.min(present)
        };
        let frames = format.frames(data_len, size % 2);
        let info = AudioInfo::new(format.sample_rate, format.channels.into(), frames)?;
        let is_big_endian = matches!(self.order, ByteOrder::Big);
        Some(Data { info, format, is_big_endian, bytes: start..start.saturating_add(data_len) })
    }

    /// Whether what follows the header of the data is a chunk that fits in so many bytes.
    fn starts_chunk(&self, room: u64) -> bool {
        let bytes = self.buffer.bytes();
        bytes.iter().take(4).all(|&it| it.is_ascii_alphanumeric() || matches!(it, b' ' | b'_'))
            && self.order.u32(bytes, 4).is_some_and(|size| u64::from(size) < room)
    }
}

/// The `data` chunk, and how to read it.
#[cfg_attr(not(feature = "decode"), expect(dead_code))]
pub(crate) struct Data {
    pub(crate) info: AudioInfo,
    pub(crate) format: Format,
    pub(crate) is_big_endian: bool,
    pub(crate) bytes: Range<u64>,
}

/// The `fmt ` chunk.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) encoding: u16,
    channels: u16,
    sample_rate: u32,
    pub(crate) block_len: u16,
    pub(crate) bits_per_sample: u16,
    /// Only meaningful for the encodings that compress a block at a time.
    pub(crate) frames_per_block: Option<u16>,
}

impl Format {
    fn parse(body: &[u8], order: ByteOrder) -> Option<Self> {
        let (encoding, frames_per_block) = match order.u16(body, 0)? {
            // The first field of the subformat's GUID is the usual code. The field for frames per
            // block cannot be trusted here: ffmpeg writes the depth in it.
            EXTENSIBLE => (u16::try_from(order.u32(body, 24)?).unwrap_or(EXTENSIBLE), None),
            encoding => (encoding, order.u16(body, 18).filter(|&frames| frames != 0)),
        };
        Some(Self {
            encoding,
            channels: order.u16(body, 2)?,
            sample_rate: order.u32(body, 4)?,
            block_len: order.u16(body, 12)?,
            bits_per_sample: order.u16(body, 14)?,
            frames_per_block,
        })
    }

    /// Like libsndfile, this ignores the `fact` chunk, so the padding of the last block counts, and
    /// it rounds a partial block up or down depending on the encoding.
    fn frames(&self, data_len: u64, pad_len: u64) -> Option<u64> {
        let block_len = u64::from(self.block_len);
        let blocks_begun = |len: u64| (len != 0).then(|| data_len.div_ceil(len));
        match self.encoding {
            // Writers get the block length wrong more often than the depth.
            PCM | FLOAT => {
                data_len.checked_div(self.sample_len())?.checked_div(self.channels.into())
            }
            A_LAW | MU_LAW => data_len.checked_div(self.channels.into()),
            MS_ADPCM => data_len.checked_div(block_len)?.checked_mul(self.frames_per_block?.into()),
            IMA_ADPCM => blocks_begun(block_len)?.checked_mul(self.frames_per_block?.into()),
            // Blocks are 65 bytes, and libsndfile reads the byte that pads an odd number of them
            // as one block more.
            GSM => data_len.checked_add(pad_len)?.div_ceil(65).checked_mul(320),
            NMS_ADPCM => blocks_begun(block_len)?.checked_mul(160),
            G721_ADPCM => blocks_begun(60)?.checked_mul(120),
            _ => None,
        }
    }

    pub(crate) fn sample_len(&self) -> u64 {
        // Only the block length shows that 24 bits are stored in four bytes.
        if self.bits_per_sample == 24 && self.channels.checked_mul(4) == Some(self.block_len) {
            return 4;
        }
        self.bits_per_sample.div_ceil(8).into()
    }
}

#[derive(Clone, Copy, Default)]
enum ByteOrder {
    #[default]
    Little,
    Big,
}

impl ByteOrder {
    fn u16(self, bytes: &[u8], offset: usize) -> Option<u16> {
        field(bytes, offset).map(match self {
            Self::Little => u16::from_le_bytes,
            Self::Big => u16::from_be_bytes,
        })
    }

    fn u32(self, bytes: &[u8], offset: usize) -> Option<u32> {
        field(bytes, offset).map(match self {
            Self::Little => u32::from_le_bytes,
            Self::Big => u32::from_be_bytes,
        })
    }
}
