//! Telling media from other files by their first bytes.

use crate::{Info, bmp, flac, gif, id3, jpeg, ogg, png, pnm, probe, sphere, tiff, unmarked, wav};

const HEAD_LEN: usize = 64;

/// Whether a file that starts with these bytes is audio or an image, by magic number.
///
/// Give a few kilobytes, or all of a shorter file. What [`Probe`](crate::Probe) has attributes for
/// matches. Text that happens to begin like one of those formats does not.
///
/// ```
/// assert!(dspack_media::is_media(b"GIF89a\x10\x00\x10\x00\x80\x00\x00"));
/// assert!(!dspack_media::is_media(b"GIF89a is an image format."));
/// ```
pub fn is_media(head: &[u8]) -> bool {
    has_magic(head.get(..HEAD_LEN).unwrap_or(head)) || matches!(probe(head), Some(Info::Audio(_)))
}

/// Whether a file that starts with these bytes is a container for video, by magic number.
pub fn is_video(head: &[u8]) -> bool {
    unmarked::is_video(head.get(..unmarked::HEAD_LEN).unwrap_or(head))
}

fn has_magic(head: &[u8]) -> bool {
    ogg::matches(head)
        || flac::matches(head)
        || id3::len_after_header(head).is_some()
        || sphere::header_len(head).is_some()
        || jpeg::matches(head)
        || png::matches(head)
        || tiff::matches(head)
        || (bmp::matches(head) && bmp::parse_header(head).is_some())
        || is_pnm(head)
        // Text can spell these four, but not the small numbers that follow them in a real file.
        || ((is_wav(head) || is_mp3_frame(head) || is_webp(head) || gif::matches(head))
            && head.iter().copied().any(never_in_text))
}

/// Control characters other than white space and escape.
fn never_in_text(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, b'\t'..=b'\r' | 0x1b)
}

fn is_wav(head: &[u8]) -> bool {
    wav::matches(head) && head.get(8..12) == Some(b"WAVE")
}

/// Layer I is left out: it is all but unused, and a UTF-16 byte order mark reads as its header.
fn is_mp3_frame(head: &[u8]) -> bool {
    let &[0xff, kind @ 0xe0..=0xff, rates, _, ..] = head else { return false };
    let version = kind >> 3 & 3;
    let layer = kind >> 1 & 3;
    let bit_rate = rates >> 4;
    let sample_rate = rates >> 2 & 3;
    version != 1 && matches!(layer, 1 | 2) && matches!(bit_rate, 1..=14) && sample_rate != 3
}

fn is_webp(head: &[u8]) -> bool {
    head.starts_with(b"RIFF") && head.get(8..15) == Some(b"WEBPVP8")
}

/// A table of numbers can start like the plain kinds, but not with the magic on a line of its own.
fn is_pnm(head: &[u8]) -> bool {
    let starts_header = matches!(head.get(3), Some(b'#' | b'\n' | b'0'..=b'9'));
    pnm::matches(head) && starts_header && matches!(head, [_, b'4'..=b'6', ..] | [_, _, b'\n', ..])
}
