//! Shared memory that holds many packs, so that they take one descriptor and one mapping.

use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use dspack::Pack;
use memmap2::Mmap;
use pyo3::prelude::*;

use crate::error::{Error, OrRaise};
use crate::file::File;
use crate::memory;

/// Packs start at multiples of this, so that their buffers are aligned as in a file.
const ALIGNMENT: usize = 64;

/// It has a fixed size, of which only the written part takes memory. Packs are appended and never
/// removed, since a forked child may still read one that its parent has dropped.
#[pyclass(frozen, subclass, module = "dspack._native")]
pub(crate) struct Arena {
    memory: Arc<Memory>,
    /// Where the next pack goes.
    end: Mutex<usize>,
    /// The process that made it, which alone may append. None if it was passed on.
    writer: Option<u32>,
}

struct Memory {
    file: std::fs::File,
    map: Mmap,
}

/// The bytes of one pack.
struct Extent(Arc<Memory>, Range<usize>);

impl AsRef<[u8]> for Extent {
    fn as_ref(&self) -> &[u8] {
        &self.0.map[self.1.clone()]
    }
}

#[pymethods]
impl Arena {
    /// Makes an empty arena, or takes over the `descriptor` of one that another process made.
    #[new]
    #[pyo3(signature = (capacity, descriptor = None))]
    fn new(capacity: usize, descriptor: Option<usize>) -> PyResult<Self> {
        let file = descriptor.map_or_else(memory::create, memory::adopt)?;
        if descriptor.is_none() {
            file.set_len(capacity as u64)?;
            memory::seal_size(&file);
        }
        #[allow(unsafe_code)]
        // SAFETY: the size is sealed, and a range is read only after its one write has finished.
        let map = unsafe { Mmap::map(&file) }?;
        let writer = descriptor.is_none().then(std::process::id);
        Ok(Self { memory: Arc::new(Memory { file, map }), end: Mutex::new(0), writer })
    }

    #[getter]
    fn capacity(&self) -> usize {
        self.memory.map.len()
    }

    #[getter]
    fn descriptor(&self) -> usize {
        memory::descriptor(&self.memory.file)
    }

    /// Gives the offset of the copy, or None if it does not fit or the arena is another process's.
    fn append(&self, pack: &[u8]) -> PyResult<Option<usize>> {
        if self.writer != Some(std::process::id()) {
            return Ok(None);
        }
        let mut end = self.end.lock().unwrap_or_else(PoisonError::into_inner);
        let start = end.next_multiple_of(ALIGNMENT);
        if start + pack.len() > self.capacity() {
            return Ok(None);
        }
        let mut file = &self.memory.file;
        file.seek(SeekFrom::Start(start as u64))?;
        file.write_all(pack)?;
        *end = start + pack.len();
        Ok(Some(start))
    }

    fn open(&self, start: usize, stop: usize) -> PyResult<File> {
        if self.memory.map.get(start..stop).is_none() {
            return Err(Error::new_err("the shared data that this process was sent is gone"));
        }
        let pack = Pack::from_bytes(Extent(self.memory.clone(), start..stop)).or_raise()?;
        Ok(File { pack, descriptor: Some(self.descriptor()) })
    }
}
