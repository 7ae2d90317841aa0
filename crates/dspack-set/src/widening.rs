//! Tells which fields get a wider type when packs are joined into one.

use std::collections::HashMap;

use dspack::{DataType, Field, Pack, quote};

/// How many of a field's types are named.
const TYPES_SHOWN: usize = 4;

/// The types that fields have in some packs. Its size follows the fields, not the packs.
#[derive(Default)]
pub struct FieldTypes {
    /// For each field its types, each with the name of the first pack that has it.
    seen: HashMap<String, Vec<(String, String)>>,
}

impl FieldTypes {
    /// Notes the types of `pack`. `name` is how a message names it.
    pub fn add(&mut self, pack: &Pack, name: &str) {
        for (field, found) in types(pack) {
            let known = self.seen.entry(field).or_default();
            if known.iter().all(|(other, _)| *other != found) {
                known.push((found, name.into()));
            }
        }
    }

    /// A sentence for each field whose type in `joined` is not the one that it had in every pack.
    pub fn widened_in(&self, joined: &Pack) -> Vec<String> {
        let describe = |(field, wide): (String, String)| {
            let known =
                self.seen.get(&field).filter(|it| it.iter().any(|(own, _)| *own != wide))?;
            let shown =
                known.iter().take(TYPES_SHOWN).map(|(own, name)| format!("{own} in {name}"));
            let shown = shown.collect::<Vec<_>>().join(", ");
            let field = match field.is_empty() {
                true => "the type of the rows".into(),
                false => format!("field {}", quote(field)),
            };
            Some(format!("{field} is widened to {wide}, from {shown}"))
        };
        types(joined).into_iter().filter_map(describe).collect()
    }
}

/// Each column's name, as `info --stats` has it, and its type without those of the columns in it.
fn types(pack: &Pack) -> Vec<(String, String)> {
    let mut found = Vec::new();
    list(pack.schema(), String::new(), &mut found);
    found
}

fn list(field: Field<'_>, name: String, found: &mut Vec<(String, String)>) {
    match field.data_type() {
        // It has no values, so it takes any type without a change.
        DataType::Null => return,
        kind @ (DataType::List | DataType::Map) => found.push((name.clone(), kind.to_string())),
        _ => found.push((name.clone(), field.to_string())),
    }
    let dot = if name.is_empty() { "" } else { "." };
    for member in field.fields() {
        list(member, format!("{name}{dot}{}", member.name()), found);
    }
    if let Some(rest) = field.rest() {
        list(rest, format!("{name}{dot}*"), found);
    }
    if let Some(items) = field.items() {
        list(items, format!("{name}[]"), found);
    }
    if let Some((keys, values)) = field.entries() {
        list(keys, format!("{name}{{key}}"), found);
        list(values, format!("{name}{{}}"), found);
    }
}
