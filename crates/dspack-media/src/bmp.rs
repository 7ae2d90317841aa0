//! BMP, whose second header holds the size.

use crate::ImageInfo;
use crate::input::field;

/// The file's header, and the start of the picture's.
pub(crate) const HEADER_LEN: usize = 14 + 12;

/// Text can start so too. [`parse_header`] checks the rest.
pub(crate) fn matches(head: &[u8]) -> bool {
    head.starts_with(b"BM")
}

pub(crate) fn parse_header(header: &[u8]) -> Option<ImageInfo> {
    let short = |at| field(header, at).map(u16::from_le_bytes).map(u32::from);
    let long = |at| field(header, at).map(i32::from_le_bytes);
    match long(14)? {
        12 => ImageInfo::new(short(18)?, short(20)?),
        // A negative height means that the top row comes first.
        40 | 52 | 56 | 64 | 108 | 124 => {
            ImageInfo::new(long(18)?.try_into().ok()?, long(22)?.unsigned_abs())
        }
        _ => None,
    }
}
