//! Key tables: finds each row's key, and writes the rows in key order.

mod hashes;
mod runs;
mod sort;

use dspack::format::{Token, table_flag};
use dspack::{BufferRole, FieldPath};

use self::hashes::HashSorter;
pub use self::runs::Runs;
pub use self::sort::Sorter;
use crate::assemble::plan::{Buffer, Plan, Source, index_width};
use crate::columns::{Block, Kind};
use crate::disk::{Appender, DiskFile, LARGE_WRITE};
use crate::sink::Shared;
use crate::spill::Spill;
use crate::summary::{Context, Node};
use crate::tape::{self, Item};
use crate::turns::Turns;
use crate::workspace::Workspace;
use crate::{Error, ErrorKind, Key, OnDuplicate, Result};

/// A merge holds one key of every run.
const MAX_KEY_BYTES: usize = 1 << 20;

/// A table that was asked for.
pub(crate) struct Table {
    /// At least one.
    pub(crate) fields: Vec<FieldPath>,
    /// `None` for an index.
    pub(crate) rule: Option<OnDuplicate>,
}

impl Table {
    pub(crate) fn all(key: Option<Key>, indexes: Vec<FieldPath>) -> Result<Vec<Self>> {
        if key.as_ref().is_some_and(|key| key.fields.is_empty()) {
            return Err(Error::usage("a key needs a field"));
        }
        let primary = key.map(|key| Self { fields: key.fields, rule: Some(key.on_duplicate) });
        let indexes = indexes.into_iter().map(|field| Self { fields: vec![field], rule: None });
        Ok(primary.into_iter().chain(indexes).collect())
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.rule.is_some()
    }

    pub(crate) fn flags(&self) -> u8 {
        match self.rule {
            None => 0,
            Some(OnDuplicate::Last) => table_flag::PRIMARY | table_flag::FINDS_LAST,
            Some(_) => table_flag::PRIMARY,
        }
    }

    /// Which of the fields gives the row its key, and that field's value.
    #[inline]
    pub(crate) fn key_of<'a>(&self, row: Item<'a>) -> Option<(usize, Item<'a>)> {
        self.fields.iter().enumerate().find_map(|(choice, field)| {
            Some((choice, tape::find(row, field.segments()).filter(|it| it.token != Token::Null)?))
        })
    }

    /// The column of a block's keys, if the first field gives every row a good one.
    pub(crate) fn keys_of<'b, 'a>(&self, rows: &'b Block<'a>) -> Option<&'b Block<'a>> {
        let keys = rows.find(self.fields[0].segments())?;
        let are_good = match &keys.kind {
            Kind::Numbers(numbers) => !numbers.stored.is_float(),
            Kind::Texts(texts) => {
                texts.text.len() <= MAX_KEY_BYTES
                    || (0..keys.count).all(|at| texts.get(at).len() <= MAX_KEY_BYTES)
            }
            _ => false,
        };
        are_good.then_some(keys)
    }
}

/// What the first pass learns of a table's keys.
pub(crate) struct KeySummary {
    /// For a hidden column, should one be needed.
    node: Node,
    context: Context,
    /// By field, whether some row took its key from it.
    is_used: Vec<bool>,
    /// Whether some row has one of the fields, be it null.
    pub(crate) is_seen: bool,
    /// The current row's field, and where in the row its value starts.
    located: Option<(usize, usize)>,
}

impl KeySummary {
    pub(crate) fn new(table: &Table) -> Self {
        let (node, context, is_used) =
            (Node::default(), Context::default(), vec![false; table.fields.len()]);
        Self { node, context, is_used, is_seen: false, located: None }
    }

    /// Finds the row's key and checks it, without counting it yet: the row may still be refused.
    #[inline]
    pub(crate) fn locate(&mut self, table: &Table, row: Item<'_>) -> Result<()> {
        self.located = None;
        let Some((choice, item)) = table.key_of(row) else {
            self.is_seen = self.is_seen
                || table.fields.iter().any(|it| tape::find(row, it.segments()).is_some());
            return Ok(());
        };
        let found = match item.token.key() {
            None => tape::describe(item.token),
            Some(dspack::Key::Text(key) | dspack::Key::Bytes(key)) if key.len() > MAX_KEY_BYTES => {
                format!("{} bytes", key.len())
            }
            Some(_) => {
                self.located =
                    Some((choice, item.encoded.as_ptr().addr() - row.encoded.as_ptr().addr()));
                return Ok(());
            }
        };
        Err(ErrorKind::BadKey { field: table.fields[choice].clone(), found }.into())
    }

    /// Counts the key that was located.
    #[inline]
    pub(crate) fn observe(&mut self, row: Item<'_>) {
        if let Some((choice, start)) = self.located {
            (self.is_used[choice], self.is_seen) = (true, true);
            self.node.observe(tape::item(&row.encoded[start..]), &mut self.context);
        }
    }

    /// Counts what [`Table::keys_of`] gave.
    pub(crate) fn observe_block(&mut self, keys: &Block<'_>) {
        self.is_used[0] = true;
        self.is_seen = true;
        self.node.observe_block(keys, &mut self.context);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.node.merge(other.node);
        self.is_used.iter_mut().zip(other.is_used).for_each(|(own, other)| *own |= other);
        self.is_seen |= other.is_seen;
    }
}

/// A table as it will be in the file.
pub(crate) struct TablePlan<'a> {
    pub(crate) table: &'a Table,
    pub(crate) name: String,
    pub(crate) column: usize,
    pub(crate) is_hidden: bool,
    pub(crate) count: u64,
    rows: u64,
    order: Buffer,
    hashes: Option<Buffer>,
}

/// A table's sorted runs on disk.
pub(crate) struct TableRuns {
    keys: Runs,
    hashes: Option<Runs>,
}

/// One thread's share of a table.
pub(crate) struct TableSorter<'a> {
    keys: Sorter<'a>,
    hashes: Option<HashSorter<'a>>,
}

impl TableSorter<'_> {
    #[inline]
    pub(crate) fn push(&mut self, key: dspack::Key<'_>, row: u64) -> Result<()> {
        self.keys.push(key, row)?;
        self.hashes.as_mut().map_or(Ok(()), |hashes| hashes.push(key, row))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.keys.spill()?;
        self.hashes.as_mut().map_or(Ok(()), HashSorter::spill)
    }
}

impl<'a> TablePlan<'a> {
    /// Uses the key field's own column where there is just one, and else adds a hidden one.
    pub(crate) fn new(table: &'a Table, keys: KeySummary, plan: &mut Plan, rows: u64) -> Self {
        let mut used = table.fields.iter().zip(keys.is_used).filter(|&(_, is_used)| is_used);
        let field = used.next().map_or(&table.fields[0], |(field, _)| field);
        let visible = plan.find(field.segments()).filter(|_| used.next().is_none());
        let count = keys.node.values;
        Self {
            table,
            name: field.to_string(),
            column: visible.unwrap_or_else(|| plan.add_root(keys.node, rows, None, 0)),
            is_hidden: visible.is_none(),
            count,
            rows,
            order: Buffer::new(BufferRole::Order, index_width(rows).max(4), count, Source::Values),
            hashes: hashes::buffer(count, rows).filter(|_| table.is_primary()),
        }
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        [&self.order].into_iter().chain(&self.hashes)
    }

    pub(crate) fn buffers_mut(&mut self) -> impl Iterator<Item = &mut Buffer> {
        [&mut self.order].into_iter().chain(&mut self.hashes)
    }

    pub(crate) fn create_runs(&self, workspace: &Workspace, number: usize) -> Result<TableRuns> {
        let create = |what| workspace.create_spill(&format!("{what}-{number}")).map(Runs::new);
        let hashes = self.hashes.as_ref().map(|_| create("hashes")).transpose()?;
        Ok(TableRuns { keys: create("keys")?, hashes })
    }

    pub(crate) fn sorter<'r>(&self, runs: &'r TableRuns, memory: usize) -> TableSorter<'r> {
        let for_hashes = if runs.hashes.is_some() { memory / 8 } else { 0 };
        TableSorter {
            keys: Sorter::new(&runs.keys, memory - for_hashes),
            hashes: runs.hashes.as_ref().map(|it| HashSorter::new(it, self.rows, for_hashes)),
        }
    }

    /// Merges the runs into the table, and gives the number of different keys.
    pub(crate) fn write(
        &self,
        runs: TableRuns,
        file: &DiskFile,
        spill: &Spill,
        shared: &Shared,
    ) -> Result<u64> {
        let (memory, mut distinct) = (shared.budget.buffers / 2, 0);
        let hashes = runs.hashes.zip(self.hashes.as_ref().map(Some));
        let merges = [(runs.keys, None)].into_iter().chain(hashes).map(Ok);
        let merge = |(): &mut (), _, (runs, hashes)| match hashes {
            None => self.write_order(runs, memory, file, spill, shared),
            Some(buffer) => {
                let (counts, means) = ((self.count, self.rows), (memory, &shared.progress));
                hashes::write(runs, counts, buffer, file, means).map(|()| 0)
            }
        };
        let threads = &mut vec![(); shared.budget.threads.min(self.buffers().count())];
        Turns::default().run(threads, merges, merge, |(), count| {
            distinct += count;
            Ok(())
        })?;
        Ok(distinct)
    }

    fn write_order(
        &self,
        runs: Runs,
        memory: usize,
        file: &DiskFile,
        spill: &Spill,
        shared: &Shared,
    ) -> Result<u64> {
        const ROWS_PER_REPORT: u64 = 1 << 14;
        let mut order = Appender::new(file, self.order.offset, LARGE_WRITE);
        let (mut previous, mut previous_row, mut distinct, mut written) = (Vec::new(), 0, 0, 0u64);
        runs.merge(memory, &shared.progress, |key, row| {
            // A sort key is never empty, so the first differs from `previous`.
            if key != previous {
                key.clone_into(&mut previous);
                distinct += 1;
            } else if self.table.rule == Some(OnDuplicate::Fail) {
                let (first, second) = (spill.place(previous_row)?, spill.place(row)?);
                return Err(ErrorKind::DuplicateKey { key: sort::show(key), first, second }.into());
            }
            (previous_row, written) = (row, written + 1);
            if written.is_multiple_of(ROWS_PER_REPORT) {
                shared.progress.advance(ROWS_PER_REPORT)?;
            }
            order.append(&row.to_le_bytes()[..self.order.width])
        })?;
        order.flush()?;
        if written == self.count { Ok(distinct) } else { Err(file.miscounted()) }
    }
}
