//! Finds the large objects that several items of a `share` refer to.

use std::collections::{HashMap, HashSet};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyModule, PyString, PyTuple, PyType,
};

/// An object of fewer bytes costs about as much to repeat as to refer to.
const LARGE: usize = 256;
/// What a number or a reference counts for.
const WORD: usize = 8;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// One item refers to it.
    Single,
    Common,
    /// It turned out small, or does not pickle by itself.
    Ignored,
    /// It changes between items, so only its parts can be common.
    Changing,
}

struct Seen {
    /// Keeps its address from being reused.
    object: Py<PyAny>,
    state: State,
    /// The last item in which it was met.
    item: u64,
}

#[pyclass(module = "dspack._native")]
pub(crate) struct Repeats {
    /// By address. Only objects that are large and have several references.
    seen: HashMap<usize, Seen>,
    /// In the current item: the common objects, and all that lead to one.
    found: HashSet<usize>,
    hits: u64,
    item: u64,
    pruned_at: u64,
    get_referents: Py<PyAny>,
    function_type: Py<PyAny>,
}

fn references(object: *mut pyo3::ffi::PyObject) -> isize {
    #[allow(unsafe_code)]
    // SAFETY: both callers own a reference to the object, and are attached to the interpreter.
    unsafe {
        pyo3::ffi::Py_REFCNT(object)
    }
}

/// The size of a value that refers to nothing. None for any other.
fn leaf_size(object: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
    if object.is_exact_instance_of::<PyString>() || object.is_exact_instance_of::<PyBytes>() {
        return object.len().map(Some);
    }
    let is_scalar = object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_none();
    Ok(is_scalar.then_some(WORD))
}

impl Repeats {
    /// Gives an estimate of the object's size. `known` is how many of its references come from its
    /// container and from this walk: with no more than that, no other item can refer to it.
    fn visit(
        &mut self,
        object: &Bound<'_, PyAny>,
        known: isize,
        depth: usize,
        accept: &Bound<'_, PyAny>,
    ) -> PyResult<usize> {
        let leaf = leaf_size(object)?;
        if depth > MAX_DEPTH || leaf.is_some_and(|size| size < LARGE) {
            return Ok(leaf.unwrap_or(WORD));
        }
        let address = object.as_ptr().addr();
        let mut is_new = false;
        if let Some(seen) = self.seen.get_mut(&address) {
            let is_same_item = std::mem::replace(&mut seen.item, self.item) == self.item;
            if seen.state == State::Single && !is_same_item {
                let is_common = accept.call1((object,))?.is_truthy()?;
                seen.state = if is_common { State::Common } else { State::Ignored };
            }
            if seen.state == State::Common || self.found.contains(&address) {
                self.found.insert(address);
                self.hits += 1;
                return Ok(WORD);
            }
            if is_same_item || seen.state == State::Ignored {
                return Ok(WORD);
            }
        } else if references(object.as_ptr()) > known {
            // Entered before its parts are visited, which ends a cycle.
            let object = object.clone().unbind();
            self.seen.insert(address, Seen { object, state: State::Single, item: self.item });
            is_new = true;
        }
        let hits = self.hits;
        let size = leaf.map_or_else(|| self.visit_parts(object, depth + 1, accept), Ok)?;
        if self.hits > hits {
            self.found.insert(address);
        }
        if is_new && size < LARGE {
            self.seen.remove(&address);
        }
        Ok(size)
    }

    fn visit_parts(
        &mut self,
        object: &Bound<'_, PyAny>,
        depth: usize,
        accept: &Bound<'_, PyAny>,
    ) -> PyResult<usize> {
        let py = object.py();
        let mut size = WORD;
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            let len = dict.len();
            // `accept` runs any code, and PyO3's iterator panics if that changes the dict.
            for (key, value) in dict.iter().take(len) {
                size += leaf_size(&key)?.unwrap_or(WORD) + self.visit(&value, 2, depth, accept)?;
                if dict.len() != len {
                    return Err(PyRuntimeError::new_err("a dict changed size while it was read"));
                }
            }
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            for part in list {
                size += self.visit(&part, 2, depth, accept)?;
            }
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            for part in tuple {
                size += self.visit(&part, 2, depth, accept)?;
            }
        } else if !self.pickles_by_name(object) {
            // It may hold an array or other native data, so it counts as large until it is pickled.
            size = LARGE;
            for part in self.get_referents.bind(py).call1((object,))?.cast_into::<PyList>()? {
                self.visit(&part, 3, depth, accept)?;
            }
        }
        Ok(size)
    }

    fn pickles_by_name(&self, object: &Bound<'_, PyAny>) -> bool {
        object.is_instance_of::<PyType>()
            || object.is_instance_of::<PyModule>()
            || object.get_type().is(&self.function_type)
    }
}

#[pymethods]
impl Repeats {
    #[classattr]
    const LARGE: usize = LARGE;

    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        Ok(Self {
            seen: HashMap::new(),
            found: HashSet::new(),
            hits: 0,
            item: 0,
            pruned_at: 0,
            get_referents: py.import("gc")?.getattr("get_referents")?.unbind(),
            function_type: py.import("types")?.getattr("FunctionType")?.unbind(),
        })
    }

    /// Gives the ids of the common objects in `item` and of all that lead to one, or None.
    ///
    /// When a second item refers to an object, `accept` is asked whether it is to be common.
    fn find(
        &mut self,
        item: &Bound<'_, PyAny>,
        accept: &Bound<'_, PyAny>,
    ) -> PyResult<Option<HashSet<usize>>> {
        self.item += 1;
        // Lets go of what a generator has dropped, at a constant cost for each item.
        if (self.item - self.pruned_at) * 4 >= self.seen.len() as u64 {
            self.seen.retain(|_, seen| references(seen.object.as_ptr()) > 1);
            self.pruned_at = self.item;
        }
        self.visit(item, 2, 0, accept)?;
        Ok(Some(std::mem::take(&mut self.found)).filter(|found| !found.is_empty()))
    }

    /// Finds the common objects of items that stay as they are, before `find` is called for each.
    fn survey(&mut self, items: &Bound<'_, PyAny>, accept: &Bound<'_, PyAny>) -> PyResult<()> {
        for item in items.try_iter()? {
            self.find(&item?, accept)?;
            items.py().check_signals()?;
        }
        self.seen.retain(|_, seen| seen.state != State::Single);
        Ok(())
    }

    /// Stops treating the object with this id as common, because it has changed.
    fn mark_changing(&mut self, id: usize) {
        self.seen.entry(id).and_modify(|seen| seen.state = State::Changing);
    }
}
