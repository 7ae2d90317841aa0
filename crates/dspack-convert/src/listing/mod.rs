//! Opening each input as the folder, ZIP or tar that it is, and feeding its files to a run.

mod files;
mod labelled;
mod sibling_split;

pub(crate) use self::files::{File, Files, Step, folder_of_tar};
pub(crate) use self::labelled::{add_classes, given_classes};
pub(crate) use self::sibling_split::check_against_training;
use dspack_common::Result;

use self::files::{GUESSED_SIZE, Lister, Nested};
use crate::archive::tar::{Entries, Kind, Medium, Members, is_tar};
use crate::archive::walk::{Order, Walk};
use crate::archive::zip::Archive;
use crate::format::Sample;
use crate::io::{Context, Filter, Input, is_junk};
use crate::run::{Batch, Run};

/// How many names detection looks at, and how far into a tar.
const SAMPLE_NAMES: usize = 256;
const SAMPLE_BYTES: u64 = 8 << 20;
/// Where rows come long after their files were listed, the files' cost says nothing.
const MAX_ROWS_PER_JOB: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Container {
    Folder,
    Zip,
    Tar,
}

impl Container {
    /// Anything but a folder or a ZIP is read as a tar, whose reader fails if it is none.
    fn of(input: &Input) -> Result<Self> {
        if input.is_folder() {
            return Ok(Self::Folder);
        }
        let head = input.head(512)?;
        let is_zip = head.starts_with(b"PK") || input.name().to_lowercase().ends_with(".zip");
        Ok(if is_zip && !is_tar(&head) { Self::Zip } else { Self::Tar })
    }
}

/// How a source's inputs are listed.
pub(crate) struct Listing {
    pub filter: Filter,
    /// The container of every input, if the format fixes it.
    pub container: Option<Container>,
    /// The order of a folder's files.
    pub order: Order,
    /// A tar among the files stands for the folder of its name.
    pub opens_tars: bool,
}

impl Listing {
    pub fn new(context: &Context, container: Option<Container>) -> Result<Self> {
        Ok(Self {
            filter: Filter::new(&context.options)?,
            container,
            order: Order::ByPath,
            opens_tars: false,
        })
    }

    /// Passes over junk alone. `--include` chooses rows, and must not hide the files that describe them.
    pub fn unfiltered() -> Result<Self> {
        let filter = Filter::new(&crate::options::Options::default())?;
        Ok(Self { filter, container: None, order: Order::ByPath, opens_tars: false })
    }

    pub fn container(&self, input: &Input) -> Result<Container> {
        self.container.map_or_else(|| Container::of(input), Ok)
    }

    /// One pass over an input's names, which reads no content and counts nothing.
    pub fn with_files<T>(
        &self,
        context: &Context,
        input: &Input,
        work: impl FnOnce(&mut Files) -> Result<T>,
    ) -> Result<T> {
        let (archive, mut buffer);
        let lister = match self.container(input)? {
            Container::Folder => {
                Lister::Folder(Walk::new(context, input, &self.filter, self.order)?)
            }
            Container::Zip => {
                (archive, buffer) = (Archive::open(context, input)?, Vec::new());
                Lister::Zip(&archive, archive.entries(&mut buffer))
            }
            Container::Tar => {
                // Opened first, since this error names the input already.
                input.peek()?;
                let members = Members::open(context, input).map_err(|error| input.blame(error))?;
                Lister::Tar(Box::new(members))
            }
        };
        let mut files = Files::new(context, input, &self.filter, lister);
        files.nested = self.opens_tars.then(|| Nested::new(context.scratch()));
        work(&mut files)
    }

    /// A pass before the one that makes rows, for which a pipe is kept. It counts nothing.
    pub fn survey(
        &self,
        context: &Context,
        input: &Input,
        reads: bool,
        mut visit: impl FnMut(File) -> Result<()>,
    ) -> Result<()> {
        if input.is_pipe() {
            input.extent()?;
        }
        self.with_files(context, input, |files| {
            files.reads = reads;
            while let Some(file) = files.next_file(&|_| None)? {
                visit(file)?;
            }
            Ok(())
        })
    }

    /// Sets the total of the progress display, and calls `read` for each wanted input and its number.
    pub fn read_each(
        &self,
        run: &mut Run,
        mut read: impl FnMut(&mut Run, usize, &mut Files) -> Result<()>,
    ) -> Result<()> {
        let context = run.context;
        run.scope.expect(context, |input| match self.container(input)? {
            Container::Folder => {
                let files =
                    Walk::new(context, input, &self.filter, Order::ByPath)?.count_files()?;
                Ok(Some(files * GUESSED_SIZE))
            }
            Container::Zip => Ok(Some(input.extent()?.len())),
            Container::Tar => Ok(input.size()),
        })?;
        let reads = !context.options.no_embed && !run.scope.is_survey;
        run.scope.wanted(&context.inputs).try_for_each(|(source, input)| {
            self.with_files(context, input, |files| {
                (files.counts, files.reads) = (true, reads);
                read(run, source, files)
            })
        })
    }

    /// Names the file of this number. The number will do if the input cannot be read again.
    pub fn name_file(&self, context: &Context, input: &Input, number: u64) -> String {
        let name = self.with_files(context, input, |files| {
            while let Some(file) = files.next_file(&|_| None)? {
                if file.number == number {
                    return Ok(format!(" (`{}`)", String::from_utf8_lossy(&file.name)));
                }
            }
            Ok(String::new())
        });
        let noun = if input.is_folder() { "file" } else { "member" };
        format!("{noun} {number}{}", name.unwrap_or_default())
    }
}

impl Files<'_> {
    /// Calls `add` on any thread for each file that `objection` does not leave out.
    pub fn add_each(
        &mut self,
        run: &mut Run,
        source: usize,
        objection: impl Fn(&[u8]) -> Option<&'static str> + Sync,
        add: impl Fn(File, &mut Batch) -> Result<()> + Sync,
    ) -> Result<()> {
        self.extend(run, source, |files| files.next_file(&objection), add)
    }

    /// Calls `next_row` until it gives `None`, and `add` for each row on any thread.
    pub fn extend<T: Send>(
        &mut self,
        run: &mut Run,
        source: usize,
        mut next_row: impl FnMut(&mut Self) -> Result<Option<T>> + Send,
        add: impl Fn(T, &mut Batch) -> Result<()> + Sync,
    ) -> Result<()> {
        let (job_bytes, mut fault) = (run.row_sink.job_bytes(), None);
        let next_job = |paced| {
            let mut rows = Vec::new();
            while fault.is_none()
                && (rows.is_empty() || !self.fill_a_job(paced, job_bytes))
                && rows.len() < MAX_ROWS_PER_JOB
            {
                match next_row(self) {
                    Ok(Some(row)) => rows.push(row),
                    Ok(None) => break,
                    Err(error) => fault = Some(error),
                }
            }
            // The rows before a fault go first, since one of them may be bad too.
            match rows.is_empty() {
                true => fault.take().map_or(Ok(None), Err),
                false => Ok(Some(self.cut_job(rows).of_input(source))),
            }
        };
        run.extend(next_job, |rows, batch| rows.into_iter().try_for_each(|row| add(row, batch)))
    }
}

/// Judges a folder, ZIP or tar by the names of its first files, and whether those are all.
///
/// Only the first input is looked at, since a thousand shards would take long.
pub(crate) fn first_names(sample: &Sample, judge: impl FnOnce(&[Vec<u8>], bool) -> bool) -> bool {
    let Sample { context, input, .. } = sample;
    let holds_tar = is_tar(sample.raw()) || is_tar(sample.decoded());
    if !(holds_tar || input.is_folder() || sample.is_zip()) {
        return false;
    }
    if !std::ptr::eq(*input, &context.inputs[0]) {
        return true;
    }
    let mut names = Vec::new();
    let mut add = |name: Vec<u8>| {
        names.extend(Some(name).filter(|name| !is_junk(name)));
        names.len() < SAMPLE_NAMES
    };
    let mut list = || -> Result<bool> {
        if holds_tar {
            let mut entries = Entries::new(Medium::stream(context, input.peek()?, SAMPLE_BYTES)?);
            while let Some(entry) = entries.next()? {
                if matches!(entry.kind, Kind::File) && !add(entry.name) {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        Listing::new(context, None)?.with_files(context, input, |files| {
            while let Some(file) = files.next_file(&|_| None)? {
                if !add(file.matched_name().into()) {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    };
    // Real damage will be met again when the input is read.
    let is_all = list().unwrap_or(false);
    judge(&names, is_all)
}
