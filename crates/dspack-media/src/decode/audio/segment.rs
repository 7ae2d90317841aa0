//! Tells a pack's segments from its whole files, and makes a file of a segment.

use std::io;

use dspack::Payload;

use super::{AudioDecoder, AudioOptions, Segment, open};
use crate::Probe;
use crate::decode::source::{BLOCK, Reader};
use crate::decode::{Error, ErrorKind, Result, Source, catch_panic, reserve};

/// A manifest that gives hundredths of a second cuts off up to this part of one.
const ROUNDING: u64 = 100;
/// No usual encoding takes more for a sample, and neither does a WAV that is made here.
const MOST_SAMPLE_BYTES: u64 = 4;
const WAV_HEADER_LEN: usize = 44;

impl Source for Payload<'_> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        Payload::read_at(self, offset as usize, buffer).map_err(io::Error::other)
    }
}

/// The range that a payload's attributes state. It may be all of the recording: a NeMo manifest
/// gives every row a range, and the attributes do not say how long the recording is.
#[derive(Clone, Copy, Debug)]
pub struct StatedRange {
    /// The range itself.
    pub segment: Segment,
    sample_rate: u64,
    channels: u64,
}

impl StatedRange {
    /// `None` if they state no range, so that the payload is a whole file.
    pub fn of<'a>(attributes: impl IntoIterator<Item = (&'a str, i64)>) -> Option<Self> {
        let mut is_stated = false;
        let mut sample_rate = 0;
        let mut channels = 1;
        let attributes = attributes.into_iter().inspect(|&(name, value)| match name {
            "start" | "channel" => is_stated = true,
            "sample_rate" => sample_rate = value as u64,
            "channels" => channels = value as u64,
            _ => {}
        });
        let segment = Segment::from_attributes(attributes);
        is_stated.then_some(Self { segment, sample_rate, channels })
    }

    /// The most bytes that the samples take in a file, if their number is known.
    pub fn most_bytes(&self) -> Option<u64> {
        let channels = if self.segment.channel.is_some() { 1 } else { self.channels };
        Some(self.segment.frames?.saturating_mul(channels).saturating_mul(MOST_SAMPLE_BYTES))
    }

    /// Whether a recording of `size` bytes could be no more than this range. Whoever would copy a
    /// whole file can then copy first and ask [`StatedRange::is_whole`] of the copy, to read once.
    pub fn is_likely_whole(&self, size: usize) -> bool {
        let headers = BLOCK as u64;
        self.starts_as_the_file()
            && self.most_bytes().is_none_or(|most| size as u64 <= most.saturating_add(headers))
    }

    fn starts_as_the_file(&self) -> bool {
        self.segment.start == 0 && self.segment.channel.is_none()
    }

    /// Whether it is all of `recording`, but for the last 10 ms that a rounded duration leaves out.
    pub fn is_whole(&self, recording: &dyn Source) -> dspack::Result<bool> {
        let left_out = self.frames_left_out(recording)?;
        Ok(left_out.is_some_and(|frames| frames <= self.sample_rate / ROUNDING))
    }

    /// How many frames of `recording` follow the range. `None` if more than its end is missing.
    pub fn frames_left_out(&self, recording: &dyn Source) -> dspack::Result<Option<u64>> {
        if !self.starts_as_the_file() {
            return Ok(None);
        }
        let Some(frames) = self.segment.frames else { return Ok(Some(0)) };
        let total = total_frames(recording, self.segment.is_unseekable)?;
        Ok(total.map(|total| total.saturating_sub(frames)))
    }
}

/// The part of its recording that a payload stands for. `None` if it is a whole file.
pub fn segment_of(payload: Payload<'_>) -> dspack::Result<Option<Segment>> {
    match StatedRange::of(payload.attributes()) {
        Some(range) if !range.is_whole(&payload)? => Ok(Some(range.segment)),
        _ => Ok(None),
    }
}

fn total_frames(recording: &dyn Source, is_unseekable: bool) -> dspack::Result<Option<u64>> {
    if let Some(frames) = recording.as_slice().and_then(|it| crate::probe(it)?.audio()?.frames) {
        return Ok(Some(frames));
    }
    let counted = catch_panic(&mut AudioDecoder::default(), |decoder| {
        let reader = &mut Reader::new(recording, &mut decoder.bytes);
        open(reader, is_unseekable, &mut decoder.vorbis)?.count_frames(reader)
    });
    match counted.map_err(Error::into_io) {
        Ok(frames) => return Ok(Some(frames)),
        Err(Ok(error)) => return Err(from_io(error)),
        Err(Err(_)) => {}
    }
    // An encoding that is not decoded, such as compressed SPHERE, still has a length.
    let mut probe = Probe::new();
    let mut buffer = vec![0; BLOCK];
    for start in (0..recording.size()).step_by(BLOCK) {
        let piece = &mut buffer[..(recording.size() - start).min(BLOCK as u64) as usize];
        recording.read_at(start, piece).map_err(from_io)?;
        probe.feed(piece);
    }
    Ok(probe.finish().and_then(|info| info.audio()?.frames))
}

fn from_io(error: io::Error) -> dspack::Error {
    error.downcast().unwrap_or_else(|error| dspack::ErrorKind::Io(error).into())
}

impl AudioDecoder {
    /// A WAV file of just this segment, which decodes to exactly the same samples: in 16 bits if
    /// those hold them, and else as floats.
    pub fn wav(&mut self, recording: &dyn Source, segment: Segment) -> Result<Vec<u8>> {
        let mut samples = Vec::new();
        let audio = self.decode(recording, segment, &AudioOptions::default(), 0, &mut samples)?;
        encode_wav(&samples, audio.channels, audio.sample_rate)
    }

    /// [`AudioDecoder::wav`] of a payload. If it does not decode, the error is a `WrongType`.
    pub fn wav_of(&mut self, recording: Payload<'_>, segment: Segment) -> dspack::Result<Vec<u8>> {
        self.wav(&recording, segment).map_err(|error| match error.into_io() {
            Ok(error) => from_io(error),
            Err(error) => {
                let found = format!("a segment that does not decode ({error})");
                let wanted = "a file of its own".into();
                dspack::ErrorKind::WrongType { field: None, found, wanted }.into()
            }
        })
    }
}

/// A WAV file of exactly these samples: in 16 bits if those hold them, and else as floats.
pub fn encode_wav(samples: &[f32], channels: u32, sample_rate: u32) -> Result<Vec<u8>> {
    let in_16_bits = |sample: f32| (sample * 32768.0) as i16;
    let is_pcm = samples.iter().all(|&it| f32::from(in_16_bits(it)) / 32768.0 == it);
    let (encoding, width): (u16, u16) =
        if is_pcm { (crate::wav::PCM, 2) } else { (crate::wav::FLOAT, 4) };
    let too_large = |_| Error::new(ErrorKind::TooLarge, "the segment is too large for a WAV file");
    let size = WAV_HEADER_LEN + samples.len() * usize::from(width);
    let size_field = u32::try_from(size).map_err(too_large)?;
    let frame_len = u16::try_from(u64::from(channels) * u64::from(width)).map_err(too_large)?;

    let mut file = Vec::new();
    reserve(&mut file, size)?;
    file.extend(b"RIFF");
    file.extend((size_field - 8).to_le_bytes());
    file.extend(b"WAVEfmt \x10\0\0\0");
    file.extend(encoding.to_le_bytes());
    file.extend((frame_len / width).to_le_bytes());
    file.extend(sample_rate.to_le_bytes());
    file.extend(sample_rate.saturating_mul(frame_len.into()).to_le_bytes());
    file.extend(frame_len.to_le_bytes());
    file.extend((width * 8).to_le_bytes());
    file.extend(b"data");
    file.extend((size_field - WAV_HEADER_LEN as u32).to_le_bytes());
    match is_pcm {
        true => file.extend(samples.iter().flat_map(|&it| in_16_bits(it).to_le_bytes())),
        false => file.extend(samples.iter().flat_map(|it| it.to_le_bytes())),
    }
    Ok(file)
}
