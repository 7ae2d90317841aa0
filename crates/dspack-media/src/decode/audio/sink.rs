//! Takes blocks of samples from any codec, and keeps the frames and channels that are wanted.

use std::ops::Range;

use crate::decode::{Error, ErrorKind, Result, reserve, scratch};

#[derive(Clone, Copy)]
pub(super) enum Mix {
    All,
    One(usize),
    Mean,
}

pub(super) struct Sink<'a> {
    out: &'a mut Vec<f32>,
    /// The length that `out` had before.
    base: usize,
    wanted: Range<u64>,
    /// The first frame that is still missing.
    next: u64,
    channels: usize,
    mix: Mix,
    max_samples: u64,
    interleaved: Vec<f32>,
}

pub(super) fn check_limit(frames: u64, channels: usize, max_samples: u64) -> Result<()> {
    let samples = frames.saturating_mul(channels as u64);
    if samples <= max_samples {
        return Ok(());
    }
    let message =
        format_args!("the audio has {samples} samples or more, over the limit of {max_samples}");
    Err(Error::new(ErrorKind::TooLarge, message).with_hint("if that is right, raise `max_samples`"))
}

impl<'a> Sink<'a> {
    pub(super) fn new(
        out: &'a mut Vec<f32>,
        wanted: Range<u64>,
        channels: usize,
        mix: Mix,
        max_samples: u64,
    ) -> Self {
        let mix = if channels == 1 { Mix::All } else { mix };
        let base = out.len();
        let next = wanted.start;
        Self { out, base, wanted, next, channels, mix, max_samples, interleaved: Vec::new() }
    }

    pub(super) fn output_channels(&self) -> usize {
        if let Mix::All = self.mix { self.channels } else { 1 }
    }

    /// The frames that are still missing.
    pub(super) fn missing(&self) -> Range<u64> {
        self.next..self.wanted.end
    }

    pub(super) fn is_full(&self) -> bool {
        self.missing().is_empty()
    }

    pub(super) fn frames(&self) -> usize {
        (self.next - self.wanted.start) as usize
    }

    /// Checks and makes room for a file that claims `total` frames. A claim is believed only as far
    /// as the file's size makes it likely.
    pub(super) fn expect(&mut self, total: u64, file_size: u64) -> Result<()> {
        let frames = total.min(self.wanted.end).saturating_sub(self.wanted.start);
        check_limit(frames, self.output_channels(), self.max_samples)?;
        let samples = frames.saturating_mul(self.output_channels() as u64);
        reserve(self.out, samples.min(file_size.saturating_mul(16)) as usize)
    }

    /// Returns which of a block of `frames` frames at `position` are wanted, and advances past them.
    fn admit(&mut self, position: i64, frames: usize) -> Result<Range<usize>> {
        let skipped = i128::from(self.next) - i128::from(position);
        if self.is_full() || frames == 0 || skipped >= frames as i128 {
            return Ok(0..0);
        }
        let Ok(skipped) = usize::try_from(skipped) else {
            let why = format_args!("frames {} to {position} are missing", self.next);
            return Err(Error::damaged("audio", why));
        };
        let count = (self.wanted.end - self.next).min((frames - skipped) as u64) as usize;
        let channels = self.output_channels();
        check_limit((self.frames() + count) as u64, channels, self.max_samples)?;
        reserve(self.out, count * channels)?;
        self.next += count as u64;
        Ok(skipped..skipped + count)
    }

    /// Takes frames that start at `position`, which is negative for a codec's warm-up.
    pub(super) fn push(&mut self, position: i64, samples: &[f32]) -> Result<()> {
        let channels = self.channels;
        let kept = self.admit(position, samples.len() / channels)?;
        let samples = &samples[kept.start * channels..kept.end * channels];
        let frames = samples.chunks_exact(channels);
        match (self.mix, channels) {
            (Mix::All, _) => self.out.extend_from_slice(samples),
            (Mix::One(channel), _) => self.out.extend(frames.map(|frame| frame[channel])),
            (Mix::Mean, 2) => {
                self.out.extend(samples.as_chunks().0.iter().map(|[a, b]| (a + b) / 2.0));
            }
            (Mix::Mean, _) => {
                self.out.extend(frames.map(|frame| frame.iter().sum::<f32>() / channels as f32));
            }
        }
        Ok(())
    }

    /// The same for samples that come a channel at a time.
    pub(super) fn push_planes<'p, T: Copy + 'p>(
        &mut self,
        position: i64,
        mut planes: impl Iterator<Item = &'p [T]>,
        convert: impl Fn(T) -> f32,
    ) -> Result<()> {
        let first = planes.next().unwrap_or_default();
        let channels = self.channels;
        if channels == 1 {
            let kept = self.admit(position, first.len())?;
            self.out.extend(first[kept].iter().map(|&sample| convert(sample)));
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut self.interleaved);
        let frames = scratch(&mut buffer, first.len() * channels)?;
        if channels == 2 {
            let pairs = first.iter().zip(planes.next().unwrap_or_default());
            for (frame, (&left, &right)) in frames.as_chunks_mut().0.iter_mut().zip(pairs) {
                *frame = [convert(left), convert(right)];
            }
        } else {
            for (channel, plane) in [first].into_iter().chain(planes).enumerate() {
                let slots = frames.iter_mut().skip(channel).step_by(channels);
                slots.zip(plane).for_each(|(slot, &sample)| *slot = convert(sample));
            }
        }
        self.push(position, frames)?;
        self.interleaved = buffer;
        Ok(())
    }

    /// Takes back the frames from `position` on, which turned out to be padding.
    pub(super) fn cut(&mut self, position: u64) {
        self.next = self.next.min(position).max(self.wanted.start);
        self.out.truncate(self.base + self.frames() * self.output_channels());
    }
}
