//! Makes a file whole or absent: a locked work folder, syncs, and the step that gives it its name.

use std::fs::{self, File};
use std::io;
use std::path::Path;

pub use crate::claim::{Claim, remove_stale, work_prefix};

/// Returns when the file's content is on the disk.
pub fn sync_file(file: &File) -> io::Result<()> {
    let synced = file.sync_all();
    // That was `F_FULLFSYNC`, which network shares refuse although they take `fsync`.
    #[cfg(target_vendor = "apple")]
    if let Err(error) = &synced {
        use rustix::io::Errno;
        if let Some(Errno::NOTSUP | Errno::OPNOTSUPP | Errno::NOTTY | Errno::INVAL) =
            Errno::from_io_error(error)
        {
            return Ok(rustix::fs::fsync(file)?);
        }
    }
    synced
}

/// Returns when the folder's names are on the disk, where that can be asked for.
#[cfg(not(windows))]
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    // Some network filesystems cannot do it, nor can anyone who may not list the folder.
    match File::open(folder).and_then(|folder| sync_file(&folder)) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        other => other,
    }
}

/// Returns when the folder's names are on the disk, where that can be asked for.
#[cfg(windows)]
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    let folder = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder);
    // Windows promises nothing for a folder, and its filesystems refuse in many ways.
    let _ = folder.and_then(|folder| folder.sync_all());
    Ok(())
}

/// Moves a file that has been synced to `path`, in `folder`, for good. Without `overwrite`, a name
/// that is taken gives [`io::ErrorKind::AlreadyExists`].
pub fn put_in_place(file: &Path, folder: &Path, path: &Path, overwrite: bool) -> io::Result<()> {
    // A link fails if another writer has got there first, which a rename would not notice.
    match (!overwrite).then(|| fs::hard_link(file, path)) {
        Some(Ok(())) => {}
        // A killed writer made the link, or an NFS server whose answer was lost.
        Some(Err(_)) if is_same_file(file, path) => {}
        Some(Err(_)) if fs::symlink_metadata(path).is_ok() => {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        Some(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
        // FAT and some network filesystems have no links.
        Some(Err(_)) | None => fs::rename(file, path)?,
    }
    keep_in_place(folder)?;
    let _ = fs::remove_file(file);
    Ok(())
}

/// Syncs the folder of an output that has its name already, which an error must admit.
pub fn keep_in_place(folder: &Path) -> io::Result<()> {
    sync_folder(folder).map_err(|error| {
        let cause = format!("it is in place, but a power cut may still undo that: {error}");
        io::Error::new(error.kind(), cause)
    })
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let id = |path| {
        let metadata = fs::symlink_metadata(path).ok()?;
        #[cfg(unix)]
        let id = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let id = (metadata.len(), dspack::Pack::open(path).ok()?.content_id());
        Some(id)
    };
    id(one).is_some_and(|it| Some(it) == id(other))
}
