//! The reading commands on several packs, and `set`.

use crate::support::Scratch;

fn parts() -> Scratch {
    let scratch = Scratch::with("parts/notes.txt", "");
    for (name, rows) in [
        ("p10", r#"{"id": "d", "n": "four", "late": true}"#),
        ("p2", "{\"id\": \"b\", \"n\": 2}\n{\"id\": \"c\", \"n\": 3}"),
        ("p1", r#"{"id": "a", "n": 1.5}"#),
    ] {
        let command = format!("convert in.jsonl --key id -o parts/{name}.dspack");
        scratch.write("in.jsonl", rows).run(&command).ok();
    }
    scratch
}

#[test]
fn a_folder_a_glob_a_list_and_a_set_file_read_alike() {
    let scratch = parts();
    scratch.run("set parts -o parts/all.dspack").ok().says(&["4 rows in 3 parts"]);
    let listed = "parts/p1.dspack parts/p2.dspack parts/p10.dspack";
    for packs in ["parts", "parts/*.dspack", "parts/all.dspack", listed] {
        let ran = scratch.run(&format!("cat {packs} --fields n,late --rows 1:")).ok();
        let expected = "{\"n\":2}\n{\"n\":3}\n{\"n\":\"four\",\"late\":true}\n";
        assert_eq!(ran.text().replace(' ', ""), expected);
        scratch.run(&format!("verify {packs}")).ok().says(&["is intact: 4 rows in 3 parts"]);
    }
    for packs in ["parts", "parts/all.dspack"] {
        assert_eq!(scratch.run(&format!("get {packs} --by-key c --field n")).ok().text(), "3\n");
        assert_eq!(scratch.run(&format!("get {packs} -1 --field late")).ok().text(), "true\n");
        scratch.run(&format!("get {packs} --by-key e")).fails(1).says(&["no row"]);
    }
    scratch.run("cat parts --fields nope").fails(1).says(&["no field `nope`"]);
    scratch.run("set parts -o parts/p1.dspack --overwrite").fails(1).says(&["is being read"]);
}

#[test]
fn info_shows_where_parts_differ() {
    let scratch = parts();
    let ran = scratch.run("info parts").ok();
    for phrase in ["parts       3", "float64 | int64 | string", "bool (in 1 of 3 parts)"] {
        assert!(ran.text().contains(phrase), "{}", ran.text());
    }
    let ran = scratch.run("info parts --json").ok();
    let json: serde_json::Value = serde_json::from_str(ran.text()).unwrap();
    assert_eq!((json["rows"].as_u64(), json["parts"][1]["rows"].as_u64()), (Some(4), Some(2)));
}

#[test]
fn a_set_exports_and_merges_as_the_pack_of_all_its_rows() {
    let scratch = parts();
    scratch.run("set parts -o set.dspack").ok();
    scratch.run("merge parts -o all.dspack").ok();
    for packs in ["parts/*.dspack", "set.dspack"] {
        scratch.run(&format!("merge {packs} -o again.dspack --overwrite")).ok();
        assert!(scratch.read("again.dspack") == scratch.read("all.dspack"), "{packs}");
    }
    for options in [
        "--to jsonl",
        "--to parquet --json-text",
        "--to csv --fields late,n",
        "--to webdataset --rows 2:",
    ] {
        let [set, pack] = ["parts", "all.dspack"]
            .map(|it| scratch.run(&format!("export {it} -o - {options}")).ok());
        assert!(set.stdout == pack.stdout, "{options}");
    }
    scratch.run("export parts -o x.csv --rows 2:").ok().says(&["2 rows", "the first in row 2"]);
    scratch.run("export parts -o x.csv").fails(2).says(&["already exists"]);
    scratch.run("export parts -o y.csv --fields nope").fails(2).says(&["no field `nope`"]);
    scratch.run("export parts -o parts/p2.dspack --to csv --overwrite").fails(2).says(&["itself"]);
}

#[test]
fn statistics_span_the_parts() {
    let scratch = parts();
    let ran = scratch.run("info parts --stats --json").ok();
    let json: serde_json::Value = serde_json::from_str(ran.text()).unwrap();
    let (n, late) = (&json["stats"][1], &json["stats"][2]);
    assert_eq!(n["type"], "float64 | int64 | string");
    let figures = ["count", "min", "max"].map(|name| n["value"][name].as_f64().unwrap());
    assert_eq!((figures, n["length"]["max"].as_u64()), ([3.0, 1.5, 3.0], Some(4)));
    assert_eq!((late["slots"].as_u64(), late["nulls"].as_u64()), (Some(4), Some(3)));
    let page = scratch.run("report parts -o -").ok();
    assert!(page.text().contains("<b>3</b>parts") && page.text().contains("four"));
}

#[test]
fn verify_finds_a_key_that_two_parts_have() {
    let scratch = parts();
    scratch.write("parts/p11.dspack", scratch.read("parts/p1.dspack"));
    for command in ["verify parts", "get parts --by-key a"] {
        scratch.run(command).fails(1).says(&["\"a\" is repeated", "p1.dspack", "p11.dspack"]);
    }
}

#[test]
fn shards_are_read_in_their_order_and_must_all_be_there() {
    let scratch = Scratch::with("in.jsonl", "10\n11\n12\n13\n14\n15\n");
    for (shard, name) in ["c", "a", "b"].iter().enumerate() {
        scratch.run(&format!("convert in.jsonl --shard {shard}/3 -o {name}.dspack")).ok();
    }
    assert_eq!(scratch.run("cat *.dspack").ok().stdout, scratch.read("in.jsonl"));
    scratch.run("verify *.dspack --against in.jsonl").ok().says(&["b.dspack` equals"]);
    scratch.run("cat b.dspack c.dspack").fails(1).says(&["shard 1/3 is missing"]);
    assert_eq!(
        scratch.run("cat b.dspack c.dspack --allow-missing").ok().text(),
        "10\n11\n14\n15\n"
    );
}
