//! Making a row of one line of the first table.

use dspack_common::{Error, Result};
use dspack_write::Row;

use super::joined::Joined;
use super::tables::{Keyed, SEGMENTS, Table, WAV, parse_seconds, split_line};
use crate::run::{Contents, Root};
use crate::speech::{Recording, Recordings, Segment};
use crate::text::Line;

/// What follows the key in `segments`.
struct Times<'a> {
    recording: &'a str,
    start: f64,
    end: f64,
    channel: Option<u32>,
}

/// As `end`, it stands for the recording's.
const TO_THE_END: f64 = -1.0;

impl<'a> Times<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let mut words = text.split_ascii_whitespace();
        let [Some(recording), Some(start), Some(end), channel, None] =
            std::array::from_fn(|_| words.next())
        else {
            return Err(Error::row(
                "expected `UTTERANCE RECORDING START END`, and perhaps a channel",
            ));
        };
        let (start, end) = (parse_seconds(start)?, parse_seconds(end)?);
        if start < 0.0 || (end < start && end != TO_THE_END) {
            return Err(Error::row(format!(
                "no segment can start at {start} s and end at {end} s"
            )));
        }
        let parse_channel = |word: &str| {
            word.parse()
                .map_err(|_| Error::row(format!("the channel `{word}` is not a number from 0")))
        };
        Ok(Self { recording, start, end, channel: channel.map(parse_channel).transpose()? })
    }

    fn write(&self, row: &mut Row) {
        row.str("recording");
        row.str(self.recording);
        for (name, seconds) in [("start", self.start), ("end", self.end)] {
            row.str(name);
            row.float(seconds);
        }
        if let Some(channel) = self.channel {
            row.str("channel");
            row.int(channel.into());
        }
    }

    /// Kaldi rounds the start and the end, not the length.
    fn frames_at(&self, rate: f64) -> (u64, Option<u64>) {
        let [start, end] = [self.start, self.end].map(|seconds| (seconds * rate + 0.5) as u64);
        (start, (self.end != TO_THE_END).then(|| end - start))
    }
}

/// `recordings` is `None` where the audio is left out.
pub(super) fn write(
    first: &Table,
    line: &[u8],
    joined: &Joined,
    recordings: Option<&Recordings>,
    row: &mut Row,
    contents: &mut Contents,
) -> Result<()> {
    let text = Line { number: 0, bytes: line }.text()?.trim_ascii();
    let (utterance, value) = text.split_at(split_line(text.as_bytes()).0.len());
    let value = value.trim_ascii_start();
    let own = |field: &str| (first.field() == field).then_some(value);
    let mut matches = joined.matches();
    matches.look_up(Keyed::Utterance, utterance)?;
    let times = own(SEGMENTS).map(Times::parse).transpose()?;
    let recording = times.as_ref().map_or(utterance, |times| times.recording);
    matches.look_up(Keyed::Recording, recording)?;
    if let Some(speaker) = own("speaker").or(matches.value("speaker")?).map(str::to_owned) {
        matches.look_up(Keyed::Speaker, &speaker)?;
    }

    row.begin_object()?;
    row.str("utt");
    row.str(utterance);
    match &times {
        Some(times) => times.write(row),
        None => first.write(value, row)?,
    }
    matches.write(row)?;
    if let Some(recordings) = recordings {
        let wav = own("wav").or(matches.value("wav")?);
        let wav =
            wav.ok_or_else(|| Error::row(format!("`{WAV}` has no recording `{recording}`")))?;
        let frames_at = |rate| times.as_ref().map_or((0, None), |times| times.frames_at(rate));
        let segment = times
            .as_ref()
            .map(|times| Segment { frames_at: &frames_at, channel: times.channel.map(u64::from) });
        row.str("audio");
        recordings.write(row, contents, &locate(wav, contents.root)?, segment)?;
    }
    Ok(row.end()?)
}

/// Reads a value of `wav.scp`: `COMMAND |`, `ARCHIVE:OFFSET` or a path.
fn locate<'a>(wav: &'a str, root: &'a Root) -> Result<Recording<'a>> {
    if let Some(command) = wav.strip_suffix('|') {
        return Ok(Recording::Command(command.trim_ascii_end().as_bytes()));
    }
    let in_archive =
        wav.rsplit_once(':').and_then(|(name, offset)| Some((name, offset.parse().ok()?)));
    Ok(match in_archive {
        Some((name, offset)) => {
            Recording::InArchive(root.find(name.as_bytes())?, name.as_bytes(), offset)
        }
        None => Recording::File(root.find(wav.as_bytes())?, wav.as_bytes()),
    })
}
