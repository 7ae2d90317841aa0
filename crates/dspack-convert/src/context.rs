//! What every part of a conversion can see.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

pub(crate) use dspack_common::lock;

use crate::input::{Input, quoted};
use crate::limits::Limits;
use crate::output::{Location, Output};
use crate::packs::{Seen, Stamp};
use crate::{Error, Options, Result, Summary};

pub(crate) struct Context {
    pub options: Options,
    pub limits: Limits,
    pub inputs: Vec<Input>,
    /// `None` when comparing.
    pub output: Option<Output>,
    /// Of the pack that is written or compared.
    pub location: Option<Location>,
    /// The files that have been read, which a later run checks before it goes on from this one.
    pub seen: Seen,
    /// The sources and the files that are read along with them, as they were when first opened.
    stamps: Mutex<BTreeMap<PathBuf, Stamp>>,
    left_out: Mutex<BTreeMap<&'static str, u64>>,
    warnings: Mutex<Vec<String>>,
}

impl Context {
    pub fn new(options: Options, inputs: Vec<Input>, output: Option<Output>) -> Self {
        let location = output.as_ref().map(|output| output.location.clone());
        let has_checkpoints = output.is_some() && !inputs.iter().any(Input::is_pipe);
        let stamps = inputs.iter().filter_map(|it| Some((it.path().into(), it.stamp()?)));
        Self {
            seen: Seen::new(has_checkpoints),
            limits: Limits::of(&options),
            stamps: Mutex::new(stamps.collect()),
            options,
            inputs,
            output,
            location,
            left_out: Mutex::default(),
            warnings: Mutex::default(),
        }
    }

    /// Notes a file that is read along with the sources.
    pub fn watch(&self, input: &Input) {
        self.seen.add_path(input.path());
        if let Some(stamp) = input.stamp() {
            lock(&self.stamps).entry(input.path().into()).or_insert(stamp);
        }
    }

    /// The sizes of the sources that are files, and of the files that are read along with them.
    pub fn watched_sizes(&self) -> BTreeMap<PathBuf, u64> {
        lock(&self.stamps).iter().map(|(path, stamp)| (path.clone(), stamp.size())).collect()
    }

    /// Rows from before and after a change would make a pack of a source that never was. A file that
    /// is only gone has been read whole, or else failed to open.
    pub fn check_sources(&self) -> Result<()> {
        let stamps = lock(&self.stamps);
        let has_changed = |&(path, stamp): &(&PathBuf, &Stamp)| {
            fs::metadata(path).is_ok_and(|metadata| Stamp::of(&metadata) != *stamp)
        };
        stamps.iter().find(has_changed).map_or(Ok(()), |(path, _)| {
            Err(Error::data(format!("{} changed while it was being read", quoted(path)))
                .with_hint("wait until it is finished, or convert a copy"))
        })
    }

    /// Where a pipe's content is kept, if it must be read twice.
    pub fn spool_folder(&self) -> PathBuf {
        self.output.as_ref().map_or_else(std::env::temp_dir, |output| output.folder().into())
    }

    /// Counts things that the sources hold and the pack will not. `what` is a plural.
    pub fn leave_out(&self, what: &'static str, count: u64) {
        if count > 0 {
            *lock(&self.left_out).entry(what).or_default() += count;
        }
    }

    pub fn warn(&self, warning: String) {
        lock(&self.warnings).push(warning);
    }

    /// For what is found each time that a file is opened.
    pub fn warn_once(&self, warning: String) {
        let mut warnings = lock(&self.warnings);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Forgets what `work` leaves out and warns of, since it will be done again.
    pub fn unnoted<T>(&self, work: impl FnOnce() -> T) -> T {
        let (left_out, warnings) = (lock(&self.left_out).clone(), lock(&self.warnings).len());
        let result = work();
        *lock(&self.left_out) = left_out;
        lock(&self.warnings).truncate(warnings);
        result
    }

    pub fn move_notes_to(&self, summary: &mut Summary) {
        summary.left_out.extend(std::mem::take(&mut *lock(&self.left_out)));
        summary.warnings.append(&mut lock(&self.warnings));
    }
}
