//! Makes a changed pack pass its checksums, so that the change reaches the code behind them.

use dspack::format::{
    self, Cursor, Digest, FILE_BLOCK, FOOTER_LEN, Footer, HEADER_LEN, PAGE, section,
};

/// Rewrites the header, the checksums, the digest and the footer. Where the offsets in the last 64 bytes fit no
/// pack, it changes nothing. The checksums of payloads stay as they are.
pub fn reseal(bytes: &mut [u8]) {
    let length = bytes.len() as u64;
    let Some(footer_at) = length.checked_sub(FOOTER_LEN) else { return };
    let mut offsets = Cursor(&bytes[footer_at as usize..]);
    let [heap_end, checksums] = [(); 2].map(|()| offsets.u64().unwrap());
    if !(HEADER_LEN..=footer_at).contains(&checksums) {
        return;
    }
    let (body, tail) = bytes[..footer_at as usize].split_at_mut(checksums as usize);
    let directory = tail.get((checksums - HEADER_LEN).div_ceil(FILE_BLOCK) as usize * 4..);
    directory.and_then(|directory| reseal_pages(body, heap_end, directory));
    let blocks = body[HEADER_LEN as usize..].chunks(FILE_BLOCK as usize);
    let mut digest = Digest::default();
    blocks.clone().zip(0..).for_each(|(block, number)| digest.add(Digest::of_block(number, block)));
    let crcs: Vec<u8> = blocks.flat_map(|block| crc32fast::hash(block).to_le_bytes()).collect();
    let Some((old_crcs, directory)) = tail.split_at_mut_checked(crcs.len()) else { return };
    old_crcs.copy_from_slice(&crcs);
    if let Some(at) = body_at(directory, section::DIGEST) {
        directory[at..at + 16].copy_from_slice(&digest.0.to_le_bytes());
    }
    let footer = Footer {
        heap_end,
        checksums,
        directory: checksums + crcs.len() as u64,
        length,
        directory_crc: crc32fast::hash(directory),
        content_id: format::content_id(tail),
    };
    bytes[..HEADER_LEN as usize].copy_from_slice(&format::header(length));
    bytes[footer_at as usize..].copy_from_slice(&footer.to_bytes());
}

fn reseal_pages(body: &mut [u8], heap_end: u64, directory: &[u8]) -> Option<()> {
    let mut reference = Cursor(&directory[body_at(directory, section::PAGE_CHECKSUMS)?..]);
    let (_role_and_width, offset) = (reference.u16()?, reference.u64()?);
    let (covered, crcs) = body.split_at_mut_checked(offset.try_into().ok()?)?;
    let covered = covered.get(heap_end.try_into().ok()?..)?;
    let (first, others) = covered.split_at(covered.len().min((PAGE - heap_end % PAGE) as usize));
    let pages = [first].into_iter().chain(others.chunks(PAGE as usize));
    for (page, crc) in pages.zip(crcs.as_chunks_mut().0) {
        *crc = crc32fast::hash(page).to_le_bytes();
    }
    Some(())
}

/// Where the body of a section starts, if it has at least 16 bytes.
fn body_at(directory: &[u8], wanted: u16) -> Option<usize> {
    let mut sections = Cursor(directory);
    loop {
        let (kind, _flags, body) = (sections.u16()?, sections.u16()?, sections.sized()?);
        if kind == wanted && body.len() >= 16 {
            return Some(directory.len() - sections.0.len() - body.len());
        }
    }
}
