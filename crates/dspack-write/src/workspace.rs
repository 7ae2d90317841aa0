//! Makes a pack whole or absent.
//!
//! Everything is written in a folder beside the output. The pack is synced there, then renamed, then
//! the output's folder is synced. `docs/guarantees.md` says why a crash is safe at each of these steps.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::atomic_file::{keep_in_place, put_in_place};
use crate::claim::Claim;
use crate::disk::DiskFile;
use crate::{Error, ErrorKind, Result};

/// What messages call a pack that has no path.
pub(crate) const UNNAMED_PACK: &str = "the unnamed pack";

/// Where a writer keeps its files.
pub(crate) enum Workspace {
    Beside(WorkFolder),
    /// The caller has the pack's file, and spill files lie in this folder without a name.
    Unnamed(PathBuf),
    /// The caller has the pack's file, and this function makes the spill files.
    Provided(fn() -> io::Result<fs::File>),
}

impl Workspace {
    pub(crate) fn create_spill(&self, name: &str) -> Result<DiskFile> {
        self.open_spill(name).and_then(|file| file.cut(0).map(|()| file))
    }

    /// One that a killed writer left keeps its content.
    pub(crate) fn open_spill(&self, name: &str) -> Result<DiskFile> {
        match self {
            Self::Beside(work) => work.open(name),
            Self::Unnamed(folder) => tempfile::tempfile_in(folder)
                .map(|file| DiskFile::new(file, folder))
                .map_err(|error| Error::io("write", folder, error)),
            Self::Provided(create) => {
                let shown = Path::new(UNNAMED_PACK);
                let file = create().map_err(|error| Error::io("write", shown, error))?;
                Ok(DiskFile::new(file, shown))
            }
        }
    }

    pub(crate) fn publish(&self) -> Result<()> {
        if let Self::Beside(work) = self { work.publish(0, &work.shown) } else { Ok(()) }
    }
}

pub(crate) struct WorkFolder {
    /// The output as the caller wrote it, for messages.
    shown: PathBuf,
    /// The output's folder. Absolute, in case the working folder changes.
    parent: PathBuf,
    pub(crate) claim: Claim,
    overwrite: bool,
}

/// The absolute folder of an output, and its name.
fn locate(shown: &Path) -> io::Result<(PathBuf, &OsStr)> {
    let output = std::path::absolute(shown)?;
    let ends_in_separator = shown.to_string_lossy().ends_with(std::path::is_separator);
    let is_no_file = ends_in_separator || fs::metadata(&output).is_ok_and(|it| !it.is_file());
    match (output.parent(), shown.file_name(), is_no_file) {
        (Some(parent), Some(name), false) => Ok((parent.to_owned(), name)),
        _ => Err(io::Error::other("it is a folder, a device or a pipe, not a file")),
    }
}

impl WorkFolder {
    pub(crate) fn create(shown: &Path, overwrite: bool) -> Result<Self> {
        Self::claim(shown, overwrite, false)
    }

    /// With `resume` it takes over what an earlier run left, and outlives a failure itself.
    pub(crate) fn claim(shown: &Path, overwrite: bool, resume: bool) -> Result<Self> {
        let failed = |error| Error::io("write", shown, error);
        let (parent, name) = locate(shown).map_err(failed)?;
        let adopted = if resume { Claim::adopt(&parent, name).map_err(failed)? } else { None };
        let claim = adopted.map_or_else(|| Claim::new(&parent, name), Ok);
        let mut claim = claim.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                failed(io::Error::new(error.kind(), "its folder does not exist"))
            }
            _ => failed(error),
        })?;
        claim.is_kept = resume;
        Ok(Self { shown: shown.to_owned(), parent, claim, overwrite })
    }

    /// Fails early if a pack could not be published at `shown`.
    pub(crate) fn check_free(&self, shown: &Path) -> Result<()> {
        match !self.overwrite && fs::symlink_metadata(self.beside(shown)).is_ok() {
            true => Err(ErrorKind::OutputExists(shown.to_owned()).into()),
            false => Ok(()),
        }
    }

    fn beside(&self, shown: &Path) -> PathBuf {
        self.parent.join(shown.file_name().unwrap_or_default())
    }

    pub(crate) fn open(&self, name: &str) -> Result<DiskFile> {
        DiskFile::open(&self.claim.join(name), &self.shown)
    }

    pub(crate) fn shown(&self) -> &Path {
        &self.shown
    }

    pub(crate) fn pack(&self, number: u64) -> PathBuf {
        self.claim.join(&format!("pack-{number}"))
    }

    /// One that a killed writer left keeps its content.
    pub(crate) fn open_pack(&self, number: u64) -> Result<DiskFile> {
        DiskFile::open(&self.pack(number), &self.shown)
    }

    /// A pack that a killed writer left may be linked to the output already, so it must not be cut.
    pub(crate) fn forget_pack(&self, number: u64) -> Result<()> {
        match fs::remove_file(self.pack(number)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("write", &self.shown, error))
            }
            _ => Ok(()),
        }
    }

    /// Moves a pack, which has been synced, to `shown` in the output's folder.
    pub(crate) fn publish(&self, number: u64, shown: &Path) -> Result<()> {
        let (pack, output) = (self.pack(number), self.beside(shown));
        put_in_place(&pack, &self.parent, &output, self.overwrite).map_err(|error| {
            match error.kind() {
                io::ErrorKind::AlreadyExists => ErrorKind::OutputExists(shown.to_owned()).into(),
                kind @ io::ErrorKind::NotFound => {
                    let gone = "its work folder was removed while it was in use";
                    Error::io("write", shown, io::Error::new(kind, gone))
                }
                _ => Error::io("write", shown, error),
            }
        })
    }

    /// Publishes a pack that an earlier run finished, unless that run has moved it already.
    pub(crate) fn publish_again(&self, number: u64, shown: &Path) -> Result<()> {
        let failed = |error| Error::io("write", shown, error);
        if self.pack(number).try_exists().map_err(failed)? {
            self.publish(number, shown)
        } else if self.beside(shown).try_exists().map_err(failed)? {
            keep_in_place(&self.parent).map_err(failed)
        } else {
            let gone = "an earlier run finished it, but it is gone; put it back, or do not resume";
            Err(failed(io::Error::new(io::ErrorKind::NotFound, gone)))
        }
    }
}
