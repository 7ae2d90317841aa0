//! `HDFDataset`'s layout: each data key is one array, and `seqLengths` says where to cut it.

use std::ops::Range;

use dspack_common::Result;
use dspack_write::Row;

use super::data_keys::{self, DataKey, Descriptions};
use super::{Part, TAG, malformed, tag_text};
use crate::arrays::{Array, Window, in_array, shape_text, share_of};
use crate::run::{Job, Run};

const LENGTHS: &str = "seqLengths";
const TAGS: &str = "seqTags";
const TIMES: &str = "times";
const LENGTHS_PER_READ: u64 = 16_384;
/// About what a sequence costs apart from its arrays, as a number of bytes.
const SEQUENCE_COST: u64 = 128;

/// Consecutive sequences.
struct Sequences {
    numbers: Range<u64>,
    /// For each data key, where each sequence starts, and where the last ends.
    bounds: Vec<Vec<u64>>,
}

/// Goes through `seqLengths`, and sums them up to offsets.
struct Cutter<'a> {
    keys: &'a [DataKey<'a>],
    lengths: &'a Array<'a>,
    count: u64,
    next: u64,
    /// The lengths of some sequences from `first_held` on.
    held: Vec<i128>,
    first_held: u64,
    offsets: Vec<u64>,
}

impl Cutter<'_> {
    /// The length of the next sequence for a key. An old file has one length for all keys.
    fn length(&mut self, key: usize) -> Result<i128> {
        let columns = self.lengths.shape.get(1).map_or(1, |&columns| columns as usize);
        if (self.next - self.first_held) as usize * columns >= self.held.len() {
            let numbers = self.next..self.count.min(self.next + LENGTHS_PER_READ);
            let held = self.lengths.integers(numbers).map_err(|it| in_array(it, LENGTHS))?;
            self.held = held.ok_or_else(|| malformed(format!("`{LENGTHS}` are not integers")))?;
            self.first_held = self.next;
        }
        Ok(self.held[(self.next - self.first_held) as usize * columns + key.min(columns - 1)])
    }

    fn next_job(&mut self, goal: usize, end: u64, size: u64) -> Result<Option<Job<Sequences>>> {
        let mut bounds: Vec<_> = self.offsets.iter().map(|&offset| vec![offset]).collect();
        let (first, mut cost, mut bytes) = (self.next, 0, 0);
        while cost < goal as u64 && self.next < end {
            for (index, DataKey { array, description, .. }) in self.keys.iter().enumerate() {
                let (length, left) = (self.length(index)?, array.shape[0] - self.offsets[index]);
                let Some(length) = u64::try_from(length).ok().filter(|&length| length <= left)
                else {
                    return Err(malformed(format!(
                        "`{LENGTHS}` gives sequence {} a length of {length}, but `{}` has {left} \
                         frames left",
                        self.next, description.name
                    )));
                };
                self.offsets[index] += length;
                bounds[index].push(self.offsets[index]);
                bytes += length * array.slice_bytes();
                cost += length * array.slice_weight();
            }
            (self.next, cost) = (self.next + 1, cost + SEQUENCE_COST);
        }
        let numbers = first..self.next;
        let share = share_of(size, &numbers, self.count);
        Ok((first < self.next)
            .then(|| Job::new(bytes as usize, share, Sequences { numbers, bounds })))
    }
}

/// Without a `targets` group, there may be one more column, which means nothing.
fn check_columns(part: &Part, lengths: &Array, keys: &[DataKey], tags: u64) -> Result<()> {
    let spare = u64::from(part.file.find("targets")?.is_none());
    let columns = keys.len() as u64..=keys.len() as u64 + spare;
    match lengths.shape[..] {
        // A writer that got no sequences has not made all of its arrays.
        [0, ..] if tags == 0 => Ok(()),
        [count] if count == tags => Ok(()),
        [count, found] if count == tags && columns.contains(&found) => Ok(()),
        _ => Err(malformed(format!(
            "`{LENGTHS}` has the shape {}, but there are {tags} tags and {} data keys",
            shape_text(&lengths.shape),
            keys.len()
        ))),
    }
}

/// The optional `times` of old files, which have an entry for each sequence or for each frame.
struct Times<'a> {
    array: Array<'a>,
    per_frame: bool,
}

impl<'a> Times<'a> {
    fn find(part: &Part<'a>, keys: &[DataKey], count: u64) -> Result<Option<Self>> {
        let Some(array) = part.optional_array(TIMES)? else { return Ok(None) };
        let per_frame = keys.first().is_some_and(|key| key.array.len() == array.len());
        if (per_frame || array.len() == Some(count)) && keys.iter().all(|key| key.field != TIMES) {
            return Ok(Some(Self { array, per_frame }));
        }
        part.reading.context.leave_out("arrays `times` that do not go with the sequences", 1);
        Ok(None)
    }
}

pub(super) fn add(run: &mut Run, part: &Part, descriptions: &mut Descriptions) -> Result<()> {
    let ((tags, count), (lengths, _)) = (part.tags(TAGS)?, part.array(LENGTHS)?);
    let mut keys = data_keys::find(part)?;
    check_columns(part, &lengths, &keys, count)?;
    let times = Times::find(part, &keys, count)?;
    let offsets = vec![0; keys.len()];
    let mut cutter = Cutter {
        keys: &keys,
        lengths: &lengths,
        count,
        next: 0,
        held: Vec::new(),
        first_held: 0,
        offsets,
    };
    let goal = run.row_sink.job_bytes();
    let wanted = run.scope.rows(part.source, count);
    // All lengths are read, since the metadata counts the frames of the whole file.
    let next_job = |_| loop {
        let first = cutter.next;
        let end = [wanted.start, wanted.end].into_iter().find(|&it| it > first).unwrap_or(count);
        let job = cutter.next_job(goal, end, part.size())?;
        if job.is_none() || wanted.contains(&first) {
            return Ok(job.map(|job| job.of_input(part.source)));
        }
    };
    run.extend(next_job, |Sequences { numbers, bounds }, batch| {
        let mut values = part.values();
        let tags = tags.texts(&mut values, numbers.clone()).map_err(|it| in_array(it, TAGS))?;
        let mut fields: Vec<_> =
            keys.iter().zip(&bounds).map(|(key, it)| (&*key.field, &key.array, Some(it))).collect();
        fields.extend(times.iter().map(|it| (TIMES, &it.array, it.per_frame.then(|| &bounds[0]))));
        let window = |&(name, array, bounds): &(_, _, Option<&Vec<u64>>)| {
            let slices = bounds.map_or(numbers.clone(), |it| it[0]..it[it.len() - 1]);
            Window::new(array, slices).map_err(|error| in_array(error, name))
        };
        let windows = fields.iter().map(window).collect::<Result<Vec<_>>>()?;

        numbers.clone().zip(&tags).enumerate().try_for_each(|(index, (number, tag))| {
            let mut write = |row: &mut Row| {
                row.begin_object()?;
                row.str(TAG);
                row.str(tag_text(tag)?);
                for ((name, _, bounds), window) in fields.iter().zip(&windows) {
                    row.str(name);
                    let written = match bounds {
                        Some(it) => window.slices(&mut values, row, it[index]..it[index + 1]),
                        None => window.slice(&mut values, row, number),
                    };
                    written.map_err(|error| in_array(error, name))?;
                }
                Ok(row.end()?)
            };
            let place = |_| format!("sequence {number} (`{}`)", String::from_utf8_lossy(tag));
            batch.add(number, |row, _| write(row), place)
        })
    })?;

    let offsets = cutter.offsets;
    for (key, frames) in keys.iter_mut().zip(offsets) {
        key.description.frames = frames;
        run.context.leave_out("frames after the last sequence", key.array.shape[0] - frames);
    }
    descriptions.add(part, &keys)
}
