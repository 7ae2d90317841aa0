//! `returnn-hdf`: the sequences of RETURNN's HDF files, each under its tag.

mod data_keys;
mod joined;
mod next_gen;

use dspack_common::{Error, Result};
use dspack_write::Key;

use crate::arrays::hdf5::{File, Members, is_hdf5};
use crate::arrays::{Array, Metadata, Reading, Values, in_array};
use crate::format::{Fit, Format, Sample};
use crate::io::{Context, Input};
use crate::run::{Run, ShardStrategy, Source, key_of_last};

pub(super) const FORMAT: Format = Format {
    name: "returnn-hdf",
    about: "{seq_tag, DATA_KEY: the sequence's array, ...}",
    options: &[],
    shards: |_| ShardStrategy::Counted,
    fit,
    open: |_| Ok(Box::new(ReturnnHdf)),
};

const TAG: &str = "seq_tag";

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// `HDFDataset`'s: one array for each data key, with all sequences end to end.
    Joined,
    /// `NextGenHDFDataset`'s: one array for each data key and sequence.
    NextGen,
}

impl Layout {
    fn of(root: &Members) -> Option<Self> {
        let has = |names: [&str; 2]| names.iter().all(|name| root.find(name).is_some());
        if has(["seqTags", "seqLengths"]) {
            Some(Self::Joined)
        } else {
            has(["seq_names", "streams"]).then_some(Self::NextGen)
        }
    }
}

/// Damage is for the reading to report, and options that pick arrays ask for `hdf5`.
fn fit(sample: &Sample) -> Result<Fit> {
    let options = &sample.context.options;
    if !is_hdf5(sample) || !options.datasets.is_empty() || options.group.is_some() {
        return Ok(Fit::No);
    }
    let reading = Reading::new(sample.context);
    let root = File::open(&reading, sample.input).and_then(|file| file.members(&file.root()?));
    Ok(if root.is_ok_and(|root| Layout::of(&root).is_some()) { Fit::Unmistakable } else { Fit::No })
}

struct ReturnnHdf;

/// One input, being read.
struct Part<'a> {
    reading: &'a Reading<'a>,
    file: &'a File<'a>,
    source: usize,
}

impl<'a> Part<'a> {
    fn values(&self) -> Values<'a> {
        Values::new(self.reading, Some(self.file))
    }

    fn optional_array(&self, path: &str) -> Result<Option<Array<'a>>> {
        let array = self.file.find(path).and_then(|object| {
            object.filter(|it| it.is_array()).map(|it| self.file.array(&it)).transpose()
        });
        array.map_err(|error| in_array(error, path))
    }

    /// An array that has a first axis, and the length of that.
    fn array(&self, path: &str) -> Result<(Array<'a>, u64)> {
        let array = self.optional_array(path)?;
        let with_len = array.and_then(|array| array.len().map(|len| (array, len)));
        with_len.ok_or_else(|| malformed(format!("there is no array `{path}`")))
    }

    fn tags(&self, path: &str) -> Result<(Array<'a>, u64)> {
        let (tags, count) = self.array(path)?;
        match tags.shape.len() == 1 && (tags.element.is_text() || count == 0) {
            true => Ok((tags, count)),
            false => Err(malformed(format!("`{path}` is not a list of strings"))),
        }
    }

    /// The names in a group, sorted as Python sorts them. A group that is not there has none.
    fn names_in(&self, path: &str) -> Result<Vec<String>> {
        let members = self.file.find(path)?.map(|group| self.file.members(&group)).transpose()?;
        Ok(members.iter().flat_map(Members::by_name).map(|it| it.name.to_string()).collect())
    }

    fn size(&self) -> u64 {
        self.reading.context.inputs[self.source].size().unwrap_or(0)
    }
}

fn malformed(cause: String) -> Error {
    Error::data(cause).with_hint("write the file again, or take its arrays with `--from hdf5`")
}

fn tag_text(tag: &[u8]) -> Result<&str> {
    str::from_utf8(tag)
        .map_err(|_| Error::row(format!("its tag `{}` is not UTF-8", String::from_utf8_lossy(tag))))
}

/// The field that holds a data key's arrays.
fn field_of(key: &str) -> String {
    if key == TAG { format!("targets/{key}") } else { key.into() }
}

impl Source for ReturnnHdf {
    fn key(&self) -> Option<Key> {
        Some(key_of_last(TAG))
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        let (context, reading) = (run.context, &Reading::new(run.context));
        let (mut metadata, mut keys) = (Metadata::default(), data_keys::Descriptions::default());
        reading.each_input(run, |run, source| {
            let file = &File::open(reading, &context.inputs[source])?;
            let (part, root) = (Part { reading, file, source }, file.root()?);
            let members = file.members(&root)?;
            let known: &[_] = match Layout::of(&members) {
                Some(Layout::Joined) => {
                    joined::add(run, &part, &mut keys)?;
                    &["inputs", "labels", "seqLengths", "seqTags", "targets", "times"]
                }
                Some(Layout::NextGen) => {
                    next_gen::add(run, &part, &mut metadata)?;
                    &["seq_names", "streams"]
                }
                None => {
                    return Err(Error::data("it lacks RETURNN's `seqTags` and `seqLengths`")
                        .with_hint("take its arrays with `--from hdf5`"));
                }
            };
            let others = members.by_name().iter().filter(|it| !known.contains(&&*it.name));
            context
                .leave_out("arrays and groups that RETURNN does not read", others.count() as u64);
            let mut attributes = file.attributes(&root)?;
            // They count one file, and `data_keys` has the counts of all.
            attributes.retain(|(name, _)| !matches!(&**name, "numSeqs" | "numTimesteps"));
            metadata.add_arrays(run, &mut part.values(), &attributes)
        })?;
        keys.store(run)
    }

    fn place(&self, _: &Context, _: &Input, position: u64) -> String {
        format!("sequence {position}")
    }
}
