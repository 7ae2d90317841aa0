//! `dspack.Segment`: a part of a recording, which is read only when it is asked for.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use dspack::{ContentId, LazyPayload, Logical, Pack};
use dspack_media::decode;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyType};

use crate::build::Built;
use crate::error::OrRaise;
use crate::{helpers, payload};

/// The packs that unpickled segments hold open. A batch of them would else take a descriptor each.
static REOPENED: Mutex<Vec<Weak<Pack>>> = Mutex::new(Vec::new());
static TORCH_COLLATES: AtomicBool = AtomicBool::new(false);

/// A pack's path and content id, and a recording's address and attributes in it.
type Reference = (PathBuf, [u8; 16], [u8; 16], Attributes);
type Attributes = Vec<(String, i64)>;

/// A part of a recording: `frames` frames from frame `start` on, of one `channel` or of all.
///
/// It is not `bytes`, so that nothing takes the whole recording for it. `dspack.decode_audio` gives
/// its samples, and `wav()` a file for other libraries.
#[pyclass(frozen, module = "dspack")]
pub(crate) struct Segment {
    pub(crate) recording: LazyPayload,
    pub(crate) range: decode::Segment,
    /// The recording, if it came as a Python object.
    given: Option<Py<PyBytes>>,
    /// Keeps its entry in `REOPENED` alive.
    _reopened: Option<Arc<Pack>>,
}

impl Segment {
    /// The part that the attributes of `recording` state.
    pub(crate) fn build(py: Python<'_>, recording: LazyPayload) -> Built<'_> {
        Self::of(py, recording)?.into_bound_py_any(py)
    }

    fn of(py: Python<'_>, recording: LazyPayload) -> PyResult<Self> {
        // torch may be imported after dspack, so this cannot be done once at import.
        if !TORCH_COLLATES.load(Relaxed) {
            let done = helpers::call(py, "let_torch_collate", (py.get_type::<Self>(),))?;
            TORCH_COLLATES.store(done.is_truthy()?, Relaxed);
        }
        let range = decode::Segment::from_attributes(recording.attributes());
        Ok(Self { recording, range, given: None, _reopened: None })
    }

    fn of_bytes<'a>(
        recording: Bound<'_, PyBytes>,
        attributes: impl Iterator<Item = (&'a str, i64)>,
    ) -> PyResult<Self> {
        let bytes = PyBackedBytes::from(recording.clone());
        let payload = LazyPayload::in_memory(bytes, Some(Logical::Audio), attributes);
        let segment = Self::of(recording.py(), payload)?;
        Ok(Self { given: Some(recording.unbind()), ..segment })
    }

    fn attributes(&self) -> Attributes {
        self.recording.attributes().map(|(name, value)| (name.into(), value)).collect()
    }

    fn reference(&self) -> Option<Reference> {
        let (pack, address) = self.recording.address()?;
        Some((pack.path()?.into(), pack.content_id().to_bytes(), address, self.attributes()))
    }
}

#[pymethods]
impl Segment {
    #[new]
    #[pyo3(signature = (recording, start = 0, frames = None, channel = None))]
    fn new(
        recording: Bound<'_, PyBytes>,
        start: i64,
        frames: Option<i64>,
        channel: Option<i64>,
    ) -> PyResult<Self> {
        let refuse = |why: String| Err(PyValueError::new_err(why));
        let Some(audio) = dspack_media::probe(recording.as_bytes()).and_then(|it| it.audio())
        else {
            return refuse("the recording is not a WAV, FLAC, Ogg, MP3 or SPHERE file".into());
        };
        let total = audio.frames.and_then(|frames| i64::try_from(frames).ok());
        if start < 0 || frames.is_some_and(|frames| frames < 0) {
            return refuse("`start` and `frames` cannot be negative".into());
        }
        if let Some(total) = total.filter(|&total| start > total) {
            return refuse(format!("`start` is {start}, but the recording has {total} frames"));
        }
        let channels = i64::from(audio.channels);
        if let Some(channel) = channel.filter(|channel| !(0..channels).contains(channel)) {
            return refuse(format!(
                "there is no channel {channel}: the recording has {channels}, numbered from 0"
            ));
        }
        let attributes = [
            ("channel", channel.filter(|_| channels > 1)),
            ("channels", Some(channels)),
            ("frames", frames.into_iter().chain(total.map(|total| total - start)).min()),
            ("sample_rate", Some(audio.sample_rate.into())),
            ("start", Some(start)),
        ];
        let attributes = attributes.into_iter().filter_map(|(name, value)| Some((name, value?)));
        Self::of_bytes(recording, attributes)
    }

    /// The whole recording, as its file was. Each access reads a new copy.
    #[getter]
    fn recording<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let content = self.recording.content();
        match &self.given {
            Some(bytes) => Ok(bytes.bind(py).clone()),
            None => payload::copy_bytes(py, content, 0..content.len()),
        }
    }

    /// The first frame, counted from the recording's.
    #[getter]
    fn start(&self) -> u64 {
        self.range.start
    }

    /// The length. None if it runs to the end of a recording whose header has no length.
    #[getter]
    fn frames(&self) -> Option<u64> {
        self.range.frames
    }

    /// The one channel that it takes, from 0, or None for all.
    #[getter]
    fn channel(&self) -> Option<u32> {
        self.range.channel
    }

    /// The recording's frames per second.
    #[getter]
    fn sample_rate(&self) -> Option<i64> {
        self.recording.attributes().find(|(name, _)| *name == "sample_rate").map(|(_, rate)| rate)
    }

    /// A WAV file of just this audio: in 16 bits if those hold its samples exactly, else floats.
    fn wav<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &crate::decode::wav(py, self.recording.content(), self.range)?))
    }

    fn __eq__(&self, other: &Self) -> PyResult<bool> {
        Ok(self.range == other.range
            && self.recording.has_content_of(&other.recording).or_raise()?)
    }

    fn __hash__(&self) -> u64 {
        self.range.start.rotate_left(32) ^ self.recording.content().len() as u64
    }

    fn __repr__(&self) -> String {
        let frames = self.range.frames.map_or("all".into(), |frames| frames.to_string());
        let channel = self.range.channel.map(|it| format!(", channel {it},")).unwrap_or_default();
        let (start, size) = (self.range.start, self.recording.content().len());
        format!(
            "<dspack.Segment: {frames} frames from {start}{channel} of a {size}-byte recording>"
        )
    }

    fn __copy__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __deepcopy__(slf: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        slf
    }

    /// The pickle has the segment's own audio, for when the pack is gone, and never the rest of a
    /// long recording.
    fn __reduce__<'py>(&self, py: Python<'py>) -> Built<'py> {
        let arguments = match self.given.is_none().then(|| self.wav(py)) {
            Some(Ok(wav)) => (self.reference(), wav, None),
            // What does not decode cannot be cut. Damage is met again in reading the recording.
            _ => (None, self.recording(py)?, Some(self.attributes())),
        };
        (py.get_type::<Self>().getattr("_restore")?, arguments).into_bound_py_any(py)
    }

    /// `file` is the recording if it comes with `attributes`, and else just the segment's audio.
    #[classmethod]
    fn _restore(
        class: &Bound<'_, PyType>,
        reference: Option<Reference>,
        file: Bound<'_, PyBytes>,
        attributes: Option<Attributes>,
    ) -> PyResult<Self> {
        if let Some((path, id, address, attributes)) = reference
            && let Some(pack) = reopen(path, ContentId::from_bytes(id))
        {
            let audio = Some(Logical::Audio);
            let recording = LazyPayload::at(&pack, address, audio, borrowed(&attributes));
            let segment = Self::of(class.py(), recording.or_raise()?)?;
            return Ok(Self { _reopened: Some(pack), ..segment });
        }
        match attributes {
            Some(attributes) => Self::of_bytes(file, borrowed(&attributes)),
            None => Self::new(file, 0, None, None),
        }
    }
}

fn borrowed(attributes: &[(String, i64)]) -> impl Iterator<Item = (&str, i64)> {
    attributes.iter().map(|(name, value)| (name.as_str(), *value))
}

/// `None` if the pack is no longer at its path.
fn reopen(path: PathBuf, id: ContentId) -> Option<Arc<Pack>> {
    let reopened = || REOPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let known = reopened().iter().filter_map(Weak::upgrade).find(|pack| pack.content_id() == id);
    known.or_else(|| {
        let pack = Arc::new(Pack::open(path).ok().filter(|pack| pack.content_id() == id)?);
        let mut reopened = reopened();
        reopened.retain(|pack| pack.strong_count() > 0);
        reopened.push(Arc::downgrade(&pack));
        Some(pack)
    })
}
