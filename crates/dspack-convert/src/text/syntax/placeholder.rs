//! Refuses the placeholders that `dspack cat` and `dspack get` print for long bytes and tensors.
//! Converting them would give a pack that looks whole but lacks those values.

use dspack::OwnedValue::{self, Int, List, Object, Str};
use dspack::{DType, quote};
use dspack_common::json::SHORT_BYTES;
use dspack_common::{Error, Result};

use super::{Fields, parse_first_value};

/// No placeholder is longer, however it is indented.
const MAX_BYTES: usize = 16 << 10;

/// `object` is the text of one JSON object, and `name` starts at the quote of its first name.
///
/// The name is compared as it is spelled, so an escaped `$` lets such an object through.
#[cold]
pub(super) fn refuse(object: &[u8], name: &[u8]) -> Result<()> {
    let (tag, is_placeholder): (_, fn(&OwnedValue) -> bool) = match name {
        _ if object.len() > MAX_BYTES => return Ok(()),
        _ if name.starts_with(br#""$payload""#) => ("$payload", describes_bytes),
        _ if name.starts_with(br#""$tensor""#) => ("$tensor", describes_tensor),
        _ => return Ok(()),
    };
    match parse_first_value(object)? {
        Object(entries) if entries.len() == 1 && is_placeholder(&entries[0].1) => {}
        _ => return Ok(()),
    }
    let text = String::from_utf8_lossy(object);
    let shown = quote(text.split_whitespace().collect::<Vec<_>>().join(" "));
    let cause = format!("{shown} is the placeholder that `dspack cat` prints for a long value");
    Err(Error::data(cause).with_hint(format!(
        "`dspack cat --hex` prints the value itself as JSON, and Python's \
         `dspack.open(PACK).subset(ROWS).save(OUT)` copies rows with their types; if the object is \
         your own data, spell its name \"\\u0024{}\"",
        &tag[1..]
    )))
}

/// `{"size": 7036}`, perhaps with attributes such as `frames`.
fn describes_bytes(value: &OwnedValue) -> bool {
    let Object(entries) = value else { return false };
    let is_long = matches!(value.field("size"), Some(&Int(size)) if size > SHORT_BYTES as i128);
    is_long && entries.iter().all(|(_, attribute)| matches!(attribute, Int(_)))
}

/// `{"dtype": "float32", "shape": [384]}`, without `values`.
fn describes_tensor(value: &OwnedValue) -> bool {
    let (Object(entries), Some(Str(dtype)), Some(List(shape))) =
        (value, value.field("dtype"), value.field("shape"))
    else {
        return false;
    };
    let mut dtypes = (0..=u8::MAX).filter_map(DType::from_code);
    let Some(dtype) = dtypes.find(|it| it.name() == dtype) else { return false };
    let bytes = shape.iter().try_fold(dtype.width() as i128, |bytes, len| match len {
        Int(len) => Some(bytes.saturating_mul(*len)),
        _ => None,
    });
    entries.len() == 2 && bytes.is_some_and(|bytes| bytes > SHORT_BYTES as i128)
}
