//! A list of the payloads that others may share, in the heap's order.
//!
//! With it, rows that go on in another run, move to the next part or are merged share their payloads
//! just as they would have in one go.

use dspack::format::{Cursor, Record};

use crate::Result;
use crate::disk::{Appender, DiskFile, LARGE_WRITE};

const ENTRY_SIZE: usize = 72;
/// An entry's size in a pack's sharing section: its record, its name and a byte for its reach.
pub(crate) const SECTION_ENTRY_SIZE: usize = 33;
/// In the place of a number.
const LASTING: u64 = u64::MAX;
const ENTRIES_PER_READ: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) record: Record,
    /// The identity that was given with the content, which does not depend on the machine.
    pub(crate) name: u128,
    pub(crate) reach: Reach,
}

#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// Nearby payloads of the same name share it. `number` counts the payloads before it.
    Near { number: u64 },
    /// Any later row can share it, through the catalog.
    Lasting { identity: u128, note: u128 },
}

impl Entry {
    pub(crate) fn append_to_section(self, section: &mut Appender) -> Result<()> {
        section.append([self.record.to_bytes(), self.name.to_le_bytes()].as_flattened())?;
        section.append(&[matches!(self.reach, Reach::Lasting { .. }).into()])
    }

    fn from_bytes(bytes: &[u8; ENTRY_SIZE]) -> Self {
        let mut cursor = Cursor(bytes);
        let mut field = || cursor.array::<16>().unwrap_or_default();
        let record = Record::from_bytes(field());
        let [name, identity, note] = [field(), field(), field()].map(u128::from_le_bytes);
        let reach = match cursor.u64().unwrap_or_default() {
            LASTING => Reach::Lasting { identity, note },
            number => Reach::Near { number },
        };
        Self { record, name, reach }
    }
}

pub(crate) struct Ledger(Appender);

impl Ledger {
    /// Goes on after `len` entries.
    pub(crate) fn new(file: &DiskFile, len: u64) -> Result<Self> {
        Appender::after(file, len * ENTRY_SIZE as u64).map(Self)
    }

    pub(crate) fn file(&self) -> &DiskFile {
        self.0.file()
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.position() / ENTRY_SIZE as u64
    }

    pub(crate) fn append(&mut self, entry: Entry) -> Result<()> {
        let (identity, note, number) = match entry.reach {
            Reach::Near { number } => (0, 0, number),
            Reach::Lasting { identity, note } => (identity, note, LASTING),
        };
        self.0.append(&entry.record.to_bytes())?;
        self.0.append([entry.name, identity, note].map(u128::to_le_bytes).as_flattened())?;
        self.0.append(&number.to_le_bytes())
    }

    /// Must come between writing and reading.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut entries = Vec::new();
        for start in (0..self.len()).step_by(ENTRIES_PER_READ as usize) {
            entries.resize((self.len() - start).min(ENTRIES_PER_READ) as usize, [0; ENTRY_SIZE]);
            self.file().read_at(start * ENTRY_SIZE as u64, entries.as_flattened_mut())?;
            entries.iter().map(Entry::from_bytes).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// The first entry at or after a place in the heap, and its number.
    fn search(&self, offset: u64) -> Result<Option<(u64, Entry)>> {
        let (mut low, mut high, mut found) = (0, self.len(), None);
        while low < high {
            let (middle, mut bytes) = (low.midpoint(high), [0; ENTRY_SIZE]);
            self.file().read_at(middle * ENTRY_SIZE as u64, &mut bytes)?;
            match Entry::from_bytes(&bytes) {
                entry if entry.record.offset < offset => low = middle + 1,
                entry => (high, found) = (middle, Some((middle, entry))),
            }
        }
        Ok(found)
    }

    pub(crate) fn find(&self, record: Record) -> Result<Option<Entry>> {
        Ok(self.search(record.offset)?.map(|(_, entry)| entry).filter(|it| it.record == record))
    }

    /// Drops the entries from a place in the heap on.
    pub(crate) fn cut(&mut self, offset: u64) -> Result<()> {
        if let Some((number, _)) = self.search(offset)? {
            self.0.rewind(number * ENTRY_SIZE as u64);
        }
        Ok(())
    }

    pub(crate) fn section_len(&self) -> u64 {
        self.len() * SECTION_ENTRY_SIZE as u64
    }

    pub(crate) fn write_section(&self, pack: &DiskFile, offset: u64) -> Result<()> {
        let mut section = Appender::new(pack, offset, LARGE_WRITE);
        self.for_each(|entry| entry.append_to_section(&mut section))?;
        section.flush()
    }
}
