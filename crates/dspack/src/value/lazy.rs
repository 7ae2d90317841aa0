//! Payloads that outlive the borrow of their pack, and are still not read.

use std::fmt;
use std::sync::Arc;

use crate::format::Record;
use crate::payload::{Extent, Notes, Origin};
use crate::{Logical, Pack, Payload, Result};

/// A bytes value that keeps its pack open in place of a copy. It suits the recording of a segment,
/// of which little is ever read.
///
/// Two are equal if their bytes, logical types and attributes are. Damaged ones equal nothing else.
#[derive(Clone)]
pub struct LazyPayload {
    content: Content,
    logical: Option<String>,
    attributes: Vec<(String, i64)>,
}

#[derive(Clone)]
enum Content {
    Stored(Pack, Record, Origin),
    InMemory(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

impl LazyPayload {
    /// Keeps a payload of `pack`. One that lies in a column, or in another pack, is copied.
    pub fn new(pack: &Pack, payload: Payload<'_>) -> Result<Self> {
        let content = match payload.extent {
            Extent::Stored { storage, offset, len, crc, column }
                if std::ptr::eq(storage, &*pack.0) =>
            {
                Content::Stored(pack.clone(), Record { offset, len, crc }, column)
            }
            _ => Content::InMemory(Arc::new(payload.to_vec()?)),
        };
        Ok(Self::of(content, payload.logical(), payload.attributes()))
    }

    /// Bytes that are in no pack.
    pub fn in_memory<'n>(
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        logical: Option<Logical<'_>>,
        attributes: impl IntoIterator<Item = (&'n str, i64)>,
    ) -> Self {
        Self::of(Content::InMemory(Arc::new(bytes)), logical, attributes)
    }

    /// The inverse of [`LazyPayload::address`], for a pack of the same content id.
    pub fn at<'n>(
        pack: &Pack,
        address: [u8; 16],
        logical: Option<Logical<'_>>,
        attributes: impl IntoIterator<Item = (&'n str, i64)>,
    ) -> Result<Self> {
        let record = Record::from_bytes(address);
        match Extent::stored(&pack.0, record, Origin::UNKNOWN) {
            Some(_) => Ok(Self::of(
                Content::Stored(pack.clone(), record, Origin::UNKNOWN),
                logical,
                attributes,
            )),
            None => Err(pack.0.damaged("a payload lies outside the file")),
        }
    }

    fn of<'n>(
        content: Content,
        logical: Option<Logical<'_>>,
        attributes: impl IntoIterator<Item = (&'n str, i64)>,
    ) -> Self {
        let own = |(name, value): (&str, i64)| (name.to_owned(), value);
        let mut attributes: Vec<_> = attributes.into_iter().map(own).collect();
        attributes.sort();
        Self { content, logical: logical.map(|logical| logical.to_string()), attributes }
    }

    /// Its pack, and a token for its place there. Rows that share a payload have the same.
    pub fn address(&self) -> Option<(&Pack, [u8; 16])> {
        match &self.content {
            Content::Stored(pack, record, _) => Some((pack, record.to_bytes())),
            Content::InMemory(_) => None,
        }
    }

    /// The bytes alone, to be read.
    pub fn content(&self) -> Payload<'_> {
        let extent = match &self.content {
            &Content::Stored(ref pack, Record { offset, len, crc }, column) => {
                Extent::Stored { storage: &pack.0, offset, len, crc, column }
            }
            Content::InMemory(bytes) => Extent::Checked((**bytes).as_ref()),
        };
        Payload { extent, notes: Notes::None }
    }

    /// As [`Payload::logical`].
    pub fn logical(&self) -> Option<Logical<'_>> {
        self.logical.as_deref().and_then(Logical::parse)
    }

    /// As [`Payload::attributes`].
    pub fn attributes(&self) -> impl Iterator<Item = (&str, i64)> {
        self.attributes.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Whether the bytes are the same. They are read only if their places and checksums do not tell.
    pub fn has_content_of(&self, other: &Self) -> Result<bool> {
        if let (Content::Stored(pack, record, _), Content::Stored(other_pack, other_record, _)) =
            (&self.content, &other.content)
        {
            if record.crc != other_record.crc {
                return Ok(false);
            }
            if record == other_record && pack.content_id() == other_pack.content_id() {
                return Ok(true);
            }
        }
        let (own, other) = (self.content(), other.content());
        Ok(own.len() == other.len() && own.to_vec()? == other.to_vec()?)
    }
}

impl PartialEq for LazyPayload {
    fn eq(&self, other: &Self) -> bool {
        self.logical == other.logical
            && self.attributes == other.attributes
            && self.has_content_of(other).unwrap_or(false)
    }
}

impl fmt::Debug for LazyPayload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.content(), self.attributes)
    }
}
