//! The seam for a field's decoder, and the decoders for audio and images.

mod audio;
mod image;

use std::{fmt, io};

use dspack::{DType, Field, Pack, Payload, Value};
use dspack_media::decode;

use crate::Array;
use crate::error::{Fault, TaskResult};
use crate::located::Located;
use crate::order::{Pick, mix};
use crate::plan::{Plan, Route};
use crate::queue::MemoryBudget;
pub use image::stays_as_stored;

/// Sets the seeds of crops and flips apart from those of orders. Changing it changes every run.
const SEED_TAG: u64 = u64::from_be_bytes(*b"decoding");
/// A thread does not keep a larger buffer for the next row.
const KEPT_BYTES: usize = 32 << 20;

/// Turns each row's file into an array, on the loader's threads. The loader stacks the arrays,
/// padded with zeros. Give one to [`Rule::decode`](crate::Rule::decode).
pub trait FieldDecoder: fmt::Debug + Send + Sync {
    /// What a batch holds for the field, or why the options are wrong. It is asked once, with the
    /// field's `columns` in the packs and, where those leave the type open, its first `values`.
    fn layout(&self, columns: &[Field<'_>], values: &[Value<'_>]) -> Result<Layout, String>;

    /// Decodes one row. The result must depend on nothing but `input`.
    fn decode(&self, input: &Input<'_>) -> Result<Decoded, DecodeError>;
}

/// The columns that a [`FieldDecoder`] gives a batch.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Of the field's own array.
    pub dtype: DType,
    /// The least size of each axis after the rows. An empty batch has just these.
    pub min_shape: Vec<usize>,
    /// The columns that follow it, each with the end of its name, its dtype (`Bool`, `I64` or
    /// `F64`) and a row's shape.
    pub details: Vec<(&'static str, DType, &'static [usize])>,
    /// Whether a row may hold a list of files.
    pub takes_lists: bool,
}

/// One decoded field of one row.
pub struct Decoded {
    /// From [`Input::array`], with as many axes as [`Layout::min_shape`].
    pub array: Array,
    /// The elements of all its [`Layout::details`], one after the other.
    pub details: Vec<f64>,
}

/// One field of one row, to be decoded.
pub struct Input<'a> {
    /// What the row holds there.
    pub value: Value<'a>,
    /// For all that is random. It is the same for every field of the row, so that an image and its
    /// mask are cropped alike.
    pub seed: u64,
    layout: &'a Layout,
    row: (&'a Pack, usize),
    memory: &'a MemoryBudget<'a>,
}

impl<'a> Input<'a> {
    /// The value, which has to be bytes.
    pub fn file(&self) -> Result<Payload<'a>, DecodeError> {
        file(self.value)
    }

    /// An array of the layout's dtype. It waits until the loader's memory has room for it.
    pub fn array(&self, shape: Vec<usize>) -> Result<Array, DecodeError> {
        self.memory.array(self.layout.dtype, shape).map_err(DecodeError)
    }
}

fn file(value: Value<'_>) -> Result<Payload<'_>, DecodeError> {
    match value {
        Value::Bytes(file) => Ok(file),
        Value::Null => Err("it is null or absent, so there is nothing to decode".to_owned().into()),
        other => Err(format!("it is {}, and only bytes can be decoded", other.kind()).into()),
    }
}

/// Why a row did not decode. One that is made from a reason gives a [`BadRow`](crate::BadRow).
#[derive(Debug)]
pub struct DecodeError(Fault);

impl From<String> for DecodeError {
    fn from(reason: String) -> Self {
        Self(Fault::Misfit(reason))
    }
}

impl From<dspack::Error> for DecodeError {
    fn from(error: dspack::Error) -> Self {
        Self(error.into())
    }
}

impl From<decode::Error> for DecodeError {
    fn from(error: decode::Error) -> Self {
        match error.into_io().map(io::Error::downcast::<dspack::Error>) {
            Ok(Ok(error)) => error.into(),
            Ok(Err(error)) => error.to_string().into(),
            Err(error) => match error.hint() {
                Some(hint) => format!("{error}; {hint}").into(),
                None => error.to_string().into(),
            },
        }
    }
}

/// Decodes each of the plan's decoded fields of one row.
pub(crate) fn row(
    plan: &Plan,
    pick: Pick,
    epoch: u64,
    memory: &MemoryBudget<'_>,
) -> TaskResult<Vec<Decoded>> {
    let mut seed = mix::key(&[SEED_TAG, plan.order.options().seed, epoch, pick.index as u64]);
    if pick.occurrence > 0 {
        seed = mix::key(&[seed, pick.occurrence]);
    }
    let located = Located::new(&plan.order, pick)?;
    let fields = plan.decoded.iter().map(|(path, decoder, layout)| {
        let (pack, pick) = located.at(path);
        let value = Route::new(pack.schema(), path.segments()).value(pick.row);
        let value = value.map_err(DecodeError::from);
        let input = value.map(|value| Input { value, seed, layout, row: (pack, pick.row), memory });
        let decoded = input.and_then(|input| decoder.decode(&input));
        memory.check()?;
        decoded.map_err(|error| error.0.blame(pack, pick, path))
    });
    fields.collect()
}
