//! The values that lie beside the rows in a document, which become metadata.

use std::sync::Mutex;

use dspack_common::Result;

use crate::io::lock;
use crate::run::Run;
use crate::text::Chunk;
use crate::text::syntax::JsonParser;

pub(crate) const MAX_METADATA_BYTES: usize = 16 << 20;
const MAX_METADATA_NAMES: usize = 1024;

/// From all inputs.
#[derive(Default)]
pub(crate) struct Siblings(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    values: Vec<(String, Vec<u8>)>,
    bytes: usize,
    too_large: u64,
    differing: u64,
}

impl Siblings {
    /// `None` is a value that was too large to hold.
    pub fn keep(&self, name: String, value: Option<Chunk>) {
        let kept = &mut *lock(&self.0);
        let Some(value) = value else {
            kept.too_large += 1;
            return;
        };
        let (text, size) = (value.text.trim_ascii(), name.len() + value.text.len());
        if let Some((_, earlier)) = kept.values.iter().find(|(known, _)| *known == name) {
            kept.differing += u64::from(earlier != text);
        } else if kept.bytes + size > MAX_METADATA_BYTES || kept.values.len() == MAX_METADATA_NAMES
        {
            kept.too_large += 1;
        } else {
            kept.bytes += size;
            kept.values.push((name, text.into()));
        }
    }

    pub fn store(&self, run: &mut Run) -> Result<()> {
        let kept = std::mem::take(&mut *lock(&self.0));
        run.context.leave_out(
            "values beside the rows, beyond the 16 MiB and 1,024 names that metadata takes",
            kept.too_large,
        );
        run.context.leave_out(
            "values beside the rows that differ from an earlier one of the same name",
            kept.differing,
        );
        kept.values.into_iter().try_for_each(|(name, text)| {
            run.row_sink.add_metadata(&name, |row| JsonParser::default().parse(&text, row))
        })
    }
}
