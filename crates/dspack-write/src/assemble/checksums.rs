//! The checksums of the buffers. Those were filled side by side, so this takes a read.

use std::ops::Range;

use dspack::format::{FILE_BLOCK, HEADER_LEN};

use crate::blocks::{BlockChecksums, Sums};
use crate::disk::DiskFile;
use crate::intake::Shared;
use crate::turns::Turns;
use crate::{Phase, Result};

/// Small enough to stay in a core's cache between the read and the checksum.
const PIECE: u64 = FILE_BLOCK / 4;
const JOB: u64 = 8 * FILE_BLOCK;

/// The checksums and the digest of the file, from those of the heap and the `buffers` that follow it.
pub(super) fn complete(
    of_heap: BlockChecksums,
    file: &DiskFile,
    buffers: Range<u64>,
    shared: &Shared,
) -> Result<Sums> {
    shared.progress.begin(Phase::Checksums, buffers.end - buffers.start);
    let add = |mut checksums: BlockChecksums, start: u64, end: u64, piece: &mut Vec<u8>| {
        for at in (start..end).step_by(PIECE as usize) {
            piece.resize((end - at).min(PIECE) as usize, 0);
            file.read_at(at, piece)?;
            checksums.update(piece);
            shared.progress.advance(piece.len() as u64)?;
        }
        Ok(checksums.finish())
    };
    let next_block = HEADER_LEN + (buffers.start - HEADER_LEN).next_multiple_of(FILE_BLOCK);
    let mut sums = add(of_heap, buffers.start, next_block.min(buffers.end), &mut Vec::new())?;
    let jobs = (next_block..buffers.end).step_by(JOB as usize);
    Turns::default().run(
        &mut vec![Vec::new(); shared.budget.threads.min(jobs.size_hint().0)],
        jobs.map(Ok),
        |piece, _, start| {
            add(BlockChecksums::starting_at(start), start, buffers.end.min(start + JOB), piece)
        },
        |_, checksums| -> Result<()> {
            sums.extend(checksums);
            Ok(())
        },
    )?;
    Ok(sums)
}
