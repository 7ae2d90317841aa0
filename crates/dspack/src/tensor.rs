//! Arrays of numbers with a shape.

use std::fmt;

use crate::payload::{Extent, Notes};
use crate::{DType, ErrorKind, Number, Payload, Result};

/// An array of numbers that has not been read yet.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    dtype: DType,
    shape: Shape<'a>,
    extent: Extent<'a>,
}

/// The dimensions of a tensor. With none, it has one element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape<'a>(&'a [[u8; 8]]);

impl<'a> Tensor<'a> {
    /// `None` unless the data is of the size that the shape says.
    pub(crate) fn new(dtype: DType, shape: Shape<'a>, extent: Extent<'a>) -> Option<Self> {
        let fits = shape.rank() <= 255 && shape.size(dtype)? == extent.len() as u64;
        fits.then_some(Self { dtype, shape, extent })
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its dimensions.
    pub fn shape(&self) -> Shape<'a> {
        self.shape
    }

    /// Its elements as bytes: little-endian, in C order.
    pub fn data(&self) -> Payload<'a> {
        Payload { extent: self.extent, notes: Notes::None }
    }

    /// Checks its elements and borrows them. They must be of exactly this type.
    /// A small tensor in an `any` column may be unaligned, and so not borrowable.
    pub fn as_slice<T: Number>(&self) -> Result<&'a [T]> {
        if self.dtype != T::DTYPE {
            return Err(self.wrong_type::<T>());
        }
        let unaligned = || ErrorKind::NotBorrowable("the tensor is not aligned").into();
        crate::sys::cast(self.data().as_bytes()?).ok_or_else(unaligned)
    }

    /// Copies its elements and checks them. It converts them to `T`, unless that would change one.
    pub fn to_vec<T: Number>(&self) -> Result<Vec<T>> {
        let bytes = self.data().to_vec()?;
        if let Some(elements) = crate::sys::cast(&bytes).filter(|_| self.dtype == T::DTYPE) {
            return Ok(elements.to_vec());
        }
        let element = |index| T::exactly(self.dtype.read(&bytes, index)?);
        let elements = (0..bytes.len() / self.dtype.width()).map(element).collect::<Option<_>>();
        elements.ok_or_else(|| self.wrong_type::<T>())
    }

    fn wrong_type<T: Number>(&self) -> crate::Error {
        let (found, wanted) = (format!("a tensor of {}", self.dtype), T::DTYPE.to_string());
        ErrorKind::WrongType { field: None, found, wanted }.into()
    }
}

impl<'a> Shape<'a> {
    pub(crate) fn new(dims: &'a [u8]) -> Self {
        Self(dims.as_chunks().0)
    }

    /// The number of dimensions.
    pub fn rank(self) -> usize {
        self.0.len()
    }

    /// The dimensions, outermost first.
    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + use<'a> {
        self.0.iter().map(|&dim| u64::from_le_bytes(dim))
    }

    /// The dimensions, if this machine's `usize` holds each.
    pub fn to_vec(self) -> Result<Vec<usize>> {
        let too_large = |index| ErrorKind::OutOfRange { index, len: usize::MAX as u64 }.into();
        self.iter().map(|dim| dim.try_into().map_err(|_| too_large(dim))).collect()
    }

    /// The size in bytes of a tensor of this shape.
    pub(crate) fn size(self, dtype: DType) -> Option<u64> {
        if self.iter().any(|dim| dim == 0) {
            return Some(0);
        }
        self.iter().try_fold(dtype.width() as u64, u64::checked_mul)
    }
}

impl fmt::Debug for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} {:?}>", self.dtype, self.shape)
    }
}
