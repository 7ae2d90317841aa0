//! Runs an export, with progress and Ctrl-C.

use std::path::PathBuf;

use dspack_export::{Options, export_view};
use pyo3::prelude::*;

use crate::error::from_convert;
use crate::file::File;
use crate::interrupt::interruptible;
use crate::view::View;

#[derive(FromPyObject)]
enum Data<'py> {
    Pack(Bound<'py, File>),
    View(Bound<'py, View>),
}

/// What is written, from a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    format: Option<String>,
    rows: (usize, usize),
    fields: Option<Vec<String>>,
    lossy: bool,
    keep_formulas: bool,
    json_text: bool,
    overwrite: bool,
}

/// Calls `report` with the step, the fraction done, and the rows and bytes written. Gives warnings.
#[pyfunction]
fn export(
    data: Data<'_>,
    output: PathBuf,
    options: Choices,
    report: &Bound<'_, PyAny>,
) -> PyResult<Vec<String>> {
    let Choices { format, rows: (start, end), fields, lossy, keep_formulas, json_text, overwrite } =
        options;
    let mut options = Options::default();
    options.format = format;
    options.rows = Some(start..end);
    options.fields = fields;
    options.lossy = lossy;
    options.keep_formulas = keep_formulas;
    options.json_text = json_text;
    options.overwrite = overwrite;
    let progress = &options.progress;
    let tick = || {
        report.call1(("writing", progress.fraction(), progress.rows(), progress.bytes())).map(drop)
    };
    let (py, cancel) = (report.py(), progress.cancel_flag());
    let summary = match &data {
        Data::Pack(file) => {
            let pack = &file.get().pack;
            interruptible(py, &cancel, tick, || dspack_export::export(pack, &output, &options))?
        }
        Data::View(view) => {
            let view = &view.get().0;
            interruptible(py, &cancel, tick, || export_view(view, &output, &options))?
        }
    };
    summary.map(|summary| summary.warnings).map_err(from_convert)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(export, module)?)
}
