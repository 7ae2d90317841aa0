//! Lets fewer threads take jobs while the jobs are large, so that together they fit the memory.
//!
//! It is always the same threads that go on, since an allocator keeps what a thread has freed.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::turns::lock;

/// A job's input is held beside the rows that are made of it, and both lie in buffers that double.
const COPIES: usize = 4;
/// With each further job, a large one counts for this fraction less.
const DECAY: usize = 32;

pub(crate) struct Throttle {
    memory: usize,
    /// The largest of the recent jobs. `None` once no more will come.
    job_bytes: Mutex<Option<usize>>,
    eased: Condvar,
}

impl Throttle {
    pub(crate) fn new(memory: usize) -> Self {
        Self { memory, job_bytes: Mutex::new(Some(0)), eased: Condvar::new() }
    }

    fn threads(&self, job_bytes: Option<usize>) -> usize {
        let threads = job_bytes.and_then(|bytes| (self.memory / COPIES).checked_div(bytes));
        threads.unwrap_or(usize::MAX).max(1)
    }

    /// Whether the thread of this number, from 0, may take a job.
    pub(crate) fn admits(&self, thread: usize) -> bool {
        thread < self.threads(*lock(&self.job_bytes))
    }

    /// Returns when it may.
    pub(crate) fn wait(&self, thread: usize) {
        let must_wait = |bytes: &mut Option<usize>| thread >= self.threads(*bytes);
        let guard = self.eased.wait_while(lock(&self.job_bytes), must_wait);
        drop(guard.unwrap_or_else(PoisonError::into_inner));
    }

    /// Notes the size of a job that was taken.
    pub(crate) fn record(&self, bytes: usize) {
        let mut recent = lock(&self.job_bytes);
        let before = self.threads(*recent);
        *recent = recent.map(|largest| bytes.max(largest - largest / DECAY));
        if self.threads(*recent) > before {
            self.eased.notify_all();
        }
    }

    /// Lets all threads go, since there are no more jobs.
    pub(crate) fn release(&self) {
        *lock(&self.job_bytes) = None;
        self.eased.notify_all();
    }
}
