//! Why a file did not decode.

use std::{fmt, io};

/// Why a file did not decode. The message does not name the file: the caller knows it.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<&'static str>,
    io: Option<io::Error>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options or the arguments make no sense, whatever the file.
    Options,
    /// The file is of a format, or uses a part of one, that is not decoded.
    Unsupported,
    /// The file is cut short or malformed.
    Damaged,
    /// The result would pass a limit of the options, or not fit in memory.
    TooLarge,
    /// The file has no such segment or channel.
    OutOfRange,
    /// The [`Source`](super::Source) failed.
    Read,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The next step, where there is one.
    pub fn hint(&self) -> Option<&'static str> {
        self.0.hint
    }

    /// The error of the [`Source`](super::Source), if that is what failed.
    pub fn into_io(mut self) -> Result<io::Error, Self> {
        self.0.io.take().ok_or(self)
    }

    #[cold]
    pub(super) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), hint: None, io: None }))
    }

    pub(super) fn with_hint(mut self, hint: &'static str) -> Self {
        self.0.hint = Some(hint);
        self
    }

    pub(super) fn damaged(format: &str, why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format_args!("the {format} is damaged: {why}"))
    }

    pub(super) fn cut_short(format: &str) -> Self {
        Self::damaged(format, "it is cut short")
    }

    pub(super) fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(super) fn options(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Options, message)
    }

    /// `wanted` lists the formats that would have done.
    pub(super) fn other_format(head: &[u8], wanted: &str) -> Self {
        if head.is_empty() {
            return Self::unsupported(format_args!("the data is empty, not {wanted}"));
        }
        let head = head[..head.len().min(12)].escape_ascii();
        Self::unsupported(format_args!("the data is not {wanted}: it starts with `{head}`"))
    }

    pub(super) fn read(error: io::Error) -> Self {
        let mut this = Self::new(ErrorKind::Read, &error);
        this.0.io = Some(error);
        this
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}
