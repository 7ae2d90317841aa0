//! The two entry points: converting sources, and comparing them with a pack.

use std::path::Path;

use dspack::Pack;
use dspack_common::{Error, ErrorKind, Result};
use dspack_remote::{Upload, is_url};

use crate::io::{Context, Input, Location, Output, Seen, write_to};
use crate::options::Options;
use crate::reading::{Reading, with_source};
use crate::run::packs::{Freshness, Record};
use crate::run::recipe::Recipe;
use crate::summary::Summary;
use crate::{folders, sources};

/// Writes the rows of `sources`, in order, into one pack at `output`.
///
/// A source is a file, a folder, a URL, a named pipe, or `-` for standard input. After an error an older
/// pack at `output` is untouched, and nothing new is left on disk but whole [parts](Options::part_size)
/// and what [`Options::resume`] keeps.
pub fn convert(
    sources: &[impl AsRef<Path>],
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Summary> {
    if options.part_size == Some(0) {
        return Err(Error::usage("`--part-size` cannot be 0").with_hint("give a size such as 4G"));
    }
    if options.if_stale && is_url(output.as_ref()) {
        return Err(Error::usage("`--if-stale` needs an output on a disk")
            .with_hint("pass `--resume` instead, which uploads only what the bucket lacks"));
    }
    let upload = Upload {
        overwrite: options.overwrite,
        resume: options.resume,
        has_parts: options.part_size.is_some(),
        progress: options.progress.clone(),
    };
    write_to(output.as_ref(), &upload, |output| {
        let open = |options: Options| open_context(sources, output, options);
        match options.if_stale {
            true => convert_if_stale(options, open),
            false => with_source(&mut open(options.clone())?, Reading::write),
        }
    })
}

fn open_context(sources: &[impl AsRef<Path>], output: &Path, options: Options) -> Result<Context> {
    let inputs = Input::open_all(sources, &options, Some(output))?;
    let looks_back = options.resume || options.if_stale;
    if let Some(pipe) = inputs.iter().find(|input| input.is_pipe() && looks_back) {
        let flag = if options.resume { "resume" } else { "if-stale" };
        return Err(Error::usage(format!(
            "`--{flag}` cannot tell if {} has changed",
            pipe.label()
        ))
        .with_hint("save what the pipe gives in a file, and convert that"));
    }
    // Only the checkpoint knows whose the output is.
    let may_exist = options.overwrite || looks_back;
    let output = Output::check_parts(output, may_exist, options.part_size.is_some(), &inputs)?;
    let mut context = Context::new(options, inputs, Some(output));
    // The record must list the folder that is read.
    if context.options.if_stale && context.options.format.as_deref() == Some("yolo") {
        folders::leave_descriptions(&mut context)?;
    }
    Ok(context)
}

/// Trusts the record beside the output. Where that cannot tell, it compares the rows.
fn convert_if_stale(
    options: &Options,
    open: impl Fn(Options) -> Result<Context>,
) -> Result<Summary> {
    let save = |record: Record, context: &Context, summary: Summary| {
        let has_own_files = sources::named(summary.format)?.options.contains(&"root");
        let names_files = context.layout.media.is_some() || !options.embed.is_empty();
        record.save(context, &summary, has_own_files || names_files)?;
        Ok(summary)
    };
    let progress = options.progress.child();
    let mut context = open(Options { overwrite: false, progress, ..options.clone() })?;
    if let Some(output) = &context.output
        && let Err(exists) = output.check_free()
    {
        let is_no_pack = Pack::open(output.part(0))
            .is_err_and(|error| matches!(error.kind(), dspack::ErrorKind::NotAPack));
        if is_no_pack && !options.overwrite {
            return Err(exists);
        }
        // A comparison makes no checkpoints, for which the files would have to be listed.
        context.seen = Seen::new(false);
        let record = Record::begin(&mut context)?;
        match record.freshness(&context)? {
            Freshness::Current(format, summary) => {
                let mut summary = *summary;
                summary.format = sources::named(&format)?.name;
                return Ok(summary);
            }
            Freshness::Unknown => match with_source(&mut context, Reading::find_done) {
                Ok(summary) => return save(record, &context, summary),
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(_) => {}
            },
            Freshness::Stale => {}
        }
    }
    let mut context = open(Options { overwrite: true, ..options.clone() })?;
    let record = Record::begin(&mut context)?;
    let summary = with_source(&mut context, Reading::write)?;
    save(record, &context, summary)
}

/// Reads `sources` again and fails at the first row that differs from `pack`'s. Writes nothing.
///
/// A pack records how it was converted, so of `options` only `root`, `run_commands`, `threads`,
/// `memory`, the limits and `progress` count. For a pack that was written otherwise, all do.
pub fn compare(pack: &Pack, sources: &[impl AsRef<Path>], options: &Options) -> Result<Summary> {
    let (options, span) = match Recipe::of(pack, options)? {
        Some(Recipe { options, span, .. }) => (options, Some(span)),
        None => (options.clone(), None),
    };
    let inputs = Input::open_all(sources, &options, None)?;
    let mut context = Context::new(options, inputs, None);
    context.location = pack.path().and_then(|path| Location::of(path).ok());
    with_source(&mut context, |reading| reading.compare(pack, span))
}
