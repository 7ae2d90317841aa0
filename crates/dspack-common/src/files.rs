//! Files and their paths.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;

use crate::Error;

/// Equal for two paths that lead to one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileId(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] std::path::PathBuf);

impl FileId {
    /// For a file whose metadata is at hand.
    #[cfg(unix)]
    pub fn new(_: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }

    /// For a file whose metadata is at hand.
    #[cfg(not(unix))]
    pub fn new(path: &Path, _: &Metadata) -> Self {
        Self(fs::canonicalize(path).unwrap_or_else(|_| path.into()))
    }

    /// Follows links.
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::new(path, &fs::metadata(path)?))
    }
}

/// The path between backticks, for a message.
pub fn quoted(path: &Path) -> String {
    format!("`{}`", path.display())
}

/// The parent, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The error for an output that is there already.
pub fn exists(path: &Path) -> Error {
    Error::usage(format!("{} already exists", quoted(path)))
        .with_hint("pass `--overwrite` to replace it, or choose another output")
}
