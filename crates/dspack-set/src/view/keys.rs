//! Finds a view's rows by the keys of side 0. It knows no row outside the view.

use std::collections::HashMap;

use dspack::{Key, KeyEntries, KeyTable, Result};
use dspack_write::Progress;

use super::{Slice, View};
use crate::keys::table_of;

/// With at least this many parts, many lookups are faster if all keys are hashed first.
const MANY_PARTS: usize = 8;
/// A lookup that looks at more rows than this is remembered.
const MANY_ROWS: usize = 32;

/// Looks up many keys of a view. In all they cost about a step each and a pass over the
/// rows, however many parts there are and however often a key repeats.
#[derive(Debug)]
pub struct Finder {
    view: View,
    table: Option<String>,
    progress: Progress,
    lookups: usize,
    examined: usize,
    costly: HashMap<OwnedKey, Option<usize>>,
}

impl Finder {
    /// `None` names the primary table. `progress` is for another thread to cancel by.
    pub fn new(view: &View, table: Option<&str>, progress: &Progress) -> Self {
        Self {
            view: view.clone(),
            table: table.map(str::to_owned),
            progress: progress.clone(),
            lookups: 0,
            examined: 0,
            costly: HashMap::new(),
        }
    }

    /// As [`View::find`], or in another table the first row that has the key.
    pub fn find(&mut self, key: Key<'_>) -> dspack_write::Result<Option<usize>> {
        let set = self.view.set(0);
        let parts = set.members().len();
        // Hashing every key pays once lookups have cost about as much.
        if self.table.is_none() && parts >= MANY_PARTS && self.lookups == set.len() / parts {
            set.hash_keys(&self.progress)?;
        }
        self.lookups += 1;
        if !self.costly.is_empty()
            && let Some(&found) = self.costly.get(&owned(key))
        {
            return Ok(found);
        }
        let before = self.examined;
        let mut index_of = |row| {
            let indices = self.view.indices_of(row)?;
            self.examined += indices.len().max(1);
            Ok(indices.first().copied())
        };
        let found = match self.table.as_deref() {
            None => set.find_among(key, index_of)?,
            table => {
                let indices = set.rows_of(table, key)?.into_iter().map(&mut index_of);
                indices.collect::<Result<Vec<_>>>()?.into_iter().flatten().min()
            }
        };
        if self.examined - before > MANY_ROWS {
            self.costly.insert(owned(key), found);
        }
        Ok(found)
    }

    /// How many rows the lookups have looked at so far.
    pub fn rows_examined(&self) -> usize {
        self.examined
    }
}

impl View {
    /// The indices that stand for a row of side 0's set, in ascending order.
    fn indices_of(&self, row: usize) -> Result<Vec<usize>> {
        let mut rows = vec![row];
        for pick in &self.layout.sides[0].picks {
            let mut indices = Vec::new();
            rows.iter().try_for_each(|&row| pick.undo(row, &mut indices))?;
            rows = indices;
        }
        rows.sort_unstable();
        Ok(rows)
    }

    /// The row of a primary key. Where several have it, the packs' own rule picks one, or fails.
    pub fn find<'k>(&self, key: impl Into<Key<'k>>) -> Result<Option<usize>> {
        self.set(0).find_among(key.into(), |row| Ok(self.indices_of(row)?.first().copied()))
    }

    /// All rows that have a key, in ascending order. `None` names the primary table.
    pub fn rows_of(&self, table: Option<&str>, key: Key<'_>) -> Result<Vec<usize>> {
        if let Some((pack, slice)) = self.as_slice().filter(|(_, slice)| slice.step > 0) {
            return in_slice(slice, table_of(pack, table)?.rows(key)?);
        }
        let mut indices = Vec::new();
        for row in self.set(0).rows_of(table, key)? {
            indices.extend(self.indices_of(row)?);
        }
        indices.sort_unstable();
        Ok(indices)
    }

    /// The rows that `search` finds in each part's table, such as by a prefix, in key order.
    pub fn scan(
        &self,
        table: Option<&str>,
        search: impl for<'a> Fn(KeyTable<'a>) -> Result<KeyEntries<'a>>,
    ) -> Result<Vec<usize>> {
        if let Some((pack, slice)) = self.as_slice() {
            return in_slice(slice, search(table_of(pack, table)?)?.rows());
        }
        let set = self.set(0);
        let mut found = Vec::new();
        for part in set.filled_parts() {
            let (number, pack) = part?;
            for entry in search(table_of(&pack, table)?)? {
                let (key, row) = entry?;
                let indices = self.indices_of(set.rows_of_part(number).start + row)?;
                found.extend(indices.into_iter().map(|index| (owned(key), index)));
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, index)| index).collect())
    }
}

fn in_slice(slice: Slice, rows: impl Iterator<Item = Result<usize>>) -> Result<Vec<usize>> {
    rows.filter_map(|row| row.map(|row| slice.index_of(row)).transpose()).collect()
}

/// A copy of a key that sorts as it does.
type OwnedKey = (u8, i128, Vec<u8>);

fn owned(key: Key<'_>) -> OwnedKey {
    match key {
        Key::Int(value) => (0, value, Vec::new()),
        Key::Text(text) => (1, 0, text.into()),
        Key::Bytes(bytes) => (2, 0, bytes.into()),
        _ => (3, 0, Vec::new()),
    }
}
