//! The files of a table: the sources themselves, or those in a folder, as Spark and Hugging Face
//! write them.

use std::io::Read;

use dspack_common::{Error, Result};

use crate::archive::walk::{Order, Step, Walk};
use crate::format::{Fit, Sample};
use crate::io::{Context, Extent, Filter, Input, quoted};

/// What Git checks out in place of a large file, unless it has the extension for them.
const LFS_POINTER: &[u8] = b"version https://git-lfs";
/// The name of the folder for the rows whose partition value is null.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// How many of a folder's first files detection looks at.
const FILES_SAMPLED: usize = 16;

/// How the files of a format are recognised.
pub(crate) struct FileKind {
    pub extensions: &'static [&'static str],
    /// Whether these are the first bytes of one.
    pub has_magic: fn(&[u8]) -> bool,
}

pub(crate) static PARQUET: FileKind = FileKind {
    extensions: &[".parquet", ".parq", ".pq"],
    // Text may start with the letters too, but goes on with neither a page nor a footer.
    has_magic: |head| {
        matches!(
            head,
            [b'P', b'A', b'R', b'1', 0x15, ..] | [b'P', b'A', b'R', b'E', _, _, _, 0, ..]
        )
    },
};

pub(crate) struct TableFile {
    pub source: usize,
    /// For a file in a folder, with its path from there.
    member: Option<(String, Input)>,
    /// From the `NAME=VALUE` folders on that path.
    pub partitions: Vec<(String, Option<String>)>,
    kind: &'static FileKind,
}

impl FileKind {
    /// A name is enough unless the file is text, so that a damaged one gets its format's error.
    pub fn fit(&self, sample: &Sample) -> Result<Fit> {
        if sample.input.is_folder() {
            let filter = Filter::new(&sample.context.options)?;
            let mut first = Walk::new(sample.context, sample.input, &filter, Order::ByPath)?
                .take(FILES_SAMPLED);
            let fits = first.any(|step| matches!(step, Step::File(it) if self.is_part(&it.name)));
            return Ok(if fits { Fit::Richer } else { Fit::No });
        }
        let is_text =
            sample.text().is_some_and(|it| !it.is_empty() && !it.starts_with(LFS_POINTER));
        Ok(match (self.has_magic)(sample.decoded()) {
            true => Fit::Unmistakable,
            false if self.has_extension(sample.name()) && !is_text => Fit::Plain,
            false => Fit::No,
        })
    }

    fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| name.ends_with(extension))
    }

    /// Names that start with `.` or `_` are checksums, markers and unfinished work.
    fn is_part(&self, path: &[u8]) -> bool {
        let path = String::from_utf8_lossy(path).to_lowercase();
        let is_hidden = |name: &str| name.starts_with(['.', '_']) && !name.contains('=');
        self.has_extension(&path) && !path.split('/').any(is_hidden)
    }

    pub(super) fn parts(&'static self, context: &Context) -> Result<Vec<TableFile>> {
        let (filter, mut parts) = (Filter::new(&context.options)?, Vec::new());
        for (source, input) in context.inputs.iter().enumerate() {
            if !input.is_folder() {
                if !(context.options.include.is_empty() && context.options.exclude.is_empty()) {
                    let cause = "`--include` and `--exclude` choose among a folder's files";
                    let error = Error::usage(cause).with_hint("name the folder, or leave them out");
                    return Err(input.blame(error));
                }
                parts.push(TableFile { source, member: None, partitions: Vec::new(), kind: self });
                continue;
            }
            let before = parts.len();
            for step in Walk::new(context, input, &filter, Order::ByPath)? {
                context.options.progress.check()?;
                match step {
                    Step::Folder(_) => {}
                    Step::LeftOut(what) => context.leave_out(what, 1),
                    Step::File(file) => {
                        let (path, name) = (file.path?, String::from_utf8_lossy(&file.name));
                        if let Some(table_format) = table_format(&name) {
                            let cause = format!("{} is {table_format}", quoted(input.path()));
                            let hint = "its files may hold deleted rows; export it as plain files";
                            return Err(Error::data(cause).with_hint(hint));
                        }
                        if !self.is_part(&file.name) {
                            context.leave_out("files that are no part of the table", 1);
                            continue;
                        }
                        let partitions = partitions(&name);
                        let member = Some((name.into(), context.open_beside(&path)?));
                        parts.push(TableFile { source, member, partitions, kind: self });
                    }
                }
            }
            if parts.len() == before {
                let cause = format!("no file in it ends in {}", self.extensions.join(" or "));
                return Err(input.blame(Error::data(cause).with_hint("name the files themselves")));
            }
        }
        Ok(parts)
    }
}

/// A kind of folder in which a log, not the listing, says which rows there are.
fn table_format(path: &str) -> Option<&'static str> {
    match path.split_once('/')? {
        ("_delta_log", _) => Some("a Delta Lake table"),
        (".hoodie", _) => Some("a Hudi table"),
        ("metadata", name) if name.ends_with(".metadata.json") => Some("an Iceberg table"),
        _ => None,
    }
}

fn partitions(path: &str) -> Vec<(String, Option<String>)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let pairs = folders.filter_map(|folder| folder.split_once('='));
    let value = |value: &str| (value != NULL_PARTITION).then(|| unescaped(value));
    pairs.map(|(name, text)| (unescaped(name), value(text))).collect()
}

/// Undoes `%2F`. Text that would not be UTF-8 then stays as it is.
fn unescaped(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.get(..2).filter(|it| it.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend([b'%'].into_iter().chain(piece.bytes())),
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.into())
}

impl TableFile {
    fn input<'a>(&'a self, context: &'a Context) -> &'a Input {
        self.member.as_ref().map_or(&context.inputs[self.source], |(_, input)| input)
    }

    pub fn label(&self, context: &Context) -> String {
        self.input(context).label()
    }

    pub fn blame(&self, context: &Context, error: Error) -> Error {
        self.input(context).blame(error)
    }

    /// Names a place in this part, within its source.
    pub(super) fn locate(&self, place: String) -> String {
        match &self.member {
            Some((name, _)) => format!("file `{name}`, {place}"),
            None => place,
        }
    }

    pub(super) fn size(&self, context: &Context) -> Result<u64> {
        let input = self.input(context);
        input.size().map_or_else(|| Ok(input.extent()?.len()), Ok)
    }

    /// A file that is compressed as a whole is first copied, since its index lies at its end.
    pub fn open(&self, context: &Context) -> Result<Extent> {
        let input = self.input(context);
        let file = input.extent()?;
        let head = file.up_to(0, 64)?;
        if head.starts_with(LFS_POINTER) {
            return Err(Error::data("this is a Git LFS pointer, not the data")
                .with_hint("fetch the data with `git lfs pull`"));
        }
        let mut decoded = Vec::new();
        if !(self.kind.has_magic)(&head) {
            input.decompressed()?.take(64).read_to_end(&mut decoded)?;
        }
        match (self.kind.has_magic)(&decoded) {
            true => context.scratch().keep(input.decompressed()?),
            false => Ok(file),
        }
    }
}
