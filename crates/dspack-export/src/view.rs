//! Exports a set or a view. A table needs one type for each column, and the parts' may differ: so the
//! writer first gathers the rows in a pack with no name, and that is exported as any other.

use std::path::Path;

use dspack::{ErrorKind as ReadError, OwnedValue, Pack};
use dspack_common::files::exists;
use dspack_set::View;

use super::destination::Destination;
use super::task::{Numbering, scratch_file, scratch_folder};
use super::{Options, Summary, check_usage, export_rows};
use crate::{Error, Result};

/// As [`export`](super::export), for a set or a view.
///
/// While it runs, a copy of the chosen rows and fields takes up space beside the output, or for `-`
/// in the system's temporary folder.
pub fn export_view(view: &View, output: impl AsRef<Path>, options: &Options) -> Result<Summary> {
    let path = output.as_ref();
    check(view, path, options)?;
    let rows = options.rows.clone().unwrap_or(0..view.len());
    let end = rows.end.min(view.len());
    let numbering = Numbering { first: rows.start.min(end), total: view.len() };
    let chosen = view.slice(numbering.first, 1, end - numbering.first)?;
    let (metadata, left_out) = metadata(view)?;

    let (file, progress) = (scratch_file(path)?, options.progress.writer.cancelled_alike());
    let folder = scratch_folder(path);
    chosen.gather((file.try_clone()?, &folder), options.fields.as_deref(), &metadata, &progress)?;
    let pack = Pack::from_file(file)?;
    let fields = options.fields.as_deref().map(super::without_repeats).transpose()?;
    let options = Options { rows: None, ..options.clone() };
    let mut summary = export_rows(&pack, fields.as_deref(), numbering, path, &options)?;
    summary.warnings.extend(left_out);
    Ok(summary)
}

/// Finds mistakes before the rows are copied.
fn check(view: &View, path: &Path, options: &Options) -> Result<()> {
    for name in options.fields.iter().flatten() {
        view.require_field(name).map_err(super::unknown_field)?;
    }
    check_usage(&view.set(0).part(0)?, path, options)?;
    for part in view.sides().flat_map(|(set, _)| set.parts()) {
        Destination::check(path, &part?, options.overwrite)?;
    }
    if !options.overwrite && path != Path::new("-") && path.is_file() {
        return Err(exists(path));
    }
    Ok(())
}

type Metadata = Vec<(String, OwnedValue)>;

/// With a warning in its place, if the parts disagree.
fn metadata(view: &View) -> Result<(Metadata, Option<String>)> {
    match view.set(0).metadata() {
        Ok(metadata) => Ok((metadata, None)),
        Err(error) if matches!(error.kind(), ReadError::Other { .. }) => {
            Ok((Vec::new(), Some("metadata left out, since the parts differ in it".into())))
        }
        Err(error) => Err(Error::from(error)),
    }
}
