//! Writes a dictionary column with its dictionary as it is.
//!
//! The library would build another, of the values in use and in the order of their first use. But
//! pandas takes the dictionary for the categories, so their order and their codes would change.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::bit_packing::{encode, encode_levels, width_for};

/// The pages of one row group.
pub(super) struct Categories {
    column: ColumnDescPtr,
    pages: TrackedWrite<Vec<u8>>,
    /// Where the first page after the dictionary starts, once there is one.
    data_start: Option<usize>,
    size_before_compression: usize,
    rows: usize,
}

impl Categories {
    pub fn new(column: ColumnDescPtr) -> Self {
        let pages = TrackedWrite::new(Vec::new());
        Self { column, pages, data_start: None, size_before_compression: 0, rows: 0 }
    }

    pub fn size(&self) -> usize {
        self.pages.bytes_written()
    }

    /// Every array must have the same dictionary.
    pub fn add(&mut self, array: &ArrayRef) -> Result<()> {
        let dictionary = array.as_any_dictionary();
        let values = dictionary.values();
        if self.data_start.is_none() {
            let mut entries = Vec::new();
            for entry in (0..values.len()).map(|index| entry(values, index)) {
                entries.extend((entry.len() as u32).to_le_bytes());
                entries.extend_from_slice(entry);
            }
            let (num_values, encoding) = (values.len() as u32, Encoding::PLAIN);
            self.write(&entries, |buf| Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                is_sorted: false,
            })?;
            self.data_start = Some(self.size());
        }
        let levels: Vec<_> = (0..array.len()).map(|row| u32::from(array.is_valid(row))).collect();
        let codes = if values.is_empty() { Vec::new() } else { dictionary.normalized_keys() };
        let codes = codes.into_iter().zip(&levels).filter(|&(_, &level)| level == 1);
        let codes: Vec<_> = codes.map(|(code, _)| code as u32).collect();
        let (mut page, width) = (Vec::new(), width_for(values.len().max(2) as u32 - 1));
        encode_levels(&levels, self.column.max_def_level() as u32, &mut page);
        page.push(width);
        encode(&codes, width, &mut page);
        self.rows += array.len();
        self.write(&page, |buf| Page::DataPage {
            buf,
            num_values: array.len() as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    fn write(&mut self, body: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let page = CompressedPage::new(page(zstd::bulk::compress(body, 1)?.into()), body.len());
        let written = SerializedPageWriter::new(&mut self.pages).write_page(page)?;
        self.size_before_compression += written.uncompressed_size;
        Ok(())
    }

    pub fn append_to(
        self,
        group: &mut SerializedRowGroupWriter<impl std::io::Write + Send>,
    ) -> Result<()> {
        let pages = Bytes::from(self.pages.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(self.size_before_compression as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(self.data_start.unwrap_or(0) as i64)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: pages.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&pages, closed)
    }
}

/// Only these four types stay in a dictionary when the columns are chosen for Parquet.
fn entry(values: &ArrayRef, index: usize) -> &[u8] {
    match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().value(index).as_bytes(),
        DataType::LargeUtf8 => values.as_string::<i64>().value(index).as_bytes(),
        DataType::Binary => values.as_binary::<i32>().value(index),
        _ => values.as_binary::<i64>().value(index),
    }
}
