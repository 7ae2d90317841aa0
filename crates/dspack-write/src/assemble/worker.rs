//! One thread's share of the second pass.

use super::shred::{PLANNED, Shredder};
use crate::Result;
use crate::keys::{TablePlan, TableSorter};
use crate::spill::{Chunk, Spill};
use crate::tape::{Item, Items};

pub(super) struct Worker<'a> {
    /// For a chunk of the spill.
    pub(super) buffer: Vec<u8>,
    /// For the checksums.
    pub(super) scratch: Vec<u8>,
    pub(super) shredder: Shredder<'a>,
    /// One per key table.
    pub(super) sorters: Vec<TableSorter<'a>>,
}

impl<'a> Worker<'a> {
    /// Splits a chunk into columns and keys. `relieve` keeps the shredder's memory in bounds.
    pub(super) fn shred(
        &mut self,
        tables: &[TablePlan<'_>],
        spill: &Spill,
        chunk: Chunk,
        mut relieve: impl FnMut(&mut Shredder<'a>) -> Result<()>,
    ) -> Result<()> {
        let Self { buffer, shredder, sorters, .. } = self;
        let mut items = Items(spill.read(chunk, buffer)?);
        let mut row = chunk.first_row;
        let mut scratch = Vec::new();
        while !items.0.is_empty() {
            if let Some(mut block) = items.pop_block() {
                let count = block.slots();
                for (table, sorter) in tables.iter().zip(&mut *sorters) {
                    let mut keys = table.table.keys_of(&block).expect(PLANNED).clone();
                    for row in row..row + count as u64 {
                        add_key(shredder, table, sorter, Some(keys.next_item(&mut scratch)), row)?;
                    }
                }
                shredder.block(0, &mut block, count, &mut relieve)?;
                row += count as u64;
            } else {
                let item = items.pop();
                shredder.value(0, item);
                for (table, sorter) in tables.iter().zip(&mut *sorters) {
                    add_key(shredder, table, sorter, table.table.key_of(item).map(|it| it.1), row)?;
                }
                row += 1;
            }
            relieve(shredder)?;
        }
        Ok(())
    }
}

#[inline]
fn add_key(
    shredder: &mut Shredder<'_>,
    table: &TablePlan<'_>,
    sorter: &mut TableSorter<'_>,
    key: Option<Item<'_>>,
    row: u64,
) -> Result<()> {
    match (table.is_hidden, key) {
        (true, Some(key)) => shredder.value(table.column, key),
        (true, None) => shredder.null(table.column),
        (false, _) => {}
    }
    key.and_then(|key| key.token.key()).map_or(Ok(()), |key| sorter.push(key, row))
}
