//! Settles the format of sources, and reads their rows into packs or against them.

use std::ops::Range;

use dspack::Pack;
use dspack_common::{Error, ErrorKind, Result};
use dspack_write::checkpoint::{Series, Work};
use dspack_write::{Comparer, Key, Origin, RowSink};

use crate::format::Format;
use crate::io::Context;
use crate::options::Options;
use crate::run::packs::{self, Existing, Fingerprint, Packs, ResumePoint, SourceFiles};
use crate::run::recipe::{self, Entries};
use crate::run::{Run, Scope, ShardStrategy, Source, Target};
use crate::summary::Summary;
use crate::{detect, folders, sources};

/// Shards must agree, parts get their names one by one, and files cost too much to embed twice.
fn can_start_over(context: &Context) -> bool {
    let Options { shard, part_size, embed, .. } = &context.options;
    shard.is_none() && part_size.is_none() && embed.is_empty() && context.layout.media.is_none()
}

/// Sources whose format is settled.
pub(crate) struct Reading<'a> {
    context: &'a Context,
    format: &'static Format,
    source: Box<dyn Source>,
    summary: Summary,
}

pub(crate) fn with_source<'a>(
    context: &'a mut Context,
    work: impl FnOnce(&mut Reading<'a>) -> Result<()>,
) -> Result<Summary> {
    folders::unfold(context)?;
    let context = &*context;
    let result = Reading::start(context).and_then(|mut reading| {
        work(&mut reading).map_err(|error| reading.explain(error))?;
        reading.summary.bytes_read = context.options.progress.bytes();
        context.move_notes_to(&mut reading.summary);
        Ok(reading.summary)
    });
    // Ctrl-C also ends the command that feeds a pipe, whose last row then looks cut short. So does
    // that of a file which is being written.
    result.or_else(|error| {
        context.options.progress.check()?;
        context.check_sources()?;
        Err(error)
    })
}

impl<'a> Reading<'a> {
    fn start(context: &'a Context) -> Result<Self> {
        if context.options.shard.is_some_and(|shard| shard.count() > 1) {
            // Its size and its rows must be known before the first is taken.
            for pipe in context.inputs.iter().filter(|input| input.is_pipe()) {
                pipe.extent()?;
            }
        }
        let layout = &context.layout;
        let name = context.options.format.as_deref().or(layout.format);
        let (outer, other_formats) = match name {
            Some(name) => (sources::named(name)?, Vec::new()),
            // The other formats would not find their files in the folder.
            None if layout.is_unfolded => (detect::choose(context)?.0, Vec::new()),
            None => detect::choose(context)?,
        };
        let format = layout.media.as_ref().map_or(Ok(outer), |it| sources::named(it.reader))?;
        sources::check_options(format, context)?;
        let source = (format.open)(context)?;
        let detected = context.options.format.is_none();
        let others = sources::formats().iter().filter(|it| other_formats.contains(&it.name));
        let hint = |Format { name, about, .. }: &Format| {
            format!("to read it as {name}, where a row is {about}, pass `--from {name}`")
        };
        let hints = others.map(hint).collect();
        let summary =
            Summary { format: outer.name, detected, other_formats, hints, ..Summary::default() };
        let mut reading = Self { context, format, source, summary };
        reading.summary.key = reading.key().map_or_else(Vec::new, |key| key.fields);
        if context.options.on_duplicate.is_some() && reading.summary.key.is_empty() {
            return Err(Error::usage("`--on-duplicate` needs a key, and these rows have none")
                .with_hint("choose one with `--key FIELD`"));
        }
        Ok(reading)
    }

    fn key(&self) -> Option<Key> {
        let options = &self.context.options;
        let key = options.key.clone().map(Key::new).or_else(|| self.source.key())?;
        Some(match options.on_duplicate {
            Some(rule) => key.on_duplicate(rule),
            None => key,
        })
    }

    fn writer_options(&self) -> dspack_write::Options {
        let options = &self.context.options;
        let mut writer = dspack_write::Options::default();
        writer.threads = options.threads;
        writer.memory = options.memory;
        writer.overwrite = options.overwrite;
        writer.key = self.key();
        writer.indexes = options.indexes.clone();
        writer.types = options.types.clone();
        writer.last_field_wins = true;
        writer.progress = options.progress.clone();
        writer
    }

    pub fn write(&mut self) -> Result<()> {
        let (context, options) = (self.context, &self.context.options);
        let recipe = recipe::write(self.summary.format, options);
        let files = SourceFiles::of(context);
        let work = packs::open_work(context, &recipe, &files)?;
        let is_taken = context.output.as_ref().is_some_and(|output| output.check_free().is_err());
        if options.resume && !options.overwrite && work.note().is_none() && is_taken {
            let confirmed = self.confirm(work, &recipe, &files);
            return confirmed.map_err(|error| Existing::refusal(context, self.explain(error)));
        }
        let (mut packs, mut series, mut reached) =
            Packs::open(context, work, &recipe, &files, self.writer_options())?;
        let resumed = packs.is_resumed().then_some(reached.next);
        self.summary.resumed_after = resumed.map(|_| options.progress.rows());
        if !series.is_finished() {
            let threads = series.threads();
            if resumed.is_none() {
                reached.is_guess = can_start_over(context) && self.source.guess(context)?;
            } else if reached.is_guess
                && self.source.guess(context)?
                && !self.source.has_guessed_right(context, threads)?
            {
                drop(reached);
                return self.start_over(packs, series);
            }
            let mut scope = self.find_scope(&mut series, reached.done)?;
            packs.fingerprint = self.fingerprint(&files, &scope, &recipe)?;
            resumed.into_iter().for_each(|place| scope.resume(context, place));
            let target = Target::Series(&mut series);
            reached = match self.read(Run::new(context, target, &scope, Some(&mut packs), reached)?)
            {
                // A wrong guess may also make a good row look bad.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage)
                        && !self.source.has_guessed_right(context, threads)? =>
                {
                    return self.start_over(packs, series);
                }
                read => read?,
            };
            // All rows of one small shard may well be bad.
            if let Some(first) = reached.skipped.first.as_ref().filter(|_| scope.shard.count() == 1)
                && options.progress.rows() == 0
            {
                return Err(Error::data(format!("every row is bad; the first: {first}"))
                    .with_hint(
                        "check the format and the options, since skipping would leave nothing",
                    ));
            }
        }
        packs.finish(context, series, reached, &mut self.summary)
    }

    /// Fails at the first row that differs from `pack`'s, which may hold only a `span` of the rows.
    pub fn compare(&mut self, pack: &Pack, span: Option<Range<Origin>>) -> Result<()> {
        let mut comparer = Comparer::new(pack, self.writer_options())?;
        let mut scope = self.find_scope(&mut comparer, 0)?;
        span.into_iter().for_each(|span| scope.narrow(span));
        let reached = self.read(Run::without_output(self.context, &mut comparer, &scope)?)?;
        (self.summary.skipped, self.summary.first_skipped) =
            (reached.skipped.count, reached.skipped.first);
        self.summary.rows = comparer.finish()?;
        Ok(())
    }

    /// Drops the rows of a wrong guess, with their checkpoint.
    fn start_over(&mut self, packs: Packs, series: Series) -> Result<()> {
        drop(packs);
        series.close();
        // The work folder had the list of the files that were read.
        self.context.watched_sizes().keys().for_each(|path| self.context.seen.add_path(path));
        self.write()
    }

    /// [`Self::confirm`]s the output, unless a checkpoint shows that it is being replaced.
    pub fn find_done(&mut self) -> Result<()> {
        let context = self.context;
        context.inputs.iter().for_each(|input| context.seen.add_path(input.path()));
        let recipe = recipe::write(self.summary.format, &context.options);
        let files = SourceFiles::of(context);
        match packs::open_work(context, &recipe, &files)? {
            work if work.note().is_none() => self.confirm(work, &recipe, &files),
            _ => Err(Error::data("its conversion was interrupted")),
        }
    }

    /// Succeeds if the output holds just what this conversion would write, row for row.
    fn confirm(&mut self, work: Work, recipe: &Entries, files: &SourceFiles) -> Result<()> {
        let context = self.context;
        let mut existing = Existing::find(context, work)?;
        let first = Pack::open(&existing.paths[0])?;
        let mut comparer = Comparer::of_parts(&first, &existing.paths[1..], self.writer_options())?;
        let scope = self.find_scope(&mut comparer, 0)?;
        let fingerprint = self.fingerprint(files, &scope, recipe)?;
        existing.check_recipes(context, recipe, fingerprint)?;
        let run = Run::new(context, Target::Other(&mut comparer), &scope, None, existing.start()?)?;
        let reached = self.read(run)?;
        for (name, value) in &context.options.metadata {
            comparer.add_metadata(name, |row| row.owned(value))?;
        }
        self.summary.rows = comparer.finish()?;
        existing.finish(context, reached, &mut self.summary)
    }

    fn fingerprint(
        &self,
        files: &SourceFiles,
        scope: &Scope,
        recipe: &Entries,
    ) -> Result<Option<Fingerprint>> {
        Fingerprint::take(self.context, files, &|name| self.source.takes_file(name), scope, recipe)
    }

    /// `done` is the progress that an earlier run had made.
    fn find_scope(&mut self, row_sink: &mut RowSink, done: u64) -> Result<Scope> {
        let context = self.context;
        self.source.prepare(context, row_sink.threads())?;
        let strategy = (self.format.shards)(&context.options);
        let scope = Scope::find(context, &mut *self.source, strategy, row_sink)?;
        if scope.shard.count() > 1 && scope.strategy == ShardStrategy::Whole {
            self.source = context.without_warnings(|| (self.format.open)(context))?;
        }
        if scope.shard.count() > 1 || done > 0 {
            context.options.progress.restart(scope.shard.count(), done);
        }
        Ok(scope)
    }

    fn read(&mut self, mut run: Run) -> Result<ResumePoint> {
        self.source.read(&mut run)?;
        run.finish()
    }

    fn explain(&self, error: Error) -> Error {
        error.name_origins(|origin| {
            let input = &self.context.inputs[origin.source as usize];
            format!(
                "{}, {}",
                input.label(),
                self.source.place(self.context, input, input.whole_position(origin.position))
            )
        })
    }
}
