//! The hidden folder in which an output is made, and the lock that tells a live one from a stale one.
//!
//! The system lets go of a lock when its process dies, so whoever gets a folder's lock may remove
//! the folder. On a filesystem without locks nobody gets it, and stale folders stay.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::atomic_file::sync_folder;

const JOURNAL: &str = "journal";
const LOCK: &str = "lock";
const RANDOM_CHARACTERS: usize = 8;
/// Of the output's name in the work folder's, which must itself be a valid name.
const NAME_CHARACTERS: usize = 48;
const ATTEMPTS: usize = 16;

/// A work folder that this process has to itself. Dropping it removes the folder.
pub struct Claim {
    folder: PathBuf,
    /// If it has a journal, it outlives a writer that fails.
    pub(crate) is_kept: bool,
    lock: Option<File>,
    /// A forked child that exits must not remove its parent's work.
    process: u32,
    /// Last, so that the next builder starts after the folder is gone.
    output_lock: Option<OutputLock>,
}

/// A lock on the empty file `.NAME.lock` beside an output. Dropping it removes that file.
struct OutputLock {
    path: PathBuf,
    _file: Option<File>,
    process: u32,
}

enum Lock {
    Held(File),
    Busy,
    Unsupported,
}

/// How the names of an output's work folders begin.
pub fn work_prefix(output_name: &OsStr) -> String {
    let name = output_name.to_string_lossy();
    let end = name.char_indices().nth(NAME_CHARACTERS).map_or(name.len(), |(end, _)| end);
    if output_name == &name[..end] {
        return format!(".{name}.tmp-");
    }
    // Shards' names may differ only at their ends, or in bytes that are not UTF-8.
    format!(".{}-{:016x}.tmp-", &name[..end], xxh3_64(output_name.as_encoded_bytes()))
}

impl Claim {
    /// Makes a new folder in `parent`, and removes those that killed writers of this output left.
    pub fn new(parent: &Path, output_name: &OsStr) -> io::Result<Self> {
        remove_stale(parent, output_name);
        let (prefix, mut builder) = (work_prefix(output_name), tempfile::Builder::new());
        builder.prefix(&prefix).rand_bytes(RANDOM_CHARACTERS).disable_cleanup(true);
        for _ in 0..ATTEMPTS {
            let folder = builder.make_in(parent, |path| fs::create_dir(path))?.path().to_owned();
            match lock(&folder) {
                // Until it is locked, another writer may take it for stale.
                Ok(Lock::Busy) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Ok(lock) => return Ok(Self::of(folder, lock, false)),
                Err(error) => {
                    let _ = fs::remove_dir(&folder);
                    return Err(error);
                }
            }
        }
        Err(io::Error::other("other processes keep removing its work folder"))
    }

    /// As [`Claim::new`], but gives `None` while another exclusive claim on this output lives.
    ///
    /// Where there can be no lock every caller gets a claim, so the work must be safe to do twice.
    pub fn exclusive(parent: &Path, output_name: &OsStr) -> io::Result<Option<Self>> {
        let path = parent.join(format!(".{}.lock", output_name.display()));
        let is_foreign = fs::symlink_metadata(&path).is_ok_and(|it| !it.is_file() || it.len() > 0);
        let file = match (!is_foreign).then(|| lock_file(&path)) {
            Some(Ok(Lock::Busy)) => return Ok(None),
            Some(Ok(Lock::Held(file))) => Some(file),
            Some(Ok(Lock::Unsupported)) => None,
            Some(Err(_)) | None => return Self::new(parent, output_name).map(Some),
        };
        let output_lock = OutputLock { path, _file: file, process: std::process::id() };
        let mut claim = Self::new(parent, output_name)?;
        claim.output_lock = Some(output_lock);
        Ok(Some(claim))
    }

    /// Takes over the folder with the longest journal that a writer of this output has left.
    pub(crate) fn adopt(parent: &Path, output_name: &OsStr) -> io::Result<Option<Self>> {
        let with_journal = work_folders(parent, output_name)
            .filter_map(|folder| Some((fs::metadata(folder.join(JOURNAL)).ok()?.len(), folder)));
        let Some((_, folder)) = with_journal.max() else { return Ok(None) };
        match lock(&folder)? {
            Lock::Busy => Err(io::Error::other("another process is still writing it")),
            // The caller's word must do.
            Lock::Unsupported => Ok(Some(Self::of(folder, Lock::Unsupported, true))),
            held => {
                work_folders(parent, output_name).filter(|it| *it != folder).for_each(clear);
                Ok(Some(Self::of(folder, held, true)))
            }
        }
    }

    fn of(folder: PathBuf, lock: Lock, is_kept: bool) -> Self {
        let lock = if let Lock::Held(file) = lock { Some(file) } else { None };
        Self { folder, is_kept, lock, process: std::process::id(), output_lock: None }
    }

    /// The path of a file in the folder.
    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.join(JOURNAL)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.process != std::process::id() || self.is_kept && self.journal().exists() {
            return;
        }
        // The journal goes first, so that it never speaks of files that are gone.
        if fs::remove_file(self.journal()).is_ok() {
            let _ = sync_folder(&self.folder);
        }
        // NFS, and Windows on some filesystems, keep a file's name for as long as it is open.
        if fs::remove_dir_all(&self.folder).is_err() {
            self.lock = None;
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

impl Drop for OutputLock {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn lock(folder: &Path) -> io::Result<Lock> {
    lock_file(&folder.join(LOCK))
}

fn lock_file(path: &Path) -> io::Result<Lock> {
    // NFS gives an exclusive lock only on a file that is open for writing.
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    Ok(match file.try_lock() {
        Ok(()) if is_at(&file, path) => Lock::Held(file),
        // Its last holder has just removed it.
        Ok(()) | Err(TryLockError::WouldBlock) => Lock::Busy,
        Err(TryLockError::Error(_)) => Lock::Unsupported,
    })
}

/// Whether `path` still names this open file.
fn is_at(_file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        matches!((_file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if a.ino() == b.ino())
    }
    #[cfg(not(unix))]
    path.exists()
}

fn work_folders(parent: &Path, output_name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let prefix = work_prefix(output_name);
    let is_work = move |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let random = name.to_str().and_then(|name| name.strip_prefix(&prefix));
        random.is_some_and(|random| random.len() == RANDOM_CHARACTERS)
            && entry.file_type().is_ok_and(|it| it.is_dir())
    };
    fs::read_dir(parent).into_iter().flatten().flatten().filter(is_work).map(|entry| entry.path())
}

/// Removes the work folders that killed writers of this output left in `parent`.
pub fn remove_stale(parent: &Path, output_name: &OsStr) {
    work_folders(parent, output_name).for_each(clear);
}

fn clear(folder: PathBuf) {
    // An empty one may be a live writer's, which then makes another.
    if fs::remove_dir(&folder).is_err()
        && let Ok(held @ Lock::Held(_)) = lock(&folder)
    {
        drop(Claim::of(folder, held, false));
    }
}
