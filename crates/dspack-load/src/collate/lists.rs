//! Copies the values that make no array.

use std::collections::HashSet;

use dspack::{LazyPayload, List, OwnedValue, Pack, Payload, Value};
use dspack_media::decode::StatedRange;

use super::Values;
use crate::Column;
use crate::error::Step;

/// Less than this is claimed together with later rows, since each claim takes the queue's lock.
const CLAIMED_BYTES: usize = 64 << 10;

pub(super) fn whole(values: &Values<'_>) -> Step<Column> {
    copy(values, |pack, value| Ok(own(pack, value)?))
}

/// Each row's entries whose keys are not `listed`, as an object.
pub(super) fn rest(values: &Values<'_>, listed: &HashSet<String>) -> Step<Column> {
    copy(values, |pack, value| {
        let mut rest = Vec::new();
        for entry in value.as_object().into_iter().flatten() {
            let (key, value) = entry?;
            if key.as_str().is_none_or(|name| !listed.contains(name)) {
                rest.push((key.to_owned_value()?, own(pack, value)?));
            }
        }
        Ok(OwnedValue::Object(rest))
    })
}

fn copy(values: &Values<'_>, own: impl Fn(&Pack, Value<'_>) -> Step<OwnedValue>) -> Step<Column> {
    let (mut copies, mut unclaimed) = (Vec::with_capacity(values.len()), 0);
    values.each(|position, value| {
        let (pack, _) = values.rows[position].located.at(values.path);
        let copy = own(pack, value)?;
        unclaimed += size(&copy);
        copies.push(copy);
        if unclaimed >= CLAIMED_BYTES {
            values.room.claim(std::mem::take(&mut unclaimed))?;
        }
        Ok(())
    })?;
    values.room.claim(unclaimed)?;
    Ok(Column::List(copies))
}

/// As `to_owned_value`, but the recording of a segment stays in its pack.
fn own(pack: &Pack, value: Value<'_>) -> dspack::Result<OwnedValue> {
    Ok(match value {
        Value::Bytes(payload) => own_bytes(pack, payload)?,
        Value::List(items) => OwnedValue::List(own_items(pack, items)?),
        Value::Tuple(items) => OwnedValue::Tuple(own_items(pack, items)?),
        Value::Object(object) => {
            let mut entries = Vec::new();
            for entry in object {
                let (key, value) = entry?;
                entries.push((key.to_owned_value()?, own(pack, value)?));
            }
            OwnedValue::Object(entries)
        }
        other => other.to_owned_value()?,
    })
}

fn own_items(pack: &Pack, list: List<'_>) -> dspack::Result<Vec<OwnedValue>> {
    let mut items = Vec::new();
    for item in list {
        items.push(own(pack, item?)?);
    }
    Ok(items)
}

fn own_bytes(pack: &Pack, payload: Payload<'_>) -> dspack::Result<OwnedValue> {
    let Some(range) = StatedRange::of(payload.attributes()) else {
        return Value::Bytes(payload).to_owned_value();
    };
    if range.is_likely_whole(payload.len()) {
        let bytes = payload.to_vec()?;
        if range.is_whole(&bytes)? {
            return Ok(OwnedValue::payload(bytes, payload.logical(), payload.attributes()));
        }
    } else if range.is_whole(&payload)? {
        return Value::Bytes(payload).to_owned_value();
    }
    Ok(OwnedValue::Lazy(Box::new(LazyPayload::new(pack, payload)?)))
}

fn size(value: &OwnedValue) -> usize {
    let beyond = match value {
        OwnedValue::Str(text) | OwnedValue::BigInt(text) => text.len(),
        OwnedValue::Bytes(bytes) | OwnedValue::RawText(bytes) => bytes.len(),
        OwnedValue::Payload(payload) => payload.bytes.len(),
        OwnedValue::Tensor(tensor) => tensor.bytes.len(),
        OwnedValue::List(items) | OwnedValue::Tuple(items) => items.iter().map(size).sum(),
        OwnedValue::Object(entries) => entries.iter().map(|(key, it)| size(key) + size(it)).sum(),
        _ => 0,
    };
    size_of::<OwnedValue>() + beyond
}
