//! Collects the metadata and encodes the recipe.

use std::sync::Arc;

use dspack::OwnedValue;
use dspack::format::tag;
use hashbrown::HashMap;

use crate::sink::Shared;
use crate::tape::{self, CONTAINER_HEAD, Item};
use crate::{Error, ErrorKind, Result, Row};

#[derive(Clone, Default)]
pub(crate) struct Metadata {
    /// The body of a tagged object.
    body: Vec<u8>,
    /// Where each name's entry starts.
    starts: HashMap<String, usize>,
}

fn encode<E: From<Error>>(
    shared: &Arc<Shared>,
    build: impl FnOnce(&mut Row) -> Result<(), E>,
) -> Result<Vec<u8>, E> {
    let mut row = Row::new(shared);
    row.all_inline = true;
    build(&mut row)?;
    row.check()?;
    Ok(row.tape)
}

pub(crate) fn encode_recipe(shared: &Arc<Shared>, recipe: &OwnedValue) -> Result<Vec<u8>> {
    match recipe {
        OwnedValue::Object(_) => encode(shared, |row| row.owned(recipe)),
        _ => Err(Error::usage("a recipe is an object")),
    }
}

impl Metadata {
    pub(crate) fn add<E: From<Error>>(
        &mut self,
        shared: &Arc<Shared>,
        name: &str,
        build: impl FnOnce(&mut Row) -> Result<(), E>,
    ) -> Result<(), E> {
        // Built inside an object, as it will lie, so that its depth is counted rightly.
        let object = encode(shared, |row| {
            row.begin_object()?;
            row.str(name);
            build(row)?;
            Ok::<_, E>(row.end()?)
        })?;
        let entry = &object[CONTAINER_HEAD..];
        let refusal = match self.starts.get(name) {
            _ if tape::entries(entry).count() != 1 => {
                Error::bad_row("metadata is one value a name")
            }
            Some(&start) if self.body[start..].starts_with(entry) => return Ok(()),
            Some(_) => ErrorKind::RepeatedMetadata(name.to_owned()).into(),
            None if self.body.len() + entry.len() > u32::MAX as usize => {
                Error::usage("the metadata takes more than 4 GiB")
            }
            None => {
                self.starts.insert(name.to_owned(), self.body.len());
                self.body.extend_from_slice(entry);
                return Ok(());
            }
        };
        Err(refusal.into())
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (Item<'_>, Item<'_>)> {
        tape::entries(&self.body)
    }

    /// The tagged object, unless it is empty.
    pub(crate) fn into_object(mut self) -> Option<Vec<u8>> {
        let lengths = [self.starts.len(), self.body.len()].map(|len| (len as u32).to_le_bytes());
        self.body.splice(..0, [tag::OBJECT].into_iter().chain(lengths.concat()));
        (!self.starts.is_empty()).then_some(self.body)
    }
}
