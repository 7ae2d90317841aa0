//! MP3, whose frames state no position. At a constant bit rate a frame is found by arithmetic; at a
//! variable one, only by counting from the start.

use std::ops::Range;

use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::default::codecs::MpaDecoder;

use super::codec;
use super::sink::Sink;
use super::{CONVERT_HINT, Track};
use crate::AudioInfo;
use crate::decode::source::{BLOCK, Reader};
use crate::decode::{Error, Result};
use crate::mp3::{Header, Lead, Parser, Stream};

/// A frame's data may begin this far back, in the frames before it.
const RESERVOIR_LEN: usize = 511;
/// A frame's output depends on this many before it.
const OVERLAP: usize = 2;
/// Counting goes this far past what is wanted, to see whether that is the encoder's padding.
const LOOKAHEAD: u64 = 12;
/// So many places must bear out a constant bit rate before it is trusted.
const SPOT_CHECKS: u64 = 4;
/// How much is counted at a time.
const STRIDE: usize = 8 << 10;

/// The frames that have been counted from some frame on.
struct Count {
    parser: Parser,
    /// The number of the first frame, and the offset where counting began.
    origin: (u64, u64),
    counted_to: u64,
    offsets: Vec<u64>,
}

impl Count {
    fn new(parser: Parser, number: u64, offset: u64) -> Self {
        Self { parser, origin: (number, offset), counted_to: offset, offsets: Vec::new() }
    }

    fn end(&self) -> u64 {
        self.origin.0 + self.offsets.len() as u64
    }

    fn extend_to(&mut self, reader: &mut Reader<'_>, end: u64) -> Result<()> {
        while self.end() < end && self.counted_to < reader.size() && !self.parser.has_given_up() {
            let bytes = reader.rest_of_block(self.counted_to)?;
            let bytes = &bytes[..bytes.len().min(STRIDE)];
            self.parser.feed(bytes, |offset| self.offsets.push(self.origin.1 + offset));
            self.counted_to += bytes.len() as u64;
        }
        Ok(())
    }
}

pub(super) struct Mp3 {
    stream: Stream,
    from_start: Count,
}

impl Mp3 {
    pub(super) fn find(reader: &mut Reader<'_>, lead: Lead) -> Result<Option<Self>> {
        let mut from_start = Count::new(Parser::new(lead), 0, 0);
        from_start.extend_to(reader, 1)?;
        Ok(from_start.parser.stream.map(|stream| Self { stream, from_start }))
    }

    pub(super) fn open(reader: &mut Reader<'_>, lead: Lead) -> Result<Self> {
        Self::find(reader, lead)?.ok_or_else(|| {
            Error::unsupported("the data starts like an MP3, but holds no run of Layer III frames")
                .with_hint(CONVERT_HINT)
        })
    }

    /// A count that starts shortly before frame `number`, if the file is long and its bit rate
    /// proves constant up to there.
    fn jump(&self, reader: &mut Reader<'_>, number: u64) -> Result<Option<Count>> {
        let is_variable = self.stream.tag.is_some_and(|tag| tag.is_variable_rate);
        let (Some(&first), false) = (self.from_start.offsets.first(), is_variable) else {
            return Ok(None);
        };
        let Some(model) = Header::parse(reader.get(first, 4)?) else { return Ok(None) };
        let scaled_len = u64::from(model.scaled_len);
        let rate = u64::from(model.format.sample_rate);
        // Stay clear of the end, where a tag may lie.
        let last = reader.size().saturating_sub(first + BLOCK as u64 / 2) * rate / scaled_len;
        let warm_up = RESERVOIR_LEN / payload_len(model) + OVERLAP + 2;
        let number = number.min(last).saturating_sub(warm_up as u64);
        // Without a tag, the lowest rate may be the silence in a file of variable rate.
        let may_be_silence = self.stream.tag.is_none() && model.has_lowest_bit_rate();
        if may_be_silence || number * scaled_len / rate < (SPOT_CHECKS * BLOCK as u64) {
            return Ok(None);
        }
        let mut offset = first;
        for check in 1..=SPOT_CHECKS {
            // Padding makes a frame start up to a byte or two from where the mean length puts it.
            let earliest = first + number * check / SPOT_CHECKS * scaled_len / rate - 2;
            let bytes = reader.get(earliest, 4 * (model.frame_len() + 4))?;
            let Some(late) = (0..=4).find(|&late| starts_run(bytes, late, model)) else {
                return Ok(None);
            };
            offset = earliest + late as u64;
        }
        Ok(Some(Count::new(Parser::new(Lead::Nothing), number, offset)))
    }

    /// Which of the decoded samples are the recording, as far as `count` shows.
    fn audible(&self, count: &Count) -> Result<Range<u64>> {
        if count.parser.stream.is_some_and(|it| it.changes_format) {
            return Err(Error::unsupported("the MP3 changes its rate or its channels part way")
                .with_hint(CONVERT_HINT));
        }
        Ok(Stream { frames: count.end(), ..self.stream }.audible())
    }

    /// Counts the frames in `numbers`, with those before them that they depend on.
    fn count(&mut self, reader: &mut Reader<'_>, numbers: Range<u64>) -> Result<Option<Count>> {
        let mut jumped = self.jump(reader, numbers.start)?;
        jumped.as_mut().unwrap_or(&mut self.from_start).extend_to(reader, numbers.end)?;
        Ok(jumped)
    }
}

/// The bytes of a frame that the reservoir can use, at least.
fn payload_len(header: Header) -> usize {
    header.frame_len().saturating_sub(header.format.overhead() + 3).max(1)
}

/// Whether four frames like `model` follow each other from `at` on.
fn starts_run(bytes: &[u8], at: usize, model: Header) -> bool {
    let next = |at: usize, _| {
        let header = Header::parse(bytes.get(at..)?)?;
        let is_alike = (header.format, header.scaled_len) == (model.format, model.scaled_len);
        is_alike.then(|| at + header.frame_len())
    };
    (0..4).try_fold(at, next).is_some()
}

fn frame_at<'r>(reader: &'r mut Reader<'_>, offset: u64) -> Result<(Header, &'r [u8])> {
    let header = Header::parse(reader.get(offset, 4)?);
    let header = header.ok_or_else(|| Error::damaged("MP3", "it changed while it was read"))?;
    Ok((header, reader.get(offset, header.frame_len())?))
}

impl Track for Mp3 {
    fn info(&self) -> AudioInfo {
        let format = self.stream.format;
        let (sample_rate, channels) = (format.sample_rate, format.channels);
        AudioInfo { sample_rate, channels, frames: None, is_unseekable: false }
    }

    fn count_frames(&mut self, reader: &mut Reader<'_>) -> Result<u64> {
        let jumped = self.count(reader, u64::MAX..u64::MAX)?;
        let audible = self.audible(jumped.as_ref().unwrap_or(&self.from_start))?;
        Ok(audible.end - audible.start)
    }

    fn read(&mut self, reader: &mut Reader<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let per_frame = u64::from(self.stream.format.samples_per_frame());
        let delay = Stream { frames: u64::MAX, ..self.stream }.audible().start;
        let number_of = |frame: u64| frame.saturating_add(delay) / per_frame;
        let first = number_of(sink.missing().start);
        let jumped = self.count(reader, first..number_of(sink.missing().end) + LOOKAHEAD)?;
        let count = jumped.as_ref().unwrap_or(&self.from_start);
        let audible = self.audible(count)?;
        let total = audible.end - audible.start;
        if sink.missing().start >= total {
            return Ok(());
        }
        sink.expect(total, reader.size())?;

        let first = (first - count.origin.0) as usize;
        let mut from = first.saturating_sub(OVERLAP);
        let mut reservoir = 0;
        while from > 0 && reservoir < RESERVOIR_LEN {
            from -= 1;
            reservoir += payload_len(frame_at(reader, count.offsets[from])?.0);
        }
        let mut decoder = codec::open("MP3", MpaDecoder::try_new, CODEC_ID_MP3, &[])?;
        for (index, &offset) in count.offsets.iter().enumerate().skip(from) {
            let position = ((count.origin.0 + index as u64) * per_frame) as i64 - delay as i64;
            match codec::decode("MP3", &mut decoder, frame_at(reader, offset)?.1) {
                Ok(block) => _ = codec::deliver(block, position, sink)?,
                // The first frames after a jump lack their reservoir.
                Err(_) if index < first && (from > 0 || jumped.is_some()) => {}
                Err(error) => return Err(error),
            }
            if sink.is_full() {
                break;
            }
        }
        sink.cut(total);
        Ok(())
    }
}
