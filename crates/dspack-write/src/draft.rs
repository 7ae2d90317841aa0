//! One pack while it takes rows: its heap, its spill, and where it is to end.

use dspack::format::HEADER_LEN;

use crate::blocks::{BlockChecksums, Sums};
use crate::catalog::Catalog;
use crate::disk::DiskFile;
use crate::heap::Heap;
use crate::ledger::{Ledger, Reach};
use crate::sink::Shared;
use crate::spill::{Chunk, Spill};
use crate::tape::{self, Items};
use crate::turns::lock;
use crate::workspace::Workspace;
use crate::{OnDuplicate, Origin, Result};

/// How the names of a draft's files begin, apart from the pack's.
pub(crate) const SPILL_NAMES: [&str; 4] = [ROWS, "origins", "ledger", "plain"];
pub(crate) const ROWS: &str = "rows";

/// What a conversion asks of its packs beyond their options.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    /// A part ends with the row that brings its payloads and its spilled rows to this size.
    pub part_size: Option<u64>,
    /// The pack is one of several. It may lack fields that options name, and can be merged exactly.
    pub is_part: bool,
    /// The work can be taken up again.
    pub has_checkpoints: bool,
}

pub(crate) struct Draft {
    pub(crate) heap: Heap,
    pub(crate) spill: Spill,
    pub(crate) setup: Setup,
    /// The pack's file, if it is to be compressed. The heap and the columns then go to a spill file
    /// first, whose heap stays as it is for a run that resumes.
    pub(crate) compressed: Option<DiskFile>,
    /// Where the part ends. Set when the first row arrives that no longer fits.
    pub(crate) cut: Option<Cut>,
    /// Where the payloads of the spilled rows end.
    heap_end: u64,
}

/// Where the first row of the next part begins.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub(crate) row: u64,
    pub(crate) chunk: usize,
    pub(crate) heap_end: u64,
}

/// All that a draft holds in memory, and cannot read from its files.
#[derive(Default)]
pub(crate) struct Saved {
    /// The part's number.
    pub(crate) number: u64,
    pub(crate) rows: u64,
    pub(crate) heap_len: u64,
    pub(crate) payloads: u64,
    pub(crate) ledger_len: u64,
    pub(crate) open_block: u32,
    pub(crate) blocks: Sums,
    pub(crate) chunks: Vec<Chunk>,
}

impl Saved {
    /// The state of a part that has no rows yet.
    pub(crate) fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }
}

impl Draft {
    /// Cuts the files back to what was saved, and fills the catalog.
    pub(crate) fn new(
        shared: &Shared,
        workspace: &Workspace,
        pack: &DiskFile,
        setup: Setup,
        saved: Saved,
    ) -> Result<Self> {
        let open = |name| workspace.open_spill(&format!("{name}-{}", saved.number));
        let [rows, origins, ledger, plain] = SPILL_NAMES;
        let compressed = shared.compresses.then(|| pack.clone());
        let pack = &if shared.compresses { open(plain)? } else { pack.clone() };
        let keeps_origins = setup.part_size.is_some()
            || shared.tables.iter().any(|table| table.rule == Some(OnDuplicate::Fail));
        let origins = keeps_origins.then(|| open(origins)).transpose()?;
        let spill = Spill::new(&open(rows)?, origins, saved.chunks, saved.rows, shared.budget.job)?;

        let heap_end = HEADER_LEN + saved.heap_len;
        pack.cut(if saved.heap_len > 0 { heap_end } else { 0 })?;
        let checksums = BlockChecksums::resume(pack, saved.blocks, heap_end)?;
        if checksums.open_crc() != saved.open_block {
            return Err(pack.changed());
        }
        let mut heap = Heap::new(pack, checksums, saved.payloads);
        heap.writeback.is_paused = setup.has_checkpoints || shared.compresses;
        let mut catalog = lock(&shared.catalog);
        *catalog = Catalog::new(Some(workspace.create_spill("catalog")?));
        if setup.is_part || setup.has_checkpoints {
            let ledger = Ledger::new(&open(ledger)?, saved.ledger_len)?;
            ledger.for_each(|entry| match entry.reach {
                Reach::Near { number } => {
                    heap.know(entry.name, entry.record, number);
                    Ok(())
                }
                Reach::Lasting { identity, note } => catalog.insert(identity, entry.record, note),
            })?;
            heap.ledger = Some(ledger);
        }
        Ok(Self { heap, spill, setup, compressed, cut: None, heap_end })
    }

    /// What counts towards the size of a part.
    pub(crate) fn size(&self) -> u64 {
        self.heap.position() - HEADER_LEN + self.spill.len()
    }

    /// Takes rows whose payloads are in the heap.
    pub(crate) fn append(&mut self, first_row: u64, tape: &[u8], origins: &[Origin]) -> Result<()> {
        let overflow = self.overflow(tape);
        self.heap_end = self.heap.position();
        let Some((rows, len, heap_end)) = overflow else {
            return self.spill.append(first_row, tape, origins);
        };
        let row = first_row + rows as u64;
        self.spill.append(first_row, &tape[..len], &origins[..rows])?;
        self.cut = Some(Cut { row, chunk: self.spill.close_chunk(), heap_end });
        self.spill.append(row, &tape[len..], &origins[rows..])
    }

    /// If not all of these rows fit: how many do, their length, and where their payloads end.
    fn overflow(&self, tape: &[u8]) -> Option<(usize, usize, u64)> {
        let is_near = |&limit: &u64| self.cut.is_none() && self.size() + tape.len() as u64 > limit;
        let limit = self.setup.part_size.filter(is_near)?;
        let (mut len, mut heap_end) = (0, self.heap_end);
        for (rows, row) in Items(tape).enumerate() {
            if heap_end - HEADER_LEN + self.spill.len() + len as u64 >= limit {
                return Some((rows, len, heap_end));
            }
            let end_of = |at| tape::record_at(row.encoded, at).end();
            heap_end = tape::record_positions(row.encoded).map(end_of).fold(heap_end, u64::max);
            len += row.encoded.len();
        }
        None
    }

    /// Writes out what is held back, and gives the files that it went to, except the spill.
    pub(crate) fn flush(&mut self) -> Result<Vec<DiskFile>> {
        self.heap.flush()?;
        self.spill.flush()?;
        let ledger = self.heap.ledger.iter().map(Ledger::file);
        Ok(self
            .spill
            .origins()
            .into_iter()
            .chain(ledger)
            .chain([self.heap.file()])
            .cloned()
            .collect())
    }
}
