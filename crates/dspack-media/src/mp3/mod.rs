//! MP3: a bare sequence of frames, which have to be counted.
//!
//! Other data often looks like a frame's header, so frames count only in a run of three that agree, each
//! beginning where the last one ends, or after a Xing tag.

mod header;

use std::ops::Range;

use crate::input::{Buffer, take, take_from};
use crate::{AudioInfo, id3};
pub(crate) use header::{Format, Header, Tag, audible};

const RUN: usize = 3;
/// How much may lie before the first frame, after an ID3 tag or as zeros.
const MAX_LEADING_JUNK: u64 = 1 << 16;
/// How far any other file is searched. It is more than the rest of a frame that a cut leaves.
const MAX_UNKNOWN_JUNK: u64 = 1 << 11;
/// Enough to recognise an ID3 tag as well, and less than any frame.
const HEAD_LEN: usize = id3::HEADER_LEN;

/// What may come before the first frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lead {
    Nothing,
    /// Something vouches for the file, such as an ID3 tag, so it is searched far.
    Junk,
    /// Every file of an unknown kind is tried, so only padding with zeros may be long.
    Unknown,
}

impl Lead {
    pub(crate) fn after(follows_id3: bool) -> Self {
        if follows_id3 { Self::Junk } else { Self::Nothing }
    }
}

/// What is known of a file once it has a run.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    pub(crate) format: Format,
    pub(crate) tag: Option<Tag>,
    /// Whole frames of audio.
    pub(crate) frames: u64,
    pub(crate) changes_format: bool,
}

impl Stream {
    pub(crate) fn audible(&self) -> Range<u64> {
        audible(self.format, self.frames, self.tag)
    }
}

#[derive(Default)]
pub(crate) struct Parser {
    /// The start of the current frame, or of what may be one.
    head: Buffer<{ Tag::LEN }>,
    /// The current frame and where it starts, or `None` between frames.
    frame: Option<(Header, u64)>,
    /// What is left of the current frame, or of an ID3 tag.
    left: u64,
    position: u64,
    /// Until a run is found, the last place where a frame may start.
    deadline: u64,
    /// Whether all so far is zeros that put off the deadline.
    is_in_padding: bool,
    has_given_up: bool,
    run: Run,
    pub(crate) stream: Option<Stream>,
}

#[derive(Default)]
struct Run {
    format: Option<Format>,
    /// Where its frames start, until it has enough to count.
    starts: [u64; RUN],
    len: usize,
}

impl Parser {
    pub(crate) fn new(lead: Lead) -> Self {
        let deadline = match lead {
            Lead::Nothing => 0,
            Lead::Junk => MAX_LEADING_JUNK,
            Lead::Unknown => MAX_UNKNOWN_JUNK,
        };
        Self { deadline, is_in_padding: lead == Lead::Unknown, ..Self::default() }
    }

    /// Whether no frame can come any more.
    #[cfg(feature = "decode")]
    pub(crate) fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// Tells `found` where each frame of audio starts, in order.
    pub(crate) fn feed(&mut self, mut input: &[u8], mut found: impl FnMut(u64)) {
        if self.is_in_padding {
            let room = MAX_LEADING_JUNK.saturating_sub(self.position) as usize;
            let zeros = input.iter().take(room).take_while(|&&byte| byte == 0).count();
            self.deadline = self.deadline.saturating_add(zeros as u64);
            self.is_in_padding = zeros == input.len();
        }
        self.position = self.position.saturating_add(input.len() as u64);
        while !self.has_given_up {
            let mut passed = take_from(&mut input, &mut self.left);
            if self.frame.is_some() && self.stream.is_none() {
                self.head.fill(&mut passed);
            }
            if self.left > 0 {
                return;
            }
            if let Some((header, start)) = self.frame.take() {
                self.end_frame(header.format, start, &mut found);
                self.head.clear();
            }
            if !self.begin_frame(&mut input) {
                return;
            }
        }
    }

    /// Reads what comes between frames. `false` if the input runs out first, or is not MP3.
    fn begin_frame(&mut self, input: &mut &[u8]) -> bool {
        if self.run.format.is_none() && self.head.bytes().is_empty() {
            take(input, memchr::memchr2(0xff, b'I', input).unwrap_or(input.len()));
        }
        if !self.head.fill_to(HEAD_LEN, input) {
            return false;
        }
        let head = self.head.bytes();
        let start = self.position.saturating_sub(input.len().saturating_add(HEAD_LEN) as u64);
        let is_open = self.stream.is_some() || start <= self.deadline;
        // An array of one repeated number must not pass for frames.
        let header = Header::parse(head).filter(|_| head.get(..4) != head.get(4..8));
        if header.map(|header| header.format) != self.run.format {
            self.run = Run::default();
        }
        if !is_open && self.run.format.is_none() {
            self.has_given_up = true;
        } else if let Some(header) = header {
            self.frame = Some((header, start));
            self.left = header.frame_len().saturating_sub(HEAD_LEN) as u64;
        } else if let Some(len) = id3::len_after_header(head) {
            self.left = len;
            self.head.clear();
        } else {
            let rest = head.iter().skip(1).skip_while(|&&byte| byte != 0xff && byte != b'I');
            self.head.keep_last(rest.count());
        }
        true
    }

    fn end_frame(&mut self, format: Format, start: u64, found: &mut impl FnMut(u64)) {
        self.run.format = Some(format);
        let fresh = Stream { format, tag: None, frames: 0, changes_format: false };
        if self.stream.is_none()
            && self.run.len == 0
            && let Some(tag) = Tag::parse(self.head.bytes(), format)
        {
            self.stream = Some(Stream { tag: Some(tag), ..fresh });
            self.run.len = RUN;
            return;
        }
        let starts = match self.run.starts.get_mut(self.run.len) {
            None => &[start][..],
            Some(slot) => {
                *slot = start;
                self.run.len = self.run.len.saturating_add(1);
                if self.run.len < RUN {
                    return;
                }
                &self.run.starts
            }
        };
        let stream = self.stream.get_or_insert(fresh);
        stream.changes_format |= stream.format != format;
        stream.frames = stream.frames.saturating_add(starts.len() as u64);
        starts.iter().copied().for_each(found);
    }

    pub(crate) fn finish(&self) -> Option<AudioInfo> {
        let stream = self.stream?;
        let Range { start, end } = stream.audible();
        let frames = end.checked_sub(start).filter(|_| !stream.changes_format);
        AudioInfo::new(stream.format.sample_rate, stream.format.channels, frames)
    }
}
