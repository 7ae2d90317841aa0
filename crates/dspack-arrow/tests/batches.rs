//! Batches of packs that the writer made. The Python tests hold every type against real consumers.

#[path = "../../../tests/damage/seal.rs"]
mod seal;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType};
use dspack::{BufferRole, DType, ErrorKind, Logical, OwnedValue as V, Pack};
use dspack_arrow::Batches;
use dspack_set::{Slice, View};
use dspack_write::{Options, Writer};

fn written(rows: impl IntoIterator<Item = V>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.dspack");
    let mut writer = Writer::create(&path, Options::default()).unwrap();
    rows.into_iter().for_each(|row| writer.push_owned(&row).unwrap());
    writer.finish().unwrap();
    std::fs::read(path).unwrap()
}

fn pack_of(rows: impl IntoIterator<Item = V>) -> Pack {
    Pack::from_bytes(written(rows)).unwrap()
}

fn read(pack: &Pack, rows: Slice) -> Result<Vec<RecordBatch>, ArrowError> {
    let view = View::from(pack.clone());
    let batches = view.slice(rows.start, rows.step, rows.len).and_then(Batches::with_json_text);
    let batches = batches.map_err(|error| ArrowError::ExternalError(error.into()))?;
    let batches = batches.collect::<Result<Vec<_>, _>>()?;
    for column in batches.iter().flat_map(RecordBatch::columns) {
        column.to_data().validate_full().unwrap();
    }
    Ok(batches)
}

fn text(text: impl ToString) -> V {
    V::Str(text.to_string())
}

/// A row with a column of every form, some of them null.
fn varied(row: usize) -> V {
    let int = V::Int(row as i128);
    let or_null = |value| if row % 3 == 1 { V::Null } else { value };
    let floats = |shape: Vec<u64>| {
        let count = shape.iter().product::<u64>() as usize;
        V::tensor(DType::F16, shape, vec![row as u8; count * 2])
    };
    V::object([
        ("flag", or_null(V::Bool(row.is_multiple_of(2)))),
        ("text", or_null(text(format!("é{row}")))),
        ("label", or_null(text(["cat", "dög"][row % 2]))),
        ("hash", or_null(V::Bytes(vec![1; row % 3]))),
        ("data", V::Bytes(vec![2; if row == 5 { 5000 } else { 1 }])),
        ("tokens", or_null(V::List(vec![int.clone(); row % 4]))),
        ("words", V::List(vec![V::object([("word", text("ü"))]); row % 2])),
        ("counts", or_null(V::Object(vec![(int.clone(), int.clone())]))),
        ("dense", or_null(floats(vec![2, 1]))),
        ("vector", or_null(floats(vec![row as u64 % 2]))),
        ("ragged", or_null(floats(vec![row as u64 % 2, 1]))),
        ("day", V::Logical("date".into(), row as i128)),
        ("mixed", if row.is_multiple_of(2) { int } else { text("x") }),
    ])
}

#[test]
fn picked_rows_equal_those_of_the_whole() {
    let pack = pack_of((0..70).map(varied));
    let whole = read(&pack, Slice::first(pack.len())).unwrap().remove(0);
    let repeated = View::from(pack.clone()).take(&[4, 4, 4]).unwrap();
    let repeated = Batches::with_json_text(repeated).unwrap().next().unwrap().unwrap();
    assert!((0..3).all(|position| repeated.slice(position, 1) == whole.slice(4, 1)));
    for (start, step, len) in [(3, 1, 60), (69, -1, 70), (1, 7, 10)] {
        let part = read(&pack, Slice { start, step, len }).unwrap().remove(0);
        assert_eq!(part.num_rows(), len);
        for position in 0..len {
            let row = start.checked_add_signed(step * position as isize).unwrap();
            assert_eq!(part.slice(position, 1), whole.slice(row, 1));
        }
    }
}

#[test]
fn parts_of_any_types_give_the_batch_of_one_pack() {
    let folder = tempfile::tempdir().unwrap();
    // A part of one row has nulls for types, and dense tensors where the whole has ragged ones.
    for (part, rows) in [0..1, 1..2, 2..40, 40..70].into_iter().enumerate() {
        std::fs::write(folder.path().join(format!("{part}.dspack")), written(rows.map(varied)))
            .unwrap();
    }
    let set = View::from(dspack_set::PackSet::open(folder.path()).unwrap());
    let batch =
        |view: View| Batches::with_json_text(view.shuffled(3)).unwrap().next().unwrap().unwrap();
    assert_eq!(batch(set), batch(pack_of((0..70).map(varied)).into()));
}

#[test]
fn no_rows_make_no_batch() {
    assert_eq!(read(&pack_of((0..3).map(V::Int)), Slice::first(0)).unwrap(), []);
}

#[test]
fn batches_share_the_packs_buffers_and_outlive_it() {
    let rows = (0..70_000).map(|row| V::object([("id", V::Int(row)), ("name", text(row))]));
    let pack = pack_of(rows);
    let stored = |name: &str, role| {
        pack.field(name).unwrap().buffer(role).unwrap().all().unwrap().as_ptr_range()
    };
    let (ids, names) = (stored("id", BufferRole::Values), stored("name", BufferRole::Values));
    let offsets = stored("name", BufferRole::Offsets);
    let last = read(&pack, Slice::first(pack.len())).unwrap().remove(1);
    drop(pack);
    let (id, name) = (last["id"].as_primitive::<Int64Type>(), last["name"].as_string::<i32>());
    assert!(ids.contains(&id.values().inner().as_ptr()));
    assert!(names.contains(&name.values().as_ptr()));
    assert!(offsets.contains(&name.value_offsets().as_ptr().cast()));
    assert_eq!((id.value(0), name.value(0)), (65_536, "65536"));
}

#[test]
fn payloads_come_in_batches_of_bounded_size() {
    let megabytes = [7, 7, 7, 17, 1];
    let pack = pack_of((0..5).map(|row| V::Bytes(vec![row as u8; megabytes[row] << 20])));
    let batches = read(&pack, Slice::first(pack.len())).unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).collect::<Vec<_>>(), [2, 1, 1, 1]);
    assert!(batches[2]["value"].as_binary::<i64>().value(0) == vec![3; 17 << 20]);
}

#[test]
fn numbers_past_an_arrow_types_limits_are_json() {
    let decimal = |precision, scale| Logical::Decimal { precision, scale }.to_string();
    for (logical, value, expected) in [
        ("date".into(), i32::MAX.into(), DataType::Date32),
        ("date".into(), 1 << 31, DataType::LargeUtf8),
        ("time[s]".into(), 86_400, DataType::LargeUtf8),
        ("timestamp[ns]".into(), 1 << 63, DataType::LargeUtf8),
        (decimal(2, 1), 12_345, DataType::Decimal128(5, 1)),
        (decimal(60, 4), 1, DataType::Decimal128(38, 4)),
        (decimal(60, 4), i128::MAX, DataType::LargeUtf8),
        (decimal(5, -2), 1, DataType::LargeUtf8),
    ] {
        let pack = pack_of([V::Logical(logical.clone(), value)]);
        let column = read(&pack, Slice::first(pack.len())).unwrap()[0]["value"].clone();
        assert_eq!(column.data_type(), &expected, "{logical}");
        if let Some(json) = column.as_string_opt::<i64>() {
            assert_eq!(json.value(0), format!("{{\"${logical}\": {value}}}"));
        }
    }
}

#[test]
fn strings_are_not_quoted_unasked() {
    let pack = pack_of((0..4).map(varied));
    let error = Batches::new(pack.clone()).err().unwrap().to_string();
    assert!(error.contains("`mixed`") && error.contains("a string in row 1"), "{error}");
    let mut odd_rows = Batches::new(View::from(pack).slice(1, 2, 2).unwrap()).unwrap();
    assert_eq!(odd_rows.next().unwrap().unwrap()["mixed"].as_string::<i64>().value(1), "x");
}

#[test]
fn a_selection_orders_the_columns_and_names_the_valid_ones() {
    let pack = pack_of((0..3).map(varied));
    let select = |names: [&str; 2]| View::from(pack.clone()).select(&names).and_then(Batches::new);
    let schema = select(["tokens", "flag"]).unwrap().schema();
    assert_eq!([schema.field(0).name(), schema.field(1).name()], ["tokens", "flag"]);
    let message = select(["flag", "nope"]).err().unwrap().to_string();
    assert!(message.contains("no field `nope`") && message.contains("`tokens`"), "{message}");
}

/// `read` panics on a batch that is not valid Arrow. The checksums are made to match, so that the
/// change gets that far.
#[test]
fn any_changed_byte_gives_an_error_or_valid_arrow() {
    let intact = written((0..70).map(varied));
    let pack = Pack::from_bytes(intact.clone()).unwrap();
    let columns = 64 + pack.heap_size() as usize..intact.len();
    let (mut refused, mut accepted) = (0, 0);
    for (at, mask) in columns.step_by(3).zip([0x80, 0x01, 0x40, 0xff].into_iter().cycle()) {
        let mut bytes = intact.clone();
        bytes[at] ^= mask;
        seal::reseal(&mut bytes);
        let Ok(pack) = Pack::from_bytes(bytes) else { continue };
        for (start, step, len) in [(1, 1, 69), (69, -2, 35)] {
            match read(&pack, Slice { start, step, len }) {
                Ok(_) => accepted += 1,
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 500 && accepted > 500, "{refused} refused, {accepted} accepted");
}

#[test]
fn a_damaged_payload_ends_the_stream_with_the_readers_error() {
    let mut bytes = written([V::Bytes(vec![7; 9000])]);
    bytes[1000] ^= 1;
    let pack = Pack::from_bytes(bytes).unwrap();
    let mut batches = Batches::new(pack.clone()).unwrap();
    let Some(Err(ArrowError::ExternalError(error))) = batches.next() else { panic!("it was read") };
    assert!(matches!(error.downcast_ref::<dspack::Error>().unwrap().kind(), ErrorKind::Damaged(_)));
    assert!(batches.next().is_none());
}
