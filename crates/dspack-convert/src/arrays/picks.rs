//! Which arrays `--dataset` picks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use dspack_common::{Error, Result};

use super::advice::too_many;
use super::{Named, listed};
use crate::io::Context;

/// Each array that is sliced costs some memory, and so many are nearly always samples.
const MAX_ARRAYS: usize = 1024;
/// About as many columns as a pack can have.
const MAX_PICKED_ARRAYS: usize = 16_000;

/// Paths are written without a slash at either end, so the root's is empty.
pub(crate) struct Picks<'a> {
    context: &'a Context,
    paths: Vec<String>,
    was_found: Vec<AtomicBool>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// It was picked, or lies in a group that was.
    Wanted,
    /// Something in it was picked.
    OnTheWay,
    Unwanted,
}

pub(crate) fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | "."))
}

fn contains(outer: &str, inner: &str) -> bool {
    outer.is_empty()
        || inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl<'a> Picks<'a> {
    pub fn new(context: &'a Context) -> Self {
        let plain = |path: &String| segments(path).collect::<Vec<_>>().join("/");
        let paths: Vec<_> = context.options.datasets.iter().map(plain).collect();
        let was_found = paths.iter().map(|path| path.is_empty().into()).collect();
        Self { context, paths, was_found }
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Whether just this path was picked.
    pub fn names(&self, path: &str) -> bool {
        self.paths.iter().any(|pick| pick == path)
    }

    /// Fails once a row would have too many arrays, which have these paths.
    pub fn check_count<'n>(&self, paths: impl ExactSizeIterator<Item = &'n str>) -> Result<()> {
        let limit = if self.is_empty() { MAX_ARRAYS } else { MAX_PICKED_ARRAYS };
        if paths.len() > limit { Err(too_many(&paths.collect::<Vec<_>>(), limit)) } else { Ok(()) }
    }

    /// Counts what is unwanted as left out.
    pub fn judge(&self, path: &str) -> Verdict {
        let picks = self.paths.iter().zip(&self.was_found);
        picks.filter(|(pick, _)| *pick == path).for_each(|(_, found)| found.store(true, Relaxed));
        if self.is_empty() || self.paths.iter().any(|pick| contains(pick, path)) {
            Verdict::Wanted
        } else if self.paths.iter().any(|pick| contains(path, pick)) {
            Verdict::OnTheWay
        } else {
            self.context.leave_out("arrays and groups that `--dataset` did not pick", 1);
            Verdict::Unwanted
        }
    }

    /// Fails if a pick was never judged. `beside` gives the names of what there is in its place.
    pub fn check_found(&self, beside: impl FnOnce(&str) -> Vec<String>) -> Result<()> {
        let mut picks = self.paths.iter().zip(&self.was_found);
        let Some((missing, _)) = picks.find(|(_, found)| !found.load(Relaxed)) else {
            return Ok(());
        };
        let names = listed(beside(missing).iter().map(|name| format!("`{name}`")));
        Err(Error::data(format!("`--dataset` finds no `{missing}`"))
            .with_hint(format!("the names there are {names}")))
    }

    /// Puts the arrays in the order of the picks. If one group is all that was picked, names start
    /// from it, so that the packs of `/train` and `/test` have the same fields.
    pub fn arrange(&self, arrays: &mut Named) {
        arrays.sort_by_key(|(path, _)| self.paths.iter().position(|pick| contains(pick, path)));
        arrays.iter_mut().for_each(|(path, _)| self.shorten(path));
    }

    pub fn shorten(&self, path: &mut String) {
        if let [group] = &self.paths[..]
            && let Some(rest) = path.strip_prefix(group).and_then(|rest| rest.strip_prefix('/'))
        {
            *path = rest.into();
        }
    }
}
