//! One frame: a header, a subframe for each channel, and a checksum.

use symphonia::core::checksum::Crc16Ansi;
use symphonia::core::io::Monitor;

use super::bits::Bits;
use super::subframe;
use crate::AudioInfo;
use crate::decode::audio::sink::Sink;
use crate::decode::{Error, Result};
use crate::flac::{self, FrameHeader};

// The ways to code two channels together, of which one is their difference.
const LEFT_AND_SIDE: u8 = 8;
const SIDE_AND_RIGHT: u8 = 9;
const MID_AND_SIDE: u8 = 10;

#[derive(Clone, Copy)]
pub(in crate::decode::audio) struct Header {
    /// Its first frame of audio, counted from wherever the encoder began.
    pub(super) position: u64,
    pub(in crate::decode::audio) frames: usize,
    len: usize,
    coding: u8,
    depth: u32,
}

pub(in crate::decode::audio) struct Frames {
    pub(super) info: AudioInfo,
    /// Unless blocks vary in size, headers count blocks of this size rather than frames.
    fixed_block: Option<u64>,
    /// No frame is longer than this.
    pub(super) max_len: usize,
    depth: u32,
    /// The latest frame, channel after channel.
    samples: Vec<i64>,
}

impl Frames {
    /// `header` starts with the magic, and holds STREAMINFO.
    pub(in crate::decode::audio) fn new(header: &[u8]) -> Result<Self> {
        let info = flac::parse_header(header);
        let info = info.ok_or_else(|| Error::damaged("FLAC", "its header is unusable"))?;
        let mut fields = Bits::new(header, 8);
        let [least_block, most_block, _, most_len, _, depth] =
            [16, 16, 24, 24, 23, 5].map(|width| fields.unsigned(width));
        // Twice what the samples would take if they were not compressed, and had 32 bits.
        let generous = (most_block.max(4608) * 8 + 128) * u64::from(info.channels);
        Ok(Self {
            info,
            fixed_block: (least_block == most_block).then_some(most_block),
            max_len: generous.max(most_len) as usize,
            depth: depth as u32 + 1,
            samples: Vec::new(),
        })
    }

    /// The header that `bytes` starts with, if it is sound and fits the stream.
    pub(super) fn header(&self, bytes: &[u8]) -> Option<Header> {
        let FrameHeader { number, has_variable_size, frames, coding, depth, len, .. } =
            FrameHeader::parse(bytes)?;
        let channels = match coding {
            0..8 => coding + 1,
            LEFT_AND_SIDE | SIDE_AND_RIGHT | MID_AND_SIDE => 2,
            _ => return None,
        };
        let depth = [self.depth, 8, 12, 0, 16, 20, 24, 32][usize::from(depth)];
        let position = number * self.fixed_block.filter(|_| !has_variable_size).unwrap_or(1);
        let header = Header { position, frames: frames as usize, len, coding, depth };
        (u32::from(channels) == self.info.channels && depth != 0).then_some(header)
    }

    /// Decodes the frame that `bytes` starts with, if it is whole and sound, and gives its length.
    pub(in crate::decode::audio) fn decode(&mut self, bytes: &[u8]) -> Option<(Header, usize)> {
        let header = self.header(bytes)?;
        let mut bits = Bits::new(bytes, header.len);
        self.samples.resize(header.frames * self.info.channels as usize, 0);
        for (channel, samples) in self.samples.chunks_exact_mut(header.frames).enumerate() {
            let is_side = matches!(
                (header.coding, channel),
                (LEFT_AND_SIDE | MID_AND_SIDE, 1) | (SIDE_AND_RIGHT, 0)
            );
            subframe::decode(&mut bits, header.depth + u32::from(is_side), samples)?;
        }
        let len = bits.bytes_begun() + 2;
        let mut crc = Crc16Ansi::new(0);
        crc.process_buf_bytes(bytes.get(..len)?);

        let (first, second) = self.samples.split_at_mut(header.frames);
        let pairs = first.iter_mut().zip(second);
        match header.coding {
            LEFT_AND_SIDE => pairs.for_each(|(left, side)| *side = left.wrapping_sub(*side)),
            SIDE_AND_RIGHT => pairs.for_each(|(side, right)| *side = side.wrapping_add(*right)),
            MID_AND_SIDE => pairs.for_each(|(mid, side)| {
                // The sum has the parity of the difference.
                let sum = *mid << 1 | *side & 1;
                *mid = sum.wrapping_add(*side) >> 1;
                *side = sum.wrapping_sub(*side) >> 1;
            }),
            _ => {}
        }
        (crc.crc() == 0).then_some((header, len))
    }

    /// Hands over the frame that was decoded last.
    pub(in crate::decode::audio) fn deliver(
        &self,
        header: Header,
        position: i64,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let scale = 1.0 / (1u64 << (header.depth - 1)) as f32;
        let planes = self.samples.chunks_exact(header.frames);
        sink.push_planes(position, planes, |sample| sample as i32 as f32 * scale)
    }
}
