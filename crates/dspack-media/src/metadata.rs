//! Finds a picture's orientation where Pillow does: in its EXIF or, failing that, in its XMP.

use crate::input::take_from;
use crate::{ImageInfo, tiff};

const XMP_NAME: &[u8] = b"tiff:Orientation";

/// What a segment or a chunk holds.
#[derive(Clone, Copy, Default)]
pub(crate) enum Section {
    Exif,
    Xmp,
    #[default]
    Other,
}

#[derive(Default)]
pub(crate) struct Metadata {
    section: Section,
    /// The bytes of the section that are still to come.
    left: u64,
    exif: tiff::Parser,
    xmp: Xmp,
}

impl Metadata {
    pub(crate) fn begin(&mut self, section: Section, len: u64) {
        self.section = section;
        self.left = len;
    }

    /// Takes what `input` has of the current section.
    pub(crate) fn take(&mut self, input: &mut &[u8]) {
        let bytes = take_from(input, &mut self.left);
        match self.section {
            Section::Exif => self.exif.feed(bytes),
            Section::Xmp => self.xmp.feed(bytes),
            Section::Other => {}
        }
    }

    pub(crate) fn orient(&self, stored: ImageInfo) -> ImageInfo {
        let in_xmp = if let Xmp::Found(value) = self.xmp { Some(value.into()) } else { None };
        stored.oriented(self.exif.orientation.or(in_xmp))
    }
}

/// A search for `tiff:Orientation="6` or `tiff:Orientation>6`.
#[derive(Clone, Copy, Default)]
enum Xmp {
    #[default]
    Outside,
    /// So many bytes of the name have matched.
    Name(usize),
    Quote,
    Digit,
    Found(u8),
}

impl Xmp {
    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            *self = match (*self, byte) {
                (Self::Found(_), _) => return,
                (Self::Name(len), _) if XMP_NAME.get(len) == Some(&byte) => {
                    Self::Name(len.saturating_add(1))
                }
                (Self::Name(len), b'=') if len == XMP_NAME.len() => Self::Quote,
                (Self::Name(len), b'>') if len == XMP_NAME.len() => Self::Digit,
                (Self::Quote, b'"') => Self::Digit,
                (Self::Digit, b'0'..=b'9') => Self::Found(byte & 15),
                (_, b't') => Self::Name(1),
                _ => Self::Outside,
            };
        }
    }
}
