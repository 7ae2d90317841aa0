//! One link of a chain: where its audio is, and finding a position in it.

use std::ops::Range;

use super::pages::{Page, Pages};
use crate::decode::audio::CONVERT_HINT;
use crate::decode::audio::search::{Search, SeekPoint};
use crate::decode::source::{BLOCK, Reader};
use crate::decode::{Error, Result};
use crate::ogg::Parser;
use crate::ogg::stream::StreamStart;

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) offset: u64,
    pub(super) opening: StreamStart,
    /// The first page that a packet of audio ends on.
    pub(super) first_audio: Option<Page>,
}

/// How a link ends.
pub(super) struct End {
    pub(super) frames: u64,
    pub(super) next_link: Option<u64>,
}

pub(super) enum Found {
    /// The page whose last packet ends at or before the frame, if decoding can start from one.
    Within(Option<Page>),
    Beyond(End),
}

impl Link {
    /// `None` if the file ends within the link's headers.
    pub(super) fn open(reader: &mut Reader<'_>, offset: u64) -> Result<Option<Self>> {
        let mut parser = Parser::default();
        let mut from = offset;
        let mut past_first_pages = false;
        let mut is_audio = false;
        while let Some(page) = Page::find(reader, from, u64::MAX)? {
            if past_first_pages && (page.header.is_first || !is_audio) {
                break;
            }
            parser.feed(page.bytes(reader)?);
            if let Some(opening) = parser.opening().filter(|opening| opening.start.is_some()) {
                return Ok(Some(Self { offset, opening, first_audio: Some(page) }));
            }
            from = page.end();
            past_first_pages = !page.header.is_first;
            is_audio = parser.has_audio();
        }
        match parser.opening() {
            Some(opening) => Ok(Some(Self { offset, opening, first_audio: None })),
            None if past_first_pages && !is_audio => {
                Err(Error::unsupported("the Ogg holds no readable Vorbis, Opus or FLAC stream")
                    .with_hint(CONVERT_HINT))
            }
            None => Ok(None),
        }
    }

    fn granules_since_start(&self, granule: u64) -> u64 {
        granule.saturating_sub(self.opening.start.unwrap_or(0))
    }

    /// The frame that decoding has reached at a granule position, or at the start of the stream.
    pub(super) fn position(&self, granule: Option<u64>) -> i64 {
        let StreamStart { trimmed, pre_skip, granules_per_frame, .. } = self.opening;
        let frames = |granules: u64| (granules / granules_per_frame) as i64;
        let decoded = granule.map_or(-frames(trimmed), |it| frames(self.granules_since_start(it)));
        decoded - frames(pre_skip)
    }

    /// The length, if this is the last granule position.
    pub(super) fn frames(&self, granule: u64) -> u64 {
        let audible = self.granules_since_start(granule).saturating_sub(self.opening.pre_skip);
        audible / self.opening.granules_per_frame
    }

    pub(super) fn pages_from(&self, offset: u64) -> Pages {
        Pages::new(self.opening.serial, offset)
    }

    /// Finds `frames` by the durations of all the packets before them, and trusts no position.
    /// Gives the page to start from, with its true position, and the link's end if that is near.
    pub(super) fn count(
        &self,
        reader: &mut Reader<'_>,
        frames: Range<u64>,
    ) -> Result<(Option<Page>, Option<End>)> {
        let target = self.granule(frames.start);
        let mut pages = self.pages_from(self.offset);
        let mut parser = Parser::default();
        let mut best = None;
        let mut length = 0;
        let mut drift = 0;
        while let Some(mut page) = pages.next(reader)? {
            parser.feed(page.bytes(reader)?);
            let (Some(opening), Some(stated)) = (parser.opening(), page.header.granule) else {
                continue;
            };
            if opening.start.is_none() {
                continue;
            }
            // Damage to a packet must not pass for a position that jumps.
            if drift != stated.wrapping_sub(opening.counted) && !page.header.is_last {
                page.check(reader)?;
                drift = stated.wrapping_sub(opening.counted);
            }
            length = opening.info.frames.unwrap_or(0);
            if length > frames.end {
                return Ok((best, None));
            }
            if frames.start > 0 && opening.counted <= target && is_seek_point(&page) {
                page.header.granule = Some(opening.counted);
                best = Some(page);
            }
        }
        Ok((best, Some(End { frames: length, next_link: pages.next_link })))
    }

    /// The granule position that decoding reaches no later than this frame.
    fn granule(&self, frame: u64) -> u64 {
        let StreamStart { start, granules_per_frame, .. } = self.opening;
        frame.saturating_mul(granules_per_frame).saturating_add(start.unwrap_or(0))
    }

    /// Walks from page to page, and leaps ahead wherever that is safe.
    pub(super) fn seek(&self, reader: &mut Reader<'_>, frame: u64) -> Result<Found> {
        let target = self.granule(frame);
        let from = self.first_audio.map_or(self.offset, |page| page.offset);
        let mut pages = self.pages_from(from);
        let mut walk_to = from + BLOCK as u64;
        let mut best = None;
        let mut last = 0;
        while let Some(page) = pages.next(reader)? {
            let Some(granule) = page.header.granule else { continue };
            if granule > target {
                return Ok(Found::Within(best));
            }
            last = granule;
            if is_seek_point(&page) && self.first_audio.is_some() {
                best = Some(page);
                if page.offset >= walk_to {
                    let landing;
                    (landing, walk_to) = self.leap(reader, page, target)?;
                    pages = self.pages_from(landing.offset);
                }
            }
        }
        Ok(Found::Beyond(End { frames: self.frames(last), next_link: pages.next_link }))
    }

    /// The last page before `target` that is surely in this link, and how far to walk from there.
    ///
    /// Joined files often repeat a serial number, so a page far ahead may belong to another link with
    /// nothing to show for it. No leap therefore adds more than half to the distance from the start:
    /// if it crosses into another link, it lands on a page whose number is too low.
    fn leap(&self, reader: &mut Reader<'_>, mut low: Page, target: u64) -> Result<(Page, u64)> {
        let first = self.first_audio.unwrap_or(low);
        let mut search = Search::new(mark(&low), reader.size(), None, target);
        loop {
            let farthest = low.offset + (low.offset - first.offset) / 2;
            let guess = match search.has_passed_target() || farthest >= search.high {
                true => search.guess(),
                false => Some(farthest),
            };
            let Some(guess) = guess else { return Ok((low, search.high)) };
            let found = self.seek_point_after(reader, guess, search.high)?;
            match found {
                Some(page) if !follows(&first, &low, &page) => return Ok((low, page.offset)),
                Some(page) if mark(&page).position <= target => low = page,
                _ => {}
            }
            search.found(guess, found.as_ref().map(mark));
        }
    }

    /// The first sound page of this stream between two offsets that decoding could start from.
    fn seek_point_after(
        &self,
        reader: &mut Reader<'_>,
        mut from: u64,
        to: u64,
    ) -> Result<Option<Page>> {
        let to = to.min(from + 4 * BLOCK as u64);
        while let Some(page) = Page::find(reader, from, to)? {
            let has_valid_checksum = page.has_valid_checksum(reader)?;
            if has_valid_checksum
                && page.header.serial == self.opening.serial
                && is_seek_point(&page)
            {
                return Ok(Some(page));
            }
            from = if has_valid_checksum { page.end() } else { page.offset + 1 };
        }
        Ok(None)
    }
}

/// Whether decoding can start from this page. A last page will not do: its position is trimmed.
fn is_seek_point(page: &Page) -> bool {
    page.can_prime && page.header.granule.is_some() && !page.header.is_last
}

fn mark(page: &Page) -> SeekPoint {
    SeekPoint { offset: page.offset, position: page.header.granule.unwrap_or(0) }
}

/// Whether `page` goes on from `low`, with at least 0.4 times the pages that the distance suggests.
fn follows(first: &Page, low: &Page, page: &Page) -> bool {
    let span = |from: &Page, to: &Page| {
        (
            i128::from(to.header.sequence) - i128::from(from.header.sequence),
            i128::from(to.offset - from.offset),
        )
    };
    let (pages_so_far, bytes_so_far) = span(first, low);
    let (pages, bytes) = span(low, page);
    pages > 0
        && page.header.granule >= low.header.granule
        && pages * bytes_so_far * 5 >= pages_so_far * bytes * 2
}
