//! One type for parts that differ.

use dspack::{DType, DataType, OwnedValue as V};
use dspack_set::{Form, PackSet, Type, View};
use dspack_write::{Options, Writer};

/// A part for each value, which is its field `x`, with the type that is pinned if any is.
fn set_of(values: &[(V, &str)]) -> (View, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for (part, (value, pinned)) in values.iter().enumerate() {
        let mut options = Options::default();
        options.types.extend(pinned.parse().ok().map(|pinned| ("x".into(), pinned)));
        let mut writer =
            Writer::create(folder.path().join(format!("{part}.dspack")), options).unwrap();
        writer.push_owned(&V::object([("x", value.clone())])).unwrap();
        writer.finish().unwrap();
    }
    (PackSet::open(folder.path()).unwrap().into(), folder)
}

fn type_of(values: &[(V, &str)]) -> Type {
    set_of(values).0.field_types(&["x".into()]).unwrap().remove(0)
}

#[test]
fn numbers_get_a_type_that_holds_each_exactly() {
    let int = |value, pinned| (V::Int(value), pinned);
    for (values, dtype) in [
        ([int(200, "uint8"), int(-1, "int8")], Some(DType::I16)),
        ([int(1 << 63, "uint64"), int(1, "")], Some(DType::U64)),
        ([int(1 << 63, "uint64"), int(-1, "")], Some(DType::I128)),
        ([int(1, ""), (V::Float(0.5), "float32")], Some(DType::F64)),
        ([int((1 << 53) + 1, ""), (V::Float(0.5), "")], None),
        ([(V::Float(0.5), "float16"), (V::Float(0.5), "float32")], Some(DType::F32)),
        ([int(1, ""), (V::Bool(true), "")], None),
        ([int(1, "date"), int(1, "")], None),
        ([int(1, "uint8"), (V::Null, "")], Some(DType::U8)),
    ] {
        let found = type_of(&values);
        assert_eq!(
            (found.dtype, found.kind == DataType::Any),
            (dtype, dtype.is_none()),
            "{values:?}"
        );
    }
}

#[test]
fn structs_have_the_fields_of_all_parts() {
    let one = V::object([("a", V::Int(1)), ("b", V::List(vec![]))]);
    let other = V::object([("c", "c".into()), ("b", V::List(vec![V::Float(0.5)]))]);
    let found = type_of(&[(one.clone(), ""), (other, "")]);
    let kinds: Vec<_> = found.fields.iter().map(|(name, it)| (name.as_str(), it.kind)).collect();
    assert_eq!(kinds, [("a", DataType::Int), ("b", DataType::List), ("c", DataType::String)]);
    assert!(found.is_promoted && found.fields[1].1.children[0].kind == DataType::Float);
    assert!(!type_of(&[(one.clone(), ""), (one, "")]).is_promoted);
}

#[test]
fn a_column_falls_back_to_values_only_at_the_level_that_needs_it() {
    let lists = [vec!["a".into()], vec![V::Null, "b".into()]].map(|items| (V::List(items), ""));
    let (view, _folder) = set_of(&lists);
    let column = view.column(&"x".into(), None, |_, value| value.to_owned_value()).unwrap();
    assert_eq!((column.form, column.offsets), (Form::Lists, vec![0, 1, 3]));
    assert_eq!(column.items.unwrap().values, ["a".into(), V::Null, "b".into()]);
}
