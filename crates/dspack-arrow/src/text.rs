//! Keeps strings out of JSON text, where they would get quotes.
//!
//! A column of no one type is planned as JSON text. Here its values in the chosen rows are looked
//! at: if all are strings it becomes a column of text, and if only some have any it is refused.

use std::ops::Range;
use std::slice::IterMut;
use std::sync::Arc;

use arrow_array::Array;
use arrow_array::builder::LargeStringBuilder;
use arrow_data::ArrayData;
use arrow_schema::{DataType as Arrow, Field as ArrowField};
use dspack::{Error, ErrorKind, Field, FieldPath, Pack, Result, Value};

use crate::plan::{Column, Form};
use crate::selection::{Found, Selected};
use crate::slots::{Slots, span};

/// A field that has strings, and that only JSON text could hold.
#[derive(Clone, Debug)]
pub struct MixedText {
    /// The field. As in a pack, the items of a list add no name.
    pub field: FieldPath,
    /// The value that rules out every other type, given those before it.
    forcing: Sighting,
    /// The value that it clashes with, unless it forces JSON text by itself.
    earlier: Option<Sighting>,
}

#[derive(Clone, Copy, Debug)]
struct Sighting {
    /// Among the chosen rows.
    position: usize,
    kind: &'static str,
}

impl MixedText {
    /// The first of the chosen rows that forces JSON text, counted from the first of them.
    pub fn position(&self) -> usize {
        self.forcing.position
    }

    /// What the field holds, as in "a list in row 7 and a string in row 0". `first_row` is the
    /// number to give the first chosen row.
    pub fn found(&self, first_row: usize) -> String {
        let tell = |it: Sighting| format!("{} in row {}", it.kind, first_row + it.position);
        match self.earlier {
            Some(earlier) => format!("{} and {}", tell(self.forcing), tell(earlier)),
            None => tell(self.forcing),
        }
    }
}

impl From<MixedText> for Error {
    fn from(mixed: MixedText) -> Self {
        let wanted = "one Arrow type, and JSON text would put quotes around its strings".into();
        ErrorKind::WrongType { found: mixed.found(0), field: Some(mixed.field), wanted }.into()
    }
}

/// What has been seen of one column of JSON text.
struct Leaf {
    path: FieldPath,
    /// The first value that is a string or has one inside it.
    with_text: Option<Sighting>,
    /// The first value that is neither null nor a string of valid Unicode.
    other: Option<Sighting>,
}

impl Leaf {
    fn see(&mut self, value: Value<'_>, position: usize) -> Result<()> {
        let sighting = Some(Sighting { position, kind: value.kind() });
        if self.with_text.is_none() && has_text(value)? {
            self.with_text = sighting;
        }
        if self.other.is_none() && !matches!(value, Value::Null | Value::Str(_)) {
            self.other = sighting;
        }
        Ok(())
    }

    fn mixed(&self) -> Option<MixedText> {
        let mut both = [self.with_text?, self.other?];
        both.sort_by_key(|it| it.position);
        let [earlier, forcing] = both;
        let is_same = earlier.position == forcing.position && earlier.kind == forcing.kind;
        Some(MixedText {
            field: self.path.clone(),
            forcing,
            earlier: (!is_same).then_some(earlier),
        })
    }
}

/// Keys do not count, since they are the names of an object's fields.
pub(crate) fn has_text(value: Value<'_>) -> Result<bool> {
    match value {
        Value::Str(_) | Value::RawText(_) => return Ok(true),
        Value::List(items) | Value::Tuple(items) => {
            for item in items {
                if has_text(item?)? {
                    return Ok(true);
                }
            }
        }
        Value::Object(object) => {
            for entry in object {
                if has_text(entry?.1)? {
                    return Ok(true);
                }
            }
        }
        _ => {}
    }
    Ok(false)
}

/// Turns the JSON text in `selected` into plain text wherever `rows` have only strings. If some of
/// it would have to quote strings, nothing is changed and the first such place is given.
pub(crate) fn settle(
    pack: &Pack,
    selected: &mut Selected,
    rows: impl Iterator<Item = usize>,
) -> Result<Option<MixedText>> {
    let mut leaves = Vec::new();
    list_leaves(&selected.column, vec![selected.column.arrow.name().clone()], &mut leaves);
    if leaves.is_empty() {
        return Ok(None);
    }
    for (position, row) in rows.enumerate() {
        match selected.find(pack.schema(), &Slots::Run(row..row + 1))? {
            Found::Slots(field, slots) => {
                for slot in slots.iter().flatten() {
                    let leaves = &mut leaves.iter_mut();
                    visit(&selected.column, field, slot..slot + 1, position, leaves)?;
                }
            }
            Found::Values(values) => {
                for (leaf, value) in leaves.iter_mut().zip(values) {
                    leaf.see(value, position)?;
                }
            }
        }
        if let Some(mixed) = leaves.iter().find_map(Leaf::mixed) {
            return Ok(Some(mixed));
        }
    }
    retype(&mut selected.column, &mut leaves.iter_mut());
    Ok(None)
}

fn list_leaves(column: &Column, path: Vec<String>, leaves: &mut Vec<Leaf>) {
    match &column.form {
        Form::Json => leaves.push(Leaf { path: path.into(), with_text: None, other: None }),
        Form::List(items) => list_leaves(items, path, leaves),
        Form::Map(pair) => pair.iter().for_each(|it| list_leaves(it, path.clone(), leaves)),
        Form::Struct(members) => {
            for member in members {
                let path = path.iter().chain([member.arrow.name()]).cloned().collect();
                list_leaves(member, path, leaves);
            }
        }
        _ => {}
    }
}

/// Shows each of `leaves` its values, in the order of [`list_leaves`].
fn visit(
    column: &Column,
    field: Field<'_>,
    mut slots: Range<usize>,
    position: usize,
    leaves: &mut IterMut<'_, Leaf>,
) -> Result<()> {
    match &column.form {
        Form::Json => match leaves.next() {
            Some(leaf) => slots.try_for_each(|slot| leaf.see(field.value(slot)?, position)),
            None => Ok(()),
        },
        Form::List(column) => match field.items() {
            Some(items) => visit(column, items, span(field, slots, items.len())?, position, leaves),
            None => Ok(()),
        },
        Form::Map(pair) => {
            let children = field.entries().into_iter().flat_map(<[_; 2]>::from);
            pair.iter().zip(children).try_for_each(|(column, child)| {
                visit(column, child, span(field, slots.clone(), child.len())?, position, leaves)
            })
        }
        Form::Struct(columns) => {
            let mut members = columns.iter().zip(field.fields().chain(field.rest()));
            members.try_for_each(|(it, member)| visit(it, member, slots.clone(), position, leaves))
        }
        _ => Ok(()),
    }
}

fn retype(column: &mut Column, leaves: &mut IterMut<'_, Leaf>) {
    let children = match &mut column.form {
        Form::Json => {
            if leaves.next().is_some_and(|leaf| leaf.with_text.is_some()) {
                let arrow = ArrowField::new(column.arrow.name(), Arrow::LargeUtf8, true);
                *column = Column { form: Form::Text, arrow: Arc::new(arrow) };
            }
            return;
        }
        Form::List(items) => std::slice::from_mut(&mut **items),
        Form::Map(pair) => &mut **pair,
        Form::Struct(members) => &mut **members,
        _ => return,
    };
    children.iter_mut().for_each(|child| retype(child, leaves));
    let members = || Arrow::Struct(children.iter().map(|it| it.arrow.clone()).collect());
    // A list has one child, and a map's entries are a struct of two.
    let inner = |old: &ArrowField| match &*children {
        [items] => items.arrow.clone(),
        _ => Arc::new(old.clone().with_data_type(members())),
    };
    let arrow = match column.arrow.data_type() {
        Arrow::List(old) => Arrow::List(inner(old)),
        Arrow::LargeList(old) => Arrow::LargeList(inner(old)),
        Arrow::Map(old, is_sorted) => Arrow::Map(inner(old), *is_sorted),
        _ => members(),
    };
    Arc::make_mut(&mut column.arrow).set_data_type(arrow);
}

/// The array of a column that [`settle`] found to have only strings and nulls.
pub(crate) fn array<'a>(values: impl Iterator<Item = Result<Value<'a>>>) -> Result<ArrayData> {
    let mut strings = LargeStringBuilder::new();
    for value in values {
        strings.append_option(value?.as_str());
    }
    Ok(strings.finish().into_data())
}
