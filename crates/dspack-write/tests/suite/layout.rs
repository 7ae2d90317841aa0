//! Finds a pack's buffers from its directory, for tests that change them.

use std::ops::Range;

use dspack::BufferRole;
use dspack::format::{Cursor, Footer, section};

use crate::seal::reseal;

/// A column's number, or `None` for a key table; the buffer's role; and where it lies.
pub type Located = (Option<usize>, BufferRole, Range<usize>);

/// Each section's kind, where in the file that is written, and its body.
fn sections(bytes: &[u8]) -> Vec<(u16, usize, Cursor<'_>)> {
    let footer_at = bytes.len() - 64;
    let footer = Footer::from_bytes(&bytes[footer_at..]).unwrap();
    let mut directory = Cursor(&bytes[footer.directory as usize..footer_at]);
    let take = || {
        let at = footer_at - directory.0.len();
        let (kind, _flags) = (directory.u16()?, directory.u16()?);
        Some((kind, at, Cursor(directory.sized()?)))
    };
    std::iter::from_fn(take).collect()
}

fn take_buffers(body: &mut Cursor<'_>, column: Option<usize>, count: u16) -> Option<Vec<Located>> {
    let mut buffers = Vec::new();
    for _ in 0..count {
        let [role, _width] = body.array()?;
        let (start, len) = (body.u64()? as usize, body.u64()? as usize);
        buffers.extend(BufferRole::from_code(role).map(|role| (column, role, start..start + len)));
    }
    Some(buffers)
}

/// Those of the columns and of the key tables.
pub fn buffers(bytes: &[u8]) -> Vec<Located> {
    let of_section = |(kind, _, mut body): (u16, usize, Cursor<'_>)| {
        let mut buffers = Vec::new();
        if kind == section::COLUMNS {
            for number in 0..body.u32()? as usize {
                let (_parent_and_types, count, _slots) = (body.take(10)?, body.u16()?, body.u64()?);
                let names = body.u32()? + body.u32()?;
                body.take(names as usize)?;
                buffers.extend(take_buffers(&mut body, Some(number), count)?);
            }
        } else if kind == section::KEY_TABLE {
            let (_flags, count, _counts) = (body.u8()?, body.u16()?, body.take(12)?);
            body.sized()?;
            buffers = take_buffers(&mut body, None, count)?;
        }
        Some(buffers)
    };
    sections(bytes).into_iter().flat_map(|it| of_section(it).unwrap()).collect()
}

/// The pack with that section under an unknown kind, so that it reads as one that has none.
pub fn without_page_checksums(bytes: &[u8]) -> Vec<u8> {
    let found = sections(bytes).into_iter().find(|it| it.0 == section::PAGE_CHECKSUMS);
    let mut changed = bytes.to_vec();
    changed[found.unwrap().1] = 99;
    reseal(&mut changed);
    changed
}
