//! What conversions need beyond [`Writer`](crate::Writer): checkpoints and parts.
//!
//! Threads cannot know where a part will end, so they write past that place. When they have stopped,
//! the rows beyond it are copied into the next part. A whole part stays in the work folder until a
//! checkpoint says that it is whole, and only then gets its name.

mod journal;
mod record;

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use dspack::OwnedValue;
use journal::Journal;
use record::Checkpoint;

use crate::assemble::{Assembler, Sections};
pub use crate::draft::Setup;
use crate::draft::{Draft, SPILL_NAMES, Saved};
use crate::metadata::encode_recipe;
use crate::sink::{Mode, Shared, Taken, Target};
use crate::tape::Items;
use crate::turns::lock;
use crate::workspace::{WorkFolder, Workspace};
use crate::{Error, Options, Origin, Phase, Progress, Report, Result, RowSink};

/// A checkpoint is due when the pack has grown by this many jobs.
const JOBS_PER_CHECKPOINT: u64 = 16;

/// A work folder before any row is written: a new one, or one with a checkpoint.
pub struct Work {
    journal: Journal,
    checkpoint: Option<Checkpoint>,
    folder: WorkFolder,
}

impl Work {
    /// With `resume` it takes over what an earlier run left, and outlives a failure itself.
    pub fn open(output: &Path, overwrite: bool, resume: bool, progress: &Progress) -> Result<Self> {
        let folder = WorkFolder::claim(output, overwrite, resume)?;
        let (journal, checkpoint) = Journal::open(&folder, progress)?;
        Ok(Self { journal, checkpoint, folder })
    }

    /// What the caller saved with the last checkpoint.
    pub fn note(&self) -> Option<&[u8]> {
        self.checkpoint.as_ref().map(|checkpoint| &checkpoint.note[..])
    }

    /// How many parts were whole at the last checkpoint.
    pub fn sealed(&self) -> u64 {
        self.journal.number
    }

    /// The folder's path.
    pub fn path(&self) -> PathBuf {
        self.folder.claim.join("")
    }

    /// Removes the folder with its checkpoint.
    pub fn discard(mut self) {
        self.folder.claim.is_kept = false;
    }

    /// A file of the caller's own, which is synced before each checkpoint, and its path.
    pub fn file(&mut self, name: &str) -> Result<(File, PathBuf)> {
        let path = self.folder.claim.join(name);
        self.journal.files.push(self.folder.open(name)?);
        let file = File::options().read(true).append(true).open(&path);
        Ok((file.map_err(|error| Error::io("write", self.folder.shown(), error))?, path))
    }
}

/// A part that is about to be sealed.
pub struct Bounds {
    /// From 0.
    pub number: u64,
    /// Where its first row came from, unless it is the first part.
    pub first: Option<Origin>,
    /// Where the next part's did, unless it is the last.
    pub next: Option<Origin>,
}

/// What the caller adds to each part.
pub struct Labels<'a> {
    /// Gives its recipe.
    pub recipe: &'a dyn Fn(&Bounds) -> OwnedValue,
    /// Follows what the rows' source has added so far.
    pub metadata: &'a [(String, OwnedValue)],
}

/// Writes one pack, or one after the other, through its [`RowSink`].
pub struct Series {
    row_sink: RowSink,
    journal: Arc<Mutex<Journal>>,
    setup: Setup,
    /// Parts before this one have their names.
    published: u64,
    /// Parts before this one have no spill files any more.
    checkpointed: u64,
    /// Parts before this one were finished by an earlier run.
    inherited: u64,
    /// Last, so that its files are closed when it is removed.
    workspace: Workspace,
}

/// Lets the caller look at a [`Series`], and save it, while that is busy in [`RowSink::extend`].
pub struct Watch(Arc<Shared>, Arc<Mutex<Journal>>);

impl Watch {
    /// No more jobs should be given before [`Series::roll`].
    pub fn is_full(&self) -> bool {
        self.0.is_full.load(Relaxed)
    }

    /// Whether enough has been written for a checkpoint. For `done` of [`RowSink::extend`].
    pub fn is_due(&self) -> bool {
        let (mut sink, step) = (lock(&self.0.sink), JOBS_PER_CHECKPOINT * self.0.budget.job as u64);
        sink.draft().size() >= lock(&self.1).size + step
    }

    /// Makes a checkpoint, unless the part is full. For `done` of [`RowSink::extend`].
    pub fn save(&self, note: &[u8]) -> Result<()> {
        let mut sink = lock(&self.0.sink);
        if sink.is_full() { Ok(()) } else { lock(&self.1).save(&mut sink, note) }
    }
}

impl Series {
    /// Goes on from the checkpoint, if there is one. The options must be those of that run, apart
    /// from `threads` and `memory`. Their recipe is not used.
    pub fn begin(work: Work, options: Options, setup: Setup) -> Result<Self> {
        // The folder comes first, so that on an error it is dropped last.
        let Work { folder, journal, checkpoint } = work;
        let inherited = journal.number;
        let counts_later = checkpoint.is_some() || setup.part_size.is_some();
        let mode = if counts_later { Mode::WriteAndCountLater } else { Mode::Write };
        let (row_sink, journal) = (RowSink::new(options, mode)?, Arc::new(Mutex::new(journal)));
        let workspace = Workspace::Beside(folder);
        let mut series =
            Self { row_sink, journal, setup, published: 0, checkpointed: 0, inherited, workspace };
        let Some(Checkpoint { draft, earlier_rows, counts, is_finished, .. }) = checkpoint else {
            series.shared.progress.set_rows(0);
            return series.start(Saved::new(0)).map(|()| series);
        };
        let mut sink = lock(&series.shared.sink);
        (sink.rows, sink.earlier_rows, sink.counts) = (draft.rows, earlier_rows, counts);
        series.shared.progress.set_rows(earlier_rows + draft.rows);
        drop(sink);
        if is_finished { Ok(series) } else { series.start(draft).map(|()| series) }
    }

    /// See [`Watch`].
    pub fn watch(&self) -> Watch {
        Watch(Arc::clone(&self.shared), Arc::clone(&self.journal))
    }

    /// How many parts are whole.
    pub fn sealed(&self) -> u64 {
        lock(&self.journal).number
    }

    /// Whether the last part is whole.
    pub fn is_finished(&self) -> bool {
        lock(&self.shared.sink).target.is_none()
    }

    fn folder(&self) -> &WorkFolder {
        let Workspace::Beside(folder) = &self.workspace else { unreachable!("it has a name") };
        folder
    }

    fn start(&mut self, saved: Saved) -> Result<()> {
        if saved.heap_len == 0 {
            self.folder().forget_pack(saved.number)?;
        }
        let pack = self.folder().open_pack(saved.number)?;
        let draft = Draft::new(&self.shared, &self.workspace, &pack, self.setup, saved)?;
        self.row_sink.set_target(Target::Pack(Box::new(draft)));
        Ok(())
    }

    /// Ends the rows of the current part, of which it keeps `rows` or else all.
    fn take(&mut self, rows: Option<u64>) -> Result<(Taken, Bounds)> {
        let number = self.sealed();
        let mut taken = self.row_sink.take()?;
        taken.rows = rows.unwrap_or(taken.rows);
        lock(&self.shared.sink).earlier_rows += taken.rows;
        lock(&self.journal).next_part();
        let draft = draft_of(&mut taken);
        draft.flush()?;
        let first = (number > 0).then(|| draft.spill.place(0)).transpose()?;
        Ok((taken, Bounds { number, first: first.map(|place| place.origin), next: None }))
    }

    fn seal(&self, taken: Taken, bounds: &Bounds, labels: &Labels) -> Result<Report> {
        let mut metadata = self.row_sink.metadata.clone();
        for (name, value) in labels.metadata {
            metadata.add(&self.shared, name, |row| row.owned(value))?;
        }
        let recipe = Some(encode_recipe(&self.shared, &(labels.recipe)(bounds))?);
        let sections = Sections { metadata: metadata.into_object(), recipe };
        Assembler::run(&self.shared, &self.workspace, taken, sections)
    }

    /// Seals the part that is full, and any others that its surplus rows fill. The next checkpoint
    /// must be made by [`Series::checkpoint`].
    pub fn roll(&mut self, labels: &Labels) -> Result<Vec<Report>> {
        let cut = lock(&self.shared.sink).draft().cut;
        let (Some(cut), Some(limit)) = (cut, self.setup.part_size) else { return Ok(Vec::new()) };
        let (mut full, mut bounds) = self.take(Some(cut.row))?;
        self.start(Saved::new(self.sealed()))?;
        let (Draft { heap, spill, .. }, mut reports) = (draft_of(&mut full), Vec::new());
        let mut buffer = Vec::new();
        for chunk in spill.chunks.split_off(cut.chunk) {
            for (row, number) in Items(spill.read(chunk, &mut buffer)?).zip(chunk.first_row..) {
                let origin = spill.place(number)?.origin;
                bounds.next.get_or_insert(origin);
                if lock(&self.shared.sink).draft().size() >= limit {
                    let (taken, bounds) = self.take(None)?;
                    reports.push(self.seal(
                        taken,
                        &Bounds { next: Some(origin), ..bounds },
                        labels,
                    )?);
                    self.start(Saved::new(self.sealed()))?;
                }
                self.row_sink.push_from(origin, |into| into.carry(row.encoded, heap))?;
                self.row_sink.end_pushing()?;
            }
        }
        heap.cut(cut.heap_end)?;
        reports.push(self.seal(full, &bounds, labels)?);
        self.shared.progress.begin(Phase::Rows, 0);
        Ok(reports)
    }

    /// Seals the last part.
    pub fn finish(&mut self, labels: &Labels) -> Result<Report> {
        let (taken, bounds) = self.take(None)?;
        self.seal(taken, &bounds, labels)
    }

    /// Makes a checkpoint after parts were sealed, and waits for it. `note` is asked only if one is needed.
    pub fn checkpoint<E: From<Error>>(
        &mut self,
        note: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let is_needless = self.is_finished() && lock(&self.journal).is_empty();
        let mut sink = lock(&self.row_sink.shared.sink);
        let mut journal = lock(&self.journal);
        journal.wait()?;
        if self.setup.has_checkpoints && !is_needless {
            journal.save(&mut sink, &note()?)?;
            journal.wait()?;
        }
        for number in self.checkpointed..journal.number {
            for spill in SPILL_NAMES {
                let _ = fs::remove_file(self.folder().claim.join(&format!("{spill}-{number}")));
            }
        }
        self.checkpointed = journal.number;
        Ok(self.shared.progress.check()?)
    }

    /// Gives the parts that the last checkpoint calls whole their names in the output's folder.
    pub fn publish(&mut self, name: impl Fn(u64) -> PathBuf) -> Result<()> {
        for number in self.published..self.checkpointed {
            if number < self.inherited {
                self.folder().publish_again(number, &name(number))?;
            } else {
                self.folder().publish(number, &name(number))?;
            }
        }
        self.published = self.checkpointed;
        Ok(())
    }

    /// Whether any part has left the work folder, in this run or an earlier one.
    pub fn has_published(&self) -> bool {
        !self.folder().pack(0).exists()
    }

    /// The path of the work folder.
    pub fn work_folder(&self) -> PathBuf {
        self.folder().claim.join("")
    }

    /// Removes the work folder, which is of no more use.
    pub fn close(mut self) {
        if let Workspace::Beside(folder) = &mut self.workspace {
            folder.claim.is_kept = false;
        }
    }
}

fn draft_of(taken: &mut Taken) -> &mut Draft {
    match &mut taken.target {
        Some(Target::Pack(draft)) => draft,
        _ => unreachable!("no rows are taken from a finished series"),
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        let _ = lock(&self.journal).wait();
    }
}

impl Deref for Series {
    type Target = RowSink;

    fn deref(&self) -> &RowSink {
        &self.row_sink
    }
}

impl DerefMut for Series {
    fn deref_mut(&mut self) -> &mut RowSink {
        &mut self.row_sink
    }
}
