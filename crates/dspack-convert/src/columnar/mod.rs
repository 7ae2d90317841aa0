//! What the sources that read Parquet and Arrow have in common.

pub(crate) mod kept;
mod parts;
mod wide_integers;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow_data::ArrayData;
use arrow_schema::{DataType, Fields, Schema};
use dspack::{FieldPath, quote};
use dspack_arrow::records::{CHUNK_JOBS, Records, Sink, VALUE_BYTES};
use dspack_arrow::types::repeated_name;
use dspack_common::guard::unless_it_panics;
use dspack_common::{Error, Result};
use dspack_write::{Column, Row};
use kept::Kept;
pub(crate) use parts::{FileKind, PARQUET, TableFile};

pub(crate) use self::wide_integers::WideIntegers;
use crate::io::{Context, Input, RowBudget, damaged};
use crate::run::{Batch, Contents, Job, Run, Source};

/// What a piece costs besides its data, as a number of bytes. It bounds how many one job takes.
const PIECE_COST: usize = 1024;
/// No header with attributes is shorter.
const LEAST_MEDIA_BYTES: usize = 24;

/// One open file.
pub(crate) trait Table: Send {
    fn schema(&self) -> &Schema;

    /// The next rows, which take about `goal` bytes in memory, or a few times that.
    /// As many pieces as there are `threads` are at work at once.
    fn next_piece(&mut self, goal: usize, threads: usize) -> Result<Option<Piece>>;

    /// Passes over the next row groups or batches, as long as they have no more than `most` rows
    /// together, and gives how many they have. It decodes none.
    fn skip(&mut self, most: u64) -> Result<u64>;

    /// The values of the dictionary of the field at `path`, once all pieces have been taken.
    fn dictionary(&self, path: &FieldPath) -> Result<Option<ArrayData>>;
}

/// Consecutive rows of a table.
pub(crate) struct Piece {
    pub rows: u64,
    /// About the memory that they take.
    pub cost: usize,
    /// Their size without binary values, which are counted as they are written.
    pub bytes: usize,
    /// Their size in the file.
    pub share: u64,
    /// Runs on any thread, so it should do as much of the decoding as it can.
    pub batches: Box<dyn Iterator<Item = Result<Decoded>> + Send>,
}

/// Some rows of a piece.
pub(crate) enum Decoded {
    /// Their number, and an array for each column.
    Arrays(usize, Vec<ArrayData>),
    /// None of its rows is over the limit of their size.
    Column(Column),
}

/// Calls the Parquet or Arrow library, whose errors and panics both mean damage.
pub(crate) fn decoding<T, E: ToString>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let decoded =
        unless_it_panics(decode).ok_or_else(|| damaged("its parts do not fit together"))?;
    decoded.map_err(|error| {
        let text = error.to_string();
        let labels = ["Parquet argument error: ", "Parquet error: ", "External: ", "Ipc error: "];
        damaged(labels.iter().fold(&*text, |text, label| text.trim_start_matches(label)))
    })
}

/// The source of a format whose files `open` reads, given each file and the list of all.
pub(crate) fn source(
    context: &Context,
    kind: &'static FileKind,
    open: impl FnMut(&Context, &TableFile, &[TableFile]) -> Result<Box<dyn Table>> + Send + 'static,
) -> Result<Box<dyn Source>> {
    Ok(Box::new(Tables { parts: kind.parts(context)?, open }))
}

struct Tables<F> {
    parts: Vec<TableFile>,
    open: F,
}

type Work<'a> = (Place<'a>, Vec<Piece>);

/// Where the rows of a job are.
#[derive(Clone)]
struct Place<'a> {
    part: &'a TableFile,
    fields: Fields,
    /// The number of the job's first row in the part.
    row: u64,
    /// The numbers in the part of the rows to add.
    wanted: Range<u64>,
}

impl<F> Source for Tables<F>
where
    F: FnMut(&Context, &TableFile, &[TableFile]) -> Result<Box<dyn Table>> + Send,
{
    fn read(&mut self, run: &mut Run) -> Result<()> {
        let (context, job_bytes) = (run.context, run.row_sink.job_bytes());
        let threads = run.row_sink.threads();
        let room = context.limits.row_size.min(CHUNK_JOBS * job_bytes);
        let Self { parts, open } = self;
        let sizes = parts.iter().map(|part| part.size(context)).collect::<Result<Vec<_>>>()?;
        context.options.progress.set_total(sizes.iter().sum());
        // A shard opens the other files too, since the metadata is made of all their schemas.
        let (scope, portions) = (run.scope, run.scope.shard.portions(&sizes));
        let (mut kept, repeated_keys) = (Kept::default(), AtomicU64::new(0));
        let (mut waiting, mut current) =
            (parts.iter().zip(portions), None::<(Box<dyn Table>, Place)>);
        let next_job = |paced| loop {
            let goal = if context.options.embed.is_empty() { job_bytes } else { paced };
            if let Some((table, place)) = &mut current {
                let part = place.part;
                let blame = |error| part.blame(context, error);
                match cut_job(&mut **table, place, goal, threads).map_err(blame)? {
                    Some(job) => return Ok(Some(job.of_input(part.source))),
                    None => kept.add(context, part, &**table).map_err(blame)?,
                }
            }
            let Some((part, portion)) = waiting.next() else { return Ok(None) };
            context.options.progress.check()?;
            current = None;
            let mut enter = || {
                let own = match portion.is_all() || portion.is_empty() {
                    true => portion.of(u64::MAX),
                    false => portion
                        .of(context
                            .without_warnings(|| open(context, part, parts)?.skip(u64::MAX))?),
                };
                let wanted = scope.clip(part.source, own);
                let mut table = open(context, part, parts)?;
                context.limits.check_fields(
                    "the table",
                    table.schema().fields().len(),
                    "columns",
                )?;
                kept.check_columns(context, table.schema())?;
                let mut place = Place::new(part, table.schema())?;
                place.wanted = wanted.clone();
                place.row =
                    table.skip(if wanted.is_empty() { u64::MAX } else { place.wanted.start })?;
                Ok((table, place))
            };
            current = Some(enter().map_err(|error| part.blame(context, error))?);
        };
        run.extend(next_job, |(mut place, pieces): Work, batch| {
            for decoded in pieces.into_iter().flat_map(|piece| piece.batches) {
                context.options.progress.check()?;
                match decoded.map_err(|error| place.part.blame(context, error))? {
                    Decoded::Arrays(len, arrays) => {
                        place.add_arrays(context, (len, &arrays), room, batch, &repeated_keys)?;
                    }
                    Decoded::Column(rows) => place.add_column(&rows, batch)?,
                }
            }
            Ok(())
        })?;
        if let count @ 1.. = repeated_keys.into_inner() {
            context.warn(format!("maps kept as lists of entries, because a key repeats: {count}"));
        }
        kept.store(run)
    }

    fn place(&self, _: &Context, _: &Input, position: u64) -> String {
        locate(position)
    }
}

fn cut_job<'a>(
    table: &mut dyn Table,
    place: &mut Place<'a>,
    goal: usize,
    threads: usize,
) -> Result<Option<Job<Work<'a>>>> {
    let (first, mut pieces, mut cost) = (place.clone(), Vec::new(), 0usize);
    if place.row >= place.wanted.end {
        return table.skip(u64::MAX).map(|_| None);
    }
    while cost <= goal / 2
        && place.row < place.wanted.end
        && let Some(piece) = table.next_piece(goal, threads)?
    {
        cost = cost.saturating_add(piece.cost).saturating_add(PIECE_COST);
        place.row = place.row.saturating_add(piece.rows);
        pieces.push(piece);
    }
    let bytes = pieces.iter().map(|piece| piece.bytes).fold(0, usize::saturating_add);
    let share = pieces.iter().map(|piece| piece.share).fold(0, u64::saturating_add);
    Ok((!pieces.is_empty()).then(|| Job::new(bytes, share, (first, pieces)).holding(cost)))
}

impl<'a> Place<'a> {
    fn new(part: &'a TableFile, schema: &Schema) -> Result<Self> {
        let fields = schema.fields().clone();
        if let Some(name) = repeated_name(&DataType::Struct(fields.clone())) {
            let cause = format!("two columns, or two fields of one, are named {}", quote(name));
            return Err(Error::data(cause).with_hint("rename one, since a row cannot hold both"));
        }
        Ok(Self { part, fields, row: 0, wanted: 0..0 })
    }

    /// Passes over `len` rows, and gives the number of the first and the indices of the wanted ones.
    fn advance(&mut self, len: usize) -> (u64, Range<usize>) {
        let first = self.row;
        self.row += len as u64;
        let index = |row: u64| (row.clamp(first, self.row) - first) as usize;
        (first, index(self.wanted.start)..index(self.wanted.end))
    }

    fn add_column(&mut self, rows: &Column, batch: &mut Batch) -> Result<()> {
        let (first, wanted) = self.advance(rows.len());
        if wanted.is_empty() {
            return Ok(());
        }
        if wanted.len() == rows.len() {
            return add_all(rows, first, batch);
        }
        let position = |index: usize| first + index as u64;
        batch.add_as_rows(rows, wanted, position, |index| locate(position(index)))
    }

    fn add_arrays(
        &mut self,
        context: &Context,
        (len, arrays): (usize, &[ArrayData]),
        room: usize,
        batch: &mut Batch,
        repeated_keys: &AtomicU64,
    ) -> Result<()> {
        let (first, wanted) = self.advance(len);
        let records = Records::new(&self.fields, arrays).ok_or_else(|| {
            self.part.blame(context, damaged("its columns are not of the types that it declares"))
        })?;
        for (chunk, column) in records.chunks(wanted, room) {
            if let Some(rows) = column {
                add_all(&rows, first + chunk.start as u64, batch)?;
                continue;
            }
            for index in chunk {
                let write = |row: &mut Row, contents: &mut Contents| {
                    let sink = &mut Values {
                        contents: Some(contents),
                        repeated_keys,
                        room: context.limits.row_budget(),
                    };
                    records.write(index, row, sink)
                };
                let position = first + index as u64;
                batch.add(position, write, |_| locate(position))?;
            }
        }
        Ok(())
    }
}

fn add_all(rows: &Column, first: u64, batch: &mut Batch) -> Result<()> {
    let positions = Vec::from_iter(first..first + rows.len() as u64);
    batch.add_columns(rows, &positions, |index| locate(positions[index]))
}

fn locate(position: u64) -> String {
    format!("row {position}")
}

struct Values<'a, 'c> {
    /// `None` for metadata.
    contents: Option<&'a mut Contents<'c>>,
    repeated_keys: &'a AtomicU64,
    room: RowBudget,
}

impl Sink for Values<'_, '_> {
    type Error = Error;

    fn bytes(&mut self, row: &mut Row, mut bytes: &[u8]) -> Result<()> {
        match &mut self.contents {
            Some(contents) if bytes.len() >= LEAST_MEDIA_BYTES => contents.stream(row, &mut bytes),
            _ => Ok(row.bytes(bytes)?),
        }
    }

    fn malformed(&self, column: &str, what: &'static str) -> Error {
        Error::row(format!("column {} has {what}", quote(column)))
    }

    fn repeated_key(&mut self) {
        self.repeated_keys.fetch_add(1, Relaxed);
    }

    #[inline]
    fn grow(&mut self, values: usize, text: usize) -> Result<()> {
        self.room.take(values.saturating_mul(VALUE_BYTES).saturating_add(text))
    }
}
