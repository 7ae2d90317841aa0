//! Recognising and undoing the compression of a whole file.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bzip2::bufread::BzDecoder;
use dspack_common::Error;
use flate2::bufread::GzDecoder;

use super::{COPY_AGAIN, Limits};

pub(crate) type Reader<'a> = Box<dyn Read + Send + 'a>;

pub(crate) const COMPRESSED_EXTENSIONS: [&str; 6] =
    [".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz"];

pub(crate) const MAGIC_BYTES: u64 = 10;
const BUFFER_BYTES: usize = 64 << 10;
/// What `zstd --long=31` needs. Memory is taken only as far as a file's own window asks.
const ZSTD_MAX_WINDOW_LOG: u32 = if usize::BITS >= 64 { 31 } else { 30 };

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

fn codec_of(head: &[u8]) -> Option<Codec> {
    match head {
        [0x1f, 0x8b, ..] => Some(Codec::Gzip),
        // The second is a skippable frame, with which `pzstd` begins.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
        // Text can begin with "BZh9", so the mark of a block or of the end is checked too.
        [b'B', b'Z', b'h', b'1'..=b'9', mark @ ..] => (mark.starts_with(b"1AY&SY")
            || mark.starts_with(b"\x17rE8P\x90"))
        .then_some(Codec::Bzip2),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
        _ => None,
    }
}

/// Whether [`decompress`] would change a file that starts with these [`MAGIC_BYTES`].
pub(crate) fn is_compressed(head: &[u8]) -> bool {
    codec_of(head).is_some()
}

/// Goes by content alone. Concatenated streams are read to the end of the last.
pub(crate) fn decompress(mut raw: Reader<'_>, limits: Limits) -> io::Result<Reader<'_>> {
    let mut head = Vec::new();
    raw.by_ref().take(MAGIC_BYTES).read_to_end(&mut head)?;
    let codec = codec_of(&head);
    let whole = Box::new(Cursor::new(head).chain(raw));
    let Some(codec) = codec else { return Ok(whole) };
    let taken = Arc::<AtomicU64>::default();
    let input = BufReader::with_capacity(BUFFER_BYTES, Counted(whole, taken.clone()));
    let (codec, decoder): (_, Reader) = match codec {
        Codec::Gzip => {
            ("gzip", Box::new(Streams::new(input, GzDecoder::new, GzDecoder::into_inner)))
        }
        Codec::Bzip2 => {
            ("bzip2", Box::new(Streams::new(input, BzDecoder::new, BzDecoder::into_inner)))
        }
        Codec::Xz => ("xz", Box::new(lzma_rust2::XzReader::new(input, true))),
        Codec::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(ZSTD_MAX_WINDOW_LOG)?;
            ("zstd", Box::new(decoder))
        }
    };
    Ok(Box::new(Decompressed { codec, decoder, limits, taken, given: 0 }))
}

/// Adds up the bytes that are read through it.
pub(crate) struct Counted<'a>(pub Reader<'a>, pub Arc<AtomicU64>);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}

/// One stream after the other, passing over zeros, with which bsdtar pads what it writes to a pipe.
struct Streams<R, D> {
    current: Option<D>,
    start: fn(R) -> D,
    end: fn(D) -> R,
}

impl<R, D> Streams<R, D> {
    fn new(input: R, start: fn(R) -> D, end: fn(D) -> R) -> Self {
        Self { current: Some(start(input)), start, end }
    }
}

impl<R: BufRead, D: Read> Read for Streams<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.current {
            let len = decoder.read(buffer)?;
            let Some(ended) = self.current.take_if(|_| len == 0 && !buffer.is_empty()) else {
                return Ok(len);
            };
            let mut input = (self.end)(ended);
            while let zeros @ 1.. = input.fill_buf()?.iter().take_while(|&&byte| byte == 0).count()
            {
                input.consume(zeros);
            }
            self.current = (!input.fill_buf()?.is_empty()).then(|| (self.start)(input));
        }
        Ok(0)
    }
}

struct Decompressed<'a> {
    codec: &'static str,
    decoder: Reader<'a>,
    limits: Limits,
    /// The bytes before and after the decoder, so far. A pipe has no size to go by.
    taken: Arc<AtomicU64>,
    given: u64,
}

impl Read for Decompressed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.decoder.read(buffer).map_err(|error| codec_error(self.codec, error))?;
        self.given += len as u64;
        self.limits.check_expansion(self.taken.load(Relaxed), self.given)?;
        Ok(len)
    }
}

/// Puts a decoder's complaint into context. Errors of the file beneath it pass unchanged.
pub(crate) fn codec_error(codec: &str, error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() || error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
        return error;
    }
    let cause = match error.kind() {
        io::ErrorKind::UnexpectedEof => format!("the {codec} data is cut short"),
        _ => format!("the {codec} data is damaged ({error})"),
    };
    Error::data(cause).with_hint(COPY_AGAIN).into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn compressed(text: &[u8]) -> [(&'static str, Vec<u8>); 4] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
        let mut xz =
            lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
        for encoder in [&mut gzip as &mut dyn Write, &mut bzip2, &mut xz] {
            encoder.write_all(text).unwrap();
        }
        [
            ("gzip", gzip.finish().unwrap()),
            ("zstd", zstd::encode_all(text, 1).unwrap()),
            ("bzip2", bzip2.finish().unwrap()),
            ("xz", xz.finish().unwrap()),
        ]
    }

    fn read(bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        decompress(Box::new(bytes), Limits::default())?.read_to_end(&mut text)?;
        Ok(text)
    }

    #[test]
    fn concatenated_streams_are_all_read() {
        for (codec, bytes) in compressed(b"one line\n") {
            assert_eq!(read(&bytes.repeat(2)).unwrap(), b"one line\none line\n", "{codec}");
        }
    }

    #[test]
    fn zeros_may_follow() {
        for (codec, bytes) in compressed(b"text").into_iter().filter(|(codec, _)| *codec != "zstd")
        {
            assert_eq!(read(&[bytes, vec![0; 1024]].concat()).unwrap(), b"text", "{codec}");
        }
    }

    #[test]
    fn an_empty_stream_is_empty_text() {
        for (codec, bytes) in compressed(b"") {
            assert_eq!(read(&bytes).unwrap(), b"", "{codec}");
        }
    }

    #[test]
    fn every_truncation_is_an_error() {
        for (codec, one) in compressed(b"some text that is long enough to be cut\n") {
            let two = one.repeat(2);
            for len in (MAGIC_BYTES as usize..two.len()).filter(|&len| len != one.len()) {
                let error = read(&two[..len]).expect_err(&format!("{codec} cut at {len}"));
                assert!(error.to_string().contains(codec), "{error}");
            }
        }
    }

    #[test]
    fn text_that_resembles_a_magic_number_is_left_alone() {
        for text in [&b"BZh9 is how it starts"[..], b"", b"\x1f"] {
            assert_eq!(read(text).unwrap(), text);
        }
    }
}
