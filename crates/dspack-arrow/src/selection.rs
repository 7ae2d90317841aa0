//! Finds the columns of a table in a pack's rows.

use arrow_data::ArrayData;
use dspack::{DataType, ErrorKind, Field, FieldPath, Key, Pack, Result, Value};

use crate::plan::{Column, Form, Purpose, Setting, has_columns};
use crate::slots::{ABSENT, Slots};
use crate::{arrays, size, text};

/// One column of the table.
pub(crate) struct Selected {
    source: Source,
    pub(crate) column: Column,
}

enum Source {
    /// The whole row.
    Row,
    /// The field of the column's name.
    Field,
    /// The map of the rare fields.
    Rest,
    /// The entry of the column's name, in that map or in a row that is a map.
    Entry,
    /// The member of the column's name, in rows of no one type.
    Member,
}

/// Where a column's values are, for some rows.
pub(crate) enum Found<'a> {
    Slots(Field<'a>, Slots),
    Values(Vec<Value<'a>>),
}

pub(crate) fn select(
    pack: &Pack,
    names: Option<&[String]>,
    purpose: Purpose,
) -> Result<Vec<Selected>> {
    let (root, setting) = (pack.schema(), purpose.into());
    let new = |source, column: Result<Column>| column.map(|column| Selected { source, column });
    match names {
        Some(names) => names.iter().map(|name| named(pack, name, setting)).collect(),
        None if has_columns(root) => {
            let fields = root.fields();
            let fields = fields.map(|it| new(Source::Field, Column::new(it.name(), it, setting)));
            fields.chain(Column::rest(root, setting).map(|rest| new(Source::Rest, rest))).collect()
        }
        None => Ok(vec![new(Source::Row, Column::new("value", root, setting))?]),
    }
}

fn named(pack: &Pack, name: &str, setting: Setting) -> Result<Selected> {
    let root = pack.schema();
    let path = || FieldPath::from(vec![name.to_owned()]);
    if name.contains('\0') {
        let (found, wanted) = ("a NUL in its name".into(), "an Arrow column".into());
        return Err(ErrorKind::WrongType { field: Some(path()), found, wanted }.into());
    }
    if root.field(name).is_none() && some_row_has(pack, name)? {
        return Ok(match entries(root).and_then(Field::entries) {
            Some((_, values)) => {
                Selected { source: Source::Entry, column: Column::new(name, values, setting)? }
            }
            None => Selected { source: Source::Member, column: Column::json(name) },
        });
    }
    Ok(Selected { source: Source::Field, column: Column::new(name, pack.field(path())?, setting)? })
}

/// The map that holds those of a row's fields that have no column.
fn entries(root: Field<'_>) -> Option<Field<'_>> {
    root.rest().or((root.data_type() == DataType::Map).then_some(root))
}

/// Whether any row has a field that is not a column.
fn some_row_has(pack: &Pack, name: &str) -> Result<bool> {
    if entries(pack.schema()).is_some() || pack.schema().data_type() == DataType::Any {
        for row in pack.iter() {
            if row?.get(name)?.is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

impl Selected {
    /// About how many bytes [`Selected::array`] would hold.
    pub(crate) fn size(&self, pack: &Pack, rows: &Slots) -> Result<usize> {
        match self.find(pack.schema(), rows)? {
            Found::Slots(field, slots) => size::of_slots(&self.column, field, &slots),
            Found::Values(values) => size::of_values(values.into_iter().map(Ok)),
        }
    }

    pub(crate) fn array(&self, pack: &Pack, rows: &Slots) -> Result<ArrayData> {
        match self.find(pack.schema(), rows)? {
            Found::Slots(field, slots) => arrays::build(pack, &self.column, field, &slots),
            Found::Values(values) if matches!(self.column.form, Form::Text) => {
                text::array(values.into_iter().map(Ok))
            }
            Found::Values(values) => arrays::json(pack.schema(), values.into_iter().map(Ok)),
        }
    }

    pub(crate) fn find<'a>(&self, root: Field<'a>, rows: &Slots) -> Result<Found<'a>> {
        let name = self.column.arrow.name().as_str();
        let whole = |field: Option<Field<'a>>| field.map(|it| Found::Slots(it, rows.clone()));
        let found = match self.source {
            Source::Row => whole(Some(root)),
            Source::Field => whole(root.field(name)),
            Source::Rest => whole(root.rest()),
            Source::Entry => entries(root).map(|map| find_entries(map, name, rows)).transpose()?,
            Source::Member => {
                let member = |row: Result<Value<'a>>| Ok(row?.get(name)?.unwrap_or(Value::Null));
                Some(Found::Values(rows.values(root).map(member).collect::<Result<_>>()?))
            }
        };
        found.ok_or_else(|| crate::slots::damaged(root, rows))
    }
}

fn find_entries<'a>(map: Field<'a>, name: &str, rows: &Slots) -> Result<Found<'a>> {
    let (keys, values) = map.entries().ok_or_else(|| crate::slots::damaged(map, rows))?;
    let find = |row: usize| {
        for slot in crate::slots::span(map, row..row + 1, keys.len())? {
            if keys.value(slot)?.as_key() == Some(Key::from(name)) {
                return Ok(slot);
            }
        }
        Ok(ABSENT)
    };
    let slots = rows.iter().map(|row| row.map_or(Ok(ABSENT), find)).collect::<Result<_>>()?;
    Ok(Found::Slots(values, Slots::Picked(slots)))
}
