//! Writes one pack.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use dspack::FieldPath;

use crate::assemble::{Assembler, Sections};
use crate::disk::DiskFile;
use crate::draft::{Draft, Saved, Setup};
use crate::metadata::encode_recipe;
use crate::sink::{Mode, Target};
use crate::workspace::{UNNAMED_PACK, WorkFolder, Workspace};
use crate::{Options, Result, RowSink};

/// Takes rows through its [`RowSink`], and makes a pack of them.
///
/// Nothing is at the output's path until [`Writer::finish`] succeeds. A writer that is dropped
/// leaves nothing behind.
pub struct Writer {
    row_sink: RowSink,
    recipe: Option<Vec<u8>>,
    /// Last, so that its files are closed when it is removed.
    workspace: Workspace,
}

/// What was written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The pack's rows.
    pub rows: u64,
    /// The pack's size.
    pub bytes: u64,
    /// The bytes values and tensors in the heap. One that rows share counts once.
    pub payloads: u64,
    /// The heap's size.
    pub heap_bytes: u64,
    /// The rows that lookup does not find, because another row has their primary key.
    pub repeated_keys: u64,
    /// The rows whose primary key is null or absent.
    pub rows_without_key: u64,
    /// The values that [`Options::last_field_wins`] dropped.
    pub repeated_fields: u64,
    /// The numbers that a pinned float type rounded.
    pub rounded: u64,
    /// The keys, indexes and pins whose fields no row has. That is an error except in a part.
    pub unseen: Vec<FieldPath>,
}

impl Writer {
    /// Begins a pack in a hidden folder beside `path`, where its spill files lie too. Folders that a
    /// killed writer of the same path left are removed.
    pub fn create(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let work = WorkFolder::create(path.as_ref(), options.overwrite)?;
        work.check_free(path.as_ref())?;
        let file = work.open_pack(0)?;
        Self::begin(Workspace::Beside(work), file, options)
    }

    /// Begins a pack in an empty file that is open for reading and writing, and need have no name.
    /// Spill files lie in the system's temporary folder and have none, so even a writer that is
    /// killed leaves nothing. Unless [`Writer::finish`] succeeds, the file holds no pack.
    pub fn create_in(file: File, options: Options) -> Result<Self> {
        Self::create_spilling_in(file, &std::env::temp_dir(), options)
    }

    /// The same, with the spill files in `folder`.
    pub fn create_spilling_in(file: File, folder: &Path, options: Options) -> Result<Self> {
        let file = DiskFile::new(file, Path::new(UNNAMED_PACK));
        Self::begin(Workspace::Unnamed(folder.into()), file, options)
    }

    /// As [`Writer::create_in`], with spill files that `create_spill` makes, such as memfds.
    pub fn create_spilling_with(
        file: File,
        create_spill: fn() -> io::Result<File>,
        options: Options,
    ) -> Result<Self> {
        let file = DiskFile::new(file, Path::new(UNNAMED_PACK));
        Self::begin(Workspace::Provided(create_spill), file, options)
    }

    /// On an error `file` is dropped before `workspace`, which Windows cannot remove while it is open.
    fn begin(workspace: Workspace, file: DiskFile, mut options: Options) -> Result<Self> {
        let recipe = options.recipe.take();
        let mut row_sink = RowSink::new(options, Mode::Write)?;
        let draft =
            Draft::new(&row_sink.shared, &workspace, &file, Setup::default(), Saved::new(0))?;
        row_sink.set_target(Target::Pack(Box::new(draft)));
        let recipe = recipe.map(|recipe| encode_recipe(&row_sink.shared, &recipe)).transpose()?;
        Ok(Self { row_sink, recipe, workspace })
    }

    /// Builds the columns and the key tables, syncs the pack, and puts it at its path.
    pub fn finish(self) -> Result<Report> {
        let Self { workspace, mut row_sink, recipe } = self;
        let (taken, shared) = (row_sink.take()?, &row_sink.shared);
        let metadata = std::mem::take(&mut row_sink.metadata).into_object();
        let report = Assembler::run(shared, &workspace, taken, Sections { metadata, recipe })?;
        shared.progress.check()?;
        workspace.publish().map(|()| report)
    }
}

impl Deref for Writer {
    type Target = RowSink;

    fn deref(&self) -> &RowSink {
        &self.row_sink
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut RowSink {
        &mut self.row_sink
    }
}
