//! Reads a view's rows. `dspack.View` derives from this, so that indexing runs no Python code.

use std::sync::Arc;

use dspack::{ErrorKind, FieldPath, Value};
use dspack_media::decode::segment_of;
use dspack_set::Slice;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySlice, PyString};

use crate::build::{Builder, Built, Prepared};
use crate::error::OrRaise;
use crate::index::{index_in, rows_at};
use crate::payload;
use crate::projection::Projection;
use crate::view::View;

#[pyclass(frozen, subclass, module = "dspack._native")]
pub(crate) struct Rows {
    #[pyo3(get, name = "_view")]
    view: Py<View>,
    /// The direct path, for one slice of one pack.
    direct: Option<(Arc<Prepared>, Slice)>,
    /// What is built of side 0, and of each side that is joined to it.
    first: Projection,
    joined: Vec<Projection>,
    /// The order of a joined row's fields, if they were selected.
    order: Option<Vec<Py<PyString>>>,
}

impl Rows {
    fn view(&self) -> &dspack_set::View {
        &self.view.get().0
    }

    fn sides(&self) -> impl Iterator<Item = (usize, &Projection)> {
        [&self.first].into_iter().chain(&self.joined).enumerate()
    }

    fn row<'py>(&self, py: Python<'py>, index: usize) -> Built<'py> {
        let build = |(side, projection): (usize, &Projection)| {
            let (part, row) = self.view().locate(side, index).or_raise()?;
            let prepared = Prepared::of_part(py, self.view().set(side), part)?;
            projection.one(Builder { py, prepared: &prepared }, row)
        };
        self.merge(py, self.sides().map(build))
    }

    /// Makes one row of what each side has of it.
    fn merge<'py>(
        &self,
        py: Python<'py>,
        mut sides: impl Iterator<Item = Built<'py>>,
    ) -> Built<'py> {
        let first = sides.next().unwrap_or_else(|| py.None().into_bound_py_any(py))?;
        if self.joined.is_empty() {
            return Ok(first);
        }
        let row = match first.cast::<PyDict>() {
            Ok(row) => row.clone(),
            Err(_) if first.is_none() => PyDict::new(py),
            Err(_) => {
                let kind = first.get_type().name()?;
                return Err(PyTypeError::new_err(format!(
                    "a row is a {kind}, to which no field can be joined"
                )));
            }
        };
        for fields in sides {
            if let Ok(fields) = fields?.cast::<PyDict>() {
                row.update(fields.as_mapping())?;
            }
        }
        let Some(names) = &self.order else { return Ok(row.into_any()) };
        let ordered = PyDict::new(py);
        for name in names {
            row.get_item(name)?.map(|value| ordered.set_item(name, value)).transpose()?;
        }
        Ok(ordered.into_any())
    }

    /// The row at the index that `find` gives. That is handed a function that prefetches a row.
    #[inline]
    pub(crate) fn found<'py>(
        &self,
        py: Python<'py>,
        find: impl FnOnce(&dyn Fn(usize)) -> PyResult<usize>,
    ) -> Built<'py> {
        let Some((prepared, slice)) = &self.direct else { return self.row(py, find(&|_| {})?) };
        self.first.with_columns(&prepared.pack, |columns| {
            let index = find(&|row| prepared.pack.prefetch(columns, &[row]))?;
            self.first.build(Builder { py, prepared }, columns, slice.at(index))
        })
    }

    /// Hands `read` a row's value at `path`, which is null if it is absent, and its pack's builder.
    pub(crate) fn with_value<'py, T>(
        &self,
        index: &Bound<'py, PyAny>,
        path: Vec<String>,
        read: impl FnOnce(Builder<'_, 'py>, Value<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        let py = index.py();
        let view = self.view();
        let path = FieldPath::from(path);
        if view.selection().is_some() || !self.joined.is_empty() {
            let name = path.segments().first().map_or("", String::as_str);
            if !view.named_fields().any(|it| it == name)
                && (name.is_empty() || view.selection().is_some())
            {
                view.require_field(name).map_err(|error| self.view.get().raise(py, error))?;
            }
        }
        let side = view.side_of(path.segments());
        let (part, row) = view.locate(side, index_in(view.len(), index)?).or_raise()?;
        let found;
        let prepared = match &self.direct {
            Some((prepared, _)) => prepared,
            None => {
                found = Prepared::of_part(py, view.set(side), part)?;
                &found
            }
        };
        let value = match prepared.pack.column::<Value<'_>>(&path) {
            // Another part may have it.
            Err(error) if matches!(error.kind(), ErrorKind::NoSuchField { .. }) => {
                view.require_path(&path).map(|()| None)
            }
            column => column.and_then(|column| column.get(row)),
        };
        read(Builder { py, prepared }, value.or_raise()?.unwrap_or(Value::Null))
    }
}

#[pymethods]
impl Rows {
    /// With a `field`, the view is one pack, and that field's values are given in place of rows.
    #[new]
    #[pyo3(signature = (view, field = None))]
    fn new(view: Bound<'_, View>, field: Option<&str>) -> PyResult<Self> {
        let py = view.py();
        let rows = &view.get().0;
        let pack = rows.as_slice().map(|(pack, _)| pack);
        let own = rows.selection().map(|names| names.iter().filter(|&it| rows.side_of(&[it]) == 0));
        let first = match own {
            Some(names) => Projection::of_fields(py, pack, names)?,
            None => {
                let column = pack.zip(field).and_then(|(pack, name)| pack.schema().field(name));
                Projection::Column(column.map_or(0, |it| it.number()))
            }
        };
        let joined =
            rows.sides().skip(1).map(|(_, names)| Projection::of_fields(py, None, names.iter()));
        let joined: Vec<_> = joined.collect::<PyResult<_>>()?;
        let order = rows.selection().filter(|_| !joined.is_empty());
        let order =
            order.map(|names| names.iter().map(|it| PyString::intern(py, it).unbind()).collect());
        let direct = match rows.as_slice() {
            Some((_, slice)) => Some((Prepared::of_part(py, rows.set(0), 0)?, slice)),
            None => None,
        };
        Ok(Self { view: view.unbind(), direct, first, joined, order })
    }

    fn __len__(&self) -> usize {
        self.view().len()
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, index: &Bound<'py, PyAny>) -> Built<'py> {
        if index.is_exact_instance_of::<PySlice>() {
            return slf.call_method1("_slice", (index,));
        }
        let py = slf.py();
        let this = slf.get();
        match &this.direct {
            Some((prepared, slice)) => {
                this.first.one(Builder { py, prepared }, slice.at(index_in(slice.len, index)?))
            }
            None => this.row(py, index_in(this.view().len(), index)?),
        }
    }

    /// The rows at these indices, as a list. It is faster than indexing them one by one.
    fn __getitems__<'py>(&self, indices: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let py = indices.py();
        if let Some((prepared, slice)) = &self.direct {
            return self.first.many(Builder { py, prepared }, &rows_at(*slice, indices)?);
        }
        let indices = rows_at(Slice::first(self.view().len()), indices)?;
        let mut sides = Vec::new();
        for (side, projection) in self.sides() {
            let mut built = vec![py.None().into_bound(py); indices.len()];
            for (part, group) in self.view().groups(side, indices.iter().copied()).or_raise()? {
                let prepared = Prepared::of_part(py, self.view().set(side), part)?;
                let rows = projection.many(Builder { py, prepared: &prepared }, &group.rows)?;
                group
                    .positions
                    .into_iter()
                    .zip(rows)
                    .for_each(|(position, row)| built[position] = row);
            }
            sides.push(built);
        }
        let row =
            |position: usize| self.merge(py, sides.iter().map(|side| Ok(side[position].clone())));
        crate::build::list_of(py, (0..indices.len()).map(row))
    }

    fn _read<'py>(
        &self,
        index: &Bound<'py, PyAny>,
        path: Vec<String>,
        part: &Bound<'py, PySlice>,
    ) -> Built<'py> {
        self.with_value(index, path, |_, value| payload::copy_part(value, part))
    }

    /// A segment has no bytes of its own in the file, so it is given in their place.
    #[allow(unsafe_code)]
    fn _borrow<'py>(&self, index: &Bound<'py, PyAny>, path: Vec<String>) -> Built<'py> {
        self.with_value(index, path, |builder, value| match value {
            Value::Bytes(bytes) if segment_of(bytes).or_raise()?.is_some() => {
                builder.segment(bytes)
            }
            // SAFETY: `with_value` reads from the builder's pack.
            value => unsafe { payload::borrow(builder.py, &builder.prepared.pack, value) }?
                .into_bound_py_any(builder.py),
        })
    }

    fn _attributes<'py>(&self, index: &Bound<'py, PyAny>, path: Vec<String>) -> Built<'py> {
        self.with_value(index, path, |builder, value| match value {
            Value::Bytes(payload) => {
                Vec::from_iter(payload.attributes()).into_bound_py_any(builder.py)
            }
            Value::Null => Ok(PyList::empty(builder.py).into_any()),
            other => Err(payload::wrong_kind(other, "only bytes have attributes")),
        })
    }
}
