//! Finds the columns of a table in a view's rows.

use arrow_data::ArrayData;
use dspack::{DataType, ErrorKind, Field, Key, Pack, Result, Value};
use dspack_set::{Type, View, has_unlisted_fields};

use crate::plan::{Column, Purpose, has_columns, rest_name};
use crate::slots::{ABSENT, Slots, damaged, span};
use crate::{arrays, export, size};

/// One column of the table.
pub(crate) struct Selected {
    pub(crate) source: Source,
    /// The side of the view that has it.
    pub(crate) side: usize,
    /// Some part has another type, so values are copied one by one.
    pub(crate) is_promoted: bool,
    pub(crate) column: Column,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// The whole row.
    Row,
    /// The field of the column's name.
    Field,
    /// The map of the rare fields.
    Rest,
}

/// Where a column's values are, for some rows of one part.
enum Found<'a> {
    Slots(Field<'a>, Slots),
    Values(Vec<Value<'a>>),
    Nowhere,
}

pub(crate) fn select(view: &View, purpose: Purpose) -> Result<Vec<Selected>> {
    let new = |source, name: &str, of: &Type| {
        if name.contains('\0') {
            let found = "a NUL in its name".into();
            let wanted = "an Arrow column".into();
            return Err(ErrorKind::WrongType { field: Some([name].into()), found, wanted }.into());
        }
        let setting = purpose.into();
        let (side, column) = match source {
            Source::Row => (0, Column::new(name, of, setting)),
            Source::Field => (view.side_of(&[name]), Column::new(name, of, setting)),
            Source::Rest => (0, Column::rest(name, of, setting)),
        };
        Ok(Selected { source, side, is_promoted: of.is_promoted, column })
    };
    let root = view.selection().is_none().then(|| view.row_type()).transpose()?;
    let whole = root.as_ref().filter(|root| !has_columns(root));
    let names = match whole {
        Some(_) => view.named_fields().cloned().collect(),
        None => view.field_names()?,
    };
    let rest = root.as_ref().filter(|_| whole.is_none()).and_then(|root| root.children.first());
    let types = view.field_types(&names)?;
    let fields = names.iter().zip(&types).map(|(name, of)| new(Source::Field, name, of));
    let rest = rest.map(|of| new(Source::Rest, &rest_name(names.iter()), of));
    whole.map(|of| new(Source::Row, "value", of)).into_iter().chain(fields).chain(rest).collect()
}

impl Selected {
    /// About how many bytes [`Selected::array`] would hold.
    pub(crate) fn size(&self, pack: &Pack, rows: &Slots) -> Result<usize> {
        match self.find(pack.schema(), rows)? {
            Found::Slots(field, slots) if !self.is_promoted => {
                size::of_slots(&self.column, field, &slots)
            }
            Found::Nowhere => Ok(size::of_absent(&self.column).saturating_mul(rows.len())),
            _ => size::of_values(self.values(pack, rows)?.into_iter().map(Ok)),
        }
    }

    pub(crate) fn array(&self, pack: &Pack, rows: &Slots) -> Result<ArrayData> {
        match self.find(pack.schema(), rows)? {
            Found::Slots(field, slots) if !self.is_promoted => {
                arrays::build(pack, &self.column, field, &slots)
            }
            Found::Nowhere => Ok(ArrayData::new_null(self.column.arrow.data_type(), rows.len())),
            _ => export::array(&self.column.arrow, self.values(pack, rows)?),
        }
    }

    pub(crate) fn values<'a>(&self, pack: &'a Pack, rows: &Slots) -> Result<Vec<Value<'a>>> {
        match self.find(pack.schema(), rows)? {
            Found::Slots(field, slots) => slots.values(field).collect(),
            Found::Values(values) => Ok(values),
            Found::Nowhere => Ok(vec![Value::Null; rows.len()]),
        }
    }

    fn find<'a>(&self, root: Field<'a>, rows: &Slots) -> Result<Found<'a>> {
        let name = self.column.arrow.name().as_str();
        let map = root.rest().unwrap_or(root);
        let field = match (self.source, root.field(name), map.entries()) {
            (Source::Row, ..) => Some(root),
            (Source::Rest, ..) => root.rest(),
            (Source::Field, None, Some(_)) => return find_entries(map, name, rows),
            (Source::Field, None, None) if has_unlisted_fields(root) => {
                let member = |row: Result<Value<'a>>| Ok(row?.get(name)?.unwrap_or(Value::Null));
                return rows.values(root).map(member).collect::<Result<_>>().map(Found::Values);
            }
            (Source::Field, field, _) => field,
        };
        let field = field.filter(|field| field.data_type() != DataType::Null);
        Ok(field.map_or(Found::Nowhere, |field| Found::Slots(field, rows.clone())))
    }
}

fn find_entries<'a>(map: Field<'a>, name: &str, rows: &Slots) -> Result<Found<'a>> {
    let (keys, values) = map.entries().ok_or_else(|| damaged(map, rows))?;
    let find = |row: usize| {
        for slot in span(map, row..row + 1, keys.len())? {
            if keys.value(slot)?.as_key() == Some(Key::from(name)) {
                return Ok(slot);
            }
        }
        Ok(ABSENT)
    };
    let slots: Vec<_> =
        rows.iter().map(|row| row.map_or(Ok(ABSENT), find)).collect::<Result<_>>()?;
    if values.data_type() == DataType::Null || slots.iter().all(|&slot| slot == ABSENT) {
        return Ok(Found::Nowhere);
    }
    Ok(Found::Slots(values, Slots::Picked(slots)))
}
