//! Changing the rate, with no shift in time.

use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use super::LruCache;
use crate::decode::{Error, Result, reserve};

/// The rates are bounded, since two with no common factor need an FFT as long as they are.
pub(super) const RATES: RangeInclusive<u32> = 1000..=768_000;
/// The least length of the filter, in frames at the lower rate.
const TAPS: usize = 512;
/// Each channel is padded to a whole block. This bounds the samples in all those blocks.
const MAX_PADDED_SAMPLES: usize = 1 << 25;
/// Up to this size, a block's samples cannot overflow in the FFT, which panics on NaN.
const MAX_AMPLITUDE: f32 = 1e20;

#[derive(Default)]
pub(super) struct Resampler {
    filters: LruCache<(u32, u32), Fft<f32>>,
    block_in: Vec<f32>,
    block_out: Vec<f32>,
}

fn filter(from: u32, to: u32) -> Result<Fft<f32>> {
    if !RATES.contains(&from) {
        return Err(Error::unsupported(format_args!("audio at {from} Hz cannot be resampled")));
    }
    let (from, to) = (from as usize, to as usize);
    let common = greatest_common_divisor(from, to);
    // The delay is half a block, so only even blocks make it a whole number of frames. A power of
    // two also keeps the transforms fast.
    let periods = TAPS.div_ceil(from.min(to) / common).next_power_of_two().max(2);
    let window = WindowFunction::BlackmanHarris2;
    Fft::new_custom(from, to, from / common * periods, 1, 1, window, FixedSync::Both)
        .map_err(Error::unsupported)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn check_amplitudes(samples: &[f32]) -> Result<()> {
    let fits = |sample: &f32| sample.abs() <= MAX_AMPLITUDE;
    // With no early exit, the usual case is vectorised.
    let all_fit = samples.iter().fold(true, |all, sample| all & fits(sample));
    if !all_fit && let Some(sample) = samples.iter().find(|sample| !fits(sample)) {
        let message = format_args!("audio with a sample of {sample:e} cannot be resampled");
        return Err(Error::unsupported(message));
    }
    Ok(())
}

impl Resampler {
    /// Appends `frames` frames to `out`. Beyond its ends the input counts as silence.
    pub(super) fn run(
        &mut self,
        input: &[f32],
        channels: usize,
        (from, to): (u32, u32),
        frames: usize,
        out: &mut Vec<f32>,
    ) -> Result<()> {
        let filter = self.filters.get_or_make((from, to), |_| filter(from, to))?;
        let (len_in, len_out) = (filter.fft_size_in(), filter.fft_size_out());
        if frames == 0 {
            return Ok(());
        }
        if channels.saturating_mul(len_in + len_out) > MAX_PADDED_SAMPLES.max(16 * input.len()) {
            let message =
                format_args!("{channels} short channels at {from} Hz cannot be resampled");
            return Err(Error::unsupported(message).with_hint("take one channel, or their mean"));
        }
        check_amplitudes(input)?;
        let base = out.len();
        reserve(out, frames * channels)?;
        out.resize(base + frames * channels, 0.0);
        self.block_out.resize(len_out, 0.0);
        for channel in 0..channels {
            filter.reset();
            let mut samples = input.iter().skip(channel).step_by(channels);
            let mut slots = out[base..].iter_mut().skip(channel).step_by(channels);
            let mut delay = len_out / 2;
            while slots.len() > 0 {
                self.block_in.clear();
                self.block_in.extend(samples.by_ref().take(len_in));
                self.block_in.resize(len_in, 0.0);
                let block_in = InterleavedSlice::new(&self.block_in[..], 1, len_in);
                let block_out = InterleavedSlice::new_mut(&mut self.block_out[..], 1, len_out);
                let block_in = block_in.map_err(Error::unsupported)?;
                let mut block_out = block_out.map_err(Error::unsupported)?;
                filter
                    .process_into_buffer(&block_in, &mut block_out, None)
                    .map_err(Error::unsupported)?;
                for (&sample, slot) in self.block_out[delay..].iter().zip(&mut slots) {
                    *slot = sample;
                }
                delay = 0;
            }
        }
        Ok(())
    }
}
