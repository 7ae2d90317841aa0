//! Which stored paths are safe to write, and the nearest safe one for each that is not.
//!
//! A backslash counts as a separator, since the output may be unpacked on Windows.

use crate::sinks::Kind;

/// A ZIP takes up to 65,535 bytes, of which an OggZip's own folder and a suffix need some.
const MAX_BYTES: usize = 60_000;
const WINDOWS_DEVICES: [&str; 4] = ["con", "prn", "aux", "nul"];

pub(super) fn is_separator(c: &u8) -> bool {
    matches!(c, b'/' | b'\\')
}

/// The components, without empty ones and `.`.
pub(super) fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(is_separator).filter(|part| !matches!(*part, b"" | b"."))
}

/// Why `path`, in WTF-8, cannot be written as it is.
pub(super) fn fault(path: &[u8], kind: Kind) -> Option<&'static str> {
    let last = path.rsplit(is_separator).next().unwrap_or_default();
    if path.first().is_some_and(is_separator) || parts(path).next().is_some_and(has_drive) {
        Some("is absolute")
    } else if parts(path).any(is_parent) {
        Some("has `..` in it")
    } else if matches!(last, b"" | b".") {
        Some("names no file")
    } else if path.len() > MAX_BYTES {
        Some("is too long")
    } else if parts(path).any(|part| writable(part, kind) != part) {
        Some("has a character or a name that cannot be written there")
    } else {
        None
    }
}

/// A path without a [`fault`] that looks like `path`.
pub(super) fn repaired(path: &[u8], kind: Kind) -> Vec<u8> {
    let repair = |(index, part): (usize, &[u8])| match writable(part, kind) {
        part if is_parent(&part) => b"__".to_vec(),
        part if index == 0 && has_drive(&part) => [&part[..1], b"_", &part[2..]].concat(),
        part => part,
    };
    match parts(path).enumerate().map(repair).collect::<Vec<_>>().join(&b'/') {
        path if path.is_empty() || path.len() > MAX_BYTES => b"_".into(),
        path => path,
    }
}

/// Puts `~NUMBER` before the extensions of the last part.
pub(super) fn numbered(path: &[u8], number: usize) -> Vec<u8> {
    let base = path.iter().rposition(is_separator).map_or(0, |last| last + 1);
    let dot = memchr::memchr(b'.', &path[base..]).map_or(path.len(), |dot| base + dot);
    [&path[..dot], format!("~{number}").as_bytes(), &path[dot..]].concat()
}

fn has_drive(part: &[u8]) -> bool {
    matches!(part, [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Windows drops spaces from the end of a name.
fn is_parent(part: &[u8]) -> bool {
    part.trim_ascii_end() == b".."
}

/// The part with `_` for what cannot be written.
fn writable(part: &[u8], kind: Kind) -> Vec<u8> {
    let is_windows = cfg!(windows) && kind == Kind::Folder;
    let takes_any_byte = kind != Kind::Zip && !is_windows;
    let (mut written, mut rest) = (Vec::with_capacity(part.len()), part);
    while let [first, others @ ..] = rest {
        rest = match rest {
            // Only these surrogates stand for bytes, and not for a separator or a dot.
            [0xed, 0xb2 | 0xb3, _, after @ ..] if takes_any_byte => {
                written.extend_from_slice(&rest[..3]);
                after
            }
            [0xed, 0xa0..=0xbf, _, after @ ..] => {
                written.push(b'_');
                after
            }
            _ => {
                let is_refused = *first == 0 || (is_windows && b"<>:\"|?*".contains(first));
                written.push(if is_refused { b'_' } else { *first });
                others
            }
        };
    }
    if is_windows && is_device(part) {
        written.insert(0, b'_');
    }
    written
}

fn is_device(part: &[u8]) -> bool {
    let stem = part.split(|&c| c == b'.').next().unwrap_or_default();
    match &stem.trim_ascii_end().to_ascii_lowercase()[..] {
        [b'c', b'o', b'm', digit] | [b'l', b'p', b't', digit] => digit.is_ascii_digit(),
        stem => WINDOWS_DEVICES.iter().any(|device| device.as_bytes() == stem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_out_is_repaired() {
        for (path, safe) in [
            (&b"../x"[..], "__/x"),
            (b"a/../../x", "a/__/__/x"),
            (b"..\\x", "__/x"),
            (b".. /x", "__/x"),
            (b"/etc/x", "etc/x"),
            (b"\\\\host\\x", "host/x"),
            (b"C:\\x", "C_/x"),
            (b"./c:x", "c_x"),
            (b"a/", "a"),
            (b"", "_"),
            (b"a\0b", "a_b"),
            (b"a\xed\xb3\xa9", "a_"),
        ] {
            assert!(fault(path, Kind::Zip).is_some(), "{safe}");
            assert_eq!(repaired(path, Kind::Zip), safe.as_bytes());
        }
        for path in [&b"./a//b"[..], b"a\\b", b"..a/b..", b"12:30/a:b", b"a\xed\xb3\xa9"] {
            assert_eq!(fault(path, Kind::Tar), None, "{path:?}");
        }
    }

    #[test]
    fn a_repaired_path_has_no_fault() {
        let pieces: [&[u8]; 9] =
            [b".", b"..", b"/", b"\\", b"c", b":", b" ", b"\0", b"\xed\xb0\xaf"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let path: Vec<_> =
                (0..5).flat_map(|_| random.choice(pieces).unwrap()).copied().collect();
            for kind in [Kind::Zip, Kind::Tar, Kind::Folder] {
                assert_eq!(fault(&repaired(&path, kind), kind), None, "{path:?}");
            }
        }
    }

    #[test]
    fn devices_of_windows() {
        assert!([&b"NUL"[..], b"com1.txt", b"aux .x"].into_iter().all(is_device));
        assert!(![&b"null"[..], b"comb", b"a.con"].into_iter().any(is_device));
    }
}
