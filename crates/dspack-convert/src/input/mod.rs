//! A source as the user named it, and the ways to read it.

mod buffer;
mod compression;
mod lines;
mod pipe;
mod text;
mod window;

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use buffer::{Buffer, Chunk, Counted};
pub(crate) use compression::{COMPRESSED_EXTENSIONS, damaged, decompress};
pub(crate) use dspack_common::files::{folder_of, quoted};
pub(crate) use lines::{Line, LineChunk, Lines, not_utf8};
use pipe::Pipe;
use rawzip::{FileReader, RangeReader};
pub(crate) use text::{decode, decode_as};
use window::Window;

use crate::archive::braces;
use crate::context::{Context, lock};
use crate::limits::Limits;
use crate::output::FileId;
use crate::packs::Stamp;
use crate::{Encoding, Error, Options, Result};

pub(crate) type Reader<'a> = Box<dyn Read + Send + 'a>;

/// A whole bzip2 block fits, so that there is always some text to detect a format from.
const PIPE_HEAD_BYTES: u64 = 1 << 20;

pub(crate) struct Input {
    path: PathBuf,
    name: String,
    id: Option<FileId>,
    /// Only a regular file has one.
    stamp: Option<Stamp>,
    is_folder: bool,
    is_pipe: bool,
    encoding: Option<Encoding>,
    limits: Limits,
    body: Mutex<Body>,
    /// The lines that belong to this shard, if not all.
    window: OnceLock<Window>,
}

enum Body {
    /// Opened when needed, since there may be more inputs than descriptors.
    OnDisk {
        size: u64,
    },
    /// `head` has been read from it already.
    Pipe {
        head: Vec<u8>,
        rest: Pipe,
    },
    Spooled {
        file: Arc<FileReader>,
        size: u64,
    },
    Drained,
}

impl Input {
    pub fn open_all(paths: &[impl AsRef<Path>], options: &Options) -> Result<Vec<Self>> {
        if paths.is_empty() {
            return Err(Error::usage("there is no source to read"));
        }
        if paths.iter().filter(|path| is_stdin(path.as_ref())).count() > 1 {
            return Err(Error::usage("standard input can be read only once"));
        }
        let mut inputs = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let is_missing = fs::symlink_metadata(path).is_err();
            let expanded = if is_missing { braces::expand(path)? } else { None };
            for path in expanded.unwrap_or_else(|| vec![path.into()]) {
                inputs.push(Self::open(&path, options)?);
            }
        }
        Ok(inputs)
    }

    /// A file that is read along with the sources, and so must not be the output either.
    pub fn beside(context: &Context, path: &Path) -> Result<Self> {
        let input = Self::open(path, &context.options)?;
        if let (Some(output), Some(id)) = (&context.output, input.id()) {
            output.refuse_as_input(id, || input.label())?;
        }
        context.watch(&input);
        Ok(input)
    }

    fn open(path: &Path, options: &Options) -> Result<Self> {
        let (name, metadata) = if is_stdin(path) {
            ("<stdin>".into(), None)
        } else {
            let metadata = fs::metadata(path).map_err(|error| cannot_open(error, path))?;
            (path.display().to_string(), Some(metadata))
        };
        let id = match &metadata {
            Some(metadata) => Some(FileId::new(path, metadata)),
            None => FileId::of(Path::new("/dev/stdin")).ok(),
        };
        let on_disk = metadata.filter(|metadata| metadata.is_file() || metadata.is_dir());
        let body = match &on_disk {
            Some(metadata) => Body::OnDisk { size: metadata.len() },
            None => Body::Pipe { head: Vec::new(), rest: Pipe::new(path, &options.progress) },
        };
        Ok(Self {
            path: path.into(),
            name,
            id,
            stamp: on_disk.as_ref().filter(|metadata| metadata.is_file()).map(Stamp::of),
            is_pipe: on_disk.is_none(),
            is_folder: on_disk.is_some_and(|metadata| metadata.is_dir()),
            encoding: options.encoding,
            limits: Limits::of(options),
            body: Mutex::new(body),
            window: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path as text.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path as it appears in messages.
    pub fn label(&self) -> String {
        format!("`{}`", self.name)
    }

    pub fn id(&self) -> Option<&FileId> {
        self.id.as_ref()
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    pub fn is_folder(&self) -> bool {
        self.is_folder
    }

    pub fn is_pipe(&self) -> bool {
        self.is_pipe
    }

    /// Where the relative names in it start from.
    pub fn folder(&self) -> &Path {
        let is_descriptor =
            self.path.starts_with("/dev/fd") || self.path == Path::new("/dev/stdin");
        if self.is_pipe || is_descriptor { Path::new(".") } else { folder_of(&self.path) }
    }

    /// `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        match *lock(&self.body) {
            Body::OnDisk { size } | Body::Spooled { size, .. } => Some(size),
            Body::Pipe { .. } | Body::Drained => None,
        }
    }

    /// Its bytes as they are. A pipe gives them once, unless it was spooled.
    pub fn bytes(&self) -> Result<Reader<'static>> {
        let mut body = lock(&self.body);
        match &*body {
            Body::OnDisk { .. } => Ok(Box::new(self.open_file()?)),
            Body::Spooled { file, size } => Ok(Box::new(RangeReader::new(file.clone(), 0..*size))),
            _ => match std::mem::replace(&mut *body, Body::Drained) {
                Body::Pipe { head, rest } => Ok(Box::new(Cursor::new(head).chain(rest))),
                _ => Err(Error::usage(format!("{} can be read only once", self.label()))),
            },
        }
    }

    /// Its first bytes, or all of them, without using up a pipe.
    pub fn peek(&self) -> Result<Reader<'static>> {
        if let Body::Pipe { head, rest } = &mut *lock(&self.body) {
            let missing = PIPE_HEAD_BYTES - head.len() as u64;
            rest.take(missing).read_to_end(head).map_err(|error| self.blame(error))?;
            return Ok(Box::new(Cursor::new(head.clone())));
        }
        self.bytes()
    }

    /// Its bytes after decompression.
    pub fn decompressed(&self) -> Result<Reader<'static>> {
        Ok(decompress(self.bytes()?, self.limits)?)
    }

    /// Its text, decompressed and in UTF-8.
    pub fn text(&self) -> Result<Buffer<'static>> {
        Buffer::decoding_as(self.bytes()?, self.encoding, self.limits)
            .map_err(|error| self.blame(error))
    }

    pub fn lines(&self) -> Result<Lines<'static>> {
        let lines = match self.window.get() {
            Some(window) => window.lines(self.limits),
            None => Lines::new(self.text()?),
        };
        lines.map_err(|error| self.blame(error))
    }

    /// The file and its size. A pipe is first copied into a file without a name, which cannot be
    /// left behind.
    pub fn seekable(&self, context: &Context) -> Result<(Arc<FileReader>, u64)> {
        match &*lock(&self.body) {
            Body::OnDisk { size } => return Ok((Arc::new(self.open_file()?.into()), *size)),
            Body::Spooled { file, size } => return Ok((file.clone(), *size)),
            Body::Pipe { .. } | Body::Drained => {}
        }
        let (mut pipe, folder) = (self.bytes()?, context.spool_folder());
        let spooled = tempfile::tempfile_in(&folder).and_then(|mut file| {
            let size = io::copy(&mut io::BufReader::with_capacity(1 << 18, &mut pipe), &mut file)?;
            Ok((Arc::new(file.into()), size))
        });
        let (file, size) = spooled.map_err(|error| {
            Error::from(error).during(format!(
                "cannot copy {} into {}",
                self.label(),
                quoted(&folder)
            ))
        })?;
        *lock(&self.body) = Body::Spooled { file: Arc::clone(&file), size };
        Ok((file, size))
    }

    /// Names this input in an error.
    pub fn blame(&self, error: impl Into<Error>) -> Error {
        error.into().at(self.label())
    }

    fn open_file(&self) -> Result<File> {
        if self.is_folder {
            return Err(Error::usage(format!("{} is a folder, not a file", self.label()))
                .with_hint("name the files in it, or pack them as they are with `--from dir`"));
        }
        File::open(&self.path).map_err(|error| cannot_open(error, &self.path))
    }
}

fn cannot_open(error: io::Error, path: &Path) -> Error {
    let hint = match error.kind() {
        io::ErrorKind::PermissionDenied => "check who may read it, and the folders above it",
        _ => "check the path, which starts from the current folder",
    };
    Error::from(error).during(format!("cannot open {}", quoted(path))).with_hint(hint)
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Reads the first `len` bytes, or all if there are fewer, and gives a reader that has the rest.
fn split_head<'a>(mut reader: Reader<'a>, len: u64) -> io::Result<(Vec<u8>, Reader<'a>)> {
    let mut head = Vec::new();
    reader.by_ref().take(len).read_to_end(&mut head)?;
    Ok((head, reader))
}
