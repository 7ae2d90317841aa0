//! Takes the rows of one job, or passes over them.

use std::ops::Range;

use dspack_common::{Error, Result};
use dspack_write::{Column, Origin, Row, Rows};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::skipped::Skips;
use super::{Completion, Contents, Embedder, Scope, Segmenter};
use crate::io::Context;
use crate::options::OnError;

pub(crate) struct Batch<'a> {
    pub(super) context: &'a Context,
    pub(super) scope: &'a Scope,
    pub(super) source: usize,
    pub(super) rows: &'a mut Rows,
    pub(super) contents: Contents<'a>,
    pub(super) completion: &'a Completion,
    pub(super) segmenter: &'a Segmenter<'a>,
    pub(super) embedders: &'a [Embedder<'a>],
    pub(super) hashes_names: bool,
    pub(super) outcome: Outcome,
}

/// What a job reports when it is done: bad rows, places and hashes of names.
#[derive(Default)]
pub(super) struct Outcome {
    pub skips: Skips,
    /// The place of the last row that it took, be it bad.
    pub taken: Option<Origin>,
    /// The place of the last row that it passed over.
    pub passed: Option<Origin>,
    pub surveyed: Vec<Origin>,
    /// A hash of the names of the files that it took, and one of those that it passed over as done.
    pub names: u64,
    pub earlier_names: u64,
}

fn add_name(hash: &mut u64, origin: Origin, name: &str) {
    *hash = hash.wrapping_add(xxh3_64_with_seed(name.as_bytes(), origin.position));
}

impl Batch<'_> {
    /// Adds the row that `build` writes. `position` is what `Source::place` gets for this row, and
    /// is greater than those before it in the input; only faults that are no rows may share 0. `locate` says where in the input an error is,
    /// given the offset of a syntax error.
    #[inline]
    pub fn add(
        &mut self,
        position: u64,
        build: impl FnOnce(&mut Row, &mut Contents) -> Result<()>,
        locate: impl FnOnce(Option<usize>) -> String,
    ) -> Result<()> {
        let origin = Origin { source: self.source as u32, position };
        if !self.scope.takes(origin) {
            self.pass_over(origin, locate);
            return Ok(());
        }
        self.outcome.taken = Some(origin);
        let input = &self.context.inputs[self.source];
        let mut is_wanted = true;
        let added = self.rows.add(origin, |row| {
            build(row, &mut self.contents)?;
            is_wanted = self.completion.complete(
                self.context,
                input,
                row,
                &mut self.contents,
                self.segmenter,
            )?;
            if !is_wanted {
                // Only an error takes a row back.
                return Err(Error::row("it is not wanted"));
            }
            self.embedders
                .iter()
                .try_for_each(|embedder| embedder.embed(row, &mut self.contents, self.segmenter))
        });
        if !is_wanted || (added.is_ok() && !self.hashes_names) {
            return Ok(());
        }
        let place = locate(added.as_ref().err().and_then(Error::offset));
        if self.hashes_names {
            add_name(&mut self.outcome.names, origin, &place);
        }
        added.or_else(|error| self.reject(error, place))
    }

    /// Whether [`Batch::add_columns`] is worth it for rows from `position` on: no option needs whole rows.
    pub fn takes_columns(&self, position: u64) -> bool {
        self.rows.takes_columns()
            && self.scope.takes(Origin { source: self.source as u32, position })
            && self.embedders.is_empty()
            && !self.hashes_names
            && !Completion::changes_rows(self.context, &self.context.inputs[self.source])
    }

    /// Adds a row for each slot of `rows`, just as [`Batch::add`] would. `locate` gets a row's index.
    pub fn add_columns(
        &mut self,
        rows: &Column,
        positions: &[u64],
        locate: impl Fn(usize) -> String,
    ) -> Result<()> {
        let (Some(&first), Some(&last)) = (positions.first(), positions.last()) else {
            return Ok(());
        };
        let source = self.source as u32;
        let origin = |at: usize| Origin { source, position: positions[at] };
        let in_bulk = self.takes_columns(first)
            && self.takes_columns(last)
            && !Completion::checks_rows(self.context, rows);
        if in_bulk && self.rows.add_columns(rows, origin)? {
            self.outcome.taken = Some(Origin { source, position: last });
            return Ok(());
        }
        self.add_as_rows(rows, 0..rows.len(), |at| positions[at], locate)
    }

    /// Adds the `wanted` slots of `rows` one by one. `position` and `locate` get a row's index.
    pub fn add_as_rows(
        &mut self,
        rows: &Column,
        wanted: Range<usize>,
        position: impl Fn(usize) -> u64,
        locate: impl Fn(usize) -> String,
    ) -> Result<()> {
        rows.for_each_row(|at, write| {
            if !wanted.contains(&at) {
                return Ok(());
            }
            let build = |row: &mut Row, _: &mut Contents| {
                write(row);
                Ok(())
            };
            self.add(position(at), build, |_| locate(at))
        })
    }

    fn pass_over(&mut self, origin: Origin, locate: impl FnOnce(Option<usize>) -> String) {
        self.outcome.passed = Some(origin);
        if self.scope.span.contains(&origin) {
            if self.scope.is_survey {
                self.outcome.surveyed.push(origin);
            }
            if self.hashes_names {
                add_name(&mut self.outcome.earlier_names, origin, &locate(None));
            }
        }
    }

    #[cold]
    fn reject(&mut self, error: Error, place: String) -> Result<()> {
        let input = &self.context.inputs[self.source];
        if !error.is_about_input() {
            return Err(error);
        }
        let mut error = error.at(place);
        if error.is_skippable() {
            if self.context.options.on_error == OnError::Skip {
                self.outcome.skips.push(input.name(), &error);
                return Ok(());
            }
            let first = error.hint().unwrap_or("correct the source");
            let hint = format!("{first}, or pass `--on-error skip` to leave out bad rows");
            error = error.with_hint(hint);
        }
        Err(error.at(input.label()))
    }
}
