//! `dspack cat`

use std::io::Write;
use std::ops::Range;
use std::str::FromStr;

use dspack::FieldPath;
use dspack_common::json::Json;
use dspack_set::Row;

use super::packs::Packs;
use crate::failure::Result;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  dspack cat train.dspack --rows :10
  dspack cat train.dspack --rows -5: --fields text,/speaker/id
  dspack cat train.dspack --rows :1 --hex
  dspack cat parts/ --rows :10

Bytes print as {\"$bytes\": HEX} up to 64 bytes, and else as {\"$payload\": {\"size\": ...}}.";

/// Print rows as JSON Lines
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Cat {
    #[command(flatten)]
    packs: Packs,
    /// Rows from A up to but not including B, as in a Python slice
    #[arg(long, value_name = "A:B", allow_hyphen_values = true)]
    rows: Option<Slice>,
    /// Only these fields: names, or JSON Pointers
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,
    /// Print bytes and tensors of any length in full
    #[arg(long)]
    hex: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slice {
    start: Option<i64>,
    end: Option<i64>,
}

impl FromStr for Slice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected A:B, such as 10:20, :5 or -5:";
        let bound = |text: &str| (!text.is_empty()).then(|| text.parse().or(Err(EXPECTED)));
        let (start, end) = text.split_once(':').ok_or(EXPECTED)?;
        Ok(Self { start: bound(start).transpose()?, end: bound(end).transpose()? })
    }
}

impl Slice {
    pub fn of(self, len: usize) -> Range<usize> {
        let resolve = |bound: i64| {
            let distance = usize::try_from(bound.unsigned_abs()).unwrap_or(len).min(len);
            if bound < 0 { len - distance } else { distance }
        };
        self.start.map_or(0, resolve)..self.end.map_or(len, resolve)
    }
}

impl Cat {
    pub fn run(self) -> Result {
        let view = self.packs.view()?;
        let mut fields: Vec<(&str, FieldPath)> = Vec::new();
        for name in &self.fields {
            if !fields.iter().any(|(known, _)| known == name) {
                view.require_path(&name.into())?;
                fields.push((name, name.into()));
            }
        }
        let (mut out, mut json) = (terminal::stdout(), Json::new(self.hex));
        for index in self.rows.unwrap_or_default().of(view.len()) {
            let row = view.resolve(index)?;
            match fields.is_empty() {
                true => json.value(row.source()?)?,
                false => json.object(|json| select(json, &row, &fields))?,
            }
            json.end_line(&mut out)?;
        }
        Ok(out.flush()?)
    }
}

/// A field that the row does not have stays absent.
fn select(json: &mut Json, row: &Row, fields: &[(&str, FieldPath)]) -> dspack::Result<()> {
    for (name, path) in fields {
        if let Some(value) = row.at(path)? {
            json.name(name);
            json.value(value)?;
        }
    }
    Ok(())
}
