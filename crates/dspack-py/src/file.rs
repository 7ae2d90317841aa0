//! An open pack, shared by all its views, and the bytes that it lends to Python.

use std::ffi::c_int;
use std::io::Write;
use std::path::PathBuf;

use dspack::{BufferRole, Field, Io, OpenOptions, Pack, Value};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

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

    #[getter]
    fn size(&self) -> u64 {
        self.pack.file_size()
    }

    /// A copy of the whole file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let size = self.pack.file_size() as usize;
        PyBytes::new_with(py, size, |bytes| self.pack.copy_file_bytes(0, bytes).or_raise())
    }

    /// Maps every page.
    fn populate(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.pack.populate()).or_raise()
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.builder(py).value(Value::Object(self.pack.metadata().or_raise()?))
    }

    fn describe<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Bound<'py, PyDict>> {
        describe::column(py, self.field(number)?)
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
            let build = |value: Value<'_>| {
                builder.value(value.at(&path).or_raise()?.unwrap_or(Value::Null))
            };
            values.append(field.with_value(slots.at(index), build).or_raise()??)?;
        }
        Ok(values)
    }

    /// Checks and lends a range of the bytes in one of a column's buffers.
    #[allow(unsafe_code)]
    fn lend(
        &self,
        py: Python<'_>,
        number: usize,
        role: &str,
        start: usize,
        stop: usize,
    ) -> PyResult<Lent> {
        let (field, role) =
            (self.field(number)?, BufferRole::ALL.iter().find(|it| it.name() == role));
        let buffer = role.and_then(|&role| field.buffer(role));
        let bytes = py.detach(|| buffer.map_or(Ok(None), |it| it.get(start..stop))).or_raise()?;
        let bytes = bytes.ok_or_else(|| PyIndexError::new_err("the column has no such bytes"))?;
        // SAFETY: they come from a column of this pack.
        Ok(unsafe { Lent::new(&self.pack, bytes) })
    }
}

/// Checked bytes of a pack, as a read-only buffer that keeps the pack open.
#[pyclass(frozen, module = "dspack._native")]
pub(crate) struct Lent {
    /// They live only as long as `_pack`.
    bytes: &'static [u8],
    _pack: Pack,
}

impl Lent {
    /// # Safety
    ///
    /// `pack` has lent `bytes`, or they are static.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn new(pack: &Pack, bytes: &[u8]) -> Self {
        // SAFETY: what a pack lends neither moves nor changes while a clone of it lives.
        Self { bytes: unsafe { &*std::ptr::from_ref(bytes) }, _pack: pack.clone() }
    }
}

#[pymethods]
impl Lent {
    #[allow(unsafe_code)]
    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut pyo3::ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = std::ptr::from_ref(slf.get().bytes).cast_mut();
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
