//! The size and times of every file that a conversion has read, so that a later run notices a change.

use std::fs::{self, Metadata};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use super::changed;
use crate::context::lock;
use crate::input::quoted;
use crate::syntax::wtf8;
use crate::{Progress, Result};

/// Entries that are not in the work folder yet: a stamp, a [`status_time`], a path's length, and the path.
pub(crate) struct Seen(Option<Mutex<Vec<u8>>>);

/// A file's size, and when it last changed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp([[u8; 8]; 2]);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let time = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self([metadata.len(), time.map_or(0, |time| time.as_nanos() as u64)].map(u64::to_le_bytes))
    }

    pub fn size(self) -> u64 {
        u64::from_le_bytes(self.0[0])
    }
}

/// When the file was last written, replaced, linked or given other rights. No program can set it back.
fn status_time(metadata: &Metadata) -> [u8; 8] {
    #[cfg(unix)]
    let time = {
        use std::os::unix::fs::MetadataExt;
        metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec())
    };
    #[cfg(windows)]
    let time = std::os::windows::fs::MetadataExt::creation_time(metadata);
    time.to_le_bytes()
}

impl Seen {
    pub fn new(is_kept: bool) -> Self {
        Self(is_kept.then(Mutex::default))
    }

    pub fn is_kept(&self) -> bool {
        self.0.is_some()
    }

    /// `metadata` must be from before the file was read.
    pub fn add(&self, path: &Path, metadata: &Metadata) {
        if let Some(entries) = self.0.as_ref().filter(|_| metadata.is_file()) {
            let (path, mut entries) = (wtf8::from_os(path.as_os_str()), lock(entries));
            entries.extend(Stamp::of(metadata).0.as_flattened());
            entries.extend(status_time(metadata));
            entries.extend((path.len() as u64).to_le_bytes());
            entries.extend_from_slice(&path);
        }
    }

    pub fn add_path(&self, path: &Path) {
        if let Some(Ok(metadata)) = self.0.as_ref().map(|_| fs::metadata(path)) {
            self.add(path, &metadata);
        }
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |entries| lock(entries).len())
    }

    pub(super) fn take(&self) -> Vec<u8> {
        self.0.as_ref().map_or_else(Vec::new, |entries| std::mem::take(&mut lock(entries)))
    }
}

/// Fails at the first file in `entries` with another [`Stamp`]. Gives the first with another
/// [`status_time`], which may or may not hold other bytes.
pub(super) fn check(entries: impl Read, progress: &Progress) -> Result<Option<PathBuf>> {
    let mut entries = BufReader::new(entries);
    let mut head = [[0; 8]; 4];
    let mut touched = None;
    while entries.read_exact(head.as_flattened_mut()).is_ok() {
        progress.check()?;
        let [size, time, status, len] = head;
        let mut path = Vec::new();
        entries.by_ref().take(u64::from_le_bytes(len)).read_to_end(&mut path)?;
        let path = wtf8::to_path(&path);
        let metadata = fs::metadata(&path).ok().filter(|it| Stamp::of(it).0 == [size, time]);
        if status_time(&metadata.ok_or_else(|| changed(&quoted(&path)))?) != status {
            touched.get_or_insert_with(|| path.to_path_buf());
        }
    }
    Ok(touched)
}
