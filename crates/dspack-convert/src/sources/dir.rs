//! `dir`: each file below a folder. A source that is itself a file is one row.

use dspack_common::Result;
use dspack_write::{Key, Row};

use crate::archive::walk::{Order, Step, Walk};
use crate::format::{Fit, Format, Sample};
use crate::io::{Context, Filter, Input};
use crate::run::{Contents, Job, Run, ShardStrategy, Source, across_inputs, file_row};

pub(super) const FORMAT: Format = Format {
    name: "dir",
    about: "{path, data} of a file below the folder",
    options: &["include", "exclude", "keep-junk"],
    shards: |_| ShardStrategy::Files,
    fit: |sample: &Sample| {
        // An MP3 after padding shows only in more than the first bytes.
        let is_plain = sample.decoded().starts_with(sample.raw());
        let head = if is_plain { sample.decoded() } else { sample.raw() };
        let fits = sample.input.is_folder()
            || dspack_media::is_media(head)
            || dspack_media::is_video(head);
        Ok(if fits { Fit::Plain } else { Fit::No })
    },
    open: |context| Ok(Box::new(Dir { filter: Filter::new(&context.options)? })),
};

/// Sizes are not known until files are opened, so a job that meets large ones must not be long.
const MAX_FILES_PER_JOB: usize = 1024;

struct Dir {
    filter: Filter,
}

impl Dir {
    fn walk<'a>(&'a self, context: &'a Context, input: &'a Input) -> Result<Walk<'a>> {
        Walk::new(context, input, &self.filter, Order::ByPath)
    }
}

impl Source for Dir {
    /// One folder cannot repeat a path. Where two do, the user probably meant their parent.
    fn key(&self) -> Option<Key> {
        Some(Key::new("path"))
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        let context = run.context;
        let count = |input| self.walk(context, input)?.count_files();
        run.scope.expect(context, |input| count(input).map(Some))?;
        let open = |_, input| Ok((input, self.walk(context, input)?));
        let jobs = across_inputs(context, Some(run.scope), open, |(input, walk), len| {
            let (mut files, mut bytes) = (Vec::new(), 0);
            while bytes < len && files.len() < MAX_FILES_PER_JOB {
                match walk.next() {
                    Some(Step::File(file)) => {
                        bytes += file.name.len();
                        files.push(file);
                    }
                    Some(Step::LeftOut(what)) => context.leave_out(what, 1),
                    Some(Step::Folder(_)) => {}
                    None => break,
                }
            }
            Ok((!files.is_empty()).then(|| Job::new(bytes, files.len() as u64, (*input, files))))
        });
        run.extend(jobs, |(input, files), batch| {
            files.into_iter().try_for_each(|file| {
                let build = |row: &mut Row, contents: &mut Contents| {
                    let path = file.path?;
                    let data = |row: &mut Row| match input.is_pipe() {
                        true => contents.stream(row, &mut input.bytes()?),
                        false => contents.file(row, &path),
                    };
                    file_row(row, &file.name, (!context.options.no_embed).then_some(data))
                };
                batch.add(file.number, build, |_| describe(&file.name))
            })
        })
    }

    fn place(&self, context: &Context, input: &Input, position: u64) -> String {
        let found = self.walk(context, input).into_iter().flatten().find_map(|step| match step {
            Step::File(file) if file.number == position => Some(describe(&file.name)),
            _ => None,
        });
        found.unwrap_or_else(|| format!("file {position}"))
    }
}

fn describe(name: &[u8]) -> String {
    format!("file `{}`", String::from_utf8_lossy(name))
}
