//! Files that no magic of audio or images starts: video, and MP3 after padding or a cut.

use crate::input::Buffer;
use crate::{Info, mp3};

/// Four packets of an MPEG transport stream start within this.
pub(crate) const HEAD_LEN: usize = 4 + 3 * 192 + 1;
/// The brands of ISO media files that hold video, or how they start. Others are audio or pictures.
const VIDEO_BRANDS: [&[u8]; 13] = [
    b"3g", b"avc1", b"dash", b"F4V", b"f4v", b"FACE", b"iso", b"M4V", b"mmp4", b"mp4", b"MSNV",
    b"qt  ", b"XAVC",
];

pub(crate) struct Parser {
    head: Buffer<HEAD_LEN>,
    mp3: mp3::Parser,
}

impl Default for Parser {
    fn default() -> Self {
        Self { head: Buffer::default(), mp3: mp3::Parser::new(mp3::Lead::Unknown) }
    }
}

impl Parser {
    pub(crate) fn feed(&mut self, input: &[u8]) {
        self.head.fill(&mut { input });
        self.mp3.feed(input, |_| {});
    }

    pub(crate) fn finish(&self) -> Option<Info> {
        match self.head.bytes() {
            head if is_video(head) => Some(Info::Video),
            head if may_be_mp3(head) => self.mp3.finish().map(Info::Audio),
            _ => None,
        }
    }
}

/// Frames of MP3 in a ZIP, a tar or another container do not make that an MP3.
pub(crate) fn may_be_mp3(head: &[u8]) -> bool {
    !(head.starts_with(b"PK\x03\x04")
        || head.get(257..262) == Some(b"ustar")
        || head.get(4..8) == Some(b"ftyp")
        || is_video(head))
}

pub(crate) fn is_video(head: &[u8]) -> bool {
    let has_packets = |first: usize, len: usize| {
        let starts = head.iter().skip(first).step_by(len).take(4);
        // A text of the letter G has the sync byte too.
        starts.filter(|&&byte| byte == b'G').count() == 4 && head.contains(&0xff)
    };
    match head {
        [0, _, _, _, b'f', b't', b'y', b'p', brand @ ..] => {
            VIDEO_BRANDS.iter().any(|it| brand.starts_with(it))
        }
        // QuickTime from before `ftyp`.
        [0, _, _, _, b'm', b'o', b'o', b'v', ..] | [0, 0, 0, 8, b'w', b'i', b'd', b'e', ..] => true,
        [b'R', b'I', b'F', b'F', _, _, _, _, kind @ ..] => kind.starts_with(b"AVI LIST"),
        // Matroska and WebM, ASF, and an MPEG program or video stream.
        [0x1a, 0x45, 0xdf, 0xa3, ..] | [0x30, 0x26, 0xb2, 0x75, 0x8e, 0x66, 0xcf, 0x11, ..] => true,
        [0, 0, 1, 0xba | 0xb3, 0x10..=0xff, ..] => true,
        [b'F', b'L', b'V', 1, flags, 0, ..] => flags & 1 != 0,
        _ => head.starts_with(b"YUV4MPEG2 W") || has_packets(0, 188) || has_packets(4, 192),
    }
}
