//! Finding out which container a file is, and handing its bytes to that parser.

use crate::input::{Buffer, take_from};
use crate::mp3::Lead;
use crate::{
    Info, bmp, flac, gif, id3, jpeg, mp3, ogg, png, pnm, sphere, tiff, unmarked, wav, webp,
};

/// Enough to recognise every container, and no more than the shortest ID3 tag.
pub(crate) const MAGIC_LEN: usize = id3::HEADER_LEN;

/// Reads the attributes of one audio file or image as its bytes go by, in constant memory.
///
/// ```
/// let header = b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\
///     \x01\0\x01\0\x40\x1f\0\0\x80\x3e\0\0\x02\0\x10\0data\xff\xff\xff\xff";
/// let mut probe = dspack_media::Probe::new();
/// probe.feed(header);
/// probe.feed(&[0; 800]);
/// let info = probe.finish().unwrap();
/// assert_eq!(*info.attributes(), [("channels", 1), ("frames", 400), ("sample_rate", 8000)]);
/// ```
#[derive(Default)]
pub struct Probe {
    magic: Buffer<MAGIC_LEN>,
    /// Bytes of an ID3 tag that are still to come.
    tag_left: u64,
    follows_id3: bool,
    parser: Parser,
}

impl Probe {
    /// A probe at the start of a file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next bytes of the file. Where they are cut makes no difference to the result.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while matches!(self.parser, Parser::Undecided) {
            take_from(&mut bytes, &mut self.tag_left);
            if !self.magic.fill(&mut bytes) {
                return;
            }
            let magic = self.magic.bytes();
            if let Some(len) = id3::len_after_header(magic) {
                self.tag_left = len;
                self.follows_id3 = true;
            } else {
                self.parser = Parser::new(magic, self.follows_id3);
                self.parser.feed(magic);
            }
            self.magic.clear();
        }
        self.parser.feed(bytes);
    }

    /// The attributes, or `None` if the file is of another format or its header cannot be read.
    ///
    /// Feed the whole file first: the length of most audio depends on where it ends.
    pub fn finish(mut self) -> Option<Info> {
        // A tiny PBM ends before the magic is full.
        if matches!(self.parser, Parser::Undecided) && pnm::matches(self.magic.bytes()) {
            self.parser = Parser::Pnm(pnm::Parser::default());
            self.parser.feed(self.magic.bytes());
        }
        match &self.parser {
            Parser::Undecided => None,
            Parser::Other(parser) => parser.finish(),
            Parser::Flac(parser) => parser.finish().map(Info::Audio),
            Parser::Mp3(parser) => parser.finish().map(Info::Audio),
            Parser::Ogg(parser) => parser.finish().map(Info::Audio),
            Parser::Sphere(parser) => parser.finish().map(Info::Audio),
            Parser::Wav(parser) => parser.finish().map(Info::Audio),
            Parser::Jpeg(parser) => parser.finish().map(Info::Image),
            Parser::Png(parser) => parser.finish().map(Info::Image),
            Parser::Webp(parser) => parser.finish().map(Info::Image),
            Parser::Bmp(header) => bmp::parse_header(header.bytes()).map(Info::Image),
            Parser::Gif(parser) => parser.finish().map(Info::Image),
            Parser::Pnm(parser) => parser.finish().map(Info::Image),
            Parser::Tiff(parser) => parser.finish().map(Info::Image),
        }
    }
}

/// The attributes of a whole file in memory: [`Probe`] in one call.
pub fn probe(bytes: &[u8]) -> Option<Info> {
    let mut probe = Probe::new();
    probe.feed(bytes);
    probe.finish()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Container {
    Flac,
    Mp3,
    Ogg,
    Sphere,
    Wav,
    Image(ImageFormat),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ImageFormat {
    Bmp,
    Gif,
    Jpeg,
    Png,
    Pnm,
    Tiff,
    Webp,
}

impl Container {
    /// `magic` comes after any ID3 tags, which only audio has.
    pub(crate) fn detect(magic: &[u8], follows_id3: bool) -> Option<Self> {
        Some(match magic {
            _ if flac::matches(magic) => Self::Flac,
            _ if ogg::matches(magic) => Self::Ogg,
            _ if wav::matches(magic) => Self::Wav,
            _ if follows_id3 || mp3::Header::parse(magic).is_some() => Self::Mp3,
            _ if jpeg::matches(magic) => Self::Image(ImageFormat::Jpeg),
            _ if png::matches(magic) => Self::Image(ImageFormat::Png),
            _ if webp::matches(magic) => Self::Image(ImageFormat::Webp),
            _ if bmp::matches(magic) => Self::Image(ImageFormat::Bmp),
            _ if gif::matches(magic) => Self::Image(ImageFormat::Gif),
            _ if pnm::matches(magic) => Self::Image(ImageFormat::Pnm),
            _ if tiff::matches(magic) => Self::Image(ImageFormat::Tiff),
            _ if sphere::matches(magic) => Self::Sphere,
            _ => return None,
        })
    }
}

#[derive(Default)]
#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for every Ogg")]
enum Parser {
    #[default]
    Undecided,
    Other(unmarked::Parser),
    Flac(flac::Parser),
    Mp3(mp3::Parser),
    Ogg(ogg::Parser),
    Sphere(sphere::Parser),
    Wav(wav::Parser),
    Jpeg(jpeg::Parser),
    Png(png::Parser),
    Webp(webp::Parser),
    Bmp(Buffer<{ bmp::HEADER_LEN }>),
    Gif(gif::Parser),
    Pnm(pnm::Parser),
    Tiff(tiff::Parser),
}

impl Parser {
    fn new(magic: &[u8], follows_id3: bool) -> Self {
        match Container::detect(magic, follows_id3) {
            None => Self::Other(unmarked::Parser::default()),
            Some(Container::Flac) => Self::Flac(flac::Parser::default()),
            Some(Container::Mp3) => Self::Mp3(mp3::Parser::new(Lead::after(follows_id3))),
            Some(Container::Ogg) => Self::Ogg(ogg::Parser::default()),
            Some(Container::Sphere) => Self::Sphere(sphere::Parser::default()),
            Some(Container::Wav) => Self::Wav(wav::Parser::default()),
            Some(Container::Image(format)) => match format {
                ImageFormat::Bmp => Self::Bmp(Buffer::default()),
                ImageFormat::Gif => Self::Gif(gif::Parser::default()),
                ImageFormat::Jpeg => Self::Jpeg(jpeg::Parser::default()),
                ImageFormat::Png => Self::Png(png::Parser::default()),
                ImageFormat::Pnm => Self::Pnm(pnm::Parser::default()),
                ImageFormat::Tiff => Self::Tiff(tiff::Parser::default()),
                ImageFormat::Webp => Self::Webp(webp::Parser::default()),
            },
        }
    }

    fn feed(&mut self, bytes: &[u8]) {
        match self {
            Self::Undecided => {}
            Self::Other(parser) => parser.feed(bytes),
            Self::Flac(parser) => parser.feed(bytes),
            Self::Mp3(parser) => parser.feed(bytes, |_| {}),
            Self::Ogg(parser) => parser.feed(bytes),
            Self::Sphere(parser) => parser.feed(bytes),
            Self::Wav(parser) => parser.feed(bytes),
            Self::Jpeg(parser) => parser.feed(bytes),
            Self::Png(parser) => parser.feed(bytes),
            Self::Webp(parser) => parser.feed(bytes),
            Self::Bmp(header) => _ = header.fill(&mut { bytes }),
            Self::Gif(parser) => parser.feed(bytes),
            Self::Pnm(parser) => parser.feed(bytes),
            Self::Tiff(parser) => parser.feed(bytes),
        }
    }
}
