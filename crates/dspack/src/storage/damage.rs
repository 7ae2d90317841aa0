//! Says where bytes that fail their checksum are damaged.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Storage;
use crate::directory::Span;
use crate::error::quote;
use crate::{BufferRole, Error, Field};

/// Of CRC-32, reflected.
const POLYNOMIAL: u32 = 0xedb8_8320;

/// The one bit of `block` whose flip changes its CRC by `difference`, counted from the start of the
/// file. No two bits of a block give the same, but one in 500 of all other changes to 1 MiB is taken
/// for a flip.
pub(crate) fn flipped_bit(difference: u32, block: &Range<u64>) -> Option<u64> {
    let mut effect = 1;
    (block.start * 8..block.end * 8).rev().find(|_| {
        effect = (effect >> 1) ^ ((effect & 1) * POLYNOMIAL);
        effect == difference
    })
}

impl Storage {
    /// The error for `wanted` bytes whose block's CRC is off by `difference`.
    #[cold]
    pub(super) fn failed_block(
        &self,
        block: Range<u64>,
        difference: u32,
        wanted: &Range<u64>,
    ) -> Error {
        // A loader that skips bad rows meets one block many times. A search that found nothing is
        // noted as the block's start, with the highest bit set.
        const NOTHING: u64 = 1 << 63;
        let mut flip = self.gate.last_flip.load(Relaxed);
        if !block.contains(&((flip & !NOTHING) / 8)) {
            flip = flipped_bit(difference, &block).unwrap_or(NOTHING | (block.start * 8));
            self.gate.last_flip.store(flip, Relaxed);
        }
        let cause = if flip & NOTHING == 0 { self.as_if_flipped(flip) } else { String::new() };
        let (owner, Range { start, end }) = (self.owner(wanted.start.max(block.start)), block);
        self.damaged(format_args!(
            "cannot read {owner}: bytes {start} to {end} fail their checksum{cause}"
        ))
    }

    /// Ends a message with the place of a bit that [`flipped_bit`] found.
    pub(crate) fn as_if_flipped(&self, bit: u64) -> String {
        let byte = bit / 8;
        format!(", as if bit {} of byte {byte} had flipped, in {}", bit % 8, self.owner(byte))
    }

    /// What a byte of the file belongs to.
    fn owner(&self, byte: u64) -> String {
        let directory = &self.directory;
        if byte < directory.footer.heap_end {
            return "the heap".into();
        }
        let holds = |span: &Span| span.range.contains(&(byte as usize));
        let in_column = (0..directory.node_count()).find_map(|number| {
            let field = Field { storage: self, node: directory.node(number) };
            let role = BufferRole::ALL.iter().find(|&&role| holds(field.node.spans.get(role)))?;
            Some(format!("the `{role}` of {}", field.label()))
        });
        let in_table = || {
            let table = directory.tables.iter().find(|it| holds(&it.order) || holds(&it.hashes))?;
            Some(format!("key table {}", quote(&table.name)))
        };
        let in_section = || {
            let sections = [
                ("the metadata", &directory.metadata),
                ("the recipe", &directory.recipe),
                ("the list of shared payloads", &directory.sharing),
                ("the checksums of the pages", &directory.page_checksums),
            ];
            Some(sections.into_iter().find(|(_, span)| span.as_ref().is_some_and(holds))?.0)
        };
        (in_column.or_else(in_table)).unwrap_or_else(|| {
            in_section().unwrap_or("padding, or what a later version added").into()
        })
    }
}
