//! Holds a chunk's payloads until it has the turn to write them.
//!
//! Until then a record on the tape holds the payload's number in the chunk where its offset belongs.
//! A payload that outgrows the buffer waits for the turn and is streamed. Either way payloads reach
//! the heap in the order in which they were read, so the memory setting cannot change the file.

use std::io::{self, Read};
use std::sync::Arc;

use dspack::format::{PAYLOAD_BLOCK, Record};
use hashbrown::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use crate::heap::{Heap, Mark};
use crate::ledger::{Entry, Reach};
use crate::sink::Shared;
use crate::turns::lock;
use crate::{ErrorKind, Result, tape};

/// The size of each read of a payload that is streamed.
const STREAM_PIECE: usize = 1 << 20;

pub(crate) struct Staging {
    shared: Arc<Shared>,
    pub(crate) ticket: u64,
    /// Laid out as the heap will be. All of it is initialised, so that reads need no clearing.
    buffer: Vec<u8>,
    used: usize,
    staged: Vec<Staged>,
    /// How many of `staged` are in the heap.
    written: usize,
    /// The first of `staged` that belongs to the current row.
    row_start: usize,
    /// The heap before the current row, if some of that row is in it.
    row_mark: Option<Mark>,
    /// Content that has been read, but is no value yet.
    pending: Option<Pending>,
    /// The identity and the note under which the pending content is to be remembered.
    to_remember: Option<(u128, u128)>,
    /// For each payload that this chunk remembers, by identity: its index in `staged`, and its note.
    remembered: HashMap<u128, (usize, u128)>,
}

struct Staged {
    record: Record,
    /// Its place in the buffer, while it is not written.
    start: usize,
    sharing: Sharing,
    /// The identity that the caller gave it, and how many payloads the heap had before it.
    name: Option<u128>,
    number: u64,
    is_aligned: bool,
    starts_row: bool,
}

#[derive(Clone, Copy)]
enum Sharing {
    /// With an equal payload of this identity, if one lies near.
    Near(Option<u128>),
    /// With one in the catalog. If there is none, it goes there on commit, with this note.
    Lasting(u128, u128),
    /// A repeat of the payload at this index of `staged`. It has no bytes in the buffer.
    Staged(usize),
    /// Its record is final.
    Stored,
}

enum Pending {
    /// This many bytes at the end of the used buffer.
    Inline(usize),
    Buffered(Staged),
    Streamed(Staged, Mark),
    Digested(Record),
    Recalled(Staged),
}

pub(super) enum Placed<'a> {
    Inline(&'a [u8]),
    Heap(Record),
}

/// A payload's running checksums.
#[derive(Default)]
struct Checksums {
    crc: crc32fast::Hasher,
    len: u64,
    trailer: Vec<u8>,
}

impl Checksums {
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.len > 0 && self.len.is_multiple_of(PAYLOAD_BLOCK) {
                self.trailer.extend(self.crc.clone().finalize().to_le_bytes());
            }
            let room = (PAYLOAD_BLOCK - self.len % PAYLOAD_BLOCK) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.crc.update(part);
            (self.len, bytes) = (self.len + part.len() as u64, rest);
        }
    }

    fn record(&self, offset: u64) -> Record {
        Record { offset, len: self.len, crc: self.crc.clone().finalize() }
    }
}

/// Stands in for a payload that is only compared: its length and 80 bits of hash, as a record.
#[derive(Default)]
pub(crate) struct Digest(Xxh3Default, u64);

impl Digest {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
    }

    pub(crate) fn record(&self) -> Record {
        let hash = self.0.digest128();
        Record { offset: hash as u64 & Record::MAX, len: self.1, crc: (hash >> 64) as u32 }
    }
}

impl Staged {
    /// Its entry for the ledger, once it is written.
    fn entry(&self) -> Option<Entry> {
        let (name, reach) = match self.sharing {
            Sharing::Near(name) => (name?, Reach::Near { number: self.number }),
            Sharing::Lasting(identity, note) => {
                (self.name.unwrap_or(identity), Reach::Lasting { identity, note })
            }
            Sharing::Staged(_) | Sharing::Stored => return None,
        };
        Some(Entry { record: self.record, name, reach })
    }

    /// Points it at an equal payload, if there is one. If not, it is counted as written.
    fn share(&mut self, heap: &mut Heap, shared: &Shared) -> Result<bool> {
        let (near, known) = match self.sharing {
            Sharing::Near(identity) => (identity, None),
            Sharing::Lasting(identity, _) => {
                (None, lock(&shared.catalog).offset_of(identity, self.record)?)
            }
            Sharing::Staged(_) | Sharing::Stored => return Ok(true),
        };
        self.number = heap.payloads;
        let Some(offset) = known.or_else(|| heap.share(near, self.record)) else {
            return Ok(false);
        };
        (self.record.offset, self.sharing) = (offset, Sharing::Stored);
        Ok(true)
    }
}

impl Staging {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: Arc::clone(shared),
            ticket: 0,
            buffer: Vec::new(),
            used: 0,
            staged: Vec::new(),
            written: 0,
            row_start: 0,
            row_mark: None,
            pending: None,
            to_remember: None,
            remembered: HashMap::new(),
        }
    }

    /// The memory that is in use.
    pub(crate) fn size(&self) -> usize {
        self.used + self.staged.len() * size_of::<Staged>()
    }

    pub(crate) fn row_has_payloads(&self) -> bool {
        self.staged.len() > self.row_start
    }

    /// Reads a payload to its end, and gives its length. Up to `inline` bytes it stays out of the heap.
    pub(super) fn read(
        &mut self,
        source: &mut dyn Read,
        size_hint: u64,
        inline: usize,
        is_aligned: bool,
    ) -> Result<u64> {
        self.discard_pending();
        let start = self.used;
        let room = self.shared.budget.payloads.saturating_sub(start).max(inline.saturating_add(1));
        let len = self.fill(source, start, size_hint, room)?;
        let unread = Staged { is_aligned, ..self.stage(Record::default(), Sharing::Near(None)) };
        let staged = |record| Staged { record, ..unread };
        let mut checksums = Checksums::default();
        let (len, pending) = if len <= inline {
            (len as u64, Pending::Inline(len))
        } else if self.shared.compares {
            let mut digest = Digest::default();
            self.drain(source, start, len, len < room, |piece| {
                digest.update(piece);
                Ok(())
            })?;
            (digest.record().len, Pending::Digested(digest.record()))
        } else if len < room {
            checksums.update(&self.buffer[start..start + len]);
            let end = start + len + checksums.trailer.len();
            self.grow(end);
            self.buffer[start + len..end].copy_from_slice(&checksums.trailer);
            (checksums.len, Pending::Buffered(staged(checksums.record(0))))
        } else {
            let (record, mark) = self.stream(source, len, is_aligned)?;
            (record.len, Pending::Streamed(staged(record), mark))
        };
        self.pending = Some(pending);
        Ok(len)
    }

    pub(super) fn remember(&mut self, identity: u128, note: u128) {
        self.to_remember = Some((identity, note));
    }

    /// Makes a remembered payload the pending content, and gives its length and its note.
    pub(super) fn recall(&mut self, identity: u128) -> Result<Option<(u64, u128)>> {
        self.discard_pending();
        let (record, sharing, note) = match self.remembered.get(&identity) {
            Some(&(number, note)) => (self.staged[number].record, Sharing::Staged(number), note),
            None => match lock(&self.shared.catalog).get(identity)? {
                Some((record, note)) => (record, Sharing::Stored, note),
                None => return Ok(None),
            },
        };
        self.pending = Some(match self.shared.compares {
            true => Pending::Digested(record),
            false => Pending::Recalled(self.stage(record, sharing)),
        });
        Ok(Some((record.len, note)))
    }

    fn stage(&self, record: Record, sharing: Sharing) -> Staged {
        let (start, starts_row) = (self.used, !self.row_has_payloads());
        Staged { record, start, sharing, name: None, number: 0, is_aligned: false, starts_row }
    }

    fn grow(&mut self, len: usize) {
        if self.buffer.len() < len {
            self.buffer.resize(len, 0);
        }
    }

    /// Reads up to `room` bytes to `start`. Fewer means that the source has ended.
    fn fill(
        &mut self,
        source: &mut dyn Read,
        start: usize,
        hint: u64,
        room: usize,
    ) -> Result<usize> {
        // A hint may be a lie in an archive, so it is believed only up to the budget.
        let hint = hint.min(self.shared.budget.payloads as u64) as usize;
        let (mut len, mut wanted) = (0, (hint + 1).min(room));
        while len < room {
            if len == wanted {
                wanted = (wanted * 2).max(8 << 10).min(room);
            }
            self.grow(start + wanted);
            match source.read(&mut self.buffer[start + len..start + wanted]) {
                Ok(0) => break,
                Ok(more) => len += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(ErrorKind::Source(error).into()),
            }
        }
        Ok(len)
    }

    /// Hands on the `len` bytes at `start`, then the rest of `source` piece by piece.
    fn drain(
        &mut self,
        source: &mut dyn Read,
        start: usize,
        mut len: usize,
        mut has_ended: bool,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let piece = STREAM_PIECE.min(self.shared.budget.payloads);
        loop {
            self.shared.progress.check()?;
            take(&self.buffer[start..start + len])?;
            if has_ended {
                return Ok(());
            }
            len = self.fill(source, start, piece as u64, piece)?;
            has_ended = len < piece;
        }
    }

    /// Writes all that is staged, then the `len` bytes after it, then the rest of `source`.
    fn stream(&mut self, source: &mut dyn Read, len: usize, align: bool) -> Result<(Record, Mark)> {
        let (shared, start) = (Arc::clone(&self.shared), self.used);
        shared.turns.wait(self.ticket)?;
        let mut sink = lock(&shared.sink);
        let heap = sink.heap();
        self.write(heap, self.row_start)?;
        self.row_mark.get_or_insert_with(|| heap.mark());
        self.write(heap, self.staged.len())?;
        self.used = 0;
        if !self.row_has_payloads() {
            heap.begin_row();
        }
        let mark = heap.mark();
        if align {
            heap.align()?;
        }
        let (offset, mut checksums) = (heap.position(), Checksums::default());
        let drained = self.drain(source, start, len, false, |piece| {
            checksums.update(piece);
            heap.append(piece)
        });
        match drained.and_then(|()| heap.append(&checksums.trailer)) {
            Ok(()) => Ok((checksums.record(offset), mark)),
            Err(error) => {
                heap.rewind(mark);
                Err(error)
            }
        }
    }

    /// Makes the pending content a payload of the row.
    pub(super) fn accept(&mut self, identity: Option<u128>) -> Option<Placed<'_>> {
        let lasting = self.to_remember.take();
        let sharing =
            lasting.map_or(Sharing::Near(identity), |(it, note)| Sharing::Lasting(it, note));
        let staged = match self.pending.take()? {
            Pending::Inline(len) => return Some(Placed::Inline(&self.buffer[self.used..][..len])),
            Pending::Digested(record) => {
                if let Some((identity, note)) = lasting {
                    // A comparison's catalog has no file, so this cannot fail.
                    lock(&self.shared.catalog).insert(identity, record, note).ok()?;
                }
                return Some(Placed::Heap(record));
            }
            Pending::Recalled(staged) => staged,
            Pending::Buffered(staged) => {
                self.used += (staged.record.len + staged.record.trailer_len()) as usize;
                Staged { sharing, ..staged }
            }
            Pending::Streamed(mut staged, mark) => {
                let mut sink = lock(&self.shared.sink);
                staged.sharing = sharing;
                match staged.share(sink.heap(), &self.shared) {
                    Ok(true) => sink.heap().rewind(mark),
                    Ok(false) => {}
                    // It is kept as it is, so the pack would be right, but not always the same.
                    Err(_) => sink.fail(),
                }
                self.written += 1;
                staged
            }
        };
        if let Some((identity, note)) = lasting {
            self.remembered.insert(identity, (self.staged.len(), note));
        }
        let record = Record { offset: self.staged.len() as u64, ..staged.record };
        self.staged.push(Staged { name: identity, ..staged });
        Some(Placed::Heap(record))
    }

    fn discard_pending(&mut self) {
        self.to_remember = None;
        if let Some(Pending::Streamed(_, mark)) = self.pending.take() {
            lock(&self.shared.sink).heap().rewind(mark);
        }
    }

    #[inline]
    pub(crate) fn keep_row(&mut self) {
        if self.pending.is_some() {
            self.discard_pending();
        }
        (self.row_start, self.row_mark) = (self.staged.len(), None);
    }

    pub(crate) fn take_row_back(&mut self) {
        self.discard_pending();
        if let Some(mark) = self.row_mark.take() {
            lock(&self.shared.sink).heap().rewind(mark);
        }
        if let Some(first_unwritten) = self.staged.get(self.row_start.max(self.written)) {
            self.used = first_unwritten.start;
        }
        if self.row_has_payloads() {
            self.remembered.retain(|_, &mut (number, _)| number < self.row_start);
        }
        self.staged.truncate(self.row_start);
        self.written = self.written.min(self.row_start);
    }

    /// Writes the staged payloads before `end`. Neighbours go in one write.
    fn write(&mut self, heap: &mut Heap, end: usize) -> Result<()> {
        let mut run = 0..0;
        for number in self.written..end {
            if let Sharing::Staged(earlier) = self.staged[number].sharing {
                self.staged[number].record = self.staged[earlier].record;
            }
            let staged = &mut self.staged[number];
            if staged.starts_row {
                heap.begin_row();
            }
            if matches!(staged.sharing, Sharing::Staged(_) | Sharing::Stored) {
                continue;
            }
            if staged.is_aligned || staged.start != run.end {
                heap.append(&self.buffer[run])?;
                run = staged.start..staged.start;
            }
            if staged.is_aligned {
                heap.align()?;
            }
            staged.record.offset = heap.position() + run.len() as u64;
            if !staged.share(heap, &self.shared)? {
                run.end += (staged.record.len + staged.record.trailer_len()) as usize;
            }
        }
        self.written = self.written.max(end);
        heap.append(&self.buffer[run])
    }

    /// Writes every payload, and puts their offsets in the tape's records. The caller has the turn.
    pub(crate) fn commit(&mut self, heap: &mut Heap, tape: &mut [u8]) -> Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        self.write(heap, self.staged.len())?;
        for at in tape::record_positions(tape).collect::<Vec<_>>() {
            let bytes = tape[at..].first_chunk_mut().expect("a record is whole");
            *bytes = self.staged[Record::from_bytes(*bytes).offset as usize].record.to_bytes();
        }
        for staged in self.staged.drain(..) {
            if let Sharing::Lasting(identity, note) = staged.sharing {
                lock(&self.shared.catalog).insert(identity, staged.record, note)?;
            }
            if let (Some(ledger), Some(entry)) = (&mut heap.ledger, staged.entry()) {
                ledger.append(entry)?;
            }
        }
        self.remembered.clear();
        (self.used, self.written, self.row_start) = (0, 0, 0);
        Ok(())
    }
}
