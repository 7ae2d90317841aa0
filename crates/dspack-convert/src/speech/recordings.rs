//! Storing a recording once, with the range that each row takes of it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use dspack::Logical;
use dspack_common::{Error, Result};
use dspack_media::{AudioInfo, Info};
use dspack_write::Row;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{ark, command};
use crate::io::{Context, lock};
use crate::run::{Contents, Found, Loaded};

/// Kaldi and Lhotse put up with a segment that ends this many seconds after its recording.
const TOLERATED_OVERRUN: f64 = 0.5;
/// The seed of a command's identity. Files have the seed 0.
const COMMAND: u64 = 1;
/// A note has 63 bits for the length.
const UNKNOWN_FRAMES: u64 = u64::MAX >> 1;

/// Where a recording's bytes come from.
pub(crate) enum Recording<'a> {
    /// What was found under this name.
    File(Found<'a>, &'a [u8]),
    /// The same for a Kaldi archive, and where in it the recording starts.
    InArchive(Found<'a>, &'a [u8], u64),
    /// What a shell command prints.
    Command(&'a [u8]),
}

/// The part of a recording that a row stands for.
pub(crate) struct Segment<'a> {
    /// Given the sample rate: the first frame, and how many follow unless it is all the rest.
    pub frames_at: &'a dyn Fn(f64) -> (u64, Option<u64>),
    pub channel: Option<u64>,
}

/// What a recording's header says.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub sample_rate: u32,
    channels: u32,
    frames: Option<u64>,
    is_unseekable: bool,
}

impl Header {
    /// As a note for the writer to keep. A rate is never zero, so zero can stand for no header.
    fn to_note(self) -> u128 {
        let frames = self.frames.map_or(UNKNOWN_FRAMES, |frames| frames.min(UNKNOWN_FRAMES));
        let length = u64::from(self.is_unseekable) << 63 | frames;
        u128::from(length) << 64 | u128::from(self.channels) << 32 | u128::from(self.sample_rate)
    }

    fn from_note(note: u128) -> Option<Self> {
        let frames = Some((note >> 64) as u64 & UNKNOWN_FRAMES).filter(|&it| it != UNKNOWN_FRAMES);
        (note != 0).then_some(Self {
            sample_rate: note as u32,
            channels: (note >> 32) as u32,
            frames,
            is_unseekable: note >> 127 == 1,
        })
    }
}

/// Writes the recordings of one conversion, and counts what is odd about them.
pub(crate) struct Recordings<'a> {
    context: &'a Context,
    warning_counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl<'a> Recordings<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, warning_counts: Mutex::default() }
    }

    /// Counts a row for a warning. `what` is a plural.
    pub fn note(&self, what: &'static str) {
        *lock(&self.warning_counts).entry(what).or_default() += 1;
    }

    pub fn report(self) {
        for (what, count) in lock(&self.warning_counts).iter() {
            self.context.warn(format!("{what}: {count}"));
        }
    }

    /// Writes the recording as the row's next value, reading it only if no earlier row has.
    pub fn write(
        &self,
        row: &mut Row,
        contents: &mut Contents,
        recording: &Recording,
        segment: Option<Segment>,
    ) -> Result<Option<Header>> {
        let identity = match recording {
            Recording::File(found, name) => found.identity(name),
            Recording::InArchive(found, name, offset) => {
                xxh3_128_with_seed(&found.identity(name).to_le_bytes(), !offset)
            }
            Recording::Command(text) => xxh3_128_with_seed(text, COMMAND),
        };
        let (content, note) = match row.recall(identity)? {
            Some(recalled) => recalled,
            None => {
                let Loaded { content, info } = self.load(row, contents, recording)?;
                let note = info.and_then(Info::audio).map_or(0, |it| {
                    let AudioInfo { sample_rate, channels, frames, is_unseekable, .. } = it;
                    Header { sample_rate, channels, frames, is_unseekable }.to_note()
                });
                row.remember(&content, identity, note);
                (content, note)
            }
        };
        let header = Header::from_note(note);
        let attributes = match header {
            Some(header) => self.attributes(header, segment)?,
            None if segment.as_ref().is_some_and(Segment::skips_some) => {
                return Err(Error::row(
                    "the row takes a part of a recording whose format is not read, so the whole \
                     would pass for that part",
                )
                .with_hint("convert the audio to FLAC, or pass `--no-embed` and cut it yourself"));
            }
            None => {
                self.note("rows whose audio has no header that can be read, and so no range");
                Vec::new()
            }
        };
        row.content(content, None, Some(Logical::Audio), &attributes);
        Ok(header)
    }

    fn load(
        &self,
        row: &mut Row,
        contents: &mut Contents,
        recording: &Recording,
    ) -> Result<Loaded> {
        match recording {
            Recording::File(found, name) => contents.load_found(row, found, name),
            Recording::InArchive(found, _, offset) => ark::load(row, contents, found, *offset),
            Recording::Command(text) => command::load(self.context, row, contents, text),
        }
    }

    fn attributes(
        &self,
        header: Header,
        segment: Option<Segment>,
    ) -> Result<Vec<(&'static str, i64)>> {
        let Header { sample_rate, channels, frames, is_unseekable } = header;
        let (start, frames, channel) = match segment {
            Some(segment) => {
                let (start, frames) = self.clip(header, &segment)?;
                (Some(start), frames, pick_channel(channels, segment.channel)?)
            }
            None => (None, frames, None),
        };
        let all = [
            ("channel", channel),
            ("channels", Some(channels.into())),
            ("frames", frames),
            ("sample_rate", Some(sample_rate.into())),
            ("start", start),
            ("unseekable", is_unseekable.then_some(1)),
        ];
        let known =
            |(name, value): (_, Option<u64>)| Some((name, value?.try_into().unwrap_or(i64::MAX)));
        Ok(all.into_iter().filter_map(known).collect())
    }

    fn clip(&self, header: Header, segment: &Segment) -> Result<(u64, Option<u64>)> {
        let rate = f64::from(header.sample_rate);
        let (start, wanted) = (segment.frames_at)(rate);
        let Some(total) = header.frames else { return Ok((start, wanted)) };
        let Some(rest) = total.checked_sub(start) else {
            let [start, total] = [start, total].map(|frames| frames as f64 / rate);
            return Err(Error::row(format!(
                "the segment starts at {start:.3} s, but its recording ends at {total:.3} s"
            ))
            .with_hint("check that times are in seconds, and that the recording is whole"));
        };
        let wanted = wanted.unwrap_or(rest);
        if wanted.saturating_sub(rest) as f64 > TOLERATED_OVERRUN * rate {
            self.note("segments that were clipped by more than 0.5 s, where their recording ends");
        }
        Ok((start, Some(wanted.min(rest))))
    }
}

impl Segment<'_> {
    /// Whether it is less than its recording, whatever that one's rate and length.
    fn skips_some(&self) -> bool {
        const USUAL_RATE: f64 = 16_000.0;
        (self.frames_at)(USUAL_RATE).0 > 0 || self.channel.is_some_and(|channel| channel > 0)
    }
}

/// Nothing is picked from a recording that has only one channel.
fn pick_channel(channels: u32, wanted: Option<u64>) -> Result<Option<u64>> {
    match wanted {
        Some(channel) if channel >= channels.into() => Err(Error::row(format!(
            "the segment takes channel {channel}, but its recording has only {channels}"
        ))
        .with_hint("count channels from 0")),
        _ => Ok(wanted.filter(|_| channels > 1)),
    }
}
