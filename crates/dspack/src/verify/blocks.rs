//! Checks a block of the file against its checksum, and finds where a bad one is damaged.

use crate::directory::Span;
use crate::error::quote;
use crate::format::{Digest, FILE_BLOCK, HEADER_LEN};
use crate::storage::Storage;
use crate::{BufferRole, Error, Field, Result};

/// Of CRC-32, reflected.
const POLYNOMIAL: u32 = 0xedb8_8320;

pub(super) struct Fault {
    pub(super) error: Error,
    /// The damage is known to lie in the heap, so the columns can be asked whose payload it hit.
    pub(super) is_in_heap: bool,
}

/// Adds the block to `digest`, if the pack has one to compare that with.
pub(super) fn check(
    storage: &Storage,
    index: u64,
    scratch: &mut [u8],
    digest: &mut Digest,
) -> Result<Option<Fault>> {
    let footer = storage.directory.footer;
    let start = HEADER_LEN + index * FILE_BLOCK;
    let end = footer.checksums.min(start + FILE_BLOCK);
    let bytes = scratch.get_mut(..(end - start) as usize).unwrap_or_default();
    storage.copy_unmapped(start, bytes)?;
    if storage.directory.digest.is_some() {
        digest.add(Digest::of_block(index, bytes));
    }
    let expected = storage.mapped(footer.checksums + index * 4, 4)?.try_into().unwrap_or_default();
    let difference = crc32fast::hash(bytes) ^ u32::from_le_bytes(expected);
    if difference == 0 {
        return Ok(None);
    }
    let part = match (start < footer.heap_end, end > footer.heap_end) {
        (true, true) => "the heap and the columns",
        (true, false) => "the heap",
        (false, _) => "the columns and key tables",
    };
    let flip = flipped_bit(difference, end - start).map(|bit| (start + bit / 8, bit % 8));
    let cause = flip.map_or(String::new(), |(byte, bit)| {
        format!(", as if bit {bit} of byte {byte} had flipped, in {}", owner(storage, byte))
    });
    let what = format_args!("bytes {start} to {end}, in {part}, fail their checksum{cause}");
    let is_in_heap = flip.is_some_and(|(byte, _)| byte < footer.heap_end);
    Ok(Some(Fault { error: storage.damaged(what), is_in_heap }))
}

/// The one bit of `len` bytes whose flip changes their CRC by `difference`. No two bits of a block
/// give the same, but one in 500 of all other changes is taken for a flip.
fn flipped_bit(difference: u32, len: u64) -> Option<u64> {
    let mut effect = 1;
    (0..len * 8).rev().find(|_| {
        effect = (effect >> 1) ^ ((effect & 1) * POLYNOMIAL);
        effect == difference
    })
}

fn owner(storage: &Storage, byte: u64) -> String {
    let directory = &storage.directory;
    if byte < directory.footer.heap_end {
        return "the heap".into();
    }
    let holds = |span: &Span| span.range.contains(&(byte as usize));
    let in_column = (0..directory.node_count()).find_map(|number| {
        let field = Field { storage, node: directory.node(number) };
        let role = BufferRole::ALL.iter().find(|&&role| holds(field.node.spans.get(role)))?;
        Some(format!("the `{role}` of {}", field.label()))
    });
    let in_table = || {
        let table =
            directory.tables.iter().find(|table| holds(&table.order) || holds(&table.hashes))?;
        Some(format!("key table {}", quote(&table.name)))
    };
    let in_section = || {
        let names = ["the metadata", "the recipe", "the list of shared payloads"];
        let spans = [&directory.metadata, &directory.recipe, &directory.sharing];
        Some(names.into_iter().zip(spans).find(|(_, span)| span.as_ref().is_some_and(holds))?.0)
    };
    (in_column.or_else(in_table))
        .unwrap_or_else(|| in_section().unwrap_or("padding, or what a later version added").into())
}
