//! Ogg: decodes the audio stream of each link in turn, from the page before the frames wanted.
//!
//! For 3 s of Vorbis, Symphonia 0.6's reader, which parses each file's setup, takes 2.7 times the CPU
//! time at 16 kHz in mono, and 1.7 times at 44.1 kHz in stereo (optimised, on an AMD EPYC).

mod link;
mod opus;
mod pages;
mod setup;
mod unclipped;
mod vorbis;

use super::flac::Frames;
use super::sink::Sink;
use super::{CONVERT_HINT, Track};
use crate::AudioInfo;
use crate::decode::source::Reader;
use crate::decode::{Error, Result};
use crate::ogg::flac::PREFIX_LEN;
use link::{End, Found, Link};
use opus::Opus;
use pages::Packets;
use vorbis::Vorbis;
pub(super) use vorbis::VorbisCache;

/// Opus has no point to start afresh from: a decoder only converges. This is in seconds.
const OPUS_WARM_UP: f64 = 0.5;

pub(super) struct Ogg<'a> {
    first: Link,
    /// Whether frames are found by counting packets, and not by the positions that pages state.
    counts: bool,
    cache: &'a mut VorbisCache,
}

impl<'a> Ogg<'a> {
    pub(super) fn open(
        reader: &mut Reader<'_>,
        is_unseekable: bool,
        cache: &'a mut VorbisCache,
    ) -> Result<Self> {
        let first = Link::open(reader, 0)?;
        let counts = is_unseekable || reader.is_in_memory();
        Ok(Self { first: first.ok_or_else(cut_in_headers)?, counts, cache })
    }

    fn link_after(&self, reader: &mut Reader<'_>, end: &End) -> Result<Option<Link>> {
        let Some(offset) = end.next_link else { return Ok(None) };
        let link = Link::open(reader, offset)?;
        let format = |link: &Link| (link.opening.info.sample_rate, link.opening.info.channels);
        if link.is_some_and(|link| format(&link) != format(&self.first)) {
            let message = format_args!("the Ogg changes its rate or its channels at byte {offset}");
            return Err(Error::unsupported(message).with_hint(CONVERT_HINT));
        }
        Ok(link)
    }

    /// Reads a link that starts at frame `base`. `None` if the sink is full before its end.
    fn read_link(
        &mut self,
        reader: &mut Reader<'_>,
        link: &Link,
        base: u64,
        sink: &mut Sink<'_>,
    ) -> Result<Option<End>> {
        let first_audio = link.first_audio.map_or(u64::MAX, |page| page.offset);
        let mut packets = Packets::new(link.pages_from(link.offset), first_audio);
        let mut codec = Codec::open(reader, &mut packets, link.opening.info, self.cache)?;
        let position = |granule| (base as i64).saturating_add(link.position(granule));
        let mut at = position(None);
        let mut frames = 0;

        let skipped = sink.missing().start.saturating_sub(base);
        let target = skipped.saturating_sub(codec.warm_up(link.opening.info.sample_rate));
        let (entry, counted_end) = if self.counts {
            link.count(reader, target..sink.missing().end.saturating_sub(base))?
        } else if target > 0 {
            match link.seek(reader, target)? {
                Found::Beyond(end) => return Ok(Some(end)),
                Found::Within(entry) => (entry, None),
            }
        } else {
            (None, None)
        };
        if let Some(page) = entry {
            packets = Packets::new(link.pages_from(page.offset), first_audio);
            while packets.advance(reader)? && packets.completed_page().is_none() {}
            codec.decode(packets.packet(), i64::MIN / 2, sink)?;
            at = position(page.header.granule);
            frames = link.frames(page.header.granule.unwrap_or(0));
        }

        if self.counts {
            while !sink.is_full() && packets.advance(reader)? {
                at = at.saturating_add(codec.decode(packets.packet(), at, sink)? as i64);
            }
            sink.cut(counted_end.as_ref().map_or(u64::MAX, |end| base.saturating_add(end.frames)));
            return Ok(counted_end.filter(|_| !sink.is_full()));
        }
        while packets.advance(reader)? {
            if !sink.is_full() {
                at = at.saturating_add(codec.decode(packets.packet(), at, sink)? as i64);
            }
            if let Some(granule) = packets.completed_page().and_then(|page| page.header.granule) {
                frames = link.frames(granule);
                // Until a position covers them, the last frames may yet turn out to be padding.
                if sink.is_full() && base.saturating_add(frames) >= sink.missing().end {
                    return Ok(None);
                }
            }
        }
        sink.cut(base.saturating_add(frames));
        Ok(Some(End { frames, next_link: packets.pages.next_link }))
    }
}

fn cut_in_headers() -> Error {
    Error::damaged("Ogg", "it ends within its headers")
}

impl Track for Ogg<'_> {
    fn info(&self) -> AudioInfo {
        AudioInfo { frames: None, ..self.first.opening.info }
    }

    fn count_frames(&mut self, reader: &mut Reader<'_>) -> Result<u64> {
        let mut next = Some(self.first);
        let mut total = 0u64;
        while let Some(link) = next {
            let end = if self.counts {
                link.count(reader, 0..u64::MAX)?.1
            } else if let Found::Beyond(end) = link.seek(reader, u64::MAX)? {
                Some(end)
            } else {
                None
            };
            let Some(end) = end else { break };
            next = self.link_after(reader, &end)?;
            total = total.saturating_add(end.frames);
        }
        Ok(total)
    }

    fn read(&mut self, reader: &mut Reader<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let mut next = Some(self.first);
        let mut base = 0u64;
        while let Some(link) = next {
            let Some(end) = self.read_link(reader, &link, base, sink)? else { break };
            base = base.saturating_add(end.frames).min(i64::MAX as u64);
            next = self.link_after(reader, &end)?;
        }
        Ok(())
    }
}

enum Codec<'a> {
    Flac(Frames),
    Opus(Opus),
    Vorbis(&'a mut Vorbis),
}

impl<'a> Codec<'a> {
    /// Reads the packets that are headers.
    fn open(
        reader: &mut Reader<'_>,
        packets: &mut Packets,
        info: AudioInfo,
        cache: &'a mut VorbisCache,
    ) -> Result<Self> {
        let mut skip = |packets: &mut Packets, count| {
            (0..count)
                .try_for_each(|_| packets.advance(reader)?.then_some(()).ok_or_else(cut_in_headers))
        };
        skip(packets, 1)?;
        let first = packets.packet().to_vec();
        if first.starts_with(b"OpusHead") {
            skip(packets, 1)?;
            Ok(Self::Opus(Opus::new(&first, info)?))
        } else if first.starts_with(b"\x7fFLAC") {
            Ok(Self::Flac(Frames::new(first.get(PREFIX_LEN..).unwrap_or_default())?))
        } else {
            skip(packets, 2)?;
            Ok(Self::Vorbis(cache.get(&first, packets.packet())?))
        }
    }

    fn warm_up(&self, sample_rate: u32) -> u64 {
        if let Self::Opus(_) = self { (f64::from(sample_rate) * OPUS_WARM_UP) as u64 } else { 0 }
    }

    /// Gives the packet's length in frames. One that is empty, or holds metadata, has none.
    fn decode(&mut self, packet: &[u8], at: i64, sink: &mut Sink<'_>) -> Result<usize> {
        match (self, packet.first()) {
            (Self::Flac(flac), Some(0xff)) => {
                let damaged = || Error::damaged("FLAC stream", "a frame fails its checksum");
                let (header, _) = flac.decode(packet).ok_or_else(damaged)?;
                flac.deliver(header, at, sink).map(|()| header.frames)
            }
            (Self::Opus(opus), Some(_)) => opus.decode(packet, at, sink),
            (Self::Vorbis(vorbis), Some(kind)) if kind & 1 == 0 => vorbis.decode(packet, at, sink),
            _ => Ok(0),
        }
    }
}
