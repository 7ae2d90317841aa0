//! Watching and cancelling a conversion or an export from another thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use dspack_write::Phase;

use crate::{Error, Result};

/// Counters of one conversion or export, shared by all clones.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The counters of the pack that is being written.
    pub writer: dspack_write::Progress,
    reading: Arc<Reading>,
}

#[derive(Debug, Default)]
struct Reading {
    /// Those of an export, which has no writer to count them.
    rows: AtomicU64,
    bytes: AtomicU64,
    /// In a unit of the source's choice, such as bytes on disk or files. Zero is unknown.
    total: AtomicU64,
    done: AtomicU64,
    /// How many shards the total is shared with.
    other_shards: AtomicU64,
}

impl Progress {
    /// What is being done. The sources are read in [`Phase::Rows`].
    pub fn phase(&self) -> Phase {
        self.writer.phase()
    }

    /// The phase in words.
    pub fn step(&self) -> &'static str {
        match self.phase() {
            Phase::Rows => "reading",
            Phase::Columns => "writing columns",
            Phase::Keys => "sorting keys",
            _ => "finishing",
        }
    }

    /// Rows read so far.
    pub fn rows(&self) -> u64 {
        self.writer.rows() + self.reading.rows.load(Relaxed)
    }

    /// Bytes of text and file contents read so far, after decompression. For an export, those
    /// written.
    pub fn bytes(&self) -> u64 {
        self.reading.bytes.load(Relaxed)
    }

    /// How much of this phase is done, from 0 to 1. `None` while that is unknown, as for a pipe.
    pub fn fraction(&self) -> Option<f64> {
        if self.phase() != Phase::Rows {
            return Some(self.writer.fraction());
        }
        let (total, others) = (self.reading.total.load(Relaxed), &self.reading.other_shards);
        let own = total as f64 / (others.load(Relaxed) + 1) as f64;
        (total > 0).then(|| (self.done() as f64 / own).min(1.0))
    }

    /// Makes the conversion stop soon, remove what it wrote unless it is to be resumed, and fail as
    /// [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel(&self) {
        self.writer.cancel();
    }

    /// Whether it was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.writer.is_cancelled()
    }

    /// The flag that [`cancel`](Self::cancel) sets, for a signal handler.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        self.writer.cancel_flag()
    }

    /// Fails if it was cancelled.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Sets how much there is to do, in any unit.
    pub fn set_total(&self, total: u64) {
        self.reading.total.store(total, Relaxed);
    }

    /// Starts on one of `shards` shares of the total, of which an earlier run has done some.
    pub fn restart(&self, shards: u32, done: u64) {
        self.reading.other_shards.store(u64::from(shards) - 1, Relaxed);
        self.reading.done.store(done, Relaxed);
        self.reading.bytes.store(0, Relaxed);
    }

    /// How much of the total is done.
    pub fn done(&self) -> u64 {
        self.reading.done.load(Relaxed)
    }

    /// Counts some of the total as done.
    pub fn add_done(&self, share: u64) {
        self.reading.done.fetch_add(share, Relaxed);
    }

    /// Counts rows that no writer counts.
    pub fn add_rows(&self, rows: u64) {
        self.reading.rows.fetch_add(rows, Relaxed);
    }

    /// Adds to [`bytes`](Self::bytes).
    pub fn add_bytes(&self, bytes: usize) {
        self.reading.bytes.fetch_add(bytes as u64, Relaxed);
    }
}
