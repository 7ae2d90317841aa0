//! FLAC. STREAMINFO has the length, but a piece that was cut from a longer file without encoding it
//! anew keeps the old one. So the frames are counted, by their headers.

use crate::AudioInfo;
use crate::input::{Buffer, field, take_from};

/// The magic, a block header and STREAMINFO.
pub(crate) const HEADER_LEN: usize = 4 + 4 + 34;
pub(crate) const MAX_FRAME_HEADER_LEN: usize = 16;
pub(crate) const LAST_BLOCK: u8 = 0x80;

pub(crate) fn matches(head: &[u8]) -> bool {
    matches!(head, [b'f', b'L', b'a', b'C', 0 | LAST_BLOCK, 0, 0, 34, ..])
}

pub(crate) struct Parser {
    header: Buffer<HEADER_LEN>,
    /// What is left of the magic, or of a block of metadata.
    skip: u64,
    block: Buffer<4>,
    is_past_metadata: bool,
    /// The last bytes so far, if a header may start in them, and then the first of the next piece.
    seam: Buffer<{ 2 * MAX_FRAME_HEADER_LEN }>,
    count: Count,
}

impl Default for Parser {
    fn default() -> Self {
        Self {
            header: Buffer::default(),
            skip: 4,
            block: Buffer::default(),
            is_past_metadata: false,
            seam: Buffer::default(),
            count: Count::default(),
        }
    }
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        self.header.fill(&mut { input });
        take_from(&mut input, &mut self.skip);
        while !self.is_past_metadata {
            self.block.fill(&mut input);
            let &[kind, a, b, c] = self.block.bytes() else { return };
            self.is_past_metadata = kind & LAST_BLOCK != 0;
            self.skip = u32::from_be_bytes([0, a, b, c]).into();
            self.block.clear();
            take_from(&mut input, &mut self.skip);
        }
        // Each byte is tried as a start once, as soon as the longest header would fit after it.
        let overlap = MAX_FRAME_HEADER_LEN - 1;
        self.seam.fill_to(self.seam.bytes().len().saturating_add(overlap), &mut { input });
        self.count.scan(self.seam.bytes(), overlap);
        self.count.scan(input, overlap);
        if input.len() > overlap {
            self.seam.slide(input);
        }
        self.seam.keep_last(overlap);
    }

    pub(crate) fn finish(&self) -> Option<AudioInfo> {
        let info = parse_header(self.header.bytes())?;
        let mut count = self.count;
        count.scan(self.seam.bytes(), 0);
        let Some(last) = count.last.filter(|_| !count.is_broken) else { return Some(info) };
        let frames = info.frames.map(|stated| length(stated, count.frames, last.frames));
        Some(AudioInfo { frames, ..info })
    }
}

/// The length of a stream whose frames hold `present` samples, `last` of them in its last frame.
/// The stated length holds only if it ends in that frame.
pub(crate) fn length(stated: u64, present: u64, last: u32) -> u64 {
    if present.checked_sub(stated).is_some_and(|it| it < last.into()) { stated } else { present }
}

/// Audio can look like a header, but hardly like the one with the next number.
#[derive(Clone, Copy, Default)]
struct Count {
    frames: u64,
    last: Option<FrameHeader>,
    /// The latest header that did not follow `last`.
    stray: Option<FrameHeader>,
    /// Two of those followed each other, so the file is damaged or several are joined.
    is_broken: bool,
}

impl Count {
    /// Takes the headers that start before the last `margin` bytes.
    fn scan(&mut self, bytes: &[u8], margin: usize) {
        let starts = bytes.get(..bytes.len().saturating_sub(margin)).unwrap_or_default();
        let headers = memchr::memchr_iter(0xff, starts);
        for header in headers.filter_map(|at| FrameHeader::parse(bytes.get(at..)?)) {
            if self.last.is_none_or(|last| header.follows(last)) {
                self.frames = self.frames.saturating_add(header.frames.into());
                self.last = Some(header);
                self.stray = None;
            } else {
                self.is_broken |= self.stray.is_some_and(|stray| header.follows(stray));
                self.stray = Some(header);
            }
        }
    }
}

pub(crate) fn parse_header(header: &[u8]) -> Option<AudioInfo> {
    if !matches(header) || header.len() < HEADER_LEN {
        return None;
    }
    // From the top: the rate (20 bits), channels less one (3), depth less one (5), frames (36).
    let bits = u64::from_be_bytes(field(header, 18)?);
    let sample_rate = (bits >> 44) as u32;
    let channels = ((bits >> 41 & 7) as u32).checked_add(1)?;
    let frames = bits & 0xf_ffff_ffff;
    // An encoder that cannot seek back leaves zero.
    AudioInfo::new(sample_rate, channels, (frames != 0).then_some(frames))
}

/// The header of a frame.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "decode"), expect(dead_code))]
pub(crate) struct FrameHeader {
    /// The number of the frame or, where their sizes vary, of its first sample.
    pub(crate) number: u64,
    pub(crate) has_variable_size: bool,
    /// Its samples in each channel.
    pub(crate) frames: u32,
    /// The codes for the rate, for how the channels are stored, and for the depth.
    rate: u8,
    pub(crate) coding: u8,
    pub(crate) depth: u8,
    pub(crate) len: usize,
}

impl FrameHeader {
    /// The header that `bytes` start with, if it passes its checksum.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let &[0xff, kind @ (0xf8 | 0xf9), codes, layout, first, ref rest @ ..] = bytes else {
            return None;
        };
        // The number is coded like UTF-8, with up to 36 bits.
        let (number, more) = match first.leading_ones() {
            0 => (first, 0),
            ones @ 2..=7 => (first & 0x7f >> ones, (ones as usize).checked_sub(1)?),
            _ => return None,
        };
        let (digits, rest) = rest.split_at_checked(more)?;
        let number = digits.iter().try_fold(u64::from(number), |number, &byte| {
            (byte >> 6 == 2).then_some(number << 6 | u64::from(byte & 0x3f))
        })?;
        // An uncommon size or rate is spelled out after the number.
        let (frames, size_len) = match u32::from(codes >> 4) {
            0 => return None,
            1 => (192, 0),
            code @ 2..=5 => (144 << code, 0),
            6 => (u32::from(*rest.first()?).checked_add(1)?, 1),
            7 => (u32::from(u16::from_be_bytes(field(rest, 0)?)).checked_add(1)?, 2),
            code => (1 << code, 0),
        };
        let rate = codes & 15;
        let rate_len = match rate {
            12 => 1,
            13 | 14 => 2,
            _ => 0,
        };
        let len = [6, more, size_len, rate_len].iter().sum();
        (crc8(bytes.get(..len)?) == 0).then_some(Self {
            number,
            has_variable_size: kind == 0xf9,
            frames,
            rate,
            coding: layout >> 4,
            depth: layout >> 1 & 7,
            len,
        })
    }

    fn follows(self, previous: Self) -> bool {
        let step = self.number.checked_sub(previous.number);
        (self.rate, self.depth) == (previous.rate, previous.depth)
            && (step == Some(1) || step == Some(previous.frames.into()))
    }
}

fn crc8(bytes: &[u8]) -> u8 {
    let shift = |crc: u8, _| if crc & 0x80 == 0 { crc << 1 } else { crc << 1 ^ 7 };
    bytes.iter().fold(0, |crc, byte| (0..8).fold(crc ^ byte, shift))
}
