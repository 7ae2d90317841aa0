//! What headers say.

use std::ops::Deref;

/// What the headers of a file say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Info {
    /// It is audio.
    Audio(AudioInfo),
    /// It is an image.
    Image(ImageInfo),
    /// It is a container for video. Nothing more is read of it.
    Video,
}

impl Info {
    /// What is known of it, if it is audio.
    pub fn audio(self) -> Option<AudioInfo> {
        if let Self::Audio(audio) = self { Some(audio) } else { None }
    }

    /// What is known of it, if it is an image.
    pub fn image(self) -> Option<ImageInfo> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    /// The name of the logical type that a pack gives it.
    pub fn logical(self) -> &'static str {
        match self {
            Self::Audio(_) => "audio",
            Self::Image(_) => "image",
            Self::Video => "video",
        }
    }

    /// The attributes that a pack stores for it, sorted by name. Audio has `channels`, `frames` (if
    /// known), `sample_rate` and `unseekable` (if so). An image has `height`, `orientation` (unless
    /// it is 1) and `width`.
    pub fn attributes(self) -> impl Deref<Target = [(&'static str, i64)]> {
        let mut all = Attributes::default();
        match self {
            Self::Audio(audio) => {
                all.add("channels", Some(audio.channels));
                all.add("frames", audio.frames);
                all.add("sample_rate", Some(audio.sample_rate));
                all.add("unseekable", audio.is_unseekable.then_some(1));
            }
            Self::Image(image) => {
                all.add("height", Some(image.height));
                all.add("orientation", Some(image.orientation).filter(|&it| it != 1));
                all.add("width", Some(image.width));
            }
            Self::Video => {}
        }
        all
    }
}

#[derive(Default)]
struct Attributes {
    slots: [(&'static str, i64); 4],
    len: usize,
}

impl Attributes {
    fn add(&mut self, name: &'static str, value: Option<impl TryInto<i64>>) {
        let value = value.and_then(|value| value.try_into().ok());
        if let Some((slot, value)) = self.slots.get_mut(self.len).zip(value) {
            *slot = (name, value);
            self.len = self.len.saturating_add(1);
        }
    }
}

impl Deref for Attributes {
    type Target = [(&'static str, i64)];

    fn deref(&self) -> &Self::Target {
        self.slots.get(..self.len).unwrap_or_default()
    }
}

/// What the headers of an audio file say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AudioInfo {
    /// Frames per second, never zero. For Opus this is the rate to decode at: the lowest of 8, 12,
    /// 16, 24 and 48 kHz that is not below the rate the encoder was given, or else 48 kHz.
    pub sample_rate: u32,
    /// Samples per frame, never zero.
    pub channels: u32,
    /// The length in samples per channel.
    ///
    /// `None` for a FLAC written to a pipe, a WAV whose encoding hides it (MP3, say), and a chained
    /// Ogg or an MP3 with a part that is unreadable or differs in rate or channels (the other fields
    /// then describe the first).
    pub frames: Option<u64>,
    /// Whether the positions that an Ogg's pages state would mislead a search, so that a segment is
    /// found only by counting from the start.
    pub is_unseekable: bool,
}

impl AudioInfo {
    /// Refuses the zeros that callers would go on to divide by.
    pub(crate) fn new(sample_rate: u32, channels: u32, frames: Option<u64>) -> Option<Self> {
        let info = Self { sample_rate, channels, frames, is_unseekable: false };
        (sample_rate != 0 && channels != 0).then_some(info)
    }
}

/// What the header of an image says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageInfo {
    /// Of the upright picture, in pixels. Never zero.
    pub width: u32,
    /// Of the upright picture, in pixels. Never zero.
    pub height: u32,
    /// The EXIF orientation, from 1 to 8. With 1 the picture is stored upright, and from 5 on its
    /// stored rows are upright columns.
    pub orientation: u8,
}

impl ImageInfo {
    pub(crate) fn new(width: u32, height: u32) -> Option<Self> {
        (width != 0 && height != 0).then_some(Self { width, height, orientation: 1 })
    }

    /// The same picture with its orientation ignored.
    pub fn as_stored(self) -> Self {
        match self.orientation {
            5.. => Self { width: self.height, height: self.width, orientation: 1 },
            _ => Self { orientation: 1, ..self },
        }
    }

    /// Applies an orientation to a stored size. Values that EXIF does not define change nothing.
    pub(crate) fn oriented(self, orientation: Option<u64>) -> Self {
        match orientation {
            Some(it @ 2..=4) => Self { orientation: it as u8, ..self },
            Some(it @ 5..=8) => {
                Self { width: self.height, height: self.width, orientation: it as u8 }
            }
            _ => self,
        }
    }
}
