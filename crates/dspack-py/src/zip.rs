//! What RETURNN's cache needs to know of an OggZip before it converts one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::from_convert;

/// Gives the directory's offset, the unpacked size of each index by its name, and that of the rest.
#[pyfunction]
pub(crate) fn survey_zip(
    py: Python<'_>,
    path: PathBuf,
) -> PyResult<(u64, BTreeMap<String, u64>, u64)> {
    let mut indexes = BTreeMap::new();
    let mut rest = 0u64;
    let visit = |name: &str, size| match name.strip_suffix(".txt") {
        Some(index) if !index.contains('/') => _ = indexes.insert(index.to_owned(), size),
        _ => rest = rest.saturating_add(size),
    };
    let offset = py.detach(|| dspack_convert::list_zip(&path, visit)).map_err(from_convert)?;
    Ok((offset, indexes, rest))
}
