//! The journal's records, each of which says how long the work files were at the end of a job.
//!
//! A record that was cut short fails its checksum. Lists are saved as what they have gained.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use dspack::format::{Cursor, Digest};

use crate::draft::Saved;
use crate::rows::Counts;
use crate::sink::Sink;
use crate::spill::Chunk;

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
    /// Gives the number of the first chunk that the record lists.
    fn apply(&mut self, record: &[u8]) -> Option<usize> {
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
        Some(chunks_kept as usize)
    }
}

/// What a journal's records come to.
#[derive(Default)]
pub(super) struct Replay {
    pub(super) checkpoint: Checkpoint,
    /// The length of those records.
    pub(super) len: u64,
    /// The chunks of the spill that were not synced, each with the start of the record that lists it.
    pub(super) unsynced: Vec<(u64, Chunk)>,
}

/// Reads the whole records within the first `limit` bytes.
pub(super) fn replay(journal: &Path, limit: u64) -> io::Result<Replay> {
    let mut reader = BufReader::new(File::open(journal)?.take(limit));
    let mut replay = Replay::default();
    let mut part = 0;
    while let Some(record) = read_record(&mut reader)?
        && let Some(first) = replay.checkpoint.apply(&record)
    {
        let Saved { number, chunks, .. } = &replay.checkpoint.draft;
        if std::mem::replace(&mut part, *number) == *number {
            replay.unsynced.extend(chunks.iter().skip(first).map(|&chunk| (replay.len, chunk)));
        } else {
            replay.unsynced.clear();
        }
        replay.len += 8 + record.len() as u64;
    }
    // A first record of another layout may have been applied in part.
    Ok(if replay.len == 0 { Replay::default() } else { replay })
}

pub(super) fn encode(kept: [usize; 2], saved: &Saved, sink: &Sink, note: &[u8]) -> Vec<u8> {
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
