//! The list of rows that `--on-error skip` left out.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use dspack_common::json::Json;
use dspack_common::{Error, Result};
use dspack_write::atomic_file::{put_in_place, sync_file, sync_folder};

use crate::io::{Output, cannot_write};

/// Some skipped rows, in order.
#[derive(Default)]
pub(crate) struct Skips {
    pub count: u64,
    pub first: Option<String>,
    json_lines: String,
}

impl Skips {
    /// `error` says where in `source` it is, but does not name it.
    pub fn push(&mut self, source: &str, error: &Error) {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("`{source}`, {error}"));
        let mut json = Json::new(true);
        let _ = json.object(|json| {
            json.text_field("source", source);
            json.text_field("place", error.place());
            json.text_field("error", error.cause());
            Ok(())
        });
        self.json_lines.extend([json.as_text(), "\n"]);
    }
}

/// All skipped rows. Their list gets its name only when the pack is in place.
#[derive(Default)]
pub(crate) struct SkipList {
    pub count: u64,
    pub first: Option<String>,
    /// The length of the list.
    pub len: u64,
    /// The list in the work folder, and its path. A comparison has none.
    pub file: Option<(File, PathBuf)>,
}

impl SkipList {
    pub fn append(&mut self, skips: Skips) -> Result<()> {
        self.count += skips.count;
        self.first = self.first.take().or(skips.first);
        self.len += skips.json_lines.len() as u64;
        let Some((file, path)) = &mut self.file else { return Ok(()) };
        file.write_all(skips.json_lines.as_bytes()).map_err(|error| cannot_write(error, path))
    }

    /// Makes a copy to publish, since the checkpoint needs the list for as long as it stands. This
    /// comes before the pack gets its name, so that a full disk leaves the older one.
    pub fn stage(&self, output: &Output) -> Result<Option<PathBuf>> {
        let Some((_, own)) = self.file.as_ref().filter(|_| self.count > 0) else { return Ok(None) };
        let staged = own.with_extension("copy");
        let copied = File::create(&staged).and_then(|mut copy| {
            io::copy(&mut File::open(own)?, &mut copy)?;
            sync_file(&copy)
        });
        copied.map(|()| Some(staged)).map_err(|error| cannot_write(error, &output.skipped()))
    }
}

/// Puts a staged list in place, or else removes an older pack's, which would now mislead.
pub(crate) fn publish(staged: Option<PathBuf>, output: &Output) -> Result<Option<PathBuf>> {
    let (path, folder) = (output.skipped(), output.folder());
    let published = match &staged {
        Some(staged) => put_in_place(staged, folder, &path, true),
        None if path.is_file() => fs::remove_file(&path).and_then(|()| sync_folder(folder)),
        None => Ok(()),
    };
    published.map_err(|error| cannot_write(error, &path))?;
    Ok(staged.map(|_| path))
}
