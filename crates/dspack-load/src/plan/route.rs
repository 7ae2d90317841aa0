//! Finds a field in all the packs of a loader.

use dspack::{Field, FieldPath, Value};
use dspack_set::Route;

use super::typed::Typed;

/// One field, in all the packs that have rows.
pub(super) struct Place<'a> {
    pub(super) path: &'a FieldPath,
    pub(super) packs: &'a Typed,
}

impl<'a> Place<'a> {
    pub(super) fn routes(&self) -> impl Iterator<Item = Route<'a>> + use<'a> {
        let path = self.path;
        self.packs.at(path).map(move |pack| Route::new(pack.schema(), path.segments()))
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        self.routes().filter_map(Route::column)
    }

    /// Its values among the first `most` rows of each pack. Damage is left to the batch that meets it.
    pub(super) fn values(&self, most: usize) -> impl Iterator<Item = Value<'a>> + use<'a> {
        self.routes().zip(self.packs.at(self.path)).flat_map(move |(route, pack)| {
            let len = if matches!(route, Route::Absent | Route::Items(..)) {
                0
            } else {
                pack.len().min(most)
            };
            (0..len).filter_map(move |row| route.value(row).ok()).filter(|it| !it.is_null())
        })
    }

    /// Whether some row has it. One that has no column is looked for row by row.
    pub(super) fn exists(&self) -> bool {
        self.columns().next().is_some() || self.values(usize::MAX).next().is_some()
    }
}
