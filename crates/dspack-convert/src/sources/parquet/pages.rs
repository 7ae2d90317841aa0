//! The pages of one column chunk, checked before and after the library reads them.

use std::hint::black_box;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;

use bytes::Bytes;
use dspack_common::{Error, Result};
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::footer::File;
use super::headers::{Header, Headers};
use super::thrift::varint;
use crate::columnar::decoding;
use crate::io::{Extent, damaged, undecodable};

const LARGE_PAGE_BYTES: u64 = 64 << 20;

pub(super) struct Pages {
    column: ColumnChunkMetaData,
    /// Reads each header before `reader` does.
    headers: Headers,
    reader: SerializedPageReader<Extent>,
}

impl Pages {
    pub fn new(file: &File, group: usize, column: usize) -> Result<Self> {
        let column = file.metadata.row_group(group).columns().get(column);
        let column = column.ok_or_else(|| damaged("a row group lacks a column"))?.clone();
        let headers = Headers::new(&file.extent, &column)?;
        // The library gets only the chunk's bytes, so that both start at the same page.
        let reader = decoding(|| {
            let rebased = column
                .clone()
                .into_builder()
                .set_dictionary_page_offset(None)
                .set_data_page_offset(0)
                .build()?;
            SerializedPageReader::new(Arc::new(headers.rest().clone()), &rebased, 0, None)
        })?;
        Ok(Self { column, headers, reader })
    }

    pub fn column(&self) -> &ColumnChunkMetaData {
        &self.column
    }

    pub fn has_values(&self) -> bool {
        self.headers.has_values()
    }

    pub fn next(&mut self) -> Result<Option<Page>> {
        self.headers.next()?.map(|header| self.read(&header)).transpose()
    }

    /// The first page, if it is a dictionary of at most this size.
    pub fn dictionary(mut self, max_bytes: usize) -> Result<Option<Page>> {
        let fits = |header: &Header| header.is_dictionary && header.size <= max_bytes as u64;
        self.headers.first()?.filter(fits).map(|header| self.read(&header)).transpose()
    }

    fn read(&mut self, header: &Header) -> Result<Page> {
        check_crc(header)?;
        check_memory(header)?;
        let page = decoding(|| self.reader.next().transpose())?;
        let matches_header = |page: &Page| {
            u64::from(page.num_values()) == header.values
                && page.is_dictionary_page() == header.is_dictionary
                && self.has_valid_lengths(page)
        };
        page.filter(matches_header).ok_or_else(|| damaged("a page does not match its header"))
    }

    /// The library allocates as many lengths as the delta encodings announce, without a check.
    fn has_valid_lengths(&self, page: &Page) -> bool {
        let lists = match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return true,
        };
        let Some(mut values) = self.after_levels(page) else { return false };
        let max_count = page.num_values().into();
        values.is_empty() || (0..lists).all(|_| skip_deltas(&mut values, max_count).is_some())
    }

    fn after_levels<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        let mut rest = &**page.buffer();
        if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = *page {
            return rest.get(def_levels_byte_len as usize + rep_levels_byte_len as usize..);
        }
        let column = self.column.column_descr();
        for _ in [column.max_rep_level(), column.max_def_level()].iter().filter(|&&it| it > 0) {
            split_value(&mut rest)?;
        }
        Some(rest)
    }
}

/// Splits off a value that has its length before it.
pub(super) fn split_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?);
    bytes.split_off(..len as usize)
}

/// Skips a list of integers in the delta encoding. `None` if it has more than `max_count`.
fn skip_deltas(bytes: &mut &[u8], max_count: u64) -> Option<()> {
    let [block, miniblocks, count, _first] = [(); 4].map(|()| varint(bytes).ok());
    let (miniblocks, miniblock_len) =
        (usize::try_from(miniblocks?).ok()?, block?.checked_div(miniblocks?)?);
    let mut left =
        count.filter(|&count| count <= max_count && miniblock_len > 0)?.saturating_sub(1);
    while left > 0 {
        varint(bytes).ok()?;
        for &width in bytes.split_off(..miniblocks)? {
            let size = if left > 0 { miniblock_len.checked_mul(width.into())? / 8 } else { 0 };
            // Some writers do not pad the last miniblock.
            *bytes = bytes.get(size as usize..).unwrap_or_default();
            left = left.saturating_sub(miniblock_len);
        }
    }
    Some(())
}

/// The library would abort the process where a large page cannot be allocated.
fn check_memory(header: &Header) -> Result<()> {
    let bytes = header.size + header.body.len();
    if bytes < LARGE_PAGE_BYTES {
        return Ok(());
    }
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve(bytes.try_into().unwrap_or(usize::MAX));
    black_box(probe);
    reserved.map_err(|error| {
        Error::from(io::Error::from(error))
            .during(format!("a page takes {} bytes", header.size))
            .with_hint("write the file again with smaller row groups, or allow more memory")
    })
}

fn check_crc(header: &Header) -> Result<()> {
    let Some(expected) = header.crc else { return Ok(()) };
    let (mut reader, mut hasher) = (header.body.reader(256 << 10), crc32fast::Hasher::new());
    while let block @ [_, ..] = reader.fill_buf().map_err(undecodable)? {
        hasher.update(block);
        let len = block.len();
        reader.consume(len);
    }
    if hasher.finalize() == expected { Ok(()) } else { Err(damaged("a page fails its checksum")) }
}

impl Length for Extent {
    fn len(&self) -> u64 {
        Self::len(self)
    }
}

impl ChunkReader for Extent {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start).map_err(io::Error::from)?.reader(256))
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        Ok(self.part(start, len).and_then(|part| part.to_vec()).map_err(io::Error::from)?.into())
    }
}
