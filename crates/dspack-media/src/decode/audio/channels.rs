//! A recording whose channels are in several files.

use super::options::rescale;
use super::sink::Sink;
use super::{AudioDecoder, AudioOptions, DecodedAudio, Segment, choose_mix};
use crate::decode::{Error, Result, Source};

/// Lhotse pads a file that is shorter than the others by up to this many seconds, and so do we.
const TOLERATED_SHORTFALL: f64 = 0.5;

fn differ() -> Error {
    Error::unsupported("its files differ in rate, or by more than 0.5 s in length")
}

impl AudioDecoder {
    /// Like [`decode`](Self::decode), for the channels of all these files side by side, or for
    /// the one `channel` among them. A file that ends a little early is padded with silence.
    pub fn decode_channels<S: Source>(
        &mut self,
        files: &[(S, Segment)],
        channel: Option<u32>,
        options: &AudioOptions,
        seed: u64,
        out: &mut Vec<f32>,
    ) -> Result<DecodedAudio> {
        let mut apart = AudioOptions { mono: false, ..options.clone() };
        // The longest file decides where a crop lies.
        let longest = files.iter().enumerate().max_by_key(|(_, (_, segment))| segment.frames);
        let (longest, (source, whole)) =
            longest.ok_or_else(|| Error::unsupported("it is an empty list"))?;
        let mut parts = vec![(Vec::new(), 0); files.len()];
        let mut all = self.decode(source, *whole, &apart, seed, &mut parts[longest].0)?;
        parts[longest].1 = all.channels as usize;
        let skipped = all.start - whole.start;
        let crop = options.crop_frames(all.sample_rate);
        let crop = crop.map(|frames| rescale(frames, all.sample_rate, all.source_rate));
        let tolerated = |rate: u32| (TOLERATED_SHORTFALL * f64::from(rate)) as u64;

        apart.random_crop = None;
        let mut held = parts[longest].0.len() as u64;
        for (number, (source, segment)) in files.iter().enumerate().filter(|it| it.0 != longest) {
            let skipped = skipped.min(segment.frames.unwrap_or(u64::MAX));
            let rest = segment.frames.map(|frames| frames - skipped);
            let frames = rest.into_iter().chain(crop).min();
            let part = Segment { start: segment.start.saturating_add(skipped), frames, ..*segment };
            // The limit is for all the files together.
            apart.max_samples = options.max_samples.saturating_sub(held).max(1);
            let found = self.decode(source, part, &apart, seed, &mut parts[number].0)?;
            let shortfall = whole.frames.zip(segment.frames).map_or(0, |(most, own)| most - own);
            if found.source_rate != all.source_rate
                || segment.start.abs_diff(whole.start).max(shortfall) > tolerated(all.source_rate)
                || found.frames.abs_diff(all.frames) as u64 > tolerated(all.sample_rate) + 1
            {
                return Err(differ());
            }
            held += parts[number].0.len() as u64;
            parts[number].1 = found.channels as usize;
            all.channels += found.channels;
            all.frames = if crop.is_some() { all.frames } else { all.frames.max(found.frames) };
        }

        parts.iter_mut().for_each(|(samples, width)| samples.resize(all.frames * *width, 0.0));
        let mut interleaved = Vec::new();
        for frame in 0..all.frames {
            interleaved.extend(parts.iter().flat_map(|(it, width)| &it[frame * width..][..*width]));
        }
        let mix = choose_mix(channel, options.mono, all.channels)?;
        let mut sink = Sink::new(out, 0..u64::MAX, all.channels as usize, mix, options.max_samples);
        sink.push(0, &interleaved)?;
        Ok(DecodedAudio { channels: sink.output_channels() as u32, ..all })
    }
}
