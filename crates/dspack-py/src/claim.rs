//! The writer's locks and work folders, for the caches that Python keeps.

use std::io;
use std::path::PathBuf;

use dspack_write::series;
use pyo3::prelude::*;

/// The sole right to build a file, and a folder to do it in. Both end with `release`.
#[pyclass(module = "dspack._native")]
struct Claim(Option<series::Claim>);

#[pymethods]
impl Claim {
    /// None while another thread or process has it.
    #[staticmethod]
    fn try_acquire(folder: PathBuf, name: PathBuf) -> PyResult<Option<Self>> {
        let claim = series::Claim::exclusive(&folder, name.as_os_str()).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write in {}: {error}", folder.display()))
        })?;
        Ok(claim.map(|it| Self(Some(it))))
    }

    /// A path in the work folder.
    fn join(&self, name: &str) -> Option<PathBuf> {
        self.0.as_ref().map(|claim| claim.join(name))
    }

    /// In a forked child this only closes the child's descriptors.
    fn release(&mut self) {
        self.0 = None;
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Claim>()
}
