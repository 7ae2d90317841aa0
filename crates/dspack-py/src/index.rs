//! Python's indices and ranges.

use dspack_set::Slice;
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyList, PyString};

pub(crate) fn slice_of(range: &Bound<'_, PyAny>) -> PyResult<Slice> {
    let len = range.len()?;
    // Where they do not matter they may be negative or huge.
    let start = if len > 0 { range.getattr("start")?.extract()? } else { 0 };
    let step = if len > 1 { range.getattr("step")?.extract()? } else { 1 };
    Ok(Slice { start, step, len })
}

/// An index among `len` rows, from 0 up.
#[inline]
pub(crate) fn index_in(len: usize, index: &Bound<'_, PyAny>) -> PyResult<usize> {
    let within = index.extract::<isize>().map(|it| match it {
        ..0 => len.wrapping_add_signed(it),
        _ => it as usize,
    });
    match within {
        Ok(within) if within < len => Ok(within),
        other => Err(bad_index(len, index, other.err())),
    }
}

/// The rows of `slice` at the indices of a batch.
#[inline]
pub(crate) fn rows_at(slice: Slice, indices: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    let indices = match indices.is_exact_instance_of::<PyList>() {
        false if indices.hasattr("tolist")? => indices.call_method0("tolist")?,
        _ => indices.clone(),
    };
    let row = |index: Bound<'_, PyAny>| match index.is_exact_instance_of::<PyBool>() {
        true => Err(PyTypeError::new_err("indices are integers, not a mask of booleans")),
        false => Ok(slice.at(index_in(slice.len, &index)?)),
    };
    indices.try_iter()?.map(|it| row(it?)).collect()
}

#[cold]
fn bad_index(len: usize, index: &Bound<'_, PyAny>, error: Option<PyErr>) -> PyErr {
    match error.filter(|error| !error.is_instance_of::<PyOverflowError>(index.py())) {
        None => PyIndexError::new_err(format!("index {index} is out of range for {len} rows")),
        Some(_) if index.is_instance_of::<PyString>() => PyTypeError::new_err(
            "an index is an integer, not a string; `by_key` finds a pack's row by its key, and \
             `column` gives a field",
        ),
        Some(error) => error,
    }
}
