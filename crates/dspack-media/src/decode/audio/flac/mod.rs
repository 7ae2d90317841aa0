//! A native FLAC file: metadata, and then frames that state their position but not their length.
//!
//! For a clip of 3 s, Symphonia 0.6's reader and decoder take 1.45 times the CPU time at 16 kHz in
//! mono, and 1.25 times at 44.1 kHz in stereo (optimised, on an AMD EPYC).

mod bits;
mod frame;
mod subframe;

use super::Track;
use super::search::{Search, SeekPoint};
use super::sink::Sink;
use crate::AudioInfo;
use crate::decode::source::Reader;
use crate::decode::{Error, Result};
use crate::flac::{self, LAST_BLOCK, MAX_FRAME_HEADER_LEN};
pub(super) use frame::Frames;
use frame::Header;

/// How much is searched for a header at a time.
const STRIDE: usize = 4 << 10;

pub(super) struct Flac {
    frames: Frames,
    /// The first frame. A stream that was cut from another does not start at position zero.
    first: SeekPoint,
}

impl Flac {
    pub(super) fn open(reader: &mut Reader<'_>) -> Result<Self> {
        let frames = Frames::new(reader.get(0, flac::HEADER_LEN)?)?;
        let mut offset = 4;
        loop {
            let &[kind, a, b, c] = reader.get(offset, 4)? else {
                return Err(Error::damaged("FLAC", "it ends within its metadata"));
            };
            offset += 4 + u64::from(u32::from_be_bytes([0, a, b, c]));
            if kind & LAST_BLOCK != 0 {
                break;
            }
        }
        let mut this = Self { frames, first: SeekPoint { offset, position: 0 } };
        // What follows stray bytes is the first frame only if it says so: they may be a damaged one.
        let found = this.find(reader, offset, offset + STRIDE as u64)?;
        this.first =
            found.filter(|it| it.offset == offset || it.position == 0).unwrap_or(this.first);
        Ok(this)
    }

    /// The first header that starts between two offsets.
    fn find(&self, reader: &mut Reader<'_>, from: u64, to: u64) -> Result<Option<SeekPoint>> {
        for start in (from..to).step_by(STRIDE) {
            let bytes = reader.get(start, STRIDE + MAX_FRAME_HEADER_LEN)?;
            let header_at = |at| Some((at, self.frames.header(&bytes[at..])?));
            if let Some((at, header)) = memchr::memchr_iter(0xff, bytes).find_map(header_at) {
                let mark = SeekPoint { offset: start + at as u64, position: header.position };
                return Ok((mark.offset < to).then_some(mark));
            }
        }
        Ok(None)
    }

    /// Decodes the frame at `offset`, if it is whole and sound, and gives its length.
    fn decode(&mut self, reader: &mut Reader<'_>, offset: u64) -> Result<Option<(Header, usize)>> {
        Ok(self.frames.decode(reader.get(offset, self.frames.max_len)?))
    }

    /// The offset of a frame at or shortly before `frame`.
    fn seek(&mut self, reader: &mut Reader<'_>, frame: u64) -> Result<u64> {
        if frame == 0 {
            return Ok(self.first.offset);
        }
        let position = |frames: u64| self.first.position.saturating_add(frames);
        let total = self.frames.info.frames.map(position);
        let mut search = Search::new(self.first, reader.size(), total, position(frame));
        while let Some(guess) = search.guess() {
            let mark = self.find(reader, guess, search.high)?;
            search.found(guess, mark.filter(|mark| mark.position > search.low.position));
        }
        // Audio that looked like a header may have led the search astray.
        let is_real = self.decode(reader, search.low.offset)?.is_some();
        Ok(if is_real { search.low.offset } else { self.first.offset })
    }

    /// Decodes from about `frame` on, until `sink` is full or the audio ends. Gives the frame reached.
    /// The stated length may be that of a longer or a shorter file, so only the frames count.
    fn walk(
        &mut self,
        reader: &mut Reader<'_>,
        frame: u64,
        mut sink: Option<&mut Sink<'_>>,
    ) -> Result<u64> {
        let stated = self.frames.info.frames;
        let mut offset = self.seek(reader, frame)?;
        let mut end = 0;
        let mut last = 0;
        while !sink.as_ref().is_some_and(|it| it.is_full()) {
            let found = self.decode(reader, offset)?;
            let Some((header, len)) = found.filter(|it| it.0.position >= self.first.position + end)
            else {
                let length = stated.map_or(end, |stated| flac::length(stated, end, last));
                let ends_here = match stated {
                    Some(stated) => length == stated || end > 0 && is_end(reader, offset)?,
                    None => self.find(reader, offset, reader.size())?.is_none(),
                };
                return if ends_here { Ok(length) } else { Err(broken_at(offset, reader.size())) };
            };
            let start = header.position - self.first.position;
            offset += len as u64;
            end = start + header.frames as u64;
            last = header.frames as u32;
            if let Some(sink) = &mut sink {
                self.frames.deliver(header, start as i64, sink)?;
            }
        }
        Ok(end)
    }

    /// Whether the file's last header bears out the stated length. It is quicker than a walk.
    fn ends_at(&self, reader: &mut Reader<'_>, stated: u64) -> Result<bool> {
        let len = self.frames.max_len;
        let tail = reader.get(reader.size().saturating_sub(len as u64), len)?;
        let last = memchr::memrchr_iter(0xff, tail).find_map(|at| self.frames.header(&tail[at..]));
        Ok(last.is_some_and(|it| it.position + it.frames as u64 == self.first.position + stated))
    }
}

/// Whether nothing but a tag follows.
fn is_end(reader: &mut Reader<'_>, offset: u64) -> Result<bool> {
    let rest = reader.get(offset, 3)?;
    Ok(matches!(rest, b"" | b"TAG" | b"ID3" | b"APE"))
}

fn broken_at(offset: u64, size: u64) -> Error {
    let why = if offset >= size { "ends early" } else { "is cut short or fails its checksum" };
    Error::damaged("FLAC", format_args!("it {why} at byte {offset}"))
}

impl Track for Flac {
    fn info(&self) -> AudioInfo {
        self.frames.info
    }

    fn count_frames(&mut self, reader: &mut Reader<'_>) -> Result<u64> {
        match self.frames.info.frames {
            Some(stated) if self.ends_at(reader, stated)? => Ok(stated),
            _ => self.walk(reader, u64::MAX, None),
        }
    }

    fn read(&mut self, reader: &mut Reader<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let end = self.walk(reader, sink.missing().start, Some(sink))?;
        sink.cut(end);
        Ok(())
    }
}
