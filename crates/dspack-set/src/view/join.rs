//! Adds to each row the fields of the row that has its key in another view.

use std::fs::File;

use dspack::{DataType, ErrorKind, FieldPath, Pack, Result, quote};
use dspack_write::Progress;

use super::fields::has_unlisted_fields;
use super::list::unnamed_file;
use super::{Finder, RowList, Side, View};
use crate::refusal;

/// How to match rows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JoinOptions {
    /// The field whose value is looked up as the other's primary key. By default the row's own key.
    pub on: Option<FieldPath>,
    /// Leaves out the rows that have no match, which are otherwise an error.
    pub drop_missing: bool,
    /// For another thread to cancel by.
    pub progress: Progress,
}

impl View {
    /// Adds the fields of `other`. Every row is matched now, and the matches go to shared memory.
    ///
    /// A field that both have is an error, unless it is the one that they are matched by.
    pub fn join(&self, other: &Self, options: &JoinOptions) -> dspack_write::Result<Self> {
        let names = self.names_to_join(other, options)?;
        let (kept, matches) = self.match_rows(other, options, unnamed_file)?;
        let list = |file| Pack::from_file(file).map(RowList::from_pack);
        let own = kept.map_or_else(|| Ok(self.clone()), |kept| self.take(&list(kept)?))?;
        Ok(own.attach(&other.take(&list(matches)?)?, &names)?)
    }

    /// The fields that a join adds.
    #[doc(hidden)]
    pub fn names_to_join(&self, other: &Self, options: &JoinOptions) -> Result<Vec<String>> {
        let own_key = match &options.on {
            Some(path) => {
                path.segments().iter().take(1).try_for_each(|name| self.require_field(name))?;
                path.to_string()
            }
            None => self.set(0).table_name(None)?,
        };
        self.require_fields(false)?;
        other.require_fields(other.names.is_none())?;
        let (other_key, mut names) = (other.set(0).table_name(None)?, Vec::new());
        for name in other.field_names()? {
            if !self.has_field(&name)? {
                names.push(name);
            } else if name != own_key || name != other_key {
                return Err(refusal(format!(
                    "both sides of the join have the field {}; leave it out of one with `select`",
                    quote(name)
                )));
            }
        }
        Ok(names)
    }

    fn require_fields(&self, must_be_listed: bool) -> Result<()> {
        for part in self.set(0).filled_parts() {
            let (number, pack) = part?;
            let (name, root) = (self.set(0).members()[number].name(), pack.schema());
            if has_unlisted_fields(&pack) && must_be_listed {
                return Err(refusal(format!(
                    "{name} has rare fields, which have no column; `select` those that are to be joined"
                )));
            } else if !has_unlisted_fields(&pack) && root.data_type() != DataType::Struct {
                return Err(refusal(format!(
                    "the rows of {name} are {root}, so they have no fields"
                )));
            }
        }
        Ok(())
    }

    /// Writes two lists: the rows that have a match, unless all have, and their matches.
    #[doc(hidden)]
    pub fn match_rows(
        &self,
        other: &Self,
        options: &JoinOptions,
        new_file: impl Fn() -> Result<File>,
    ) -> dspack_write::Result<(Option<File>, File)> {
        let on = options.on.as_ref();
        let side = on.and_then(|path| path.segments().first()).map_or(0, |name| self.side_of(name));
        let mut finder = Finder::new(other, &options.progress);
        let mut matches = Vec::new();
        let mut kept = Vec::new();
        for index in 0..self.len {
            if options.progress.is_cancelled() {
                return Err(dspack::Error::from(ErrorKind::Cancelled).into());
            }
            let (pack, row) = self.get(side, index)?;
            let key = match on {
                Some(path) => pack.row(row)?.at(path)?.and_then(|value| value.as_key()),
                None => pack.primary_key()?.key_of(row)?,
            };
            match key.map_or(Ok(None), |key| finder.find(key))? {
                Some(found) => {
                    matches.push(found);
                    kept.extend(options.drop_missing.then_some(index));
                }
                None if options.drop_missing => {}
                None => {
                    let why = key.map_or("it has no key to join by".to_owned(), |key| {
                        format!("the other side of the join has no key {key:?}")
                    });
                    let way_out = "`missing=\"drop\"` leaves such rows out";
                    return Err(
                        refusal(format!("row {index} has no match: {why}; {way_out}")).into()
                    );
                }
            }
        }
        let write = |rows, len| RowList::write_in(new_file()?, rows, len);
        let kept = (matches.len() < self.len).then(|| write(kept, self.len)).transpose()?;
        Ok((kept, write(matches, other.len)?))
    }

    /// Adds to each row some fields of the row that has its index in `other`.
    #[doc(hidden)]
    pub fn attach(&self, other: &Self, names: &[String]) -> Result<Self> {
        if other.len != self.len {
            return Err(refusal(format!("{} rows cannot be joined to {}", other.len, self.len)));
        }
        let added = other.sides.iter().enumerate().map(|(number, side)| {
            let own = names.iter().filter(|name| other.side_of(name) == number);
            Side { names: own.cloned().collect(), ..side.clone() }
        });
        let sides = self.sides.iter().cloned().chain(added).collect();
        let names = self.names.as_ref().map(|own| own.iter().chain(names).cloned().collect());
        Ok(Self { sides, names, ..*self })
    }
}
