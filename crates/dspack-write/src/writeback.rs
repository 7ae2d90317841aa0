//! Has the disk work while the threads do, so that the final sync has little left to wait for.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use crate::Result;
use crate::disk::DiskFile;

const BYTES_PER_SYNC: u64 = 8 << 20;

pub(crate) struct Writeback {
    file: DiskFile,
    unsynced: u64,
    /// Set while checkpoints sync the file anyway.
    pub(crate) is_paused: bool,
    /// Started at the first need, which a small pack never has.
    syncer: Option<(SyncSender<()>, JoinHandle<Result<()>>)>,
}

impl Writeback {
    pub(crate) fn new(file: &DiskFile) -> Self {
        Self { file: file.clone(), unsynced: 0, is_paused: false, syncer: None }
    }

    pub(crate) fn wrote(&mut self, bytes: u64) {
        self.unsynced += bytes;
        if self.unsynced < BYTES_PER_SYNC || self.is_paused {
            return;
        }
        self.unsynced = 0;
        if self.syncer.is_none() {
            let ((sender, requests), file) = (sync_channel(1), self.file.clone());
            let sync = move || requests.iter().try_for_each(|()| file.sync());
            self.syncer = thread::Builder::new().spawn(sync).ok().map(|thread| (sender, thread));
        }
        if let Some((sender, _)) = &self.syncer {
            let _ = sender.try_send(());
        }
    }

    /// Makes the whole file durable.
    pub(crate) fn finish(&mut self) -> Result<()> {
        if let Some((sender, thread)) = self.syncer.take() {
            drop(sender);
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        self.file.sync()
    }
}
