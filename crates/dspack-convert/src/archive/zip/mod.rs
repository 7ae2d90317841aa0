//! Reading ZIP archives: rawzip finds the members, and this module names, decodes and checks them.

mod index;
mod member;
mod name;
mod survey;

use std::borrow::Cow;
use std::path::Path;

use dspack_common::{Error, ErrorKind, Progress, Result};
pub(crate) use index::Index;
pub(crate) use member::{Decoders, Member};
use rawzip::{ZipArchive, ZipEntries, ZipFileHeaderRecord, ZipLocator};

use crate::io::{COPY_AGAIN, Context, Extent, Input};
use crate::options::Options;

pub(crate) struct Archive {
    zip: ZipArchive<Extent>,
    label: String,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
}

/// One record of the central directory.
pub(crate) struct Entry<'a> {
    /// Counts from 1.
    pub number: u64,
    pub name: Cow<'a, str>,
    pub kind: Kind,
    pub member: Member,
}

/// Calls `visit` with each member's name and unpacked size, and gives the directory's offset.
pub fn list_zip(path: &Path, mut visit: impl FnMut(&str, u64)) -> Result<u64> {
    let context = Context::new(Options::default(), Vec::new(), None);
    let archive = Archive::open(&context, &context.open_beside(path)?)?;
    match archive.for_each(|entry| visit(&entry.name, entry.member.size())) {
        Err(error) if matches!(error.kind(), ErrorKind::Data) => {
            let cause = format!("the directory of the ZIP {} is damaged", archive.label);
            Err(Error::data(cause).with_hint(COPY_AGAIN))
        }
        listed => listed.map(|()| archive.zip.directory_offset()),
    }
}

impl Archive {
    pub fn open(context: &Context, input: &Input) -> Result<Self> {
        let file = input.extent()?;
        let size = file.len();
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let zip = ZipLocator::new()
            .locate_in_reader(file, &mut buffer, size)
            .map_err(|(_, error)| input.blame(explain(error)))?;
        survey::check(context, input, &zip, size).map_err(|error| input.blame(error))?;
        Ok(Self { zip, label: input.label(), progress: context.options.progress.clone() })
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// The entries in the order of the central directory, which is read piece by piece into
    /// `buffer`.
    pub fn entries<'a>(&'a self, buffer: &'a mut Vec<u8>) -> Entries<'a> {
        buffer.resize(rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE, 0);
        Entries { archive: self, records: self.zip.entries(buffer), count: 0 }
    }

    pub fn for_each(&self, mut visit: impl FnMut(Entry)) -> Result<()> {
        let mut buffer = Vec::new();
        let mut entries = self.entries(&mut buffer);
        while let Some(entry) = entries.next()? {
            visit(entry);
        }
        Ok(())
    }
}

pub(crate) struct Entries<'a> {
    archive: &'a Archive,
    records: ZipEntries<'a, 'a, Extent>,
    count: u64,
}

impl Entries<'_> {
    pub fn next(&mut self) -> Result<Option<Entry<'_>>> {
        let Archive { zip, label, progress } = self.archive;
        progress.check()?;
        let Some(record) = self.records.next_entry().map_err(|error| explain(error).at(label))?
        else {
            // Some writers let a 16-bit count wrap around or stick, so more than it says is fine.
            let (found, promised) = (self.count, zip.entries_hint());
            if found < promised {
                let cause = format!("the ZIP's directory lists {found} of its {promised} members");
                return Err(Error::data(cause).with_hint(COPY_AGAIN).at(label));
            }
            return Ok(None);
        };
        self.count += 1;
        let (name, member) = (name::decode(&record), Member::new(&record));
        Ok(Some(Entry { number: self.count, kind: kind(&record, &name), name, member }))
    }
}

/// A mode or a final slash marks a folder only if the entry is empty: no data is passed over.
fn kind(record: &ZipFileHeaderRecord, name: &str) -> Kind {
    const TYPE_BITS: u32 = 0o170_000;
    const FOLDER: u32 = 0o040_000;
    let looks_like_folder =
        record.mode().value() & TYPE_BITS == FOLDER || name.ends_with(['/', '\\']);
    if looks_like_folder && record.uncompressed_size_hint() == 0 {
        Kind::Folder
    } else if record.mode().is_symlink() {
        Kind::Link
    } else {
        Kind::File
    }
}

fn explain(error: rawzip::Error) -> Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) if error.raw_os_error().is_some() => error.into(),
        rawzip::ErrorKind::Eof => Error::data("the ZIP is cut short").with_hint(COPY_AGAIN),
        rawzip::ErrorKind::MissingEndOfCentralDirectory => {
            Error::data("there is no ZIP directory at its end: it is cut short, or is not a ZIP")
                .with_hint(COPY_AGAIN)
        }
        kind => Error::data(format!("the ZIP is damaged ({kind})")).with_hint(format!(
            "{COPY_AGAIN}; join the parts of a split archive with `zip -s 0 PARTS.zip --out WHOLE.zip`"
        )),
    }
}
