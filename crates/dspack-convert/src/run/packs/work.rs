//! The work folder of a conversion, and whether the checkpoint in it still holds.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use dspack::quote;
use dspack_common::Result;
use dspack_write::checkpoint::Work;

use super::{SourceFiles, note};
use crate::io::{Context, Output, cannot_resume, cannot_write, check_seen, quoted};
use crate::run::recipe::Entries;

pub(super) fn output(context: &Context) -> &Output {
    context.output.as_ref().expect("only a conversion writes packs")
}

/// A file in the work folder, cut back to its length at the checkpoint.
pub(super) fn reopen(work: &mut Work, name: &str, len: u64) -> Result<(File, PathBuf)> {
    let (file, path) = work.file(name)?;
    if file.metadata()?.len() < len {
        return Err(note::damaged(format!("{} is too short", quote(path.display()))));
    }
    // Windows does not cut a file through a handle that appends.
    let cut = File::options().write(true).open(&path).and_then(|file| file.set_len(len));
    cut.map_err(|error| cannot_write(error, &path))?;
    Ok((file, path))
}

/// Takes the work folder. With `--resume` that is an earlier run's, if its checkpoint still holds.
pub(crate) fn open_work(context: &Context, recipe: &Entries, files: &SourceFiles) -> Result<Work> {
    let (options, output) = (&context.options, output(context));
    let open = || Work::open(output.path(), options.overwrite, options.resume, &options.progress);
    let mut work = open()?;
    let Some(note) = work.note().map(note::decode) else { return Ok(work) };
    let terms = note::run_fingerprint(context, recipe, files);
    note::check_run_fingerprint(&io::read_to_string(work.file("terms")?.0)?, &terms)?;
    let touched = check_seen(&reopen(&mut work, "seen", note.seen_len)?.0, &options.progress)?;
    if files.samples(context)? != note.samples {
        return Err(cannot_resume(&touched.map_or("the source".into(), |path| quoted(&path))));
    }
    // It may be a copy of the same bytes. Only reading them all again can tell.
    let Some(touched) = touched.map(|path| quoted(&path)) else { return Ok(work) };
    if options.part_size.is_some() && work.sealed() > 0 {
        return Err(cannot_resume(&touched));
    }
    context.warn(format!(
        "started again from the first row: {touched} may have been rewritten since the checkpoint"
    ));
    work.discard();
    Ok(open()?)
}
