//! Opens a set from paths, a folder, a glob or a set file.

use std::path::{self, Path, PathBuf};

use dspack::{ErrorKind, Io, Pack, Result, quote};

use crate::shard_order::order_parts;
use crate::{Classes, Member, PackSet, catalog, listing, refusal};

/// How to open a [`PackSet`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenOptions {
    /// How payloads are copied.
    pub io: Io,
    /// Reads the shards and parts that are there, though others of their conversion are not.
    pub allow_missing: bool,
    /// How many parts stay mapped: by default 4,096, and fewer if they would pass 16 TiB.
    pub max_open: usize,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self { io: Io::default(), allow_missing: false, max_open: 4096 }
    }
}

impl OpenOptions {
    /// As [`PackSet::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<PackSet> {
        let path = path.as_ref();
        if path.is_dir() {
            return self.survey(listing::of_folder(path)?, false);
        } else if listing::is_glob(path) {
            return self.survey(listing::of_glob(path)?, false);
        }
        let pack = self.pack(path, true)?;
        match PackSet::is_set_file(&pack)? {
            true => catalog::open(pack, path, self),
            false => Ok(pack.into()),
        }
    }

    /// Opens these packs, in this order. The shards and parts of one conversion may come in any.
    pub fn open_all(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<PackSet> {
        self.survey(paths.into_iter().map(|path| path.as_ref().into()).collect(), true)
    }

    pub(crate) fn pack(&self, path: &Path, keeps_descriptor: bool) -> Result<Pack> {
        let options = dspack::OpenOptions::new().io(self.io).close_unused_file(true);
        options.close_file(!keeps_descriptor).open(path)
    }

    /// Reads each pack's directory, and closes it again.
    fn survey(&self, paths: Vec<PathBuf>, were_named: bool) -> Result<PackSet> {
        let (mut members, mut places) = (Vec::new(), Vec::new());
        let mut classes = Classes::default();
        let mut kept = Vec::new();
        for path in &paths {
            let pack = self.pack(path, false)?;
            if !PackSet::is_set_file(&pack)? {
                classes.add(&pack)?;
                members.push(Member::of(&pack, Some(absolute(path)?)));
                kept.push(path);
                places.push((path.display(), pack.part()?));
            } else if were_named {
                let name = quote(path.display());
                return Err(refusal(format!("{name} is a set file, and no part; open it alone")));
            }
        }
        if members.is_empty() {
            return Err(refusal("a set needs at least one pack"));
        }
        let order = order_parts(&places, self.allow_missing)?;
        if !were_named {
            let listed = order.iter().map(|&it| (&**kept[it], members[it].rows, places[it].1));
            listing::refuse_merge_beside_its_parts(&listed.collect::<Vec<_>>())?;
        }
        PackSet::new(order.into_iter().map(|it| members[it].clone()).collect(), self, None)
    }
}

/// Parts are opened later, when the working folder may be another.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).map_err(|error| ErrorKind::Io(error).into())
}
