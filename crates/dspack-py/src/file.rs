//! An open pack, shared by all its views. As a buffer it is the whole map.

use std::ffi::c_int;
use std::io::Write;
use std::path::PathBuf;

use dspack::{Field, Io, OpenOptions, Pack, Value};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::build::{Builder, Prepared};
use crate::error::OrRaise;
use crate::rows::Window;
use crate::{describe, memory};

#[pyclass(frozen, module = "dspack._native")]
pub(crate) struct File {
    pub(crate) pack: Pack,
    prepared: Prepared,
    /// Of a pack in memory, for handing it to another process. `pack` keeps it open.
    #[pyo3(get)]
    pub(crate) descriptor: Option<usize>,
}

impl File {
    pub(crate) fn new(py: Python<'_>, pack: Pack, allow_pickle: bool) -> PyResult<Self> {
        Ok(Self { prepared: Prepared::new(py, &pack, allow_pickle)?, pack, descriptor: None })
    }

    /// Seals and opens a file that this program wrote, whose pickles are therefore trusted.
    pub(crate) fn in_memory(py: Python<'_>, file: std::fs::File) -> PyResult<Self> {
        memory::seal(&file);
        let descriptor = Some(memory::descriptor(&file));
        let pack = OpenOptions::new().io(Io::Mmap).open_file(file).or_raise()?;
        Ok(Self { prepared: Prepared::new(py, &pack, true)?, pack, descriptor })
    }

    #[inline]
    pub(crate) fn builder<'a, 'py>(&'a self, py: Python<'py>) -> Builder<'a, 'py> {
        Builder { py, prepared: &self.prepared }
    }

    pub(crate) fn field(&self, number: usize) -> PyResult<Field<'_>> {
        self.pack.field_by_number(number).ok_or_else(|| PyIndexError::new_err("no such column"))
    }

    /// Where bytes that the pack has lent start in the file.
    pub(crate) fn offset_of(&self, lent: &[u8]) -> usize {
        match lent {
            [] => 0,
            _ => lent.as_ptr().addr().wrapping_sub(self.pack.as_bytes().as_ptr().addr()),
        }
    }
}

#[pymethods]
impl File {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, mmap: bool, allow_pickle: bool) -> PyResult<Self> {
        let options = OpenOptions::new().io(if mmap { Io::Mmap } else { Io::Pread });
        Self::new(py, py.detach(|| options.open(path)).or_raise()?, allow_pickle)
    }

    /// Opens a pack in memory that another process has passed on, and owns the descriptor.
    #[staticmethod]
    fn adopt(py: Python<'_>, descriptor: usize) -> PyResult<Self> {
        Self::in_memory(py, memory::adopt(descriptor)?)
    }

    /// Copies a pack into memory that can be passed on.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        let mut file = memory::create()?;
        py.detach(|| file.write_all(bytes))?;
        Self::in_memory(py, file)
    }

    #[getter]
    fn row_count(&self) -> usize {
        self.pack.len()
    }

    #[getter]
    fn content_id(&self) -> String {
        self.pack.content_id().to_string()
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.builder(py).value(Value::Object(self.pack.metadata().or_raise()?))
    }

    fn describe<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Bound<'py, PyDict>> {
        describe::column(py, self, self.field(number)?)
    }

    /// The values in some slots of a column, or at `path` inside them.
    fn values<'py>(
        &self,
        py: Python<'py>,
        number: usize,
        slots: Window,
        path: Vec<String>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (field, builder, path) = (self.field(number)?, self.builder(py), path.into());
        let values = PyList::empty(py);
        for index in 0..slots.len {
            let value = field.value(slots.at(index)).and_then(|value| value.at(&path));
            values.append(builder.value(value.or_raise()?.unwrap_or(Value::Null))?)?;
        }
        Ok(values)
    }

    #[allow(unsafe_code)]
    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut pyo3::ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = std::ptr::from_ref(slf.get().pack.as_bytes()).cast_mut();
        // SAFETY: `view` is the caller's, `slf` keeps the map alive, and it is lent read-only.
        unsafe { lend(slf.as_any(), bytes, false, view, flags) }
    }
}

/// Answers a request for `owner`'s buffer. The view takes a reference to it.
///
/// # Safety
///
/// `view` is a buffer request's to fill, and `bytes` stay valid while `owner` lives. If they are
/// writable, Rust holds no reference to them.
#[allow(unsafe_code)]
pub(crate) unsafe fn lend(
    owner: &Bound<'_, PyAny>,
    bytes: *mut [u8],
    is_writable: bool,
    view: *mut pyo3::ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    let (start, len, read_only) = (bytes.cast(), bytes.len() as isize, c_int::from(!is_writable));
    // SAFETY: as the caller promises. The call refuses a request to write to what is read-only.
    match unsafe {
        pyo3::ffi::PyBuffer_FillInfo(view, owner.as_ptr(), start, len, read_only, flags)
    } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(owner.py())),
    }
}
