//! `json` and `jsonl`.

use crate::support::{OUT, Scratch};

#[test]
fn what_goes_in_comes_out() {
    let rows = [
        r#"{"b": 1, "a": 1.0, "": null}"#,
        r#"{"a": -0.0, "b": [NaN, Infinity, -Infinity, 1e300, 5e-324]}"#,
        r#"{"b": -1234567890123456789012345678901234567890123456789}"#,
        r#"{"\udc80": "\ud800 é😀\"\\\n\u0000\u001b\u007f\u009b"}"#,
        r#"[[], {}, "", true]"#,
        "null",
    ];
    let scratch = Scratch::with("a.jsonl", rows.join("\n"));
    assert_eq!(scratch.rows_of("a.jsonl"), rows);
    assert_eq!(scratch.write("a.json", format!("[{}]", rows.join(","))).rows_of("a.json"), rows);
}

#[test]
fn a_repeated_field_keeps_its_last_value_and_is_reported() {
    let scratch = Scratch::with("a.jsonl", r#"{"a": 1, "b": -0, "a": 3}"#);
    scratch.convert("a.jsonl").says(&["warning: fields repeated in one object", ": 1\n"]);
    assert_eq!(scratch.cat(""), [r#"{"a": 3, "b": 0}"#]);
}

#[test]
fn an_object_gives_keyed_rows() {
    let scratch = Scratch::with("a.json", r#"{"z": [1], "\ud800" : {}, "z": 2}"#);
    scratch.convert("a.json").says(&["key `key`", "key is repeated: 1"]);
    let rows = [
        r#"{"key": "z", "value": [1]}"#,
        r#"{"key": "\ud800", "value": {}}"#,
        r#"{"key": "z", "value": 2}"#,
    ];
    assert_eq!(scratch.cat(""), rows);
    assert_eq!(scratch.get("--by-key z"), rows[2]);
    scratch.refuse(1, "a.json --on-duplicate fail").says(&["item 1 and `a.json`, item 3"]);
    scratch.write("b.json", "[1]").refuse(1, "a.json b.json").says(&["holds an object"]);
}

#[test]
fn scalars_and_empty_documents() {
    for (text, rows) in
        [(" \"a, b\" \n", &["\"a, b\""][..]), ("7", &["7"]), ("[ ]", &[]), ("{}", &[])]
    {
        assert_eq!(Scratch::with("a.json", text).rows_of("a.json"), rows);
    }
}

#[test]
fn malformed_documents() {
    for (text, says) in [
        ("", "no JSON value"),
        ("[1,\n 2", "line 2, column 3: the text ends before the closing `]`"),
        ("[1,\n {\"a\": \"b", "line 2, column 10: invalid JSON: a string is not closed"),
        ("[1, 2,\n]", "item 3, line 2, column 1: invalid JSON: a value is missing"),
        ("[1 2]", "item 1, line 1, column 4"),
        ("{\"a\" 1}", "expected `:`"),
        ("{\"a\": 1: 2}", "column 8"),
        ("{1: 2}", "double quotes"),
        ("[1]\n[2]", "--from jsonl"),
        ("1, 2", "more text follows"),
        ("// note\n[1]", "line 1, column 1"),
        (&"[".repeat(100_000), "nested"),
    ] {
        Scratch::with("a.json", text).refuse(1, "a.json --from json").says(&["`a.json`", says]);
    }
}

#[test]
fn a_bad_item_can_be_skipped_but_a_lost_boundary_cannot() {
    let scratch = Scratch::with("a.json", r#"[1, {"a": x}, 3]"#);
    assert_eq!(scratch.rows_of("a.json --on-error skip"), ["1", "3"]);
    scratch.write("a.json", r#"[1, {"a": [2}, 3]"#).refuse(1, "a.json --on-error skip");
    scratch.write("a.json", "// note\n[1, 2]").refuse(1, "a.json --on-error skip");
}

#[test]
fn a_fault_far_into_one_huge_line_is_located() {
    let scratch = Scratch::with("a.json", format!("[{}oops]", "\"é\", ".repeat(300_000)));
    scratch.refuse(1, "a.json").says(&["item 300001, line 1, column 1500002"]);
}

fn metadata(scratch: &Scratch) -> dspack::OwnedValue {
    dspack::Value::Object(scratch.pack().metadata().unwrap()).to_owned_value().unwrap()
}

#[test]
fn what_lies_beside_a_pointer_becomes_metadata() {
    let text =
        r#"{"v": 1, "a/b": [{"x": "]"}, {"dev": [0], "train": [1, 2], "z": {}}], "end": null}"#;
    let scratch = Scratch::with("a.json", text);
    assert_eq!(scratch.rows_of("a.json --json-pointer /a~1b/1/train --meta mine=2"), ["1", "2"]);
    let expected = r#"{"v": 1, "/a~1b/0": {"x": "]"}, "/a~1b/1/dev": [0], "/a~1b/1/z": {},
        "end": null, "mine": 2}"#;
    assert_eq!(metadata(&scratch), dspack_convert::parse_json(expected).unwrap());
    scratch.run(&format!("verify {OUT} --against a.json")).ok();

    assert_eq!(scratch.rows_of("a.json --json-pointer /v"), ["1"]);
    scratch.refuse(2, "a.json --json-pointer /end --meta v=2").says(&["--meta"]);
    scratch.refuse(1, "a.json --json-pointer /w").says(&["no `w`", "`v`, `a/b`, `end`"]);
    scratch.refuse(1, "a.json --json-pointer /a~1b/2").says(&["has 2 items"]);
    scratch.refuse(1, "a.json --json-pointer /v/x").says(&["no `x`"]);
    scratch.pipe(text, "convert - --json-pointer /v -o piped").ok().says(&["as json "]);
}

#[test]
fn metadata_that_cannot_be_kept_is_reported() {
    let huge = "\"1234567\",".repeat(1_800_000);
    let scratch = Scratch::with("a.json", format!(r#"{{"huge": [{huge}0], "v": 1, "rows": [1]}}"#));
    scratch.write("b.json", r#"{"rows": [2], "v": 1}"#).write("c.json", r#"{"rows": [], "v": 2}"#);
    let ran = scratch.convert("a.json b.json c.json --json-pointer /rows");
    ran.says(&["that metadata takes: 1\n", "of the same name: 1\n"]);
    assert_eq!(scratch.cat(""), ["1", "2"]);
    assert_eq!(metadata(&scratch), dspack_convert::parse_json(r#"{"v": 1}"#).unwrap());
}

#[test]
fn damage_beside_the_pointer_is_an_error() {
    for (text, says) in [
        (r#"{"v": nope, "rows": [1]}"#, "column 8"),
        (r#"{"rows": [1], "v": 1"#, "ends too early"),
        (r#"{"rows": [1] "v": 1}"#, "expected `,` or `}`"),
        (r#"{"rows": [1], "rows": [2]}"#, "occurs twice"),
    ] {
        Scratch::with("a.json", text).refuse(1, "a.json --json-pointer /rows").says(&[says]);
    }
}

#[test]
fn a_pinned_type_is_kept_and_rounding_is_reported() {
    let scratch = Scratch::with("a.jsonl", r#"{"t": [1, 2], "m": {"x": 0.1}}"#);
    scratch.convert("a.jsonl --type t=list<uint16> --type /m/x=f32").says(&["rounded: 1"]);
    let pack = scratch.pack();
    assert_eq!(pack.field("t").unwrap().to_string(), "list<uint16>");
    assert_eq!(pack.field("/m/x").unwrap().to_string(), "float32");
}

#[test]
fn the_placeholders_that_cat_prints_are_refused() {
    use dspack::{DType, OwnedValue};
    let bytes = OwnedValue::Bytes(vec![7; 65]);
    let tensor = OwnedValue::tensor(DType::F32, vec![2, 9], vec![0; 72]);
    let in_object =
        |key: OwnedValue, value: &OwnedValue| OwnedValue::Object(vec![(key, value.clone())]);
    for long in [bytes, tensor] {
        let in_list = OwnedValue::List(vec![OwnedValue::Null, long.clone()]);
        for value in
            [&long, &in_list, &in_object("b".into(), &long), &in_object(OwnedValue::Int(1), &long)]
        {
            let scratch = Scratch::new();
            let mut writer =
                dspack_write::Writer::create(scratch.path("a.dspack"), Default::default()).unwrap();
            writer.push_owned(&in_object("a".into(), &OwnedValue::Null)).unwrap();
            writer.push_owned(&in_object("a".into(), value)).unwrap();
            writer.finish().unwrap();

            scratch.write("a.jsonl", scratch.run("cat a.dspack").ok().stdout);
            let ran = scratch.refuse(1, "a.jsonl --on-error skip");
            ran.says(&["line 2", "placeholder", "`dspack cat --hex`"]);

            let in_full = scratch.run("cat a.dspack --hex").ok();
            scratch.write("a.jsonl", &in_full.stdout);
            assert_eq!(scratch.rows_of("a.jsonl"), in_full.text().lines().collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_placeholder_is_refused_after_other_tools_have_rewritten_it() {
    for value in [
        r#"{"$payload":{"channels":1,"frames":3496,"sample_rate":8000,"size":7036}}"#,
        "{\n  \"$tensor\" : {\n    \"shape\": [\n      384\n    ],\n    \"dtype\": \"float32\"\n  }\n}",
    ] {
        let scratch = Scratch::with("a.json", format!(r#"[{{"a": {value}}}]"#));
        scratch.refuse(1, "a.json").says(&["placeholder", "spell its name \"\\u0024"]);
        scratch.write("a.json", format!(r#"[{{"a": {}}}]"#, value.replace('$', "\\u0024")));
        scratch.convert("a.json");
        let pack = scratch.pack();
        let object = pack.row(0).unwrap().get("a").unwrap().unwrap();
        assert!(
            ["$payload", "$tensor"].into_iter().any(|name| object.get(name).unwrap().is_some())
        );
    }
}

#[test]
fn data_that_only_resembles_a_placeholder_is_kept() {
    let rows = [
        r#"{"$payload": "text"}"#,
        r#"{"$payload": {"size": 64}}"#,
        r#"{"$payload": {"size": 100, "type": "png"}}"#,
        r#"{"$payload": {"size": 100}, "id": 1}"#,
        r#"{"$tensor": {"dtype": "float32", "shape": [16]}}"#,
        r#"{"$tensor": {"dtype": "torch.float", "shape": [384]}}"#,
        r#"{"$tensor": {"dtype": "float32", "shape": [384], "file": "a.npy"}}"#,
        r#"{"text": "{\"$payload\": {\"size\": 100}}"}"#,
    ];
    let scratch = Scratch::with("a.jsonl", rows.join("\n"));
    assert_eq!(scratch.rows_of("a.jsonl --from jsonl"), rows);
}
