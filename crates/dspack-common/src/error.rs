//! What went wrong, where, and what to do about it.

use std::fmt::{self, Display};
use std::io;

use dspack::ErrorKind as ReadError;
use dspack_write::{ErrorKind as WriteError, Origin};

/// The result of a conversion or an export, or of a part of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a conversion or an export failed. `Display` gives the place and the cause; [`hint`](Self::hint) gives
/// the next step. Both may quote the input, control characters included.
#[derive(Debug)]
pub struct Error(Box<Details>);

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options are wrong, or do not go with these sources or this output.
    Usage,
    /// A source is malformed, or differs from the pack that it is compared with.
    Data,
    /// A file could not be read or written.
    Io(io::ErrorKind),
    /// [`Progress::cancel`](crate::Progress::cancel) was called.
    Cancelled,
}

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    place: Option<String>,
    cause: String,
    hint: Option<String>,
    /// Only one row is affected, so `--on-error skip` can go on.
    skippable: bool,
    /// For a syntax error, the byte of the parsed text at which it lies.
    offset: Option<usize>,
    /// Rows that the writer blames, which only their source can put into words.
    origins: Vec<Origin>,
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What to try next.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    #[cold]
    fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            place: None,
            cause: cause.to_string(),
            hint: None,
            skippable: false,
            offset: None,
            origins: Vec::new(),
        }))
    }

    /// Of the kind [`ErrorKind::Usage`].
    pub fn usage(cause: impl Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    /// Of the kind [`ErrorKind::Data`].
    pub fn data(cause: impl Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    /// For a format that was left out of this build.
    pub fn without_feature(format: &str, feature: &str) -> Self {
        Self::usage(format!("this build of dspack does not support {format}")).with_hint(format!(
            "build it with the Cargo feature `{feature}`, which is on by default"
        ))
    }

    /// Of the kind [`ErrorKind::Cancelled`].
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "interrupted")
    }

    /// A fault of one row.
    pub fn row(cause: impl Display) -> Self {
        Self::data(cause).skippable(true)
    }

    /// A fault of one row, `offset` bytes into its text.
    pub fn syntax(offset: usize, cause: impl Display) -> Self {
        let mut error = Self::row(cause);
        error.0.offset = Some(offset);
        error
    }

    /// For a syntax error in a part that starts `start` bytes into the row's text.
    pub fn shifted(mut self, start: usize) -> Self {
        self.0.offset = self.0.offset.map(|offset| start + offset);
        self
    }

    /// Says whether `--on-error skip` may go on after it.
    pub fn skippable(mut self, skippable: bool) -> Self {
        self.0.skippable = skippable && self.0.kind != ErrorKind::Cancelled;
        self
    }

    /// For a fault after which the next row cannot be found.
    pub fn ending_the_input(mut self) -> Self {
        self.0.hint.get_or_insert_with(|| "correct the source, or copy it again".into());
        self.skippable(false)
    }

    /// Sets what to try next.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Says where it happened, in front of what is known already: `line 3`, then the file.
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.place = Some(match self.0.place.take() {
            Some(inner) => format!("{place}, {inner}"),
            None => place.to_string(),
        });
        self
    }

    /// Says what was being attempted, in front of the cause.
    pub fn during(mut self, attempt: impl Display) -> Self {
        self.0.cause = format!("{attempt}: {}", self.0.cause);
        self
    }

    /// Puts the rows that the writer blames into words.
    pub fn name_origins(mut self, name: impl Fn(Origin) -> String) -> Self {
        let places: Vec<_> = self.0.origins.drain(..).map(name).collect();
        if places.is_empty() { self } else { self.at(places.join(" and ")) }
    }

    /// Whether `--on-error skip` may go on after it.
    pub fn is_skippable(&self) -> bool {
        self.0.skippable
    }

    /// False where naming the row at hand would mislead, as when the disk is full.
    pub fn is_about_input(&self) -> bool {
        self.0.skippable
            || (matches!(self.0.kind, ErrorKind::Data | ErrorKind::Usage)
                && self.0.origins.is_empty())
    }

    /// For a syntax error, its byte in the parsed text.
    pub fn offset(&self) -> Option<usize> {
        self.0.offset
    }

    /// Where it happened, or nothing.
    pub fn place(&self) -> &str {
        self.0.place.as_deref().unwrap_or_default()
    }

    /// The message without the place.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    fn blaming(mut self, origins: impl IntoIterator<Item = Origin>) -> Self {
        self.0.origins.extend(origins);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.place {
            Some(place) => write!(f, "{place}: {}", self.0.cause),
            None => f.write_str(&self.0.cause),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => ours,
            Err(error) => Self::new(ErrorKind::Io(error.kind()), error),
        }
    }
}

/// Lets a `Read` implementation fail with a kind and a hint, which come out intact.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// What a user can do about an error of the reader.
pub fn hint(error: &dspack::Error) -> Option<&'static str> {
    match error.kind() {
        ReadError::NotAPack => Some("make a pack of it with `dspack convert`"),
        ReadError::WrongLength { .. } | ReadError::Damaged(_) => {
            Some("copy the file again, or rerun `dspack convert`")
        }
        ReadError::Unsupported(_) => Some("upgrade dspack"),
        ReadError::NoSuchTable { name: None, .. } => Some("convert with `--key FIELD`"),
        ReadError::NoSuchTable { .. } => Some("convert with `--index FIELD`"),
        ReadError::Other { hint, .. } => *hint,
        _ => None,
    }
}

impl From<dspack::Error> for Error {
    fn from(error: dspack::Error) -> Self {
        let mut ours = Self::data(&error);
        ours.0.hint = hint(&error).map(Into::into);
        ours
    }
}

impl From<dspack_write::Error> for Error {
    #[cold]
    fn from(error: dspack_write::Error) -> Self {
        let (cause, skippable) = (error.to_string(), error.is_row_error());
        let error = match error.into_kind() {
            WriteError::Io { source, .. } => Self::new(ErrorKind::Io(source.kind()), cause),
            WriteError::Source(source) => source.into(),
            WriteError::Cancelled => Self::cancelled(),
            WriteError::OutputExists(path) => crate::files::exists(&path),
            WriteError::Usage(_) => Self::usage(cause),
            WriteError::DoesNotFit { .. } => {
                Self::data(cause).with_hint("give `--type` a type that holds it")
            }
            WriteError::BadKey { .. } => {
                Self::data(cause).with_hint("choose another field for `--key` or `--index`")
            }
            WriteError::DuplicateKey { key, first, second } => {
                Self::data(format!("both have the key {key}"))
                    .blaming([first.origin, second.origin])
                    .with_hint(
                        "`--on-duplicate first` or `last` keeps every row and picks the one that \
                         lookup finds; `--index` is for a field whose values repeat",
                    )
            }
            WriteError::NoSuchField { .. } => Self::data(cause).with_hint(
                "check `--key`, `--index` and `--type`; a nested field is written `/outer/inner`",
            ),
            WriteError::RepeatedMetadata(_) => {
                Self::usage(cause).with_hint("give `--meta` another name")
            }
            WriteError::Differs { place, .. } => Self::data(cause)
                .blaming(place.map(|place| place.origin))
                .with_hint("give the sources that the pack was made from, in the same order"),
            WriteError::Read(error) => error.into(),
            _ => Self::data(cause),
        };
        error.skippable(skippable)
    }
}
