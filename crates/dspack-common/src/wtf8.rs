//! WTF-8: UTF-8 that may also hold lone surrogates, as Python's strings may.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::PathBuf;

/// Appends a code point up to U+10FFFF. A low surrogate joins a high one before it.
pub fn push(text: &mut Vec<u8>, mut point: u32) {
    if let [.., 0xed, second @ 0xa0..=0xaf, third] = text[..]
        && (0xdc00..0xe000).contains(&point)
    {
        let high = u32::from(second & 0x0f) << 6 | u32::from(third & 0x3f);
        point = 0x10000 + (high << 10 | (point - 0xdc00));
        text.truncate(text.len() - 3);
    }
    match char::from_u32(point) {
        Some(c) => text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        None => text.extend([0xed, 0x80 | (point >> 6 & 0x3f) as u8, 0x80 | (point & 0x3f) as u8]),
    }
}

/// The value of exactly `len` hexadecimal digits at the start of `text`.
pub fn hex(text: &[u8], len: usize) -> Option<u32> {
    let mut digits = text.get(..len)?.iter().map(|&digit| char::from(digit).to_digit(16));
    digits.try_fold(0, |value, digit| Some(value << 4 | digit?))
}

/// A file's name as Python gives it: a byte B that is not UTF-8 becomes U+DC00 + B.
pub fn from_os(name: &OsStr) -> Cow<'_, [u8]> {
    let bytes = name.as_encoded_bytes();
    // Windows holds names in WTF-8 already.
    if cfg!(windows) { bytes.into() } else { from_bytes(bytes) }
}

/// The same for a name in a tar.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    if str::from_utf8(bytes).is_ok() {
        return bytes.into();
    }
    let mut text = Vec::new();
    for chunk in bytes.utf8_chunks() {
        text.extend_from_slice(chunk.valid().as_bytes());
        chunk.invalid().iter().for_each(|&byte| push(&mut text, 0xdc00 + u32::from(byte)));
    }
    text.into()
}

/// The reverse of [`from_os`].
#[cfg(unix)]
pub fn to_path(text: &[u8]) -> PathBuf {
    use std::os::unix::ffi::OsStringExt;
    std::ffi::OsString::from_vec(to_bytes(text)).into()
}

/// The reverse of [`from_bytes`].
pub fn to_bytes(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let byte;
        (byte, text) = match text {
            [0xed, second @ (0xb2 | 0xb3), third, rest @ ..] => (second << 6 | third & 0x3f, rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
    }
}

/// The reverse of [`from_os`], for names that are valid Unicode.
#[cfg(not(unix))]
pub fn to_path(text: &[u8]) -> PathBuf {
    String::from_utf8_lossy(text).into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn surrogates_join_only_in_order() {
        let encode = |points: &[u32]| {
            let mut text = Vec::new();
            points.iter().for_each(|&point| push(&mut text, point));
            text
        };
        assert_eq!(encode(&[0xd83d, 0xde00]), "😀".as_bytes());
        assert_eq!(encode(&[0xdbff, 0xdfff]), "\u{10ffff}".as_bytes());
        assert_eq!(encode(&[0xde00, 0xd83d]), b"\xed\xb8\x80\xed\xa0\xbd");
    }

    #[cfg(unix)]
    #[test]
    fn any_file_name_comes_back() {
        use std::os::unix::ffi::OsStrExt;
        assert_eq!(&*from_os(OsStr::from_bytes(b"caf\xe9")), b"caf\xed\xb3\xa9");
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..10_000 {
            let pick = |_| random.choice(*b"a\x80\xa0\xb2\xc3\xed\xf0\xff").unwrap();
            let bytes: Vec<u8> = (0..6).map(pick).collect();
            let name = OsStr::from_bytes(&bytes);
            assert_eq!(to_path(&from_os(name)).as_os_str(), name);
        }
    }
}
