//! The checksums of the buffers. Those were filled side by side, so this takes a read.

use std::ops::Range;

use dspack::format::{FILE_BLOCK, HEADER_LEN, PAGE};

use crate::blocks::{BlockChecksums, Sums};
use crate::disk::DiskFile;
use crate::sink::Shared;
use crate::turns::Turns;
use crate::{Phase, Result};

/// Small enough to stay in a core's cache between the read and the checksums.
const PIECE: u64 = FILE_BLOCK / 4;
const JOB: u64 = 8 * FILE_BLOCK;

/// Writes the checksums of the pages into `page_checksums`, the last of the buffers. Gives those of
/// the whole file's blocks, and its digest.
pub(super) fn complete(
    of_heap: BlockChecksums,
    file: &DiskFile,
    page_checksums: Range<u64>,
    shared: &Shared,
) -> Result<Sums> {
    let pass = Pass { file, shared, paged: of_heap.position()..page_checksums.start };
    shared.progress.begin(Phase::Checksums, page_checksums.end - pass.paged.start);
    let next_block = HEADER_LEN + (pass.paged.start - HEADER_LEN).next_multiple_of(FILE_BLOCK);
    let last_block = pass.paged.end - (pass.paged.end - HEADER_LEN) % FILE_BLOCK;
    let mut piece = Vec::new();
    let mut sums = Sums::default();
    let mut rest = of_heap;
    if next_block <= last_block {
        let mut keep = |(blocks, pages): (Sums, PageChecksums)| -> Result<()> {
            sums.extend(blocks);
            pass.write(pages)
        };
        keep(pass.sum(rest, next_block, &mut piece)?)?;
        let jobs = (next_block..last_block).step_by(JOB as usize);
        Turns::default().run(
            &mut vec![Vec::new(); shared.budget.threads.min(jobs.size_hint().0)],
            jobs.map(Ok),
            |piece, _, start| {
                pass.sum(BlockChecksums::starting_at(start), last_block.min(start + JOB), piece)
            },
            |_, found| keep(found),
        )?;
        rest = BlockChecksums::starting_at(last_block);
    }
    // The last blocks hold the checksums of the pages, so those must be whole first.
    let mut pages = pass.pages_up_to(rest.position(), &mut piece)?;
    pass.read(rest.position()..pass.paged.end, &mut piece, |bytes| {
        pages.update(bytes);
        Ok(())
    })?;
    pages.finish();
    pass.write(pages)?;
    pass.read(rest.position()..page_checksums.end, &mut piece, |bytes| {
        rest.update(bytes);
        shared.progress.advance(bytes.len() as u64)
    })?;
    sums.extend(rest.finish());
    Ok(sums)
}

struct Pass<'a> {
    file: &'a DiskFile,
    shared: &'a Shared,
    /// The bytes whose pages get checksums, which follow them directly.
    paged: Range<u64>,
}

impl Pass<'_> {
    fn read(
        &self,
        bytes: Range<u64>,
        piece: &mut Vec<u8>,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        for at in bytes.clone().step_by(PIECE as usize) {
            piece.resize((bytes.end - at).min(PIECE) as usize, 0);
            self.file.read_at(at, piece)?;
            take(piece)?;
        }
        Ok(())
    }

    /// Takes `blocks` on to `end`. The pages are those that end on the way.
    fn sum(
        &self,
        mut blocks: BlockChecksums,
        end: u64,
        piece: &mut Vec<u8>,
    ) -> Result<(Sums, PageChecksums)> {
        let mut pages = self.pages_up_to(blocks.position(), piece)?;
        self.read(blocks.position()..end, piece, |bytes| {
            blocks.update(bytes);
            pages.update(bytes);
            self.shared.progress.advance(bytes.len() as u64)
        })?;
        Ok((blocks.finish(), pages))
    }

    /// Begins with the page that `position` lies in. Blocks start 64 bytes into a page.
    fn pages_up_to(&self, position: u64, piece: &mut Vec<u8>) -> Result<PageChecksums> {
        let start = self.paged.start.max(position - position % PAGE);
        let mut pages = PageChecksums { start, position: start, ..PageChecksums::default() };
        self.read(start..position, piece, |bytes| {
            pages.update(bytes);
            Ok(())
        })?;
        Ok(pages)
    }

    fn write(&self, pages: PageChecksums) -> Result<()> {
        if pages.finished.is_empty() {
            return Ok(());
        }
        let first = pages.start / PAGE - self.paged.start / PAGE;
        self.file.write_at(self.paged.end + first * 4, &pages.finished)
    }
}

/// Of the file's bytes from `start` up to `position`.
#[derive(Default)]
struct PageChecksums {
    start: u64,
    position: u64,
    /// Little-endian, as the file has them.
    finished: Vec<u8>,
    open_page: crc32fast::Hasher,
}

impl PageChecksums {
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = (PAGE - self.position % PAGE) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.open_page.update(part);
            self.position += part.len() as u64;
            if part.len() == room {
                self.close_page();
            }
            bytes = rest;
        }
    }

    fn close_page(&mut self) {
        self.finished.extend(std::mem::take(&mut self.open_page).finalize().to_le_bytes());
    }

    fn finish(&mut self) {
        if self.position > self.start && !self.position.is_multiple_of(PAGE) {
            self.close_page();
        }
    }
}
