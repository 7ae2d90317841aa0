//! Cuts a pack's columns into the blocks that have checksums.

use std::ops::Range;

use crate::directory::Directory;
use crate::format::{FILE_BLOCK, HEADER_LEN, PAGE};

/// The pack's pages if they have checksums, and else the file's blocks of 1 MiB. They are numbered
/// from the one that the columns start in.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// Where block 0 would start if it were whole.
    pub(super) origin: u64,
    /// The bytes that the blocks cover.
    pub(super) start: u64,
    pub(super) end: u64,
    size_log2: u32,
    /// Where the checksum of block 0 lies.
    checksums: u64,
}

impl Blocks {
    pub(super) fn of(directory: &Directory) -> Self {
        let footer = directory.footer;
        if let Some(span) = &directory.page_checksums {
            let end = span.range.start as u64;
            return Self {
                origin: footer.heap_end / PAGE * PAGE,
                start: footer.heap_end,
                end,
                size_log2: PAGE.ilog2(),
                checksums: end,
            };
        }
        let skipped = (footer.heap_end - HEADER_LEN) / FILE_BLOCK;
        let origin = HEADER_LEN + skipped * FILE_BLOCK;
        Self {
            origin,
            start: origin,
            end: footer.checksums,
            size_log2: FILE_BLOCK.ilog2(),
            checksums: footer.checksums + skipped * 4,
        }
    }

    pub(super) fn are_pages(self) -> bool {
        self.size_log2 == PAGE.ilog2()
    }

    pub(super) fn count(self) -> u64 {
        self.holding(self.start..self.end).end
    }

    /// The blocks that hold some of these bytes.
    #[inline]
    pub(super) fn holding(self, bytes: Range<u64>) -> Range<u64> {
        if bytes.is_empty() {
            return 0..0;
        }
        let block = |byte: u64| byte.saturating_sub(self.origin) >> self.size_log2;
        block(bytes.start)..block(bytes.end - 1) + 1
    }

    #[inline]
    pub(super) fn bytes(self, block: u64) -> Range<u64> {
        let start = self.origin + (block << self.size_log2);
        start.max(self.start)..self.end.min(start + (1 << self.size_log2))
    }

    /// The pages that a block consists of, counted from `origin`.
    #[inline]
    pub(super) fn pages(self, block: u64) -> Range<u64> {
        let per_block = 1 << (self.size_log2 - PAGE.ilog2());
        block * per_block..(block + 1) * per_block
    }

    /// Where a block's checksum lies.
    #[inline]
    pub(super) fn checksum(self, block: u64) -> u64 {
        self.checksums + block * 4
    }
}
