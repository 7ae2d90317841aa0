//! `parquet`: each record of a table.
//!
//! The `parquet` crate decompresses pages and decodes their values. It allocates whatever a header
//! claims, so the footer and each page's header are checked here first.

mod chunks;
mod footer;
mod group;
mod headers;
mod int96;
mod pages;
mod schema;
mod thrift;

use std::sync::Arc;

use arrow_array::{Array, BinaryArray};
use arrow_data::ArrayData;
use arrow_schema::Schema;
use dspack::FieldPath;
use dspack_arrow::types::leaves;
use dspack_common::Result;
use footer::File;
use group::RowGroup;
use parquet::arrow::FieldLevels;
use parquet::column::page::Page;

use crate::columnar::kept::MOST_DICTIONARY_BYTES;
use crate::columnar::{self, PARQUET, Piece, Table};
use crate::format::Format;
use crate::io::Context;
use crate::run::ShardStrategy;
use crate::run::Source;

pub(super) const FORMAT: Format = Format {
    name: "parquet",
    about: "a record of the table",
    options: &["include", "exclude"],
    shards: |_| ShardStrategy::Counted,
    fit: |sample| PARQUET.fit(sample),
    open,
};

fn open(context: &Context) -> Result<Box<dyn Source>> {
    let mut far_times = None;
    columnar::source(context, &PARQUET, move |context, part, parts| {
        let file = Arc::new(File::open(context, part)?);
        if far_times.is_none() && int96::is_used(&file) {
            far_times = Some(int96::columns_beyond_nanoseconds(context, parts)?);
        }
        let (schema, levels) =
            schema::read(context, &file, far_times.as_deref().unwrap_or_default())?;
        Ok(Box::new(Parquet { file, schema, levels: Arc::new(levels), next_group: 0, group: None }))
    })
}

struct Parquet {
    file: Arc<File>,
    schema: Schema,
    levels: Arc<FieldLevels>,
    next_group: usize,
    /// A large row group, which is decoded in order while other threads write its rows.
    group: Option<RowGroup>,
}

impl Table for Parquet {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn next_piece(&mut self, goal: usize) -> Result<Option<Piece>> {
        loop {
            if let Some(piece) =
                self.group.as_mut().map(RowGroup::next_piece).transpose()?.flatten()
            {
                return Ok(Some(piece));
            }
            self.group = None;
            if self.next_group == self.file.metadata.num_row_groups() {
                return Ok(None);
            }
            let group =
                RowGroup::new(self.file.clone(), self.next_group, self.levels.clone(), goal)?;
            self.next_group += 1;
            if group.is_small() {
                return Ok(Some(group.into_piece()));
            }
            self.group = Some(group);
        }
    }

    fn skip(&mut self, max_rows: u64) -> Result<u64> {
        let mut skipped = 0;
        while let Some(group) = self.file.metadata.row_groups().get(self.next_group)
            && let Some(rows) =
                Some(group::rows_of(group)?).filter(|&rows| rows <= max_rows - skipped)
        {
            (skipped, self.next_group) = (skipped + rows, self.next_group + 1);
        }
        self.group = None;
        Ok(skipped)
    }

    /// Arrow's writers put a column's dictionary into each row group as it is.
    fn dictionary(&self, path: &FieldPath) -> Result<Option<ArrayData>> {
        let column = leaves(self.schema.fields()).iter().position(|(other, _)| other == path);
        let Some(column) = column.filter(|_| self.file.metadata.num_row_groups() > 0) else {
            return Ok(None);
        };
        let page = pages::Pages::new(&self.file, 0, column)?.dictionary(MOST_DICTIONARY_BYTES)?;
        let Some(Page::DictionaryPage { buf, num_values, .. }) = page else { return Ok(None) };
        let mut rest = &*buf;
        let values =
            (0..num_values).map(|_| pages::split_value(&mut rest)).collect::<Option<Vec<_>>>();
        Ok(values.map(|values| BinaryArray::from_vec(values).into_data()))
    }
}
