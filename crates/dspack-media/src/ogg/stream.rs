//! Measuring one stream.
//!
//! Its length is the duration of its packets, less what its first and last granule positions trim.
//! The positions in between should agree with the packets, but a muxer may have rounded them or left
//! a gap. The start is not zero in a capture of a broadcast, and is written nowhere: it is the granule
//! position of the first page of audio, less the duration of the packets up to there.

use super::opus::Opus;
use super::vorbis::{self, Vorbis};
use super::{Page, flac};
use crate::AudioInfo;
use crate::flac::FrameHeader;
use crate::input::Buffer;

/// The most that any codec needs from the start of a packet.
const HEAD_LEN: usize = flac::FIRST_PACKET_LEN;

#[derive(Default)]
pub(super) struct Stream {
    pub(super) serial: u32,
    /// The number of the latest page, and whether one was missing since the last position.
    sequence: u32,
    has_lost_page: bool,
    codec: Codec,
    head: Buffer<HEAD_LEN>,
    /// The end of the packet, kept only while the codec's headers last.
    tail: Buffer<{ vorbis::MODES_LEN }>,
    /// Whether the current packet began on a page that is missing.
    is_fragment: bool,
    /// The duration of the audio packets read so far, if there were any.
    duration: Option<u64>,
    start: Option<u64>,
    /// What the first page of audio cuts from the front of its packets.
    trimmed: u64,
    /// Only whole pages move this, and it is `None` until they have brought all the headers.
    end: Option<u64>,
    ended: bool,
    /// The latest granule position, and what the packets make it.
    stated: u64,
    counted: u64,
    is_unseekable: bool,
}

/// What a decoder needs to place a stream's samples.
#[cfg(feature = "decode")]
#[derive(Clone, Copy)]
pub(crate) struct StreamStart {
    pub(crate) serial: u32,
    pub(crate) info: AudioInfo,
    /// The granule position that it starts at, once a page of audio has gone by.
    pub(crate) start: Option<u64>,
    pub(crate) trimmed: u64,
    /// The granule position that the packets so far add up to.
    pub(crate) counted: u64,
    pub(crate) pre_skip: u64,
    pub(crate) granules_per_frame: u64,
}

#[derive(Default)]
enum Codec {
    #[default]
    Undecided,
    Unreadable,
    Flac(AudioInfo),
    Opus(Opus),
    Vorbis(Vorbis),
}

impl Stream {
    pub(super) fn new(serial: u32) -> Self {
        Self { serial, ..Self::default() }
    }

    pub(super) fn is_audio(&self) -> bool {
        !matches!(self.codec, Codec::Undecided | Codec::Unreadable)
    }

    fn has_headers(&self) -> bool {
        match &self.codec {
            Codec::Undecided | Codec::Unreadable => false,
            Codec::Flac(_) => true,
            Codec::Opus(opus) => opus.has_headers(),
            Codec::Vorbis(vorbis) => vorbis.has_headers(),
        }
    }

    fn owns(&self, page: Page) -> bool {
        page.serial == self.serial && !self.ended && !matches!(self.codec, Codec::Unreadable)
    }

    /// Says whether the packets of this page are wanted.
    pub(super) fn begin_page(&mut self, page: Page) -> bool {
        if !self.owns(page) || page.segments == 0 {
            return false;
        }
        if !page.continues_packet {
            self.clear_packet();
        } else if self.head.bytes().is_empty() {
            self.is_fragment = true;
        }
        true
    }

    pub(super) fn packet_bytes(&mut self, mut bytes: &[u8], ends_packet: bool) {
        if !self.has_headers() {
            self.tail.slide(bytes);
        }
        self.head.fill(&mut bytes);
        if ends_packet {
            if !self.is_fragment {
                self.read_packet();
            }
            self.clear_packet();
        }
    }

    fn clear_packet(&mut self) {
        self.head.clear();
        self.tail.clear();
        self.is_fragment = false;
    }

    fn read_packet(&mut self) {
        let head = self.head.bytes();
        let duration = match &mut self.codec {
            Codec::Undecided => {
                self.codec = (Vorbis::identify(head).map(Codec::Vorbis))
                    .or_else(|| Opus::identify(head).map(Codec::Opus))
                    .or_else(|| flac::identify(head).map(Codec::Flac))
                    .unwrap_or(Codec::Unreadable);
                None
            }
            Codec::Unreadable => None,
            Codec::Flac(_) => FrameHeader::parse(head).map(|header| header.frames),
            Codec::Opus(opus) => opus.read_packet(head),
            Codec::Vorbis(vorbis) if vorbis.has_headers() => vorbis.duration(head),
            Codec::Vorbis(vorbis) => {
                if vorbis.read_header(head, self.tail.bytes()).is_none() {
                    self.codec = Codec::Unreadable;
                }
                None
            }
        };
        if let Some(duration) = duration {
            self.duration = Some(self.duration.unwrap_or(0).saturating_add(duration.into()));
        }
    }

    pub(super) fn end_page(&mut self, page: Page) {
        if !self.owns(page) {
            return;
        }
        self.ended = page.is_last;
        self.has_lost_page |= page.sequence > self.sequence.saturating_add(1);
        self.sequence = page.sequence;
        if let (Some(granule), Some(duration)) = (page.granule, self.duration) {
            self.reach(granule, duration);
            return;
        }
        // No packet of audio stands behind this position.
        self.is_unseekable |= page.granule.is_some_and(|granule| granule > 0);
        if self.has_headers() {
            self.end.get_or_insert(0);
        }
    }

    /// Takes the position that a page states after packets of this duration.
    fn reach(&mut self, granule: u64, mut duration: u64) {
        // A position short of the packets' duration trims samples; it does not move the start.
        if self.start.is_none() && !self.ended {
            self.trimmed = duration.saturating_sub(granule);
        }
        if std::mem::take(&mut self.has_lost_page)
            && let Some(start) = self.start
        {
            // What was lost cannot be counted, so the position has to be believed.
            duration = granule.saturating_sub(start).saturating_add(self.trimmed);
            self.duration = Some(duration);
        }
        let start = *self.start.get_or_insert(granule.saturating_sub(duration));
        let counted = start.saturating_add(duration).saturating_sub(self.trimmed);
        self.is_unseekable |= self.stated != self.counted || granule > counted;
        // If this page is the last, it trims as much as its step falls short of its packets.
        let trimmed_end = granule.saturating_add(self.counted).saturating_sub(self.stated);
        self.end = Some(trimmed_end.min(counted).max(start));
        self.stated = granule;
        self.counted = counted;
    }

    #[cfg(feature = "decode")]
    pub(super) fn opening(&self) -> Option<StreamStart> {
        let (pre_skip, granules_per_frame) = match &self.codec {
            Codec::Opus(opus) => (opus.pre_skip.into(), opus.granules_per_frame),
            _ => (0, 1),
        };
        let Self { serial, start, trimmed, counted, .. } = *self;
        let info = self.info()?;
        Some(StreamStart { serial, info, start, trimmed, counted, pre_skip, granules_per_frame })
    }

    pub(super) fn info(&self) -> Option<AudioInfo> {
        let granules = self.end?.checked_sub(self.start.unwrap_or(0));
        let info = match &self.codec {
            Codec::Undecided | Codec::Unreadable => return None,
            Codec::Flac(info) => AudioInfo { frames: granules, ..*info },
            Codec::Opus(opus) => opus.info(granules),
            Codec::Vorbis(vorbis) => vorbis.info(granules),
        };
        Some(AudioInfo { is_unseekable: self.is_unseekable, ..info })
    }
}
