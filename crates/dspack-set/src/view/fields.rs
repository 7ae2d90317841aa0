//! Which fields a view has.

use std::collections::HashSet;

use dspack::{DataType, ErrorKind, FieldPath, Pack, Result};

use super::View;

/// Whether rows may have fields that have no column.
pub(super) fn has_unlisted_fields(pack: &Pack) -> bool {
    let root = pack.schema();
    root.rest().is_some() || matches!(root.data_type(), DataType::Map | DataType::Any)
}

impl View {
    /// The fields that were selected, with those that were joined since. `None` if none were.
    pub fn selection(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// The fields that a row takes one by one, after all of side 0 if there is no selection.
    pub(super) fn named_fields(&self) -> impl Iterator<Item = &String> {
        let joined =
            self.sides.iter().flat_map(|side| &side.names).filter(|_| self.names.is_none());
        self.selection().into_iter().flatten().chain(joined)
    }

    /// The fields that were selected, or else those that are joined or have a column in some part.
    pub fn field_names(&self) -> Result<Vec<String>> {
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for part in self.set(0).filled_parts().take_while(|_| self.names.is_none()) {
            let (_, pack) = part?;
            let own = pack.schema().fields().map(|field| field.name().to_owned());
            names.extend(own.filter(|name| seen.insert(name.clone())));
        }
        names.extend(self.named_fields().cloned());
        Ok(names)
    }

    /// Whether some row of its sets has a field. One that has no column is looked for row by row.
    pub fn has_field(&self, name: &str) -> Result<bool> {
        if self.named_fields().any(|it| it == name) {
            return Ok(true);
        } else if self.names.is_some() {
            return Ok(false);
        }
        for part in self.set(0).filled_parts() {
            let (_, pack) = part?;
            if pack.schema().field(name).is_some() {
                return Ok(true);
            }
            for row in pack.iter().take(if has_unlisted_fields(&pack) { usize::MAX } else { 0 }) {
                if row?.get(name)?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Fails unless [`View::has_field`], or there are no rows to tell by.
    #[doc(hidden)]
    pub fn require_field(&self, name: &str) -> Result<()> {
        if (self.names.is_none() && self.set(0).is_empty()) || self.has_field(name)? {
            return Ok(());
        }
        let field = FieldPath::from([name]);
        Err(ErrorKind::NoSuchField { field, valid: self.field_names()? }.into())
    }

    /// A view whose rows have only these fields, in this order.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        names.iter().try_for_each(|name| self.require_field(name.as_ref()))?;
        Ok(self.select_unchecked(names))
    }

    /// The same for names that were checked before, which opens no part.
    #[doc(hidden)]
    pub fn select_unchecked(&self, names: &[impl AsRef<str>]) -> Self {
        let mut seen = HashSet::new();
        let names = names.iter().map(AsRef::as_ref).filter(|&name| seen.insert(name));
        let names = Some(names.map(str::to_owned).collect());
        let mut sides = self.sides.to_vec();
        sides.iter_mut().for_each(|side| side.names.retain(|name| seen.contains(name.as_str())));
        Self { sides: sides.into(), names, ..*self }
    }
}
