//! Adding to a finished row the content of a file that one of its fields names.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use dspack::FieldPath;
use dspack_common::{Error, Result};
use dspack_write::Row;

use super::Contents;
use crate::options::Embed;

/// Carries out one `--embed`.
pub(crate) struct Embedder {
    embed: Embed,
    saw_row: AtomicBool,
    saw_field: AtomicBool,
}

impl Embedder {
    pub fn new(embed: Embed) -> Self {
        Self { embed, saw_row: false.into(), saw_field: false.into() }
    }

    pub fn embed(&self, row: &mut Row, contents: &mut Contents) -> Result<()> {
        let Embed { field, name } = &self.embed;
        raise(&self.saw_row);
        if !row.reopen() {
            return Err(Error::row(format!("the row is not an object, so it has no `{field}`"))
                .with_hint("read a list of paths with `--from filelist`"));
        }
        if row.has_field(name) {
            return Err(Error::usage(format!("the row already has a field `{name}`"))
                .with_hint(format!("give the content another name with `--embed {field}=NEW`")));
        }
        if let Some(file) = file_name(row, field)? {
            raise(&self.saw_field);
            row.str(name);
            contents.named(row, contents.root, &file, false)?;
        } else if row.has(field) {
            raise(&self.saw_field);
        }
        Ok(row.end()?)
    }

    /// A misspelt field must not give a pack with no contents.
    pub fn check_used(&self) -> Result<()> {
        if self.saw_row.load(Relaxed) && !self.saw_field.load(Relaxed) {
            return Err(Error::data(format!("no row names a file in `{}`", self.embed.field))
                .with_hint("check `--embed`; a nested field is written `/outer/inner`"));
        }
        Ok(())
    }
}

/// Reads first, so that threads do not fight over the cache line for every row.
pub(crate) fn raise(flag: &AtomicBool) {
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

/// The text at `field`, or `None` if it is null or absent.
pub(crate) fn file_name(row: &Row, field: &FieldPath) -> Result<Option<Vec<u8>>> {
    match row.text_at(field) {
        Ok(name) => Ok(name.map(<[u8]>::to_vec)),
        Err(found) => Err(Error::row(format!("`{field}` is {found}, not a file's name"))),
    }
}
