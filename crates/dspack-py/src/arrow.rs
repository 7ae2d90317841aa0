//! The capsules of Arrow's PyCapsule interface.

use dspack::{ErrorKind, printable};
use dspack_arrow::Batches;
use dspack_set::View;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{OrRaise, from_read};

const JSON_TEXT_HINT: &str = "leave the field out with `select`, or ask for JSON text with \
                              `dspack.as_arrow(data, json_text=True)`";

/// A view, as Arrow's readers take them.
#[pyclass(frozen, module = "dspack._native")]
pub(crate) struct ArrowSource {
    pub(crate) view: View,
    pub(crate) json_text: bool,
}

#[pymethods]
impl ArrowSource {
    /// The consumer moves the stream out of the capsule, which releases one that nobody took.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // A consumer that wants another schema casts by itself.
        let _ = requested_schema;
        let batches = self.batches(py, self.json_text).map_err(|error| {
            let is_type = matches!(error.kind(), ErrorKind::WrongType { .. });
            match is_type && self.batches(py, true).is_ok() {
                true => PyTypeError::new_err(printable(&format!(
                    "the rows have no one Arrow schema: {error}; {JSON_TEXT_HINT}"
                ))),
                false => from_read(error),
            }
        })?;
        PyCapsule::new_with_value(py, batches.into_c_stream(), c"arrow_array_stream")
    }

    /// Rows that are refused still have a schema, which shows the fields that are to blame.
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches = self.batches(py, self.json_text).or_else(|_| self.batches(py, true));
        let schema = batches.and_then(|batches| batches.c_schema()).or_raise()?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }
}

impl ArrowSource {
    fn batches(&self, py: Python<'_>, json_text: bool) -> dspack::Result<Batches> {
        let open = if json_text { Batches::with_json_text } else { Batches::new };
        py.detach(|| open(self.view.clone()))
    }
}
