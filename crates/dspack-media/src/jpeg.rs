//! JPEG: segments up to the first scan. A thumbnail lies inside a segment, and is passed over.

use crate::ImageInfo;
use crate::input::{Buffer, field, take};
use crate::metadata::{Metadata, Section};
use crate::tiff::EXIF_PREFIX;

/// A frame header's length, precision, height, width and count of components.
const FRAME_HEADER_LEN: usize = 8;

pub(crate) fn matches(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xd8, 0xff, 0xc0..=0xff, ..])
}

#[derive(Default)]
pub(crate) struct Parser {
    state: State,
    buffer: Buffer<FRAME_HEADER_LEN>,
    metadata: Metadata,
    frame: Option<ImageInfo>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    BetweenSegments,
    Marker,
    Length {
        is_app1: bool,
    },
    /// The start of an APP1 segment, which says what it holds. So many bytes follow.
    App1(u64),
    FrameHeader,
    Done,
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        while let Some(next) = self.step(&mut input) {
            self.state = next;
            self.buffer.clear();
        }
    }

    /// Completes the current state and returns the next, or `None` if the input runs out first.
    fn step(&mut self, input: &mut &[u8]) -> Option<State> {
        match self.state {
            State::BetweenSegments => {
                self.metadata.take(input);
                // Like libjpeg, this puts up with stray bytes.
                *input = input.splitn(2, |&byte| byte == 0xff).nth(1)?;
                Some(State::Marker)
            }
            State::Marker => Some(match take(input, 1).first()? {
                0xff => State::Marker,
                0x00 | 0x01 | 0xd0..=0xd8 => State::BetweenSegments,
                0xe1 => State::Length { is_app1: true },
                0xc4 | 0xcc | 0xdb..=0xfe => State::Length { is_app1: false },
                0xc0..=0xc7 | 0xc9..=0xcf if self.frame.is_none() => State::FrameHeader,
                // A scan, the end, a second frame or a reserved marker.
                _ => State::Done,
            }),
            State::Length { is_app1 } => {
                self.buffer.fill_to(2, input);
                let len = u16::from_be_bytes(field(self.buffer.bytes(), 0)?).saturating_sub(2);
                Some(match u64::from(len).checked_sub(EXIF_PREFIX.len() as u64) {
                    Some(rest) if is_app1 => State::App1(rest),
                    _ => self.enter(Section::Other, len.into()),
                })
            }
            State::App1(rest) => {
                self.buffer.fill_to(EXIF_PREFIX.len(), input).then_some(())?;
                let section = match self.buffer.bytes() {
                    EXIF_PREFIX => Section::Exif,
                    b"http:/" => Section::Xmp,
                    _ => Section::Other,
                };
                Some(self.enter(section, rest))
            }
            State::FrameHeader => {
                self.buffer.fill(input).then_some(())?;
                self.frame = parse_frame(self.buffer.bytes());
                let len = u16::from_be_bytes(field(self.buffer.bytes(), 0)?);
                let rest = u64::from(len).saturating_sub(FRAME_HEADER_LEN as u64);
                Some(self.frame.map_or(State::Done, |_| self.enter(Section::Other, rest)))
            }
            State::Done => None,
        }
    }

    fn enter(&mut self, section: Section, len: u64) -> State {
        self.metadata.begin(section, len);
        State::BetweenSegments
    }

    pub(crate) fn finish(&self) -> Option<ImageInfo> {
        Some(self.metadata.orient(self.frame?))
    }
}

fn parse_frame(header: &[u8]) -> Option<ImageInfo> {
    let &[0, len, 2..=16, h0, h1, w0, w1, components @ 1..=4] = header else { return None };
    if Some(len) != components.checked_mul(3)?.checked_add(8) {
        return None;
    }
    ImageInfo::new(u16::from_be_bytes([w0, w1]).into(), u16::from_be_bytes([h0, h1]).into())
}
