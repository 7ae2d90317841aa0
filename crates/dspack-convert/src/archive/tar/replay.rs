//! Keeps the start of a pipe, in case it must be read again.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use crate::io::{Reader, Scratch, lock};

/// How much of a pipe is kept in case it must be read again.
pub(super) const REPLAY_BYTES: u64 = 256 << 20;

/// A reader of a pipe, of which others can be started as long as it is near the beginning.
pub(super) struct Replay {
    shared: Arc<Mutex<Recording>>,
    position: u64,
}

struct Recording {
    pipe: Reader<'static>,
    /// A copy of everything that was read from the pipe.
    copy: Option<Scratch>,
    /// The copy has several readers, and so has no limit.
    is_needed: bool,
}

impl Replay {
    pub fn new(pipe: Reader<'static>, scratch: Scratch) -> Self {
        let recording = Recording { pipe, copy: Some(scratch), is_needed: false };
        Self { shared: Arc::new(Mutex::new(recording)), position: 0 }
    }

    /// A reader at the beginning. Only one may be read from without [`Replay::keep`].
    pub fn reader(&self) -> Self {
        Self { shared: self.shared.clone(), position: 0 }
    }

    /// Keeps all of the pipe. False if its beginning is gone.
    pub fn keep(&self) -> bool {
        let mut recording = lock(&self.shared);
        recording.is_needed = recording.copy.is_some();
        recording.is_needed
    }
}

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Recording { pipe, copy, is_needed } = &mut *lock(&self.shared);
        let len = match copy {
            Some(spool) if self.position < spool.len() => {
                spool.extent(self.position..spool.len())?.read(buffer)?
            }
            Some(spool) => {
                let len = pipe.read(buffer)?;
                let appended = spool.append(&buffer[..len]);
                // Few tars need the copy, so a full disk is an error only once a hard link does.
                if *is_needed {
                    appended?;
                } else if appended.is_err() || spool.len() > REPLAY_BYTES {
                    *copy = None;
                }
                len
            }
            None => pipe.read(buffer)?,
        };
        self.position += len as u64;
        Ok(len)
    }
}
