//! WebDataset's layout: a row's files are `KEY.FIELD`, one after the other.

use std::collections::HashSet;

use dspack::Value;
use dspack_common::sample_name::{lower_case, split};

use super::names::{UniquePaths, safe, shown};
use super::{extension, npy_header, path, position, text_of};
use crate::literal::Literal;
use crate::sinks::{Content, Kind, Sink};
use crate::task::Fields;
use crate::{Error, Loss, Place, Result, Task, segment};

pub(super) const KEY: &str = "__key__";

/// Appended to a key, so that it can be checked as a whole file name.
const ANY_FIELD: &[u8] = b".FIELD";

const BAD_KEY: Loss = Loss {
    cause: "WebDataset would not find this key again",
    hint: "pass `--lossy` to put `_` for its dots, or leave `__key__` out with `--fields` to \
           number the samples",
    outcome: "keys changed so that WebDataset reads them whole",
};
const SAME_KEY: Loss = Loss {
    cause: "the row before has the same key, so WebDataset would make one sample of both",
    hint: "pass `--lossy` to add `~ROW` to such keys",
    outcome: "keys that repeated the one before, and got `~ROW` added",
};

pub(super) fn write(task: &Task, sink: &mut dyn Sink) -> Result<()> {
    let last_dot = task.view.set(0).recipe_entry("last_dot")?.is_some();
    let names =
        (sink.kind() == Kind::Folder).then(|| UniquePaths::new(task, Kind::Folder)).transpose()?;
    let mut samples =
        SampleWriter { task, sink, names, last_dot, key: Vec::new(), written: HashSet::new() };
    task.each_row(|row, fields| samples.row(row, fields))?;
    sink.finish()
}

struct SampleWriter<'a, 's> {
    task: &'a Task<'a>,
    sink: &'s mut dyn Sink,
    /// Only for a folder, where no two samples may have one key.
    names: Option<UniquePaths<'a>>,
    /// The pack was read with `--last-dot`, so its keys had dots before.
    last_dot: bool,
    /// The current sample's key, with a dot at its end.
    key: Vec<u8>,
    /// The current sample's fields.
    written: HashSet<Vec<u8>>,
}

impl SampleWriter<'_, '_> {
    fn row(&mut self, row: usize, fields: &mut Fields) -> Result<()> {
        let own_key = position(fields, KEY).filter(|&index| text_of(fields[index].1).is_some());
        let own_key = own_key.and_then(|index| text_of(fields.remove(index).1));
        let number = self.task.numbered(row);
        self.begin(Place { row, field: KEY }, own_key.unwrap_or(number.as_bytes()))?;

        let (mut rest, has_cls) = (Vec::new(), position(fields, "cls").is_some());
        for &(name, value) in &*fields {
            let (place, Some(field)) = (Place::new(row, name), text_of(name)) else {
                rest.push((name, value));
                continue;
            };
            match (value, field, value.as_tensor().and_then(npy_header)) {
                (Value::Bytes(payload), ..) => {
                    if let Some(wav) = segment::cut(self.task, place, payload)? {
                        self.add(place, &with_extension(field, Some("wav")), Content::Bytes(&wav))?;
                        continue;
                    }
                    // Rows with `__key__` came from WebDataset, so their fields are extensions.
                    let extension = extension(payload)?.filter(|_| own_key.is_none());
                    self.add(
                        place,
                        &with_extension(field, extension),
                        Content::Payload(&[], payload),
                    )?;
                }
                (Value::Tensor(tensor), _, Some(header)) => {
                    self.task.change(place, "tensors written as .npy files");
                    let field = with_extension(field, Some("npy"));
                    self.add(place, &field, Content::Payload(&header, tensor.data()))?;
                }
                (Value::Str(text), b"txt", _) => {
                    self.add(place, field, Content::Bytes(text.as_bytes()))?
                }
                (Value::Int(class), b"cls" | b"label", _) if field == b"cls" || !has_cls => {
                    self.add(place, b"cls", Content::Bytes(class.to_string().as_bytes()))?;
                }
                (_, b"json", _) => {
                    let mut json = Vec::new();
                    Literal::json(self.task, place, &mut json).value(value)?;
                    self.add(place, field, Content::Bytes(&json))?;
                }
                _ => rest.push((name, value)),
            }
        }
        // A sample needs at least one file, even if that is an empty object.
        if !rest.is_empty() || self.written.is_empty() {
            let (place, mut json) = (Place { row, field: "" }, Vec::new());
            Literal::json(self.task, place, &mut json).fields(&rest)?;
            for &(name, _) in &rest {
                self.task
                    .change(Place::new(row, name), "values written into their sample's JSON file");
            }
            let field = if self.written.contains(&b"json"[..]) { "fields.json" } else { "json" };
            self.add(place, field.as_bytes(), Content::Bytes(&json))?;
        }
        Ok(())
    }

    fn begin(&mut self, place: Place, key: &[u8]) -> Result<()> {
        let mut name = safe(self.task, place, &[key, ANY_FIELD].concat(), self.sink.kind())?;
        if split(&name, self.last_dot) != Ok(name.len().saturating_sub(ANY_FIELD.len())) {
            let cause = format!("WebDataset would not read the key {} whole", shown(key));
            self.task.lose_because(place, &BAD_KEY, cause)?;
            name = repaired_name(name.strip_suffix(ANY_FIELD).unwrap_or(&name), self.last_dot);
        }
        if let Some(names) = &mut self.names {
            name = names.assign(place, &name, None)?.path;
        } else if name.strip_suffix(&ANY_FIELD[1..]) == Some(&self.key) {
            self.task.lose(place, &SAME_KEY)?;
            name = path::numbered(&name, place.row);
        }
        name.truncate(name.len() - ANY_FIELD.len() + 1);
        self.key = name;
        self.written.clear();
        Ok(())
    }

    fn add(&mut self, place: Place, field: &[u8], content: Content) -> Result<()> {
        let plain = |&c: &u8| if path::is_separator(&c) { b'_' } else { c };
        let name: Vec<u8> = b"x.".iter().chain(&*lower_case(field)).map(plain).collect();
        let name = path::repaired(&name, self.sink.kind());
        let mut field = name.strip_prefix(b"x.").unwrap_or(&name).to_vec();
        // Key and field may be safe on their own, and together spell `..` or `__NAME__`.
        let is_valid = |field: &[u8]| {
            let name = [&self.key[..], field].concat();
            path::fault(&name, self.sink.kind()).is_none() && split(&name, self.last_dot).is_ok()
        };
        if !is_valid(&field) {
            field.push(b'-');
        }
        if !place.field.is_empty() && place.field.as_bytes() != field {
            self.task.change(place, "fields whose files have another extension than their name");
        }
        let name = [&self.key[..], &field].concat();
        if !is_valid(&field) {
            return Err(Error::data(format!("a file cannot be called {}", shown(&name)))
                .at(place)
                .with_hint("leave the field out with `--fields`"));
        }
        if !self.written.insert(field) {
            return Err(Error::data(format!("another field is written as {} too", shown(&name)))
                .at(place)
                .with_hint("leave one of them out with `--fields`"));
        }
        self.sink.add(&name, content)
    }
}

/// WebDataset decodes a file by its last extension.
fn with_extension(field: &[u8], extension: Option<&str>) -> Vec<u8> {
    let last = field.rsplit(|&c| c == b'.').next().unwrap_or_default();
    match extension.map(str::as_bytes) {
        Some(extension) if field == b"data" => extension.into(),
        Some(extension) if last != extension && last != b"jpeg" => {
            [field, b".", extension].concat()
        }
        _ => field.into(),
    }
}

/// The name `KEY.FIELD`, with the key changed so that WebDataset splits it at that dot.
fn repaired_name(key: &[u8], last_dot: bool) -> Vec<u8> {
    let mut name = key.to_vec();
    let base = name.iter().rposition(|&c| c == b'/').map_or(0, |slash| slash + 1);
    name[base..].iter_mut().filter(|c| **c == b'.').for_each(|c| *c = b'_');
    name.extend((base == key.len()).then_some(&b'_').into_iter().chain(ANY_FIELD));
    if split(&name, last_dot).is_err() {
        name.insert(0, b'x');
    }
    name
}
