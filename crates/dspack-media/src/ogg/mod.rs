//! Ogg: a file is pages, each belonging to one stream.
//!
//! Streams that begin together are multiplexed and form a link, and links that follow each other
//! form a chain. The first audio stream of every link is measured. This file cuts the input into
//! pages, `chain` sorts them into links, `stream` measures one stream, and the other modules know
//! one codec each.

mod chain;
pub(crate) mod flac;
mod opus;
pub(crate) mod stream;
mod vorbis;

use crate::AudioInfo;
use crate::input::{Buffer, field, take_from};
use chain::Chain;

pub(crate) const HEADER_LEN: usize = 27;
/// A segment of this length leaves its packet open; a shorter one ends it.
pub(crate) const FULL_SEGMENT: u8 = 255;

/// Whether `head` starts a page: the magic, version zero and no unknown flags.
pub(crate) fn matches(head: &[u8]) -> bool {
    matches!(head, [b'O', b'g', b'g', b'S', 0, 0..=7, ..])
}

/// The header of a page.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub(crate) continues_packet: bool,
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
    /// The stream's position in samples after the last packet that ends here, if any does.
    pub(crate) granule: Option<u64>,
    pub(crate) serial: u32,
    pub(crate) sequence: u32,
    pub(crate) segments: u8,
}

impl Page {
    pub(crate) fn parse(header: &[u8]) -> Option<Self> {
        if !matches(header) {
            return None;
        }
        let flags = header.get(5)?;
        Some(Self {
            continues_packet: flags & 1 != 0,
            is_first: flags & 2 != 0,
            is_last: flags & 4 != 0,
            granule: i64::from_le_bytes(field(header, 6)?).try_into().ok(),
            serial: u32::from_le_bytes(field(header, 14)?),
            sequence: u32::from_le_bytes(field(header, 18)?),
            segments: *header.get(26)?,
        })
    }
}

#[derive(Default)]
pub(crate) struct Parser {
    state: State,
    header: Buffer<HEADER_LEN>,
    /// The lengths of the current page's segments.
    lacing: Buffer<255>,
    chain: Chain,
}

#[derive(Default)]
enum State {
    #[default]
    Header,
    Lacing(Page),
    /// Passing over the body of another stream's page.
    Skip {
        page: Page,
        left: u64,
    },
    /// Handing a body to the chain, one packet at a time, or the part of it on this page.
    Read {
        page: Page,
        next_segment: usize,
        left: u64,
        ends_packet: bool,
    },
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        while let Some(next) = self.step(&mut input) {
            self.state = next;
        }
    }

    /// Completes the current state and returns the next, or `None` if the input runs out first.
    fn step(&mut self, input: &mut &[u8]) -> Option<State> {
        match self.state {
            State::Header => self.find_page(input).map(State::Lacing),
            State::Lacing(page) => {
                if !self.lacing.fill_to(page.segments.into(), input) {
                    return None;
                }
                Some(if self.chain.begin_page(page) {
                    self.next_packet(page, 0)
                } else {
                    State::Skip { page, left: total_len(self.lacing.bytes()) }
                })
            }
            State::Skip { page, ref mut left } => {
                take_from(input, left);
                (*left == 0).then(|| self.end_page(page))
            }
            State::Read { page, next_segment, ref mut left, ends_packet } => {
                let bytes = take_from(input, left);
                let complete = *left == 0;
                self.chain.packet_bytes(bytes, complete && ends_packet);
                complete.then(|| self.next_packet(page, next_segment))
            }
        }
    }

    /// Reads the next page header, passing over anything else, such as a tag between two links.
    fn find_page(&mut self, input: &mut &[u8]) -> Option<Page> {
        let to_magic = |bytes: &[u8]| bytes.iter().position(|&byte| byte == b'O');
        loop {
            if self.header.bytes().is_empty() {
                *input = input.get(to_magic(input)?..)?;
            }
            if !self.header.fill(input) {
                return None;
            }
            if let Some(page) = Page::parse(self.header.bytes()) {
                self.header.clear();
                return Some(page);
            }
            // A page may start within the bytes just refused.
            let rest = self.header.bytes().get(1..)?;
            self.header.keep_last(to_magic(rest).map_or(0, |at| rest.len().saturating_sub(at)));
        }
    }

    fn next_packet(&mut self, page: Page, first_segment: usize) -> State {
        let rest = self.lacing.bytes().get(first_segment..).unwrap_or_default();
        match rest.split_inclusive(|&len| len != FULL_SEGMENT).next() {
            Some(segments) => State::Read {
                page,
                next_segment: first_segment.saturating_add(segments.len()),
                left: total_len(segments),
                ends_packet: segments.last() != Some(&FULL_SEGMENT),
            },
            None => self.end_page(page),
        }
    }

    fn end_page(&mut self, page: Page) -> State {
        self.chain.end_page(page);
        self.lacing.clear();
        State::Header
    }

    pub(crate) fn finish(&self) -> Option<AudioInfo> {
        self.chain.total()
    }

    /// Whether the current link has a stream of a known codec.
    #[cfg(feature = "decode")]
    pub(crate) fn has_audio(&self) -> bool {
        self.chain.stream.as_ref().is_some_and(stream::Stream::is_audio)
    }

    /// How the current link's audio begins, once its headers have gone by.
    #[cfg(feature = "decode")]
    pub(crate) fn opening(&self) -> Option<stream::StreamStart> {
        self.chain.stream.as_ref()?.opening()
    }
}

pub(crate) fn total_len(segments: &[u8]) -> u64 {
    segments.iter().copied().map(u64::from).sum()
}
