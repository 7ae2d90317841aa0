//! One thread's chunk of rows, on its way to the sink.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::columns::{Block, encode_block, split_block};
use crate::keys::{KeySummary, Table};
use crate::pins::Pinner;
use crate::sink::Shared;
use crate::spill::{Chunk, Spill};
use crate::summary::Summary;
use crate::tape::{self, Item};
use crate::turns::{Turns, lock};
use crate::{Column, Error, Result, Row};

/// Where the caller found a row. It comes back in errors about the row's key, or a difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// Which of the caller's sources.
    pub source: u32,
    /// Where in it: a line, a member's number, whatever the caller counts.
    pub position: u64,
}

/// Takes the rows of one job. See [`RowSink::extend`](crate::RowSink::extend).
pub struct Rows {
    shared: Arc<Shared>,
    row: Row,
    origins: Vec<Origin>,
    pinner: Pinner,
    /// Counts every row that this thread has taken.
    tally: Tally,
    /// Counts the rows that wait to be flushed.
    counts: Counts,
}

/// What is known of some rows. Tallies merge in any order to the same result.
pub(crate) struct Tally {
    pub(crate) summary: Summary,
    pub(crate) keys: Vec<KeySummary>,
}

/// What happened to rows on their way in, which the spill does not show.
#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub(crate) pins_seen: Vec<bool>,
    pub(crate) repeated_fields: u64,
    pub(crate) rounded: u64,
}

impl Tally {
    fn new(tables: &[Table]) -> Self {
        Self { summary: Summary::default(), keys: tables.iter().map(KeySummary::new).collect() }
    }

    /// Counts rows that were not counted as they came.
    pub(crate) fn of_spill(spill: &Spill, shared: &Shared) -> Result<Self> {
        let worker = |_| (Self::new(&shared.tables), Vec::new());
        let mut workers: Vec<_> = (0..shared.budget.threads).map(worker).collect();
        let count = |(tally, buffer): &mut (Self, Vec<u8>), ticket, chunk| {
            tape::for_each_row(spill.read(chunk, buffer)?, |row| {
                tally.locate_keys(&shared.tables, row)?;
                tally.observe(row, ticket, true);
                Ok(())
            })?;
            shared.progress.check()
        };
        let (turns, memory) = (Turns::default(), shared.budget.memory);
        turns.run_within(memory, Chunk::bytes, &mut workers, spill.chunks(), count, |_, ()| {
            Ok(())
        })?;
        Ok(Self::sum(workers.into_iter().map(|(tally, _)| tally)))
    }

    #[inline]
    fn locate_keys(&mut self, tables: &[Table], row: Item<'_>) -> Result<()> {
        tables.iter().zip(&mut self.keys).try_for_each(|(table, keys)| keys.locate(table, row))
    }

    #[inline]
    fn observe(&mut self, row: Item<'_>, ticket: u64, has_payloads: bool) {
        self.keys.iter_mut().for_each(|keys| keys.observe(row));
        self.summary.observe(row, ticket, has_payloads);
    }

    /// Counts nothing, and gives false, unless every row has all its keys.
    fn observe_block(&mut self, tables: &[Table], rows: &Block<'_>, ticket: u64) -> bool {
        let keys: Option<Vec<_>> = tables.iter().map(|table| table.keys_of(rows)).collect();
        let Some(keys) = keys else { return false };
        self.keys.iter_mut().zip(keys).for_each(|(summary, keys)| summary.observe_block(keys));
        self.summary.observe_block(rows, ticket);
        true
    }

    pub(crate) fn sum(tallies: impl Iterator<Item = Self>) -> Self {
        let merge = |mut all: Self, other: Self| {
            all.summary.merge(other.summary);
            all.keys.iter_mut().zip(other.keys).for_each(|(own, other)| own.merge(other));
            all
        };
        tallies.reduce(merge).expect("there is at least one thread")
    }
}

impl Rows {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: Arc::clone(shared),
            row: Row::new(shared),
            origins: Vec::new(),
            pinner: Pinner::new(shared.types.len()),
            tally: Tally::new(&shared.tables),
            counts: Counts::default(),
        }
    }

    /// Adds the one value that `build` writes.
    ///
    /// On an error the row and its payloads are taken back. So after one of the caller's own, or one
    /// for which [`Error::is_row_error`] holds, more rows may follow.
    #[inline]
    pub fn add<E: From<Error>>(
        &mut self,
        origin: Origin,
        build: impl FnOnce(&mut Row) -> Result<(), E>,
    ) -> Result<(), E> {
        self.row.restart();
        self.row.repeated_fields = 0;
        if let Err(error) = build(&mut self.row).and_then(|()| Ok(self.admit()?)) {
            self.row.restart();
            self.row.staging.take_row_back();
            return Err(error);
        }
        self.row.staging.keep_row();
        self.origins.push(origin);
        Ok(self.keep()?)
    }

    /// Whether [`Rows::add_columns`] can take any rows. Pinned types, parts of a size, resuming and
    /// comparing all work on whole rows.
    pub fn takes_columns(&self) -> bool {
        !self.shared.compares && !self.shared.counts_later && self.shared.types.is_empty()
    }

    /// Adds a row for each slot of `rows`, several times as fast as [`Rows::add`] and with the same
    /// result. `origin` is asked for each of them by number.
    ///
    /// It adds nothing and gives false where they must be looked at one by one, as when a key may be
    /// bad. [`Column::for_each_row`] then gives them to `add`.
    pub fn add_columns(&mut self, rows: &Column, origin: impl Fn(usize) -> Origin) -> Result<bool> {
        if !self.takes_columns() {
            return Ok(false);
        }
        self.row.restart();
        let Self { shared, row, tally, .. } = self;
        let is_counted = encode_block(rows, &mut row.tape).map(|fits| {
            let block = Block::parse(split_block(&row.tape[row.start..]).0);
            fits && tally.observe_block(&shared.tables, &block, row.staging.ticket)
        });
        if rows.is_empty() || !matches!(is_counted, Ok(true)) {
            self.row.restart();
            return is_counted;
        }
        self.origins.extend((0..rows.len()).map(origin));
        self.keep().map(|()| true)
    }

    /// Everything that can refuse a row, and only then what counts it.
    fn admit(&mut self) -> Result<()> {
        let Self { shared, row, pinner, tally, counts, .. } = self;
        row.check()?;
        if !shared.types.is_empty() {
            pinner.apply(row, &shared.named, &shared.types)?;
        }
        if std::mem::take(&mut row.has_transposed_image) {
            row.keep_stated_size();
        }
        let item = tape::item(&row.tape[row.start..]);
        tally.locate_keys(&shared.tables, item)?;
        if shared.compares {
            return Ok(());
        }
        if !shared.counts_later {
            tally.observe(item, row.staging.ticket, row.staging.row_has_payloads());
        }
        counts.repeated_fields += row.repeated_fields;
        counts.rounded += pinner.rounded;
        Ok(())
    }

    fn keep(&mut self) -> Result<()> {
        self.row.start = self.row.tape.len();
        let (budget, size) = (self.shared.budget, self.row.tape.len() + self.origins.len() * 16);
        if size >= budget.rows || self.row.staging.size() >= budget.payloads / 2 {
            self.flush()?;
        }
        Ok(())
    }

    pub(crate) fn set_ticket(&mut self, ticket: u64) {
        self.row.staging.ticket = ticket;
    }

    /// The bytes that wait to be flushed.
    pub(crate) fn size(&self) -> usize {
        self.row.start + self.row.staging.size()
    }

    /// Waits for the turn, which it keeps, and hands the rows on.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.shared.turns.wait(self.row.staging.ticket)?;
        self.shared.progress.check()?;
        if self.origins.is_empty() {
            return Ok(());
        }
        self.row.restart();
        let mut sink = lock(&self.shared.sink);
        if !self.shared.compares {
            self.row.staging.commit(sink.heap(), &mut self.row.tape)?;
        }
        sink.commit(&self.row.tape, &self.origins)?;
        self.shared.progress.set_rows(sink.earlier_rows + sink.rows);
        self.shared.is_full.store(sink.is_full(), Relaxed);
        let (all, own) = (&mut sink.counts, std::mem::take(&mut self.counts));
        all.repeated_fields += own.repeated_fields;
        all.rounded += own.rounded;
        all.pins_seen.iter_mut().zip(&self.pinner.seen).for_each(|(all, own)| *all |= own);
        self.origins.clear();
        self.row.start = 0;
        self.row.tape.clear();
        // One huge row must not leave every later chunk with its memory.
        self.row.tape.shrink_to(2 * self.shared.budget.rows);
        Ok(())
    }

    pub(crate) fn into_tally(self) -> Tally {
        self.tally
    }
}
