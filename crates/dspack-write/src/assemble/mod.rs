//! The second pass: turns the spilled rows into columns and key tables, and seals the file.

mod blocks;
mod checksums;
mod choose;
mod directory;
mod parts;
pub(crate) mod plan;
mod shred;
mod worker;

use std::sync::Mutex;

use dspack::format::{self, FOOTER_LEN, Footer, section};
use dspack::{BufferRole, FieldPath};

use self::checksums::Checksums;
use self::directory::Directory;
use self::parts::Assembly;
use self::plan::{Buffer, Plan, Source};
use self::shred::Shredder;
use self::worker::Worker;
#[cfg(feature = "compress")]
use crate::compress::{self, Contents};
use crate::disk::DiskFile;
use crate::draft::{Draft, Setup};
use crate::heap::Heap;
use crate::keys::{TablePlan, TableRuns};
use crate::rows::{Counts, Tally};
use crate::sink::{Shared, Taken, Target};
use crate::spill::{Chunk, Spill};
use crate::turns::{Turns, lock};
use crate::workspace::Workspace;
use crate::{ErrorKind, Phase, Report, Result, summary};

/// What the first pass has left.
pub(crate) struct Assembler<'a> {
    shared: &'a Shared,
    workspace: &'a Workspace,
    file: DiskFile,
    /// See [`Draft::compressed`].
    compressed: Option<DiskFile>,
    heap: Heap,
    spill: Spill,
    rows: u64,
    setup: Setup,
}

/// Tagged objects that lie beside the rows.
pub(crate) struct Sections {
    pub(crate) metadata: Option<Vec<u8>>,
    pub(crate) recipe: Option<Vec<u8>>,
}

impl<'a> Assembler<'a> {
    /// Completes the file and syncs it.
    pub(crate) fn run(
        shared: &Shared,
        workspace: &Workspace,
        taken: Taken,
        sections: Sections,
    ) -> Result<Report> {
        let Taken { rows, target, tally, counts } = taken;
        let Some(Target::Pack(draft)) = target else { unreachable!("only a pack is assembled") };
        let Draft { mut heap, mut spill, setup, compressed, .. } = *draft;
        heap.finish()?;
        heap.writeback.is_paused = compressed.is_some();
        spill.finish()?;
        shared.progress.begin(Phase::Columns, spill.len());
        let tally = if shared.counts_later { Tally::of_spill(&spill, shared)? } else { tally };
        let file = heap.file().clone();
        Assembler { shared, workspace, file, compressed, heap, spill, rows, setup }
            .assemble(tally, counts, sections)
    }

    fn assemble(mut self, tally: Tally, counts: Counts, sections: Sections) -> Result<Report> {
        let (heap_end, Sections { metadata, recipe }) = (self.heap.position(), sections);
        let mut report = Report {
            rows: self.rows,
            payloads: self.heap.payloads,
            repeated_fields: counts.repeated_fields,
            rounded: counts.rounded,
            unseen: self.unseen(&tally, &counts),
            ..Report::default()
        };
        // A mistyped name would otherwise give a pack that silently lacks what was asked for.
        let mistyped = report.unseen.first().filter(|_| self.rows > 0 && !self.setup.is_part);
        let (mut plan, mut tables) = self.plan(tally, mistyped)?;
        let mut values: Vec<_> = [(section::METADATA, metadata), (section::RECIPE, recipe)]
            .into_iter()
            .filter_map(|(kind, bytes)| Some((kind, Buffer::known(BufferRole::Values, 1, bytes?))))
            .collect();
        let sharing = self.heap.ledger.take().filter(|_| self.setup.is_part);
        if let Some(ledger) = &sharing {
            let buffer = Buffer::new(BufferRole::Values, 1, ledger.section_len(), Source::Values);
            values.push((section::SHARING, buffer));
        }

        let mut end = heap_end;
        plan.columns.iter_mut().flat_map(|it| &mut it.buffers).for_each(|it| it.place(&mut end));
        tables.iter_mut().flat_map(TablePlan::buffers_mut).for_each(|it| it.place(&mut end));
        values.iter_mut().for_each(|(_, buffer)| buffer.place(&mut end));
        // Cut first, since a row that was taken back may have left bytes where padding will be.
        self.file.set_len(heap_end)?;
        self.file.set_len(end)?;
        self.file.preallocate(heap_end..end);

        let runs = tables.iter().enumerate().map(|(at, it)| it.create_runs(self.workspace, at));
        let runs: Vec<TableRuns> = runs.collect::<Result<_>>()?;
        // Compression writes another file, which alone gets checksums.
        let early = self.compressed.is_none().then(|| self.reserve_checksums(end)).transpose()?;
        self.columns(&plan, &tables, &runs, early.as_ref().map(|it| &it.1))?;
        if !self.setup.has_checkpoints {
            self.spill.discard_rows()?;
        }

        let mut distinct_keys = Vec::new();
        self.shared.progress.begin(Phase::Keys, tables.iter().map(|table| table.count).sum());
        for (table, runs) in tables.iter().zip(runs) {
            let distinct = table.write(runs, &self.file, &self.spill, self.shared)?;
            distinct_keys.push(distinct);
            if table.table.is_primary() {
                (report.repeated_keys, report.rows_without_key) =
                    (table.count - distinct, self.rows - table.count);
            }
        }
        for (_, buffer) in &values {
            match (&buffer.source, &sharing) {
                (Source::Known(bytes), _) => self.file.write_at(buffer.offset, bytes)?,
                (_, Some(ledger)) => ledger.write_section(&self.file, buffer.offset)?,
                (_, None) => {}
            }
        }
        #[cfg(feature = "compress")]
        if let Some(output) = self.compressed.take() {
            self.heap.ledger = sharing;
            let contents = Contents { plan: &mut plan, tables: &mut tables, sections: &mut values };
            (self.heap, end) =
                compress::rewrite(self.shared, self.workspace, &self.heap, &output, contents)?;
            self.file = output;
        }

        let mut directory = Directory::default();
        directory.columns(&plan);
        tables.iter().zip(distinct_keys).for_each(|(table, count)| directory.table(table, count));
        values.iter().for_each(|(kind, buffer)| directory.value(*kind, buffer));
        if self.shared.compresses {
            directory.compression();
        }
        report.heap_bytes = self.heap.position() - format::HEADER_LEN;
        let (pages, checksums) = early.map_or_else(|| self.reserve_checksums(end), Ok)?;
        report.bytes = self.seal(&pages, checksums, directory)?;
        Ok(report)
    }

    fn unseen(&self, tally: &Tally, counts: &Counts) -> Vec<FieldPath> {
        let Shared { tables, types, .. } = self.shared;
        let keys = tables.iter().zip(&tally.keys).map(|(it, keys)| (&it.fields[0], &keys.is_seen));
        let pins = types.iter().map(|(field, _)| field).zip(&counts.pins_seen);
        keys.chain(pins).filter(|&(_, is_seen)| !is_seen).map(|(field, _)| field.clone()).collect()
    }

    fn plan(
        &self,
        tally: Tally,
        mistyped: Option<&FieldPath>,
    ) -> Result<(Plan, Vec<TablePlan<'a>>)> {
        let Shared { named, budget, progress, tables, types, .. } = self.shared;
        let summary = summary::settle(
            tally.summary,
            self.rows,
            named,
            &self.spill,
            budget.threads,
            progress,
        )?;

        if let Some(field) = mistyped {
            let fields = summary.root.fields_near(field.segments());
            return Err(ErrorKind::NoSuchField { field: field.clone(), valid: fields }.into());
        }

        let (mut plan, distinct_limit) = (Plan::default(), summary.distinct_limit());
        plan.add_root(summary.root, self.rows, Some(named), distinct_limit);
        if let Some((field, pinned)) = plan.unmet_pin.map(|number| types[number].clone()) {
            let found = "a mix of single values and lists, or of lists of unequal depth".to_owned();
            return Err(ErrorKind::DoesNotFit { field, pinned, found }.into());
        }
        let mut planned: Vec<TablePlan<'a>> = Vec::new();
        for (table, keys) in tables.iter().zip(tally.keys) {
            let table = TablePlan::new(table, keys, &mut plan, self.rows);
            // An index of the field that is the key would be the same table again.
            if planned.iter().all(|earlier| earlier.name != table.name) {
                planned.push(table);
            }
        }
        Ok((plan, planned))
    }

    /// Writes every column, and sorts the keys into runs.
    fn columns(
        &mut self,
        plan: &Plan,
        tables: &[TablePlan<'_>],
        runs: &[TableRuns],
        checksums: Option<&Checksums>,
    ) -> Result<()> {
        let Shared { budget, progress, .. } = self.shared;
        let output = Mutex::new((
            Assembly::new(plan, &self.file, budget.buffers)?,
            &mut self.heap.writeback,
        ));
        let whole_blocks = Mutex::new(Vec::new());
        let flush = |shredder: &mut Shredder<'_>| -> Result<()> {
            let (assembly, writeback) = &mut *lock(&output);
            shredder.growth = 0;
            let mut completed = Vec::new();
            let added = assembly.append(&mut shredder.parts, &mut completed)?;
            lock(&whole_blocks).extend(completed);
            writeback.wrote(added);
            // One huge row must not leave its memory with the thread.
            if added > 4 * budget.rows as u64 {
                shredder.parts.fill_with(Default::default);
            }
            Ok(())
        };
        let turns = Turns::default();
        let work = |worker: &mut Worker<'_>, ticket, chunk: Chunk| {
            let blocks = std::mem::take(&mut *lock(&whole_blocks));
            if let Some(checksums) = checksums {
                blocks
                    .into_iter()
                    .try_for_each(|block| checksums.add(block, &mut worker.scratch))?;
            }
            worker.shred(tables, &self.spill, chunk, |shredder| {
                if shredder.growth <= budget.rows {
                    return Ok(());
                }
                turns.wait(ticket)?;
                flush(shredder)
            })?;
            progress.advance(chunk.len)
        };
        let worker = |_| Worker {
            buffer: Vec::new(),
            scratch: Vec::new(),
            shredder: Shredder::new(plan),
            sorters: (tables.iter().zip(runs))
                .map(|(table, runs)| table.sorter(runs, budget.keys / tables.len()))
                .collect(),
        };
        let mut workers: Vec<_> = (0..budget.threads).map(worker).collect();
        let commit = |worker: &mut Worker<'_>, ()| flush(&mut worker.shredder);
        turns.run_within(
            budget.memory,
            Chunk::bytes,
            &mut workers,
            self.spill.chunks(),
            work,
            commit,
        )?;

        let sorters = workers.into_iter().flat_map(|worker| worker.sorters).map(Ok);
        turns.run(
            &mut vec![(); budget.threads],
            sorters,
            |(), _, it| it.finish(),
            |(), ()| Ok(()),
        )?;
        output.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()).0.finish()
    }

    /// Places the checksums of the pages after the buffers, which reach to `end`.
    fn reserve_checksums(&self, mut end: u64) -> Result<(Buffer, Checksums)> {
        let heap_end = self.heap.position();
        let page_count = format::page_count(heap_end..end.next_multiple_of(format::ALIGNMENT));
        let mut pages = Buffer::new(BufferRole::Values, 4, page_count, Source::Values);
        pages.place(&mut end);
        self.file.set_len(end)?;
        let checksums = Checksums::new(&self.file, heap_end, pages.range());
        Ok((pages, checksums))
    }

    /// Writes all that follows the buffers, and the header. Gives the file's length.
    fn seal(
        mut self,
        pages: &Buffer,
        checksums: Checksums,
        mut directory: Directory,
    ) -> Result<u64> {
        let heap_end = self.heap.position();
        let end = pages.range().end;
        directory.value(section::PAGE_CHECKSUMS, pages);
        let sums = checksums.finish(self.heap.checksums.finished, self.shared)?;
        directory.digest(sums.digest);
        let mut tail = sums.crcs;
        let directory_at = end + tail.len() as u64;
        tail.extend_from_slice(&directory.0);
        let footer = Footer {
            heap_end,
            checksums: end,
            directory: directory_at,
            length: end + tail.len() as u64 + FOOTER_LEN,
            content_id: format::content_id(&tail),
            directory_crc: crc32fast::hash(&directory.0),
        };
        tail.extend(footer.to_bytes());
        self.file.write_at(end, &tail)?;
        self.file.write_at(0, &format::header(footer.length))?;
        self.heap.writeback.finish()?;
        Ok(footer.length)
    }
}
