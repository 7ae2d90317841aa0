//! Writes checkpoints, and finds the last one that a crash has left whole.
//!
//! A thread syncs the work files, then appends a record, then syncs the journal, so the rows never
//! wait for it. The spill is the exception: syncing it would write every column to the disk twice.
//! Records hold its checksums, and one counts only if the spill has those bytes. A later part's first
//! record does wait for its spill, since there is no earlier one to go back to.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use dspack::format::HEADER_LEN;

use super::record::{Checkpoint, Replay, encode, replay};
use crate::atomic_file::sync_folder;
use crate::disk::DiskFile;
use crate::draft::{ROWS, Saved};
use crate::ledger::Ledger;
use crate::sink::{Sink, Target};
use crate::workspace::WorkFolder;
use crate::{Error, Progress, Result};

/// A record, and the files that must be on the disk before it is.
type Request = (Vec<u8>, Vec<DiskFile>);

pub(super) struct Journal {
    path: PathBuf,
    shown: PathBuf,
    /// With the records that are still on their way.
    len: u64,
    /// The part that takes rows.
    pub(super) number: u64,
    /// The next record is the first of a later part.
    begins_part: bool,
    /// How much of that part's checksums and chunks has been saved for good, and its size then.
    blocks: usize,
    chunks: usize,
    pub(super) size: u64,
    /// The caller's own.
    pub(super) files: Vec<DiskFile>,
    syncer: Option<(Sender<Request>, JoinHandle<Result<()>>)>,
}

impl Journal {
    /// Gives the last checkpoint too, if there is one.
    pub(super) fn open(
        work: &WorkFolder,
        progress: &Progress,
    ) -> Result<(Self, Option<Checkpoint>)> {
        let (path, shown) = (work.claim.journal(), work.shown().to_owned());
        let Replay { checkpoint, len, .. } = recover(work, progress)?;
        let (number, files) = (checkpoint.draft.number, Vec::new());
        let Saved { heap_len, ref chunks, .. } = checkpoint.draft;
        let size = heap_len + chunks.last().map_or(0, |last| last.offset + last.len);
        let journal = Self {
            path,
            shown,
            len,
            number,
            begins_part: false,
            blocks: 0,
            chunks: chunks.len().saturating_sub(1),
            size,
            files,
            syncer: None,
        };
        Ok((journal, (len > 0).then_some(checkpoint)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn next_part(&mut self) {
        self.begins_part = true;
        (self.number, self.blocks, self.chunks, self.size) = (self.number + 1, 0, 0, 0);
    }

    /// Starts to save the state of `sink`, which is between two jobs.
    pub(super) fn save(&mut self, sink: &mut Sink, note: &[u8]) -> Result<()> {
        let (mut files, kept) = (self.files.clone(), [self.blocks, self.chunks]);
        let mut saved = Saved { rows: sink.rows, ..Saved::new(self.number) };
        if let Some(Target::Pack(draft)) = &mut sink.target {
            files.extend(draft.flush()?);
            files.extend(std::mem::take(&mut self.begins_part).then(|| draft.spill.file().clone()));
            let (heap, chunks) = (&draft.heap, &draft.spill.chunks);
            (saved.heap_len, saved.payloads) = (heap.position() - HEADER_LEN, heap.payloads);
            saved.ledger_len = heap.ledger.as_ref().map_or(0, Ledger::len);
            saved.open_block = heap.checksums.open_crc();
            saved.blocks.crcs = heap.checksums.finished.crcs[self.blocks..].into();
            saved.blocks.digest = heap.checksums.finished.digest;
            saved.chunks = chunks[self.chunks..].into();
            // The last chunk may yet grow.
            (self.blocks, self.chunks) =
                (heap.checksums.finished.crcs.len(), chunks.len().saturating_sub(1));
            self.size = draft.size();
        }
        self.send((encode(kept, &saved, sink, note), files))
    }

    fn send(&mut self, request: Request) -> Result<()> {
        let start = self.len;
        self.len += request.0.len() as u64;
        if self.syncer.is_none() {
            let ((sender, requests), path) = (channel(), self.path.clone());
            let (file, shown) = (DiskFile::open(&path, &self.shown)?, self.shown.clone());
            let thread = thread::Builder::new().spawn(move || {
                // The names of the files, and of their folder.
                let folders = path.ancestors().skip(1).take(2).try_for_each(sync_folder);
                folders.map_err(|error| file.error(error))?;
                write_records(&file, start, &requests)
            });
            let thread = thread.map_err(|error| Error::io("write", Path::new(&shown), error))?;
            self.syncer = Some((sender, thread));
        }
        match self.syncer.as_ref().map(|(sender, _)| sender.send(request)) {
            Some(Ok(())) => Ok(()),
            _ => self.wait(),
        }
    }

    /// Returns when all that was saved is on the disk. It must be called between two parts.
    pub(super) fn wait(&mut self) -> Result<()> {
        let Some((sender, thread)) = self.syncer.take() else { return Ok(()) };
        drop(sender);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Cuts the journal back to the records whose rows are in the spill, and gives those.
fn recover(work: &WorkFolder, progress: &Progress) -> Result<Replay> {
    let path = work.claim.journal();
    let failed = |error| Error::io("resume", work.shown(), error);
    if !path.try_exists().map_err(failed)? {
        return Ok(Replay::default());
    }
    let mut found = replay(&path, u64::MAX).map_err(failed)?;
    let spill = work.open(&format!("{ROWS}-{}", found.checkpoint.draft.number))?;
    let spill_len = spill.len()?;
    let mut buffer = Vec::new();
    for (start, chunk) in std::mem::take(&mut found.unsynced) {
        progress.check()?;
        if chunk.offset + chunk.len > spill_len || chunk.read(&spill, &mut buffer)?.is_none() {
            found = replay(&path, start).map_err(failed)?;
            break;
        }
    }
    // The dropped records must not come back once the files have been cut and written again.
    let journal = DiskFile::open(&path, work.shown())?;
    journal.cut(found.len)?;
    journal.sync()?;
    Ok(found)
}

fn write_records(journal: &DiskFile, mut len: u64, requests: &Receiver<Request>) -> Result<()> {
    while let Ok((mut records, files)) = requests.recv() {
        // All waiting records are of one part, so one sync of that part's files covers them all.
        requests.try_iter().for_each(|(record, _)| records.extend(record));
        files.iter().try_for_each(DiskFile::sync)?;
        journal.write_at(len, &records)?;
        journal.sync()?;
        len += records.len() as u64;
    }
    Ok(())
}
