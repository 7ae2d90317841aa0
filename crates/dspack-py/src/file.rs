//! A pack in memory, and the bytes that a pack lends to Python.

use std::ffi::c_int;
use std::io::Write;

use dspack::{Io, OpenOptions, Pack};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::OrRaise;
use crate::memory;

#[pyclass(frozen, module = "dspack._native")]
pub(crate) struct File {
    pub(crate) pack: Pack,
    /// For handing it to another process. `pack` keeps it open.
    #[pyo3(get)]
    pub(crate) descriptor: Option<usize>,
}

impl File {
    /// Seals and opens a file that this program wrote.
    pub(crate) fn in_memory(file: std::fs::File) -> PyResult<Self> {
        memory::seal(&file);
        let descriptor = Some(memory::descriptor(&file));
        Ok(Self { pack: OpenOptions::new().io(Io::Mmap).open_file(file).or_raise()?, descriptor })
    }
}

#[pymethods]
impl File {
    /// Opens a pack in memory that another process has passed on, and owns the descriptor.
    #[staticmethod]
    fn adopt(descriptor: usize) -> PyResult<Self> {
        Self::in_memory(memory::adopt(descriptor)?)
    }

    /// Copies a pack into memory that can be passed on.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        let mut file = memory::create()?;
        py.detach(|| file.write_all(bytes))?;
        Self::in_memory(file)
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
