//! Packs whose rows are laid end to end.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dspack::{ContentId, ErrorKind, OwnedValue, Pack, Result, quote};

use crate::cache::Cache;
use crate::keys::KeyIndex;
use crate::{OpenOptions, mix, refusal};

/// An eighth of a 47-bit address space.
const MOST_MAPPED_BYTES: u64 = 16 << 40;
/// The metadata from which an export restores the columns of a Parquet or Arrow source.
const ARROW_HINTS: [&str; 2] = ["ARROW:schema", "ARROW:dictionaries"];

/// What a set knows of a part without opening it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// Where it is. `None` only for an open pack that has no name.
    pub path: Option<PathBuf>,
    /// Its [`Pack::content_id`].
    pub content_id: ContentId,
    /// Its rows.
    pub rows: usize,
    /// Its [`Pack::file_size`].
    pub file_size: u64,
    /// Its [`Pack::heap_size`].
    pub heap_size: u64,
}

impl Member {
    pub(crate) fn of(pack: &Pack, path: Option<PathBuf>) -> Self {
        let (file_size, heap_size) = (pack.file_size(), pack.heap_size());
        Self { path, content_id: pack.content_id(), rows: pack.len(), file_size, heap_size }
    }

    pub(crate) fn name(&self) -> String {
        self.path.as_ref().map_or("the pack".to_owned(), |path| quote(path.display()))
    }
}

/// Several packs as one dataset. It is `Send` and `Sync`, cheap to clone, and safe after `fork`.
///
/// Parts are opened as they are read. All sets together hold at most an eighth of the process's
/// descriptors, and each maps at most [`OpenOptions::max_open`] parts beside those that are in use.
#[derive(Clone)]
pub struct PackSet {
    parts: Arc<Parts>,
}

struct Parts {
    members: Vec<Member>,
    /// Each part's first row, and then the number of rows.
    starts: Vec<usize>,
    options: OpenOptions,
    open: Open,
    index: KeyIndex,
}

enum Open {
    Given(Pack),
    Lazily(Cache),
}

impl From<Pack> for PackSet {
    fn from(pack: Pack) -> Self {
        let members = vec![Member::of(&pack, pack.path().map(Into::into))];
        let (starts, options) = (vec![0, pack.len()], OpenOptions::default());
        let index = KeyIndex::new(None);
        Self { parts: Arc::new(Parts { members, starts, options, open: Open::Given(pack), index }) }
    }
}

impl PackSet {
    /// Opens a folder's `*.dspack` files, the packs that a glob matches, a set file, or one pack.
    ///
    /// Packs come in the natural order of their names, and the shards and parts of one conversion
    /// in their own. One of those that is missing or repeated is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open(path)
    }

    pub(crate) fn new(
        members: Vec<Member>,
        options: &OpenOptions,
        hashes: Option<Pack>,
    ) -> Result<Self> {
        let mut starts = vec![0usize];
        for member in &members {
            let end = starts[starts.len() - 1].checked_add(member.rows);
            let end = end.filter(|&end| isize::try_from(end).is_ok());
            starts.push(end.ok_or_else(|| refusal("the set has too many rows to number"))?);
        }
        let largest = members.iter().map(|it| it.file_size).max().unwrap_or(0).max(1);
        let fitting = usize::try_from(MOST_MAPPED_BYTES / largest).unwrap_or(usize::MAX);
        let options = OpenOptions { max_open: options.max_open.min(fitting).max(1), ..*options };
        let open = Open::Lazily(Cache::new(members.len(), options.max_open));
        let index = KeyIndex::new(hashes);
        Ok(Self { parts: Arc::new(Parts { members, starts, options, open, index }) })
    }

    pub(crate) fn key_index(&self) -> &KeyIndex {
        &self.parts.index
    }

    /// The rows of all parts.
    pub fn len(&self) -> usize {
        self.parts.starts[self.members().len()]
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The parts, in the order of their rows. There is at least one.
    pub fn members(&self) -> &[Member] {
        &self.parts.members
    }

    /// The pack, if this was made from a single one and not from a list, folder, glob or set file.
    pub fn as_pack(&self) -> Option<&Pack> {
        if let Open::Given(pack) = &self.parts.open { Some(pack) } else { None }
    }

    /// How many parts stay mapped at most.
    #[doc(hidden)]
    pub fn max_open(&self) -> usize {
        self.parts.options.max_open
    }

    /// A hash of the parts' content ids in their order. A set of one part has that part's.
    pub fn content_id(&self) -> ContentId {
        if let [only] = self.members() {
            return only.content_id;
        }
        let bytes: Vec<u8> =
            self.members().iter().flat_map(|it| it.content_id.to_bytes()).collect();
        let id = u128::from(mix::of_bytes(0, &bytes)) << 64 | u128::from(mix::of_bytes(1, &bytes));
        ContentId::from_bytes(id.to_be_bytes())
    }

    /// Opens a part, unless it is open. It fails if another file has taken its place.
    pub fn part(&self, number: usize) -> Result<Pack> {
        let member = self.members().get(number);
        let member = member.ok_or_else(|| out_of_range(number, self.members().len()))?;
        let cache = match &self.parts.open {
            Open::Given(pack) => return Ok(pack.clone()),
            Open::Lazily(cache) => cache,
        };
        cache.get(number, |may_keep_descriptor| {
            let path = member.path.as_deref().unwrap_or(Path::new(""));
            let pack = self.parts.options.pack(path, may_keep_descriptor)?;
            if (pack.content_id(), pack.len()) == (member.content_id, member.rows) {
                return Ok(pack);
            }
            Err(refusal(format!(
                "{} is not the part that the set was made with: its content id is {}, not {}; \
                 put the old file back, or make the set anew",
                member.name(),
                pack.content_id(),
                member.content_id
            )))
        })
    }

    /// Opens each part in turn.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = Result<Pack>> {
        (0..self.members().len()).map(|number| self.part(number))
    }

    /// The parts that have rows, with their numbers. The others have no types to speak of.
    pub(crate) fn filled_parts(&self) -> impl Iterator<Item = Result<(usize, Pack)>> {
        let numbers = (0..self.members().len()).filter(|&it| self.members()[it].rows > 0);
        numbers.map(|number| Ok((number, self.part(number)?)))
    }

    /// The set's rows that lie in a part. It panics if there is no such part.
    pub fn rows_of_part(&self, number: usize) -> Range<usize> {
        self.parts.starts[number]..self.parts.starts[number + 1]
    }

    /// The number of the part that has a row, and its row there. It opens nothing.
    #[inline]
    pub fn locate(&self, row: usize) -> Result<(usize, usize)> {
        if row >= self.len() {
            return Err(out_of_range(row, self.len()));
        }
        let number = self.parts.starts.partition_point(|&start| start <= row) - 1;
        Ok((number, row - self.parts.starts[number]))
    }

    /// The pack that has a row, and its row there.
    pub fn get(&self, row: usize) -> Result<(Pack, usize)> {
        let (number, row) = self.locate(row)?;
        Ok((self.part(number)?, row))
    }

    /// The metadata of all parts, by name. A name with two values is an error, except that what
    /// parts keep of their sources' Arrow schemas is left out if it differs.
    pub fn metadata(&self) -> Result<Vec<(String, OwnedValue)>> {
        let (mut entries, mut known, mut hints_differ) = (Vec::new(), HashMap::new(), false);
        for (number, pack) in self.parts().enumerate() {
            let pack = pack?;
            // A shard's last part has the metadata of all.
            if number + 1 < self.members().len() && pack.part()?.is_some_and(|it| !it.is_last) {
                continue;
            }
            for entry in pack.metadata()? {
                let (name, value) = entry?;
                let (name, value) = (name.as_str().unwrap_or_default(), value.to_owned_value()?);
                let (place, first) =
                    *known.entry(name.to_owned()).or_insert((entries.len(), number));
                match entries.get(place) {
                    None => entries.push((name.to_owned(), value)),
                    Some((_, earlier)) if *earlier == value => {}
                    Some(_) if ARROW_HINTS.contains(&name) => hints_differ = true,
                    Some(_) => {
                        let [one, other] = [first, number].map(|it| self.members()[it].name());
                        return Err(refusal(format!(
                            "{one} and {other} differ in their metadata {}; read it from each part, \
                             and `save` with `drop_metadata`",
                            quote(name)
                        )));
                    }
                }
            }
        }
        entries.retain(|(name, _)| !(hints_differ && ARROW_HINTS.contains(&name.as_str())));
        Ok(entries)
    }
}

#[cold]
pub(crate) fn out_of_range(index: usize, len: usize) -> dspack::Error {
    ErrorKind::OutOfRange { index: index as u64, len: len as u64 }.into()
}

impl fmt::Debug for PackSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, rows) = (self.members().len(), self.len());
        f.debug_struct("PackSet").field("parts", &parts).field("rows", &rows).finish()
    }
}
