//! Sets and views, for `dspack.PackSet` and `dspack.View`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dspack::{ErrorKind, FieldPath, Io, OwnedValue};
use dspack_set::{
    Finder, JoinOptions, OpenOptions, PackSet, RowList, SaveOptions, SetFileOptions, Size, Split,
};
use dspack_write::Progress;
use pyo3::exceptions::{PyKeyError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::build::Built;
use crate::error::{OrRaise, from_convert, from_write};
use crate::file::File;
use crate::interrupt::interruptible;
use crate::keys::{Given, KeyRange, key_object};
use crate::memory;
use crate::rows::Window;

#[pyclass(frozen, module = "dspack._native")]
pub(crate) struct View(pub(crate) dspack_set::View);

#[derive(FromPyObject)]
enum Paths {
    One(PathBuf),
    Listed(Vec<PathBuf>),
}

#[derive(FromPyObject)]
enum GivenSize {
    Count(usize),
    Fraction(f64),
}

/// A part's number, its rows, and their positions in a batch.
type Group = (usize, Vec<usize>, Vec<usize>);

/// Runs long work that Ctrl-C can stop.
fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Progress) -> dspack_write::Result<T> + Send,
) -> PyResult<T> {
    let progress = Progress::default();
    let result = interruptible(py, &progress.cancel_flag(), || Ok(()), || work(&progress))?;
    result.map_err(|error| from_write(error, None))
}

fn new_file() -> dspack::Result<std::fs::File> {
    memory::create().map_err(|error| ErrorKind::Io(error).into())
}

fn whole(view: &dspack_set::View) -> Window {
    Window { start: 0, step: 1, len: view.len() }
}

impl View {
    fn list(&self, py: Python<'_>, rows: impl Iterator<Item = usize> + Send) -> PyResult<File> {
        let len = self.0.len();
        File::in_memory(py, py.detach(|| RowList::write_in(new_file()?, rows, len)).or_raise()?)
    }
}

#[pymethods]
impl View {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        paths: Paths,
        mmap: bool,
        allow_missing: bool,
        max_open: Option<usize>,
    ) -> PyResult<Self> {
        let mut options = OpenOptions::default();
        options.io = if mmap { Io::Mmap } else { Io::Pread };
        options.allow_missing = allow_missing;
        options.max_open = max_open.unwrap_or(options.max_open);
        let set = py.detach(|| match paths {
            Paths::One(path) => options.open(path),
            Paths::Listed(paths) => options.open_all(paths),
        });
        Ok(Self(set.or_raise()?.into()))
    }

    #[staticmethod]
    fn of_file(file: &File) -> Self {
        Self(file.pack.clone().into())
    }

    #[staticmethod]
    fn is_set_file(file: &File) -> PyResult<bool> {
        PackSet::is_set_file(&file.pack).or_raise()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// Of side 0's set, as are the next five.
    #[getter]
    fn content_id(&self) -> String {
        self.0.set(0).content_id().to_string()
    }

    #[getter]
    fn part_count(&self) -> usize {
        self.0.set(0).members().len()
    }

    #[getter]
    fn max_open(&self) -> usize {
        self.0.set(0).max_open()
    }

    fn part(&self, py: Python<'_>, number: usize, allow_pickle: bool) -> PyResult<(File, PathBuf)> {
        let pack = py.detach(|| self.0.set(0).part(number)).or_raise()?;
        let path = pack.path().map(Into::into).unwrap_or_default();
        Ok((File::new(py, pack, allow_pickle)?, path))
    }

    fn has_payloads(&self, number: usize) -> bool {
        self.0.set(0).members().get(number).is_some_and(|member| member.heap_size > 0)
    }

    fn metadata<'py>(&self, file: &Bound<'py, File>) -> Built<'py> {
        let entries = file.py().detach(|| self.0.set(0).metadata()).or_raise()?;
        let entries = entries.into_iter().map(|(name, value)| (name.into(), value));
        file.get().builder(file.py()).owned(&OwnedValue::Object(entries.collect()))
    }

    #[getter]
    fn selection(&self) -> Option<Vec<String>> {
        self.0.selection().map(Into::into)
    }

    #[getter]
    fn joined_names(&self) -> Vec<Vec<String>> {
        self.0.sides().map(|(_, names)| names.into()).collect()
    }

    fn require_field(&self, name: &str) -> PyResult<()> {
        self.0.require_field(name).or_raise()
    }

    fn locate(&self, side: usize, index: &Bound<'_, PyAny>) -> PyResult<(usize, usize)> {
        self.0.locate(side, whole(&self.0).row(index)?).or_raise()
    }

    fn group(&self, side: usize, indices: &Bound<'_, PyAny>) -> PyResult<Vec<Group>> {
        let mut groups = BTreeMap::<usize, (Vec<usize>, Vec<usize>)>::new();
        for (position, index) in whole(&self.0).rows(indices)?.into_iter().enumerate() {
            let (part, row) = self.0.locate(side, index).or_raise()?;
            let (rows, positions) = groups.entry(part).or_default();
            rows.push(row);
            positions.push(position);
        }
        Ok(groups.into_iter().map(|(part, (rows, positions))| (part, rows, positions)).collect())
    }

    /// The part and the row of every index, as pairs of int64.
    fn places<'py>(&self, py: Python<'py>, side: usize) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, self.0.len() * 16, |buffer| {
            for (index, pair) in buffer.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                let place: [usize; 2] = self.0.locate(side, index).or_raise()?.into();
                pair.copy_from_slice(place.map(|it| (it as i64).to_ne_bytes()).as_flattened());
            }
            Ok(())
        })
    }

    fn slice(&self, window: Window) -> PyResult<Self> {
        self.0.slice(window.start, window.step, window.len).map(Self).or_raise()
    }

    fn select(&self, names: Vec<String>) -> Self {
        Self(self.0.select_unchecked(&names))
    }

    fn shuffled(&self, seed: u64) -> Self {
        Self(self.0.shuffled(seed))
    }

    fn split(
        &self,
        py: Python<'_>,
        sizes: Vec<GivenSize>,
        seed: u64,
        by: Option<Vec<String>>,
    ) -> PyResult<Vec<Self>> {
        let mut split = Split::default();
        split.seed = seed;
        split.by = by.map(Into::into);
        split.sizes.extend(sizes.into_iter().map(|size| match size {
            GivenSize::Count(count) => Size::Count(count),
            GivenSize::Fraction(fraction) => Size::Fraction(fraction),
        }));
        match run(py, |progress| Ok(self.0.split(&split, progress)))? {
            Err(error) if matches!(error.kind(), ErrorKind::Other { .. }) => {
                Err(PyValueError::new_err(error.to_string()))
            }
            views => Ok(views.or_raise()?.into_iter().map(Self).collect()),
        }
    }

    fn take(&self, list: &File) -> PyResult<Self> {
        self.0.take(&RowList::from_pack(list.pack.clone())).map(Self).or_raise()
    }

    fn attach(&self, other: &Self, names: Vec<String>) -> PyResult<Self> {
        self.0.attach(&other.0, &names).map(Self).or_raise()
    }

    /// A list for `take`, from int64 indices.
    fn list_rows(&self, py: Python<'_>, indices: &[u8]) -> PyResult<File> {
        self.list(py, indices.as_chunks().0.iter().map(|&it| i64::from_ne_bytes(it) as usize))
    }

    fn list_keys(&self, keys: &Bound<'_, PyAny>) -> PyResult<File> {
        let py = keys.py();
        let mut finder = Finder::new(&self.0, &Progress::default());
        let mut rows = Vec::new();
        for key in keys.try_iter()? {
            let key = key?;
            let row =
                finder.find(Given::required(&key)?.key()).map_err(|it| from_write(it, None))?;
            rows.push(row.ok_or_else(|| PyKeyError::new_err((key.unbind(),)))?);
            py.check_signals()?;
        }
        self.list(py, rows.into_iter())
    }

    /// The fields to add, the list of the rows to keep unless that is all, and that of their matches.
    fn match_rows(
        &self,
        py: Python<'_>,
        other: &Self,
        on: Option<Vec<String>>,
        drop_missing: bool,
    ) -> PyResult<(Vec<String>, Option<File>, File)> {
        let (names, (kept, matches)) = run(py, |progress| {
            let mut options = JoinOptions::default();
            (options.on, options.drop_missing) = (on.map(Into::into), drop_missing);
            options.progress = progress.clone();
            let names = self.0.names_to_join(&other.0, &options)?;
            Ok((names, self.0.match_rows(&other.0, &options, new_file)?))
        })?;
        let kept = kept.map(|file| File::in_memory(py, file)).transpose()?;
        Ok((names, kept, File::in_memory(py, matches)?))
    }

    fn save(
        &self,
        py: Python<'_>,
        path: PathBuf,
        on_duplicate: Option<&str>,
        drop_metadata: bool,
        overwrite: bool,
    ) -> PyResult<()> {
        let (mut options, rule) = (SaveOptions::default(), dspack_convert::parse_on_duplicate);
        options.on_duplicate = on_duplicate.map(rule).transpose().map_err(from_convert)?;
        (options.drop_metadata, options.overwrite) = (drop_metadata, overwrite);
        run(py, |progress| {
            options.progress = progress.clone();
            self.0.save(path, &options)
        })
    }

    fn write_set_file(
        &self,
        py: Python<'_>,
        path: PathBuf,
        keys: bool,
        overwrite: bool,
    ) -> PyResult<()> {
        run(py, |progress| {
            let mut options = SetFileOptions::default();
            options.no_keys = !keys;
            (options.overwrite, options.progress) = (overwrite, progress.clone());
            self.0.set(0).write_set_file(path, &options)
        })
    }

    /// With no path, the primary table.
    fn table(&self, path: Option<Vec<String>>) -> PyResult<ViewTable> {
        let table = path.map(|path| FieldPath::from(path).to_string());
        let name = self.0.set(0).table_name(table.as_deref()).or_raise()?;
        let is_primary = self.0.set(0).table_name(None).is_ok_and(|it| it == name);
        Ok(ViewTable { view: self.0.clone(), is_primary, name })
    }
}

/// As `keys::Table`, over all parts.
#[pyclass(frozen, module = "dspack._native")]
pub(crate) struct ViewTable {
    view: dspack_set::View,
    is_primary: bool,
    #[pyo3(get)]
    name: String,
}

impl ViewTable {
    fn table(&self) -> Option<&str> {
        (!self.is_primary).then_some(&self.name)
    }
}

#[pymethods]
impl ViewTable {
    /// Before as many lookups as there are rows.
    fn for_many_lookups(slf: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let this = slf.get();
        if this.is_primary {
            run(slf.py(), |progress| this.view.set(0).hash_keys(progress))?;
        }
        Ok(slf)
    }

    fn find(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        match Given::of(key)? {
            Some(given) if self.is_primary => self.view.find(given.key()).or_raise(),
            _ => Ok(self.rows(key)?.first().copied()),
        }
    }

    fn key_of<'py>(&self, index: &Bound<'py, PyAny>) -> Built<'py> {
        let (pack, row) = self.view.get(0, whole(&self.view).row(index)?).or_raise()?;
        let table = self.table().map_or_else(|| pack.primary_key(), |name| pack.key_table(name));
        key_object(index.py(), table.and_then(|table| table.key_of(row)).or_raise()?)
    }

    fn rows(&self, key: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let Some(given) = Given::of(key)? else { return Ok(Vec::new()) };
        self.view.rows_of(self.table(), given.key()).or_raise()
    }

    fn prefix(&self, prefix: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        match Given::required(prefix)? {
            Given::Int(_) => Err(PyTypeError::new_err("a prefix is a string or bytes")),
            given => self.view.scan(self.table(), |table| table.prefix(given.key())).or_raise(),
        }
    }

    fn range(
        &self,
        start: Option<&Bound<'_, PyAny>>,
        stop: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<usize>> {
        let range = KeyRange::new(start, stop)?;
        self.view.scan(self.table(), |table| range.of(table)).or_raise()
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<View>()?;
    module.add_class::<ViewTable>()
}
