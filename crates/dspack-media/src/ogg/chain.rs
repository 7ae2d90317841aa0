//! Sorting pages into links, and adding the links up.

use super::Page;
use super::stream::Stream;
use crate::AudioInfo;

#[derive(Default)]
pub(super) struct Chain {
    /// The sum of the links before the current one.
    earlier: Option<AudioInfo>,
    /// Whether one of those could not be measured.
    has_gap: bool,
    /// The current link's audio stream or, until that is found, the latest stream to begin.
    pub(super) stream: Option<Stream>,
    /// The first pages of a link's streams come before all others, so once another kind of page is
    /// seen, a first page starts a new link.
    past_first_pages: bool,
    /// A bit for the serial number of each earlier link, by its lowest six bits.
    serials: u64,
    /// A search cannot tell the pages of two links with one serial number apart.
    repeats_serial: bool,
}

impl Chain {
    /// Says whether the packets of this page are wanted.
    pub(super) fn begin_page(&mut self, page: Page) -> bool {
        if page.is_first {
            if self.past_first_pages {
                self.end_link();
            }
            if !self.stream.as_ref().is_some_and(Stream::is_audio) {
                self.stream = Some(Stream::new(page.serial));
                self.repeats_serial |= self.serials & self.serial_bit() != 0;
            }
        }
        self.past_first_pages = !page.is_first;
        self.stream.as_mut().is_some_and(|stream| stream.begin_page(page))
    }

    pub(super) fn packet_bytes(&mut self, bytes: &[u8], ends_packet: bool) {
        if let Some(stream) = &mut self.stream {
            stream.packet_bytes(bytes, ends_packet);
        }
    }

    pub(super) fn end_page(&mut self, page: Page) {
        if let Some(stream) = &mut self.stream {
            stream.end_page(page);
        }
    }

    fn end_link(&mut self) {
        self.earlier = self.total();
        self.has_gap |= self.current().is_none();
        self.serials |= self.serial_bit();
        self.stream = None;
    }

    fn serial_bit(&self) -> u64 {
        self.stream.as_ref().map_or(0, |stream| 1 << (stream.serial & 63))
    }

    fn current(&self) -> Option<AudioInfo> {
        self.stream.as_ref()?.info()
    }

    pub(super) fn total(&self) -> Option<AudioInfo> {
        let total = match (self.earlier, self.current()) {
            (Some(earlier), Some(current)) => join(earlier, current),
            (earlier, current) => earlier.or(current)?,
        };
        // A last link that is cut off in its headers holds no audio, but one that cannot be read
        // holds an unknown amount.
        let unreadable =
            self.past_first_pages && self.stream.as_ref().is_some_and(|s| !s.is_audio());
        let frames = total.frames.filter(|_| !self.has_gap && !unreadable);
        Some(AudioInfo {
            frames,
            is_unseekable: total.is_unseekable || self.repeats_serial,
            ..total
        })
    }
}

fn join(first: AudioInfo, second: AudioInfo) -> AudioInfo {
    let alike = (first.sample_rate, first.channels) == (second.sample_rate, second.channels);
    let frames = first.frames.zip(second.frames).filter(|_| alike);
    let is_unseekable = first.is_unseekable || second.is_unseekable;
    AudioInfo { frames: frames.and_then(|(a, b)| a.checked_add(b)), is_unseekable, ..first }
}
