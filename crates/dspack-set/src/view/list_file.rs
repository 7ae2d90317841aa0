//! Writes row numbers as a pack of one indexed column, without the general writer.
//!
//! The bytes must never change: a sampler's saved state knows a list by this pack's content id.

use std::fs::File;
use std::io::{self, Write};

use dspack::format::{self, ALIGNMENT, FILE_BLOCK, FOOTER_LEN, Footer, HEADER_LEN, Role, section};
use dspack::{BufferRole, DType, DataType, Encoding};

/// The name of the column and of its index.
pub(super) const ROW: &str = "row";

/// Every row is below `limit`.
pub(super) fn write(mut file: &File, rows: &[usize], limit: usize) -> io::Result<()> {
    let dtype = if u32::try_from(limit).is_ok() { DType::U32 } else { DType::I64 };
    let place_width = if rows.len() as u64 <= 1 << 32 { 4 } else { 8 };
    let mut sorted = Vec::new();
    if !rows.is_sorted() {
        sorted.extend(0..rows.len());
        sorted.sort_unstable_by_key(|&place| (rows[place], place));
    }
    let places = (0..rows.len()).map(|rank| sorted.get(rank).copied().unwrap_or(rank));
    let mut previous = None;
    let distinct = places.clone().filter(|&it| previous.replace(rows[it]) != Some(rows[it]));
    let distinct = distinct.count() as u64;
    let ends = [rows.iter().min(), rows.iter().max()].map(|end| end.copied().unwrap_or(0));

    file.write_all(&format::header(0))?;
    let mut body = Body { file, block: Vec::new(), checksums: Vec::new(), end: HEADER_LEN };
    let values = body.buffer(BufferRole::Values, dtype.width(), rows.iter().copied())?;
    let bounds = body.buffer(BufferRole::Bounds, 16, ends.into_iter())?;
    let order = body.buffer(BufferRole::Order, place_width, places)?;

    let columns = [
        2u32.to_le_bytes().to_vec(),
        column(None, rows.len(), "", &[]),
        column(Some(dtype), rows.len(), ROW, &[values, bounds]),
    ];
    let table = [
        &[0][..],
        &1u16.to_le_bytes(),
        &1u32.to_le_bytes(),
        &distinct.to_le_bytes(),
        &(ROW.len() as u32).to_le_bytes(),
        ROW.as_bytes(),
        &order,
    ];
    let columns = framed(section::COLUMNS, section::REQUIRED, &columns.concat());
    body.finish(&[columns, framed(section::KEY_TABLE, 0, &table.concat())].concat())
}

/// The record of the root, or with a dtype that of its field.
fn column(dtype: Option<DType>, len: usize, name: &str, buffers: &[Vec<u8>]) -> Vec<u8> {
    let (parent, role, data_type, dtype) = match dtype {
        None => (format::NO_PARENT, Role::Root, DataType::Struct, 0),
        Some(dtype) => (0, Role::Field, DataType::Int, dtype as u8),
    };
    let record = [
        &parent.to_le_bytes()[..],
        &[role as u8, data_type as u8, Encoding::Plain as u8, 0, dtype, dtype],
        &(buffers.len() as u16).to_le_bytes(),
        &(len as u64).to_le_bytes(),
        &(name.len() as u32).to_le_bytes(),
        &0u32.to_le_bytes(),
        name.as_bytes(),
        &buffers.concat(),
    ];
    record.concat()
}

fn framed(kind: u16, flags: u16, body: &[u8]) -> Vec<u8> {
    let len = body.len() as u32;
    [&kind.to_le_bytes()[..], &flags.to_le_bytes(), &len.to_le_bytes(), body].concat()
}

/// What follows the header, written and summed a block at a time.
struct Body<'a> {
    file: &'a File,
    block: Vec<u8>,
    checksums: Vec<u8>,
    end: u64,
}

impl Body<'_> {
    /// Writes a buffer, and gives the directory's reference to it.
    fn buffer(
        &mut self,
        role: BufferRole,
        width: usize,
        numbers: impl Iterator<Item = usize>,
    ) -> io::Result<Vec<u8>> {
        let start = self.end.next_multiple_of(ALIGNMENT);
        (self.end..start).try_for_each(|_| self.push(&[0]))?;
        for number in numbers {
            self.push(&(number as u128).to_le_bytes()[..width])?;
        }
        let len = self.end - start;
        Ok([&[role as u8, width as u8][..], &start.to_le_bytes(), &len.to_le_bytes()].concat())
    }

    /// Elements are aligned, so none crosses the end of a block.
    #[inline]
    fn push(&mut self, element: &[u8]) -> io::Result<()> {
        if self.block.len() as u64 == FILE_BLOCK {
            self.flush()?;
        }
        self.block.extend_from_slice(element);
        self.end += element.len() as u64;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.checksums.extend(crc32fast::hash(&self.block).to_le_bytes());
        self.file.write_all(&self.block)?;
        self.block.clear();
        Ok(())
    }

    fn finish(mut self, directory: &[u8]) -> io::Result<()> {
        self.flush()?;
        let tail = [&self.checksums, directory].concat();
        let footer = Footer {
            heap_end: HEADER_LEN,
            checksums: self.end,
            directory: self.end + self.checksums.len() as u64,
            length: self.end + tail.len() as u64 + FOOTER_LEN,
            content_id: format::content_id(&tail),
            directory_crc: crc32fast::hash(directory),
        };
        self.file.write_all(&[tail, footer.to_bytes()].concat())?;
        io::Seek::rewind(&mut self.file)?;
        self.file.write_all(&format::header(footer.length))
    }
}
