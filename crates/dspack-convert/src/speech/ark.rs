//! Audio inside a Kaldi archive, which says nothing of an object but where it starts.

use std::io::{Read, Seek, SeekFrom};

use dspack_common::{Error, Result};
use dspack_write::Row;

use crate::io::{quoted, unreadable, while_reading};
use crate::run::{Contents, Found, Loaded};

/// Enough for the longest of the heads below.
const HEAD_BYTES: u64 = 16;

pub(super) fn load(
    row: &mut Row,
    contents: &mut Contents,
    archive: &Found,
    offset: u64,
) -> Result<Loaded> {
    let Found::File(path, metadata) = archive else {
        return Err(Error::data("a Kaldi archive cannot be read from inside a ZIP or a tar")
            .with_hint("extract it, and give `--root` the folder"));
    };
    let (mut file, mut head) = (contents.open(path, metadata)?, Vec::new());
    file.seek(SeekFrom::Start(offset.min(metadata.len())))
        .and_then(|_| file.by_ref().take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(|error| unreadable(error, path))?;
    let loaded = extent(&head).and_then(|(skip, size)| {
        if size > metadata.len().saturating_sub(offset + skip as u64) {
            return Err(Error::row(format!("the archive ends within its {size} bytes"))
                .with_hint("copy the archive again"));
        }
        contents.load_exactly(row, &mut head[skip..].chain(file), size)
    });
    loaded.map_err(|error| while_reading(error, format!("{} at byte {offset}", quoted(path))))
}

/// How many bytes of `head` precede the audio file, and the size of that.
fn extent(head: &[u8]) -> Result<(usize, u64)> {
    let little_endian =
        |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let found = match head {
        // A WAV that was written to a pipe has no size, and here nothing else marks its end.
        [b'R', b'I', b'F', b'F', 0, 0, 0, 0, ..] => "a WAV that does not give its size",
        [b'R', b'I', b'F', b'F', rest @ ..] if rest.len() >= 4 => {
            return Ok((0, 8 + little_endian(&rest[..4])));
        }
        // kaldiio, and so ESPnet, puts this before FLAC and other files.
        [b'A', b'U', b'D', b'I', b'O', width @ 0..=8, rest @ ..]
            if rest.len() >= (*width).into() =>
        {
            let width = usize::from(*width);
            return Ok((6 + width, little_endian(&rest[..width])));
        }
        [] => "the archive's end",
        [0, b'B', ..] => "a matrix or a vector",
        [b'N', b'P', b'Y', ..] => "a NumPy array",
        [b'P', b'K', b'L', ..] => "a pickle, which is never loaded",
        _ => "the start of no known object",
    };
    Err(Error::row(format!("expected audio, but found {found}"))
        .with_hint("check that `wav.scp` belongs to this archive, or pass `--no-embed`"))
}
