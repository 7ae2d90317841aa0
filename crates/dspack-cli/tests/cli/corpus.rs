//! Other projects' test files, which are not part of this one. `DSPACK_CORPUS` names a folder that
//! holds `files/KIND/NAME` and what a reference reader saw, in `expected/KIND/NAME.json`.
//!
//! These tests are listed as ignored; `cargo test --test cli -- --ignored corpus` runs them.

use std::path::PathBuf;

use dspack::{OwnedValue, Payload};

use crate::support::expected::{self, Json, items, sha256};
use crate::support::{OUT, Scratch};

/// Converts each file of a kind with no options, and hands over the result.
fn each_file(kind: &str, check: impl Fn(&str, &Scratch, &Json)) {
    each_file_with(kind, "", check);
}

pub fn folder() -> PathBuf {
    std::env::var_os("DSPACK_CORPUS").expect("DSPACK_CORPUS is not set").into()
}

pub fn each_file_with(kind: &str, options: &str, check: impl Fn(&str, &Scratch, &Json)) {
    let corpus = folder();
    let files: Vec<_> = corpus.join("files").join(kind).read_dir().unwrap().collect();
    assert!(!files.is_empty());
    for file in files.into_iter().map(Result::unwrap) {
        let (name, scratch) = (file.file_name().into_string().unwrap(), Scratch::new());
        scratch.copy(&file.path()).convert(&format!("{name} {options}"));
        scratch.run(&format!("verify {OUT} --against {name}")).ok();
        check(
            &name,
            &scratch,
            &expected::load(&corpus.join(format!("expected/{kind}/{name}.json"))),
        );
    }
}

fn check_document(name: &str, scratch: &Scratch, recorded: &Json) {
    match expected::value(&recorded["value"]) {
        OwnedValue::List(rows) => assert_eq!(scratch.values(), rows, "{name}"),
        OwnedValue::Object(members) => {
            let (pack, rows) = (scratch.pack(), scratch.values());
            // The reference keeps the last of a repeated name, and so does lookup.
            let repeats = usize::from(name.contains("duplicated_key"));
            assert_eq!(rows.len(), members.len() + repeats, "{name}");
            for (key, value) in members {
                let OwnedValue::Str(text) = &key else { panic!("{key:?}") };
                let row = pack.primary_key().unwrap().get(text).unwrap().unwrap();
                assert_eq!(rows[row], OwnedValue::object([("key", key), ("value", value)]));
            }
        }
        scalar => assert_eq!(scratch.values(), [scalar], "{name}"),
    }
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn json() {
    each_file("json", check_document);
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn manifests() {
    each_file("manifest", check_document);
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn json_lines() {
    each_file("jsonl", |name, scratch, recorded| {
        assert_eq!(scratch.values(), expected::values(&recorded["rows"]), "{name}");
    });
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn zips() {
    each_file("zip", |name, scratch, recorded| {
        let name_of = |member: &Json| {
            let mut names = ["name_from_7075", "name_as_utf8", "name"].into_iter();
            names.find_map(|field| member[field].as_str()).unwrap().to_owned()
        };
        let files = items(&recorded["members"]).iter().filter(|member| member["kind"] == "file");
        let mut files: Vec<_> = files.map(|file| (name_of(file), file["sha256"].clone())).collect();
        // Readers disagree here. We take the entries that only DOS attributes mark for folders.
        if name == "la-zip_msdos.zip" {
            files.retain(|(name, _)| !matches!(name.as_str(), "def" | "jkl"));
        }
        scratch.convert(&format!("{name} --keep-junk"));
        let pack = scratch.pack();
        let hash = |row| {
            let data = pack.column::<Payload>("data").unwrap().get(row).unwrap().unwrap();
            Json::from(sha256(&data.to_vec().unwrap()))
        };
        let found: Vec<_> = scratch.paths().into_iter().zip((0..pack.len()).map(hash)).collect();
        assert_eq!(found, files, "{name}");
    });
}
