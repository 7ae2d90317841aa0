//! The native half of `dspack.Loader`. Its threads never call Python.

mod batch;
mod options;

use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::exceptions::{PyKeyError, PyMemoryError, PyRuntimeError, PySystemExit, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use self::batch::Converter;
use crate::build::Prepared;
use crate::error::from_read;
use crate::interrupt::TICK;
use crate::sampler::{Order, State, from_order, warn_over_budget};

/// The thread that is ending the interpreter.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

/// From here on, a pass ends any other thread that reads it. Python would end that thread later, in
/// a call from Rust, which aborts the process.
#[pyfunction]
fn begin_exit() {
    EXITING.get_or_init(|| thread::current().id());
}

fn check_exit() -> PyResult<()> {
    match EXITING.get() {
        Some(&exiting) if exiting != thread::current().id() => Err(PySystemExit::new_err(())),
        _ => Ok(()),
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(begin_exit, module)?)?;
    module.add_class::<Loader>()?;
    module.add_class::<Pass>()
}

#[pyclass(frozen, module = "dspack._native")]
struct Loader {
    loader: dspack_load::Loader,
    /// By the number of their part. Each knows whether its pickles may be loaded.
    prepared: Vec<Arc<Prepared>>,
}

#[pymethods]
impl Loader {
    #[new]
    fn new(order: Bound<'_, Order>, options: options::Given<'_>) -> PyResult<Self> {
        let (py, order, options) = (order.py(), order.get().0.clone(), options.parse()?);
        let views = order.parts().iter().filter_map(|part| part.as_view());
        let prepared = views.map(|view| Prepared::for_copies(py, view)).collect::<PyResult<_>>()?;
        let loader = py.detach(|| dspack_load::Loader::new(order, options));
        Ok(Self { loader: loader.map_err(from_load)?, prepared })
    }

    fn start(slf: Py<Self>, order: &Order, state: &State) -> PyResult<Pass> {
        let pass = slf.get().loader.pass_of(&order.0, state.0).map_err(from_load)?;
        Ok(Pass { loader: slf, pass: Some(pass), has_warned: false })
    }
}

#[pyclass(name = "LoaderPass", module = "dspack._native")]
struct Pass {
    loader: Py<Loader>,
    pass: Option<dspack_load::Pass>,
    has_warned: bool,
}

#[pymethods]
impl Pass {
    /// Fills `into` with the next batch, its arrays passed through `wrap`. It gives the batch's
    /// rows, its skipped rows and its state, or `None` at the end.
    fn next<'py>(
        &mut self,
        into: &Bound<'py, PyDict>,
        wrap: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let (py, Some(pass)) = (into.py(), &mut self.pass) else { return Ok(None) };
        // Letting go of the GIL for a batch that is ready could cost milliseconds.
        let mut is_ready = pass.wait(Duration::ZERO);
        check_exit()?;
        while !is_ready {
            is_ready = py.detach(|| pass.wait(TICK));
            py.check_signals()?;
            check_exit()?;
        }
        let next = pass.next();
        let prepared = &self.loader.get().prepared;
        let converter = Converter { py, prepared, wrap, release: pass.releaser() };
        match next {
            None => Ok(None),
            Some(Ok(batch)) => {
                if let Some(&pick) = batch.picks.first().filter(|_| batch.is_over_budget)
                    && !std::mem::replace(&mut self.has_warned, true)
                {
                    warn_over_budget(py, pick)?;
                }
                converter.batch(batch, into).map(Some)
            }
            Some(Err(dspack_load::Error::Row(row))) => {
                Err(PyErr::from_value(converter.bad_row(&row)?))
            }
            Some(Err(error)) => Err(from_load(error)),
        }
    }

    /// Ends the threads, while Python's others go on.
    fn close(&mut self, py: Python<'_>) {
        let pass = self.pass.take();
        py.detach(|| drop(pass));
    }
}

#[cold]
fn from_load(error: dspack_load::Error) -> PyErr {
    use dspack_load::Error::*;
    match error {
        Options(message) => PyValueError::new_err(message),
        NoSuchField(message) => PyKeyError::new_err(message),
        Read(error) => from_read(error),
        Order(error) => from_order(error),
        Memory(..) => PyMemoryError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
