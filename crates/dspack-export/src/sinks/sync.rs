//! Makes a folder of new files durable, without a flush of the disk for each of them.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use dspack_write::atomic_file::sync_folder;

use crate::{Progress, Result};

/// Up to this many files are synced one by one, because `syncfs` also waits for everything that
/// other programs have written to the filesystem.
const FEW_FILES: u64 = 32;

pub(super) struct TreeSync<'a> {
    root: &'a Path,
    /// `syncfs` reports the writes that were lost after its descriptor was opened.
    #[cfg(target_os = "linux")]
    descriptor: File,
}

impl<'a> TreeSync<'a> {
    /// Call it before anything is written below `root`.
    pub fn new(root: &'a Path) -> io::Result<Self> {
        Ok(Self {
            root,
            #[cfg(target_os = "linux")]
            descriptor: File::open(root)?,
        })
    }

    /// Returns when all the `files` below the root, and their names, are on the disk.
    pub fn sync(&self, files: u64, progress: &Progress) -> Result<()> {
        if files > FEW_FILES && self.sync_filesystem()? {
            return Ok(());
        }
        let mut folders = vec![self.root.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder)? {
                progress.check()?;
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    folders.push(entry.path());
                } else {
                    // Windows syncs only a file that is open for writing.
                    sync_one(&File::options().read(true).write(cfg!(windows)).open(entry.path())?)?;
                }
            }
            sync_folder(&folder)?;
        }
        Ok(())
    }

    /// False where the whole filesystem cannot be synced.
    #[cfg(target_os = "linux")]
    fn sync_filesystem(&self) -> io::Result<bool> {
        use rustix::io::Errno;
        // The kernel does not pass `syncfs` on to a FUSE filesystem's server.
        const FUSE_SUPER_MAGIC: rustix::fs::FsWord = 0x6573_5546;
        if rustix::fs::fstatfs(&self.descriptor)?.f_type == FUSE_SUPER_MAGIC {
            return Ok(false);
        }
        match rustix::fs::syncfs(&self.descriptor) {
            Ok(()) => Ok(true),
            Err(Errno::NOSYS | Errno::PERM) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn sync_filesystem(&self) -> io::Result<bool> {
        Ok(false)
    }
}

/// Hands the file to the drive. The sync of its folder then flushes the drive's cache.
#[cfg(target_vendor = "apple")]
fn sync_one(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fsync(file)?)
}

#[cfg(not(target_vendor = "apple"))]
fn sync_one(file: &File) -> io::Result<()> {
    file.sync_all()
}
