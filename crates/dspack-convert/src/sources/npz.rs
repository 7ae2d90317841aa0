//! `npz`: a ZIP of NumPy arrays, whose slices are the rows, or each of which is one.

use dspack_common::{Error, Result};
use dspack_write::{Key, Row};

use crate::archive::zip::{Archive, Decoders, Entry, Kind, Member};
use crate::arrays::{
    MEMBER_KEY, MEMBER_VALUE, Metadata, Picks, Reading, Slices, Values, Verdict, in_array, numpy,
    of_one_row, segments,
};
use crate::format::{Fit, Format, Sample};
use crate::io::{Context, Input};
use crate::run::{Job, Run, ShardStrategy, Source, key_of_last};

pub(super) const FORMAT: Format = Format {
    name: "npz",
    about: "{NAME: a slice of that array, ...}",
    options: &["dataset", "group"],
    shards: |options| {
        if options.group.is_some() { ShardStrategy::Whole } else { ShardStrategy::Counted }
    },
    fit,
    open,
};

/// About what a member costs apart from its content, as a number of bytes.
const MEMBER_COST: u64 = 1024;

fn fit(sample: &Sample) -> Result<Fit> {
    const NAME_OFFSET: usize = 30;
    let (options, raw) = (&sample.context.options, sample.raw());
    let first_name = raw.get(26..28).and_then(|len| {
        raw.get(NAME_OFFSET..NAME_OFFSET + usize::from(u16::from_le_bytes([len[0], len[1]])))
    });
    let holds_arrays = first_name.is_some_and(|name| name.ends_with(b".npy"));
    let picks_arrays = !options.datasets.is_empty() || options.group.is_some();
    Ok(match sample.is_zip() {
        true if sample.name().ends_with(".npz") || holds_arrays && picks_arrays => {
            Fit::Unmistakable
        }
        true if holds_arrays => Fit::Richer,
        _ => Fit::No,
    })
}

fn open(context: &Context) -> Result<Box<dyn Source>> {
    let group = context.options.group.as_deref();
    if group.is_some_and(|group| segments(group).next().is_some()) {
        return Err(Error::usage("an npz file has no groups")
            .with_hint("`--group /` makes a row of each array"));
    }
    Ok(Box::new(Npz { by_member: group.is_some() }))
}

struct Npz {
    by_member: bool,
}

/// The name of the array that an entry is, if it is one and is wanted.
fn wanted(context: &Context, picks: &Picks, entry: &Entry) -> Option<String> {
    let Some(name) = entry.name.strip_suffix(".npy").filter(|_| entry.kind == Kind::File) else {
        context.leave_out("members that are not arrays", (entry.kind != Kind::Folder).into());
        return None;
    };
    let path = segments(name).collect::<Vec<_>>().join("/");
    (picks.judge(&path) == Verdict::Wanted).then(|| name.into())
}

fn names(archive: &Archive) -> Vec<String> {
    const ENOUGH: usize = 64;
    let mut names = Vec::new();
    // Its directory has just been read without a fault.
    let _ = archive.for_each(|entry| {
        names.extend(
            entry.name.strip_suffix(".npy").filter(|_| names.len() < ENOUGH).map(Into::into),
        );
    });
    names
}

fn add_slices(
    run: &mut Run,
    slices: Slices,
    archive: &Archive,
    metadata: &mut Metadata,
) -> Result<()> {
    let (context, picks) = (run.context, Picks::new(run.context));
    let (mut buffer, mut members) = (Vec::new(), Vec::<(String, Member)>::new());
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next()? {
        let Some(name) = wanted(context, &picks, &entry) else { continue };
        // As NumPy does, for a ZIP that was appended to.
        if let Some(earlier) = members.iter_mut().find(|(other, _)| *other == name) {
            context.leave_out("arrays that a later one of the same name replaces", 1);
            earlier.1 = entry.member;
            continue;
        }
        members.push((name, entry.member));
        picks.check_count(members.iter().map(|(name, _)| name.as_str()))?;
    }
    picks.check_found(|_| names(archive))?;

    let mut decoders: Vec<_> = members.iter().map(|_| Decoders::default()).collect();
    let mut arrays = Vec::new();
    for ((name, member), decoders) in members.into_iter().zip(&mut decoders) {
        let array = (archive.read(&member, decoders))
            .and_then(|reader| numpy::open(slices.reading, Box::new(reader), None))
            .map_err(|error| in_array(error, &name))?;
        arrays.push((name, array));
    }
    picks.arrange(&mut arrays);
    slices.add_objects(run, arrays, &picks, metadata)
}

fn add_members(run: &mut Run, reading: &Reading, archive: &Archive, source: usize) -> Result<()> {
    let (context, picks, goal) = (run.context, Picks::new(run.context), run.row_sink.job_bytes());
    let mut buffer = Vec::new();
    let mut entries = archive.entries(&mut buffer);
    let next_job = |_| {
        let (mut members, mut cost, mut bytes, mut share) = (Vec::new(), 0, 0u64, 0u64);
        while bytes.saturating_add(cost) < goal as u64
            && let Some(entry) = entries.next()?
        {
            share = share.saturating_add(entry.member.stored_size());
            if let Some(name) = wanted(context, &picks, &entry) {
                (cost, bytes) = (cost + MEMBER_COST, bytes.saturating_add(entry.member.size()));
                members.push((entry.number - 1, name, entry.member));
            }
        }
        Ok((!members.is_empty()).then(|| Job::new(bytes as usize, share, members).of_input(source)))
    };
    run.extend(next_job, |members, batch| {
        let (mut values, mut decoders) = (Values::new(reading, None), Decoders::default());
        members.iter().try_for_each(|(number, name, member)| {
            let mut write = |row: &mut Row| {
                let reader = Box::new(archive.read(member, &mut decoders)?);
                let array = numpy::open(reading, reader, None)?;
                row.begin_object()?;
                [MEMBER_KEY, name, MEMBER_VALUE].into_iter().for_each(|text| row.str(text));
                values.whole(row, &array)?;
                Ok(row.end()?)
            };

            batch.add(*number, |row, _| write(row).map_err(of_one_row), |_| format!("`{name}`"))
        })
    })?;
    picks.check_found(|_| names(archive))
}

impl Source for Npz {
    fn key(&self) -> Option<Key> {
        self.by_member.then(|| key_of_last(MEMBER_KEY))
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        let (context, reading) = (run.context, &Reading::new(run.context));
        let mut metadata = Metadata::default();
        reading.each_input(run, |run, source| {
            let archive = Archive::open(context, &context.inputs[source])?;
            match self.by_member {
                true => add_members(run, reading, &archive, source),
                false => {
                    add_slices(run, Slices { reading, file: None, source }, &archive, &mut metadata)
                }
            }
        })
    }

    fn place(&self, _: &Context, _: &Input, position: u64) -> String {
        format!("row {position}")
    }
}
