//! Writes files below a folder that began empty, so that no link in it can lead elsewhere.

use std::fs::{self, File};
use std::io::ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput};
use std::io::Write;
use std::path::{Path, PathBuf};

use dspack_common::files::{folder_of, quoted};
use dspack_common::wtf8;

use super::sync::TreeSync;
use super::{Content, Kind, Sink};
use crate::stream::ProgressWriter;
use crate::{ErrorKind, Progress, Result};

pub(crate) struct Folder<'a> {
    root: &'a Path,
    progress: &'a Progress,
    /// The folder of the latest file, which exists.
    parent: PathBuf,
    files: u64,
    tree: TreeSync<'a>,
}

impl<'a> Folder<'a> {
    pub fn new(root: &'a Path, progress: &'a Progress) -> Result<Self> {
        Ok(Self { root, progress, parent: root.into(), files: 0, tree: TreeSync::new(root)? })
    }

    fn write(&mut self, name: &Path, content: Content) -> Result<()> {
        let path = self.root.join(name);
        if folder_of(&path) != self.parent {
            self.parent = folder_of(&path).components().collect();
            fs::create_dir_all(&self.parent)?;
        }
        self.files += 1;
        // This fails where the filesystem takes two names for one, as when it ignores case.
        let mut file = ProgressWriter { file: File::create_new(path)?, progress: self.progress };
        content.each_piece(|piece| Ok(file.write_all(piece)?))
    }
}

impl Sink for Folder<'_> {
    fn kind(&self) -> Kind {
        Kind::Folder
    }

    fn add(&mut self, name: &[u8], content: Content) -> Result<()> {
        let name = wtf8::to_path(name);
        self.write(&name, content).map_err(|error| {
            let ErrorKind::Io(kind) = error.kind() else { return error };
            let error = error.during(format!("the file {}", quoted(&name)));
            match kind {
                AlreadyExists | InvalidFilename | InvalidInput => error
                    .with_hint("the filesystem does not take this name; export to a ZIP or a tar"),
                _ => error,
            }
        })
    }

    fn finish(&mut self) -> Result<()> {
        self.tree.sync(self.files, self.progress)
    }
}
