//! NIST SPHERE: lines of `NAME TYPE VALUE` in a header of a stated size, then samples.

use crate::AudioInfo;
use crate::input::{Buffer, take_from};

const MAGIC: &[u8] = b"NIST_1A\n";
/// Every line that matters is shorter.
const LINE_LEN: usize = 64;

pub(crate) fn matches(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// The size of the header, which its second line gives in seven columns.
pub(crate) fn header_len(head: &[u8]) -> Option<u64> {
    let [size @ .., b'\n'] = head.strip_prefix(MAGIC)?.first_chunk::<8>()? else { return None };
    let digits = size.trim_ascii();
    digits.iter().all(u8::is_ascii_digit).then(|| str::from_utf8(digits).ok()?.parse().ok())?
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Coding {
    #[default]
    Pcm,
    ALaw,
    MuLaw,
    /// Shorten, mostly.
    Compressed,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Header {
    pub(crate) len: u64,
    pub(crate) coding: Coding,
    pub(crate) sample_len: Option<u8>,
    pub(crate) is_big_endian: bool,
    sample_rate: u32,
    channels: u32,
    stated_frames: Option<u64>,
}

impl Header {
    /// Like libsndfile, this goes by the size of the file rather than by `sample_count`.
    pub(crate) fn info(&self, file_len: u64) -> Option<AudioInfo> {
        let samples = file_len.checked_sub(self.len)?;
        let frames = match self.coding {
            Coding::Compressed => self.stated_frames,
            Coding::ALaw | Coding::MuLaw => samples.checked_div(self.channels.into()),
            Coding::Pcm => self
                .sample_len
                .and_then(|len| samples.checked_div(len.into())?.checked_div(self.channels.into())),
        };
        AudioInfo::new(self.sample_rate, self.channels, frames)
    }

    fn read_line(&mut self, line: &[u8]) -> Option<()> {
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        let name = words.next()?;
        let value = words.nth(1)?;
        match (name, value) {
            ("channel_count", _) => self.channels = value.parse().ok()?,
            ("sample_count", _) => self.stated_frames = value.parse().ok(),
            ("sample_n_bytes", _) => self.sample_len = value.parse().ok(),
            // Some corpora write it as a real number.
            ("sample_rate", _) => self.sample_rate = value.split('.').next()?.parse().ok()?,
            ("sample_byte_format", _) if value.starts_with("shortpack") => {
                self.coding = Coding::Compressed;
            }
            ("sample_byte_format", _) => self.is_big_endian = value.ends_with('0'),
            ("sample_coding", "pcm") => {}
            ("sample_coding", "alaw") => self.coding = Coding::ALaw,
            ("sample_coding", "ulaw" | "mu-law") => self.coding = Coding::MuLaw,
            ("sample_coding", _) => self.coding = Coding::Compressed,
            _ => {}
        }
        Some(())
    }
}

#[derive(Default)]
pub(crate) struct Parser {
    preamble: Buffer<16>,
    line: Buffer<LINE_LEN>,
    fields: Header,
    is_complete: bool,
    file_len: u64,
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        self.file_len = self.file_len.saturating_add(input.len() as u64);
        self.preamble.fill(&mut input);
        self.fields.len = header_len(self.preamble.bytes()).unwrap_or(0);
        let position = self.file_len.saturating_sub(input.len() as u64);
        let mut left = self.fields.len.saturating_sub(position);
        let text = take_from(&mut input, &mut left);
        for mut piece in text.split_inclusive(|&byte| byte == b'\n') {
            if self.is_complete {
                return;
            }
            let ends_line = piece.ends_with(b"\n");
            self.line.fill(&mut piece);
            self.is_complete = self.line.bytes().starts_with(b"end_head");
            if ends_line {
                self.fields.read_line(self.line.bytes());
                self.line.clear();
            }
        }
    }

    pub(crate) fn header(&self) -> Option<Header> {
        self.is_complete.then_some(self.fields)
    }

    pub(crate) fn finish(&self) -> Option<AudioInfo> {
        self.header()?.info(self.file_len)
    }
}
