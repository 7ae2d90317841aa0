//! Checkpoints: a file of records, each of which says how long the work files were at the end of a job.
//!
//! A thread syncs those files, then appends the record, then syncs the journal. So a record that can
//! be read speaks only of bytes that are on the disk, and the rows never wait for it. The files only
//! grow, and a record that was cut short fails its checksum. Lists are saved as what they have gained.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use dspack::format::{Cursor, Digest, HEADER_LEN};

use crate::atomic_file::sync_folder;
use crate::disk::DiskFile;
use crate::draft::Saved;
use crate::ledger::Ledger;
use crate::rows::Counts;
use crate::sink::{Sink, Target};
use crate::spill::Chunk;
use crate::workspace::WorkFolder;
use crate::{Error, Result};

/// The state after the last whole record.
#[derive(Default)]
pub(super) struct Checkpoint {
    /// Every part before this one is whole.
    pub(super) draft: Saved,
    pub(super) earlier_rows: u64,
    pub(super) counts: Counts,
    /// There is no draft: the last part is whole too.
    pub(super) is_finished: bool,
    pub(super) note: Vec<u8>,
}

impl Checkpoint {
    fn apply(&mut self, record: &[u8]) -> Option<()> {
        let (mut cursor, Self { draft, counts, .. }) = (Cursor(record), &mut *self);
        let (blocks_kept, chunks_kept) = (cursor.u64()?, cursor.u64()?);
        for number in [
            &mut draft.number,
            &mut draft.rows,
            &mut draft.heap_len,
            &mut draft.payloads,
            &mut draft.ledger_len,
            &mut counts.repeated_fields,
            &mut counts.rounded,
        ] {
            *number = cursor.u64()?;
        }
        let (earlier_rows, is_finished) = (cursor.u64()?, cursor.u64()? != 0);
        draft.open_block = cursor.u64()? as u32;
        draft.blocks.crcs.truncate(blocks_kept as usize);
        draft.blocks.crcs.extend(cursor.sized()?);
        draft.chunks.truncate(chunks_kept as usize);
        let mut chunks = Cursor(cursor.sized()?);
        while let Some(offset) = chunks.u64() {
            let (len, first_row, crc) = (chunks.u64()?, chunks.u64()?, chunks.u64()? as u32);
            draft.chunks.push(Chunk { offset, len, first_row, crc });
        }
        counts.pins_seen = cursor.sized()?.iter().map(|&seen| seen != 0).collect();
        (self.earlier_rows, self.is_finished) = (earlier_rows, is_finished);
        self.note = cursor.sized()?.into();
        self.draft.blocks.digest = Digest(u128::from_le_bytes(cursor.array()?));
        Some(())
    }
}

/// A record, and the files that must be on the disk before it is.
type Request = (Vec<u8>, Vec<DiskFile>);

pub(super) struct Journal {
    path: PathBuf,
    shown: PathBuf,
    /// With the records that are still on their way.
    len: u64,
    /// The part that takes rows.
    pub(super) number: u64,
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
    pub(super) fn open(work: &WorkFolder) -> io::Result<(Self, Option<Checkpoint>)> {
        let (path, shown) = (work.claim.journal(), work.shown().to_owned());
        let (mut checkpoint, mut len) = (Checkpoint::default(), 0);
        if path.try_exists()? {
            let mut reader = BufReader::new(File::open(&path)?);
            while let Some(record) = read_record(&mut reader)?
                && checkpoint.apply(&record).is_some()
            {
                len += 8 + record.len() as u64;
            }
        }
        if len == 0 {
            // A first record of another layout may have been applied in part.
            checkpoint = Checkpoint::default();
        }
        let (number, files) = (checkpoint.draft.number, Vec::new());
        let Saved { heap_len, ref chunks, .. } = checkpoint.draft;
        let size = heap_len + chunks.last().map_or(0, |last| last.offset + last.len);
        let journal =
            Self { path, shown, len, number, blocks: 0, chunks: 0, size, files, syncer: None };
        Ok((journal, (len > 0).then_some(checkpoint)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn next_part(&mut self) {
        (self.number, self.blocks, self.chunks, self.size) = (self.number + 1, 0, 0, 0);
    }

    /// Starts to save the state of `sink`, which is between two jobs.
    pub(super) fn save(&mut self, sink: &mut Sink, note: &[u8]) -> Result<()> {
        let (mut files, kept) = (self.files.clone(), [self.blocks, self.chunks]);
        let mut saved = Saved { rows: sink.rows, ..Saved::new(self.number) };
        if let Some(Target::Pack(draft)) = &mut sink.target {
            files.extend(draft.flush()?);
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
                // A whole record may lie beyond a torn one, and must not come back after a new one.
                if file.len()? != start {
                    file.cut(start).and_then(|()| file.sync())?;
                }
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

fn encode(kept: [usize; 2], saved: &Saved, sink: &Sink, note: &[u8]) -> Vec<u8> {
    let Saved { number, rows, heap_len, payloads, ledger_len, open_block, .. } = *saved;
    let Counts { repeated_fields, rounded, ref pins_seen } = sink.counts;
    let numbers = (kept.map(|len| len as u64).into_iter())
        .chain([number, rows, heap_len, payloads, ledger_len, repeated_fields, rounded])
        .chain([sink.earlier_rows, sink.target.is_none().into(), open_block.into()]);
    let mut body: Vec<u8> = numbers.flat_map(u64::to_le_bytes).collect();
    let chunks =
        saved.chunks.iter().flat_map(|it| [it.offset, it.len, it.first_row, it.crc.into()]);
    let chunks: Vec<u8> = chunks.flat_map(u64::to_le_bytes).collect();
    let pins: Vec<u8> = pins_seen.iter().map(|&seen| seen.into()).collect();
    for bytes in [&saved.blocks.crcs, &chunks, &pins, note] {
        body.extend((bytes.len() as u32).to_le_bytes());
        body.extend(bytes);
    }
    body.extend(saved.blocks.digest.0.to_le_bytes());
    let head = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
    [head.as_flattened(), &body].concat()
}

/// `None` at the end, which is also where a record is torn.
fn read_record(reader: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let (mut head, mut body) = ([[0; 4]; 2], Vec::new());
    match reader.read_exact(head.as_flattened_mut()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    let [len, crc] = head.map(u32::from_le_bytes);
    reader.take(len.into()).read_to_end(&mut body)?;
    Ok((body.len() == len as usize && crc32fast::hash(&body) == crc).then_some(body))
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
