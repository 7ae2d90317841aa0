//! `NextGenHDFDataset`'s layout: each sequence of each stream is an array of its own, at
//! `streams/KEY/data/TAG`.

use dspack_common::Result;
use dspack_write::Row;

use super::{Part, TAG, field_of, malformed, tag_text};
use crate::arrays::hdf5::{Members, Object};
use crate::arrays::{Metadata, in_array, of_one_row, share_of};
use crate::run::{Job, Run};

const TAGS: &str = "seq_names";
/// A sequence's size is not known before it is read, so jobs go by the average.
const MAX_SEQUENCES_PER_JOB: u64 = 256;

struct Stream {
    field: String,
    data: Object,
    sequences: Members,
}

/// Keeps the stream's attributes, and the arrays beside its data, as metadata.
fn open_stream(run: &mut Run, part: &Part, name: &str, metadata: &mut Metadata) -> Result<Stream> {
    let (file, path) = (part.file, format!("streams/{name}"));
    let (Some(stream), Some(data)) = (file.find(&path)?, file.find(&format!("{path}/data"))?)
    else {
        return Err(malformed(format!("there is no group `{path}/data`")));
    };
    let mut beside = file.attributes(&stream)?;
    beside.iter_mut().for_each(|(attribute, _)| *attribute = format!("{name}@{attribute}"));
    for other in part.names_in(&path)? {
        let array = part.optional_array(&format!("{path}/{other}"))?;
        beside.extend(array.map(|array| (format!("{name}/{other}"), array)));
    }
    metadata.add_arrays(run, &mut part.values(), &beside)?;
    Ok(Stream { field: field_of(name), sequences: file.members(&data)?, data })
}

pub(super) fn add(run: &mut Run, part: &Part, metadata: &mut Metadata) -> Result<()> {
    let (file, (tags, count)) = (part.file, part.tags(TAGS)?);
    let mut streams = Vec::new();
    for name in part.names_in("streams")? {
        let stream = open_stream(run, part, &name, metadata)?;
        let unlisted = (stream.sequences.by_name().len() as u64).saturating_sub(count);
        run.context.leave_out("arrays of sequences that `seq_names` does not list", unlisted);
        streams.push(stream);
    }
    let per_job = run.row_sink.job_bytes() as u64 * count / file.size();
    let wanted = run.scope.rows(part.source, count);
    let (per_job, mut next) = (per_job.clamp(1, MAX_SEQUENCES_PER_JOB), wanted.start);
    let next_job = |_| {
        let numbers = next..wanted.end.min(next + per_job);
        next = numbers.end;
        let share = share_of(part.size(), &numbers, count);
        Ok((!numbers.is_empty()).then(|| Job::new(0, share, numbers).of_input(part.source)))
    };
    run.extend(next_job, |numbers, batch| {
        let mut values = part.values();
        let tags = tags.texts(&mut values, numbers.clone()).map_err(|it| in_array(it, TAGS))?;
        numbers.zip(&tags).try_for_each(|(number, tag)| {
            let mut write = |row: &mut Row| {
                let tag = tag_text(tag)?;
                row.begin_object()?;
                row.str(TAG);
                row.str(tag);
                for Stream { field, data, sequences } in &streams {
                    let member = sequences.find(&tag.replace('/', "\\"));
                    let object = member.map(|it| file.follow(data, it)).transpose()?.flatten();
                    let object = object.ok_or_else(|| malformed(format!("`{field}` lacks it")))?;
                    let array = file.array(&object).map_err(|error| in_array(error, field))?;
                    part.reading.context.options.progress.add_bytes(array.bytes() as usize);
                    row.str(field);
                    values.whole(row, &array).map_err(|error| in_array(error, field))?;
                }
                Ok(row.end()?)
            };
            let place = |_| format!("sequence {number} (`{}`)", String::from_utf8_lossy(tag));
            batch.add(number, |row, _| write(row).map_err(of_one_row), place)
        })
    })
}
