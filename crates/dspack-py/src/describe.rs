//! Describes a column, for `dspack._schema.Column`.

use dspack::{BufferRole, DataType, Field};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::OrRaise;

pub(crate) fn column<'py>(py: Python<'py>, field: Field<'_>) -> PyResult<Bound<'py, PyDict>> {
    if field.data_type() == DataType::Tensor {
        field.check_type().or_raise()?;
    }
    let members = PyDict::new(py);
    for member in field.fields().chain(field.attributes()) {
        members.set_item(member.name(), member.number())?;
    }
    let buffers = PyDict::new(py);
    for role in [BufferRole::Validity, BufferRole::Offsets, BufferRole::Values] {
        if let Some(buffer) = field.buffer(role) {
            buffers.set_item(role.name(), (buffer.len(), buffer.width()))?;
        }
    }
    let is_open = matches!(field.data_type(), DataType::Map | DataType::Any | DataType::Null);
    let column = PyDict::new(py);
    column.set_item("number", field.number())?;
    column.set_item("kind", field.data_type().name())?;
    column.set_item("type", field.to_string())?;
    column.set_item("encoding", field.encoding().name())?;
    column.set_item("dtype", field.dtype().map(|it| it.name()))?;
    column.set_item("stored_dtype", field.stored_dtype().map(|it| it.name()))?;
    column.set_item("logical", field.logical().map(|it| it.to_string()))?;
    column.set_item("shape", field.tensor_shape().map(|it| it.iter().collect::<Vec<_>>()))?;
    column.set_item("length", field.len())?;
    column.set_item("members", members)?;
    column.set_item("items", field.items().map(Field::number))?;
    column.set_item("has_unlisted_fields", is_open || field.rest().is_some())?;
    column.set_item("buffers", buffers)?;
    Ok(column)
}
