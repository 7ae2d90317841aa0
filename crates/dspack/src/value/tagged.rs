//! Reads the tagged values of `any` columns and of metadata.

use super::{List, Object, Value};
use crate::format::{Annotation, Cursor, Sequence, Token};
use crate::payload::{Extent, Notes, Origin};
use crate::storage::Storage;
use crate::{Error, ErrorKind, Field, Logical, MAX_DEPTH, Payload, Result, Scalar, Shape, Tensor};

/// Turns tokens into values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tagged<'a> {
    storage: &'a Storage,
    /// The containers around the values, counted so that no file can overflow a caller's stack.
    depth: u32,
    may_use_heap: bool,
    column: Origin,
}

/// The values that are left in a container.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run<'a> {
    tagged: Tagged<'a>,
    cursor: Cursor<'a>,
    pub(super) left: usize,
}

impl<'a> Tagged<'a> {
    /// For the metadata and the recipe.
    pub(crate) fn new(storage: &'a Storage) -> Self {
        Self { storage, depth: 0, may_use_heap: false, column: Origin::UNKNOWN }
    }

    #[inline]
    pub(super) fn of_column(field: Field<'a>) -> Self {
        let Field { storage, node } = field;
        Self {
            storage,
            depth: node.depth as u32,
            may_use_heap: node.uses_heap,
            column: Origin::of(field),
        }
    }

    /// The one value that fills `bytes`.
    pub(crate) fn whole(self, bytes: &'a [u8]) -> Result<Value<'a>> {
        let mut run = Run { tagged: self, cursor: Cursor(bytes), left: 1 };
        self.value(run.token()?)
    }

    fn value(self, token: Token<'a>) -> Result<Value<'a>> {
        let text = |bytes| crate::sys::utf8(bytes).ok_or_else(|| self.malformed());
        Ok(match token {
            Token::Null => Value::Null,
            Token::Bool(value) => Value::Bool(value),
            Token::Int(_) | Token::Float(_) | Token::Typed(..) => self.number(token)?,
            Token::BigInt(digits) => match digits.strip_prefix(b"-").unwrap_or(digits) {
                [] | [b'0', _, ..] => return Err(self.malformed()),
                other if !other.iter().all(u8::is_ascii_digit) => return Err(self.malformed()),
                _ if token.scalar().is_some() => self.number(token)?,
                _ => Value::BigInt(text(digits)?),
            },
            Token::Str(bytes) => Value::Str(text(bytes)?),
            Token::RawText(bytes) => Value::RawText(bytes),
            Token::Bytes(_) | Token::Heap(_) => {
                Value::Bytes(Payload { extent: self.extent(Some(token))?, notes: Notes::None })
            }
            Token::List(items) => Value::List(List::of_run(self.enter(items, 1)?)),
            Token::Tuple(items) => Value::Tuple(List::of_run(self.enter(items, 1)?)),
            Token::Object(entries) => Value::Object(Object::of_run(self.enter(entries, 2)?)),
            Token::Tensor { dtype, dims, data } => {
                let tensor = Tensor::new(dtype, Shape::new(dims), self.extent(Token::first(data))?);
                Value::Tensor(tensor.ok_or_else(|| self.malformed())?)
            }
            Token::Annotated(annotation, inner) => self.annotated(annotation, inner)?,
        })
    }

    fn number(self, token: Token<'a>) -> Result<Value<'a>> {
        match token.scalar() {
            Some(Scalar::Int(value)) => Ok(Value::Int(value)),
            Some(Scalar::Float(value)) => Ok(Value::Float(value)),
            _ => Err(self.malformed()),
        }
    }

    fn extent(self, token: Option<Token<'a>>) -> Result<Extent<'a>> {
        let extent = match token {
            Some(Token::Bytes(bytes)) => Some(Extent::Checked(bytes)),
            Some(Token::Heap(record)) if self.may_use_heap => {
                Extent::stored(self.storage, record, self.column)
            }
            _ => None,
        };
        extent.ok_or_else(|| self.malformed())
    }

    fn annotated(self, annotation: Annotation<'a>, inner: &'a [u8]) -> Result<Value<'a>> {
        let text = str::from_utf8(annotation.logical()).map_err(|_| self.malformed())?;
        let mut attributes = annotation.attributes();
        let attribute_count = attributes.by_ref().count();
        if !attributes.0.0.is_empty() {
            return Err(self.malformed());
        }
        match (self.whole(inner)?, Logical::parse(text)) {
            (Value::Bytes(payload), logical)
                if text.is_empty() || logical.is_some_and(Logical::is_for_bytes) =>
            {
                Ok(Value::Bytes(Payload { notes: Notes::Tagged(annotation), ..payload }))
            }
            (Value::Int(_), _) if attribute_count > 0 => Err(self.malformed()),
            (Value::Int(value), None) if text.is_empty() => Ok(Value::Int(value)),
            (Value::Int(value), Some(logical)) if !logical.is_for_bytes() => {
                Ok(Value::Logical(logical, value))
            }
            _ => {
                let what = format!("logical type {}", crate::error::quote(text));
                Err(self.storage.error(ErrorKind::Unsupported(what)))
            }
        }
    }

    fn enter(self, sequence: Sequence<'a>, values_per_item: usize) -> Result<Run<'a>> {
        if self.depth as usize >= MAX_DEPTH {
            return Err(self.storage.damaged("a tagged value is nested too deeply"));
        }
        if sequence.count == 0 && !sequence.body.is_empty() {
            return Err(self.malformed());
        }
        let tagged = Self { depth: self.depth + 1, ..self };
        let left = (sequence.count as usize).saturating_mul(values_per_item);
        Ok(Run { tagged, cursor: Cursor(sequence.body), left })
    }

    #[cold]
    fn malformed(self) -> Error {
        self.storage.damaged("a tagged value is malformed, or of an unknown kind")
    }
}

impl<'a> Run<'a> {
    /// Takes the next value without reading into it. After an error none are left.
    pub(super) fn token(&mut self) -> Result<Token<'a>> {
        let token = Token::take(&mut self.cursor).filter(|_| self.left > 0);
        self.left = self.left.saturating_sub(1);
        token.filter(|_| self.left > 0 || self.cursor.0.is_empty()).ok_or_else(|| {
            self.left = 0;
            self.tagged.malformed()
        })
    }

    pub(super) fn value(&mut self) -> Result<Value<'a>> {
        self.token().and_then(|token| self.tagged.value(token))
    }
}
