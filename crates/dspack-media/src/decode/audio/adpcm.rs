//! IMA and Microsoft ADPCM: blocks that stand alone, of four bits a sample.
//!
//! Symphonia's decoders round differently from libsndfile's, and the difference builds up in a block.

use super::pcm::from_16;
use super::sink::Sink;
use super::{CONVERT_HINT, Track};
use crate::decode::source::Reader;
use crate::decode::{Error, Result};
use crate::{AudioInfo, wav};

const IMA_STEPS: [i32; 89] = [
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66,
    73, 80, 88, 97, 107, 118, 130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449,
    494, 544, 598, 658, 724, 796, 876, 963, 1060, 1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272,
    2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484, 7132, 7845, 8630, 9493,
    10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767,
];
const MICROSOFT_WEIGHTS: [(i32, i32); 7] =
    [(256, 0), (512, -256), (0, 0), (192, 64), (240, 0), (460, -208), (392, -232)];
/// By the size of the last code, in 256ths.
const MICROSOFT_GROWTH: [i32; 9] = [230, 230, 230, 230, 307, 409, 512, 614, 768];

#[derive(Clone, Copy)]
pub(super) enum Variant {
    Ima,
    Microsoft,
}

/// The reader holds nothing but the blocks.
pub(super) struct Adpcm {
    variant: Variant,
    info: AudioInfo,
    block_len: usize,
    block_frames: usize,
}

impl Adpcm {
    pub(super) fn new(variant: Variant, data: &wav::Data) -> Result<Self> {
        let channels = data.info.channels as usize;
        let block_len = data.format.block_len.into();
        let block_frames = usize::from(data.format.frames_per_block.unwrap_or(0));
        let needed = match variant {
            Variant::Ima if block_frames > 1 => (1 + (block_frames - 1).div_ceil(8)) * 4 * channels,
            Variant::Microsoft if block_frames > 2 => ((12 + block_frames) * channels).div_ceil(2),
            _ => usize::MAX,
        };
        if needed > block_len || data.format.bits_per_sample != 4 || data.is_big_endian {
            let message = "this variety of ADPCM in a WAV cannot be decoded";
            return Err(Error::unsupported(message).with_hint(CONVERT_HINT));
        }
        Ok(Self { variant, info: data.info, block_len, block_frames })
    }
}

impl Track for Adpcm {
    fn info(&self) -> AudioInfo {
        self.info
    }

    fn count_frames(&mut self, _: &mut Reader<'_>) -> Result<u64> {
        Ok(self.info.frames.unwrap_or(0))
    }

    fn read(&mut self, reader: &mut Reader<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let channels = self.info.channels as usize;
        let block_frames = self.block_frames as u64;
        let end = sink.missing().end.min(self.count_frames(reader)?);
        let mut block = Vec::new();
        let mut samples = vec![0.0; self.block_frames * channels];
        for number in sink.missing().start / block_frames..end.div_ceil(block_frames) {
            block.clear();
            block.extend(reader.get(number * self.block_len as u64, self.block_len)?);
            block.resize(self.block_len, 0);
            for channel in 0..channels {
                let slots = samples[channel..].iter_mut().step_by(channels);
                match self.variant {
                    Variant::Ima => ima(&block, channel, channels, slots),
                    Variant::Microsoft => microsoft(&block, channel, channels, slots)?,
                }
            }
            sink.push((number * block_frames) as i64, &samples)?;
        }
        Ok(())
    }
}

fn word(block: &[u8], at: usize) -> i32 {
    i16::from_le_bytes([block[at], block[at + 1]]).into()
}

/// The channels take turns of four bytes. The first turn holds a sample and the index of a step.
fn ima<'a>(
    block: &[u8],
    channel: usize,
    channels: usize,
    slots: impl Iterator<Item = &'a mut f32>,
) {
    let mut sample = word(block, 4 * channel);
    let mut index = usize::from(block[4 * channel + 2]).min(88);
    let turns = block.chunks(4).skip(channels + channel).step_by(channels);
    let rest = turns.flatten().flat_map(|byte| [byte & 15, byte >> 4]).map(|code| {
        let step = IMA_STEPS[index];
        let size = usize::from(code & 7);
        let parts = (0..3).filter(|bit| size >> bit & 1 == 1).map(|bit| step >> (2 - bit));
        let change = (step >> 3) + parts.sum::<i32>();
        sample = (sample + if code < 8 { change } else { -change }).clamp(-32768, 32767);
        index = if size < 4 { index.saturating_sub(1) } else { (index + 2 * (size - 3)).min(88) };
        sample
    });
    let all = std::iter::once(word(block, 4 * channel)).chain(rest);
    slots.zip(all).for_each(|(slot, sample)| *slot = from_16(sample));
}

/// A predictor, a step and two samples for each channel, and then the channels take turns of a code.
fn microsoft<'a>(
    block: &[u8],
    channel: usize,
    channels: usize,
    slots: impl Iterator<Item = &'a mut f32>,
) -> Result<()> {
    let weights = MICROSOFT_WEIGHTS.get(usize::from(block[channel]));
    let weights = weights.ok_or_else(|| Error::damaged("WAV", "a block has no such predictor"))?;
    let [mut step, mut last, mut before] =
        [1, 3, 5].map(|field| word(block, field * channels + 2 * channel));
    let first = [before, last];
    let codes = block[7 * channels..].iter().flat_map(|&byte| [byte, byte << 4]);
    let rest = codes.skip(channel).step_by(channels).map(|code| {
        let code = i32::from(code as i8 >> 4);
        let sample = ((last * weights.0 + before * weights.1) >> 8) + code * step;
        before = last;
        last = sample.clamp(-32768, 32767);
        step = ((step * MICROSOFT_GROWTH[code.unsigned_abs() as usize]) >> 8).clamp(16, 1 << 20);
        last
    });
    slots.zip(first.into_iter().chain(rest)).for_each(|(slot, sample)| *slot = from_16(sample));
    Ok(())
}
