//! From a file's bytes to UTF-8 text without a byte order mark.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use dspack_common::Error;
use encoding_rs::{Decoder, DecoderResult, UTF_8};

use crate::io::{Limits, Reader, decompress, is_compressed};
use crate::options::Encoding;

const BLOCK_BYTES: usize = 64 << 10;

/// Files that were joined with `cat` have their byte order marks in the middle.
pub(crate) fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

/// Whether a file that starts like this is UTF-8 as it lies, unless an option says otherwise.
pub(super) fn is_plain(head: &[u8]) -> bool {
    !is_compressed(head) && encoding_rs::Encoding::for_bom(head).is_none_or(|(it, _)| it == UTF_8)
}

/// A byte order mark wins over `chosen`. UTF-8 is left for the parser to check, which knows the line.
pub(crate) fn decode(
    raw: Reader<'_>,
    chosen: Option<Encoding>,
    limits: Limits,
) -> io::Result<Reader<'_>> {
    let mut rest = decompress(raw, limits)?;
    let mut head = Vec::new();
    rest.by_ref().take(4).read_to_end(&mut head)?;
    if let [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] = head[..] {
        return Err(Error::data("the text is UTF-32").with_hint("save it as UTF-8").into());
    }
    let unmarked = (chosen.map_or(UTF_8, |chosen| chosen.0), 0);
    let (encoding, mark) = encoding_rs::Encoding::for_bom(&head).unwrap_or(unmarked);
    let text = Box::new(Cursor::new(head.split_off(mark)).chain(rest));
    if encoding == UTF_8 {
        return Ok(text);
    }
    Ok(Box::new(Transcoded {
        text: BufReader::with_capacity(BLOCK_BYTES, text),
        decoder: encoding.new_decoder_without_bom_handling(),
        utf8: Cursor::default(),
        end: None,
    }))
}

/// The libraries' own readers replace bad bytes, which here must be an error.
struct Transcoded<'a> {
    text: BufReader<Reader<'a>>,
    decoder: Decoder,
    utf8: Cursor<String>,
    /// Why nothing follows `utf8`.
    end: Option<DecoderResult>,
}

impl Read for Transcoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.utf8.fill_buf()?.is_empty() {
            if let Some(DecoderResult::Malformed(..)) = self.end {
                let cause = format!("the text is not valid {}", self.decoder.encoding().name());
                let hint = "check `--encoding`, or save the file again as UTF-8";
                return Err(Error::data(cause).with_hint(hint).into());
            } else if self.end.is_some() {
                break;
            }
            let block = self.text.fill_buf()?;
            let is_last = block.is_empty();
            let mut utf8 = String::with_capacity(BLOCK_BYTES);
            let (result, len) =
                self.decoder.decode_to_string_without_replacement(block, &mut utf8, is_last);
            self.text.consume(len);
            self.utf8 = Cursor::new(utf8);
            self.end =
                Some(result).filter(|it| is_last || matches!(it, DecoderResult::Malformed(..)));
        }
        self.utf8.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> io::Result<String> {
        io::read_to_string(decode(Box::new(bytes), None, Limits::default())?)
    }

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn only_the_first_mark_is_dropped() {
        assert_eq!(read("\u{feff}\u{feff}a".as_bytes()).unwrap(), "\u{feff}a");
        assert_eq!(read("\u{feff}".as_bytes()).unwrap(), "");
    }

    #[test]
    fn utf16_pairs_survive_the_ends_of_blocks() {
        for start in ["", "é"] {
            let text = start.to_owned() + &"😀".repeat(40_000);
            assert_eq!(read(&utf16(&text, u16::to_le_bytes)).unwrap(), text);
            assert_eq!(read(&utf16(&text, u16::to_be_bytes)).unwrap(), text);
        }
    }

    #[test]
    fn cut_utf16_is_an_error() {
        let bytes = utf16("a😀", u16::to_le_bytes);
        for cut in 1..=3 {
            assert!(read(&bytes[..bytes.len() - cut]).is_err());
        }
    }

    #[test]
    fn utf32_is_not_taken_for_utf16() {
        assert!(read(b"\xff\xfe\0\0a\0\0\0").unwrap_err().to_string().contains("UTF-32"));
    }
}
