//! A view of a pack's rows. `dspack.Pack` derives from it, so that indexing runs no Python code.

use dspack::{Field, Value};
use dspack_media::decode::segment_of;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyDict, PyList, PySlice, PyString};

use crate::arrow::ArrowSource;
use crate::build::{self, Builder, Built};
use crate::collector::CollectorPause;
use crate::error::OrRaise;
use crate::file::File;
use crate::payload;

/// The rows of a batch that are prefetched together. Their lines must stay cached until they are read.
const PREFETCHED_ROWS: usize = 16;
const PREFETCHED_SLOTS: usize = 2048;

/// A Python `range` of rows or slots. One that lies outside its column fails where it is read.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) start: usize,
    pub(crate) step: isize,
    pub(crate) len: usize,
}

impl<'py> FromPyObject<'_, 'py> for Window {
    type Error = PyErr;

    fn extract(range: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let len = range.len()?;
        // Where they do not matter they may be negative or huge.
        let start = if len > 0 { range.getattr("start")?.extract()? } else { 0 };
        let step = if len > 1 { range.getattr("step")?.extract()? } else { 1 };
        Ok(Self { start, step, len })
    }
}

impl Window {
    #[inline]
    pub(crate) fn at(self, index: usize) -> usize {
        self.start.wrapping_add_signed(self.step.wrapping_mul(index as isize))
    }

    /// The inverse of [`Window::at`].
    pub(crate) fn index_of(self, row: usize) -> Option<usize> {
        let distance = row.wrapping_sub(self.start) as isize;
        let index = usize::try_from(distance.checked_div(self.step)?).ok()?;
        (index < self.len && self.at(index) == row).then_some(index)
    }

    /// The row that a Python index stands for.
    #[inline]
    pub(crate) fn row(self, index: &Bound<'_, PyAny>) -> PyResult<usize> {
        let within = index.extract::<isize>().map(|it| match it {
            ..0 => self.len.wrapping_add_signed(it),
            _ => it as usize,
        });
        match within {
            Ok(within) if within < self.len => Ok(self.at(within)),
            other => Err(self.bad_index(index, other.err())),
        }
    }

    /// The same for the indices of a batch.
    #[inline]
    pub(crate) fn rows(self, indices: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let indices = match indices.is_exact_instance_of::<PyList>() {
            false if indices.hasattr("tolist")? => indices.call_method0("tolist")?,
            _ => indices.clone(),
        };
        let row = |index: Bound<'_, PyAny>| match index.is_exact_instance_of::<PyBool>() {
            true => Err(PyTypeError::new_err("indices are integers, not a mask of booleans")),
            false => self.row(&index),
        };
        indices.try_iter()?.map(|it| row(it?)).collect()
    }

    #[cold]
    fn bad_index(self, index: &Bound<'_, PyAny>, error: Option<PyErr>) -> PyErr {
        match error.filter(|error| !error.is_instance_of::<PyOverflowError>(index.py())) {
            None => {
                let len = self.len;
                PyIndexError::new_err(format!("index {index} is out of range for {len} rows"))
            }
            Some(_) if index.is_instance_of::<PyString>() => PyTypeError::new_err(
                "an index is an integer, not a string; `by_key` finds a pack's row by its key, and \
                 `column` gives a field",
            ),
            Some(error) => error,
        }
    }
}

/// What of a row is built.
enum Part {
    /// The value of one column: the root, or one of its fields.
    Column(usize),
    /// Some fields that every row has, as a template and its columns.
    Fields(Py<PyDict>, Vec<usize>),
    /// Those of these fields that the row has.
    Named(Vec<(String, Py<PyString>)>),
}

#[pyclass(frozen, subclass, module = "dspack._native")]
pub(crate) struct Rows {
    #[pyo3(get, name = "_file")]
    file: Py<File>,
    window: Window,
    names: Option<Vec<String>>,
    part: Part,
}

impl Rows {
    /// Calls `read` with the columns that a row is built from.
    #[inline]
    fn with_columns<T>(&self, read: impl FnOnce(&[Field<'_>]) -> T) -> T {
        let pack = &self.file.get().pack;
        match (&self.part, &self.names) {
            (Part::Column(number), _) => read(pack.field_by_number(*number).as_slice()),
            (Part::Fields(_, numbers), _) if numbers.len() == 1 => {
                read(pack.field_by_number(numbers[0]).as_slice())
            }
            (Part::Fields(_, numbers), _) => {
                read(&numbers.iter().flat_map(|&it| pack.field_by_number(it)).collect::<Vec<_>>())
            }
            (Part::Named(_), names) => {
                let fields = names.iter().flatten().flat_map(|name| pack.schema().field(name));
                read(&fields.collect::<Vec<_>>())
            }
        }
    }

    #[inline]
    fn build<'py>(
        &self,
        builder: Builder<'_, 'py>,
        columns: &[Field<'_>],
        row: usize,
    ) -> Built<'py> {
        match &self.part {
            Part::Column(_) => builder.slot(columns[0], row),
            Part::Fields(template, _) => builder.filled(template, columns.iter().copied(), row),
            Part::Named(names) => match self.file.get().pack.schema().value(row).or_raise()? {
                Value::Object(object) => {
                    let dict = PyDict::new(builder.py);
                    for (name, key) in names {
                        if let Some(entry) = object.entry(name).or_raise()? {
                            dict.set_item(key, builder.entry(&entry)?)?;
                        }
                    }
                    Ok(dict.into_any())
                }
                Value::Null => builder.value(Value::Null),
                other => {
                    let kind = other.kind();
                    Err(PyTypeError::new_err(format!("row {row} is {kind}, which has no fields")))
                }
            },
        }
    }

    /// The row that `find` gives. It is handed a function that prefetches a row.
    #[inline]
    pub(crate) fn found<'py>(
        &self,
        py: Python<'py>,
        find: impl FnOnce(&dyn Fn(usize)) -> PyResult<usize>,
    ) -> Built<'py> {
        let file = self.file.get();
        self.with_columns(|columns| {
            let index = find(&|row| file.pack.prefetch(columns, &[row]))?;
            self.build(file.builder(py), columns, self.window.at(index))
        })
    }

    fn arrow(&self, json_text: bool) -> ArrowSource {
        let Window { start, step, len } = self.window;
        let rows = dspack_arrow::Rows { start, step, len };
        ArrowSource {
            pack: self.file.get().pack.clone(),
            fields: self.names.clone(),
            rows,
            json_text,
        }
    }

    pub(crate) fn value_at(
        &self,
        index: &Bound<'_, PyAny>,
        path: Vec<String>,
    ) -> PyResult<Value<'_>> {
        let column = self.file.get().pack.column::<Value<'_>>(path).or_raise()?;
        Ok(column.get(self.window.row(index)?).or_raise()?.unwrap_or(Value::Null))
    }
}

#[pymethods]
impl Rows {
    /// `names` picks fields of the rows; `column` builds that column's values instead of rows.
    #[new]
    #[pyo3(signature = (file, window, names = None, column = 0))]
    fn new(
        file: Bound<'_, File>,
        window: Window,
        names: Option<Vec<String>>,
        column: usize,
    ) -> PyResult<Self> {
        let (py, root) = (file.py(), file.get().pack.schema());
        let part = match &names {
            None => Part::Column(file.get().field(column)?.number()),
            Some(names) => {
                let numbers = names.iter().map(|name| root.field(name).map(Field::number));
                let is_uniform = build::is_uniform_struct(root) && !root.is_nullable();
                match numbers.collect::<Option<_>>().filter(|_| is_uniform) {
                    Some(numbers) => Part::Fields(
                        build::template(py, names.iter().map(String::as_str))?,
                        numbers,
                    ),
                    None => {
                        let keyed = |it: &String| (it.clone(), PyString::intern(py, it).unbind());
                        Part::Named(names.iter().map(keyed).collect())
                    }
                }
            }
        };
        Ok(Self { file: file.unbind(), window, names, part })
    }

    fn __len__(&self) -> usize {
        self.window.len
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, index: &Bound<'py, PyAny>) -> Built<'py> {
        if index.is_exact_instance_of::<PySlice>() {
            return slf.call_method1("_slice", (index,));
        }
        let this = slf.get();
        let (file, row) = (this.file.get(), this.window.row(index)?);
        if let Part::Column(0) = this.part
            && row < file.pack.len()
        {
            return file.builder(slf.py()).lone_row(&file.pack, row);
        }
        this.with_columns(|columns| {
            file.pack.prefetch(columns, &[row]);
            this.build(file.builder(slf.py()), columns, row)
        })
    }

    /// The rows at these indices, as a list. It is faster than indexing them one by one.
    fn __getitems__<'py>(&self, indices: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let (py, file) = (indices.py(), self.file.get());
        let rows = self.window.rows(indices)?;
        let (builder, mut prefetched) = (file.builder(py), 0);
        let window = (PREFETCHED_SLOTS / builder.prepared.column_count()).clamp(1, PREFETCHED_ROWS);
        let _pause = builder.prepared.runs_no_python.then(|| CollectorPause::new(py));
        self.with_columns(|columns| {
            file.pack.announce(columns, &rows);
            let build = |(position, &row): (usize, &usize)| {
                if position == prefetched {
                    prefetched = rows.len().min(position + window);
                    file.pack.prefetch(columns, &rows[position..prefetched]);
                }
                self.build(builder, columns, row)
            };
            build::list_of(py, rows.iter().enumerate().map(build))
        })
    }

    fn _arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        self.arrow(false).__arrow_c_stream__(py, None)
    }

    fn _arrow_schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        self.arrow(false).__arrow_c_schema__(py)
    }

    fn _with_json_text(&self) -> ArrowSource {
        self.arrow(true)
    }

    fn _read<'py>(
        &self,
        index: &Bound<'py, PyAny>,
        path: Vec<String>,
        part: &Bound<'py, PySlice>,
    ) -> Built<'py> {
        payload::copy_part(self.value_at(index, path)?, part)
    }

    /// A segment has no bytes of its own in the file, so it is given in their place.
    #[allow(unsafe_code)]
    fn _borrow<'py>(&self, index: &Bound<'py, PyAny>, path: Vec<String>) -> Built<'py> {
        let (py, file) = (index.py(), self.file.get());
        match self.value_at(index, path)? {
            Value::Bytes(bytes) if segment_of(bytes).or_raise()?.is_some() => {
                file.builder(py).segment(bytes)
            }
            // SAFETY: `value_at` reads from the pack of `file`.
            value => unsafe { payload::borrow(py, &file.pack, value) }?.into_bound_py_any(py),
        }
    }

    fn _attributes(
        &self,
        index: &Bound<'_, PyAny>,
        path: Vec<String>,
    ) -> PyResult<Vec<(&str, i64)>> {
        match self.value_at(index, path)? {
            Value::Bytes(payload) => Ok(payload.attributes().collect()),
            Value::Null => Ok(Vec::new()),
            other => Err(payload::wrong_kind(other, "only bytes have attributes")),
        }
    }
}
