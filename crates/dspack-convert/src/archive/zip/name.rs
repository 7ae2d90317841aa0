//! A member's name as text.

use std::borrow::Cow;

use rawzip::ZipFileHeaderRecord;
use rawzip::extra_fields::ExtraFieldId;

/// Bytes 0x80 to 0xff of code page 437.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
                     └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

/// The flag for UTF-8 is ignored, because macOS writes UTF-8 without it.
pub(super) fn decode<'a>(record: &ZipFileHeaderRecord<'a>) -> Cow<'a, str> {
    let raw = record.file_path().as_bytes();
    let mut fields = record.extra_fields();
    let unicode = fields.find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH);
    if let Some(name) = unicode.and_then(|(_, field)| unicode_path(field, raw)) {
        return name.to_owned().into();
    }
    str::from_utf8(raw).map_or_else(|_| cp437(raw).into(), Cow::Borrowed)
}

/// The field holds a checksum of the plain name, which shows if an older tool changed only that.
fn unicode_path<'a>(field: &'a [u8], raw: &[u8]) -> Option<&'a str> {
    let (checksum, name) = field.strip_prefix(&[1])?.split_first_chunk()?;
    let is_current = u32::from_le_bytes(*checksum) == crc32fast::hash(raw);
    str::from_utf8(name).ok().filter(|name| is_current && !name.is_empty())
}

fn cp437(raw: &[u8]) -> String {
    let high = |byte: u8| CP437.chars().nth(usize::from(byte.checked_sub(0x80)?));
    raw.iter().map(|&byte| high(byte).unwrap_or(byte.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_page_437() {
        assert_eq!(CP437.chars().count(), 128);
        assert_eq!(cp437(b"stra\xe1e \x80\xb0\xc0\xff"), "straße Ç░└\u{a0}");
    }

    #[test]
    fn a_stale_unicode_path_is_ignored() {
        let field = [&[1][..], &crc32fast::hash(b"old").to_le_bytes(), "né".as_bytes()].concat();
        assert_eq!(unicode_path(&field, b"old"), Some("né"));
        assert_eq!(unicode_path(&field, b"renamed"), None);
    }
}
