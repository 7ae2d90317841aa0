//! Other projects' files. They come without their audio and images.

use std::path::Path;

use dspack::OwnedValue;

use super::coco::assert_joined;
use super::verify;
use crate::corpus::{each_file_with, folder};
use crate::support::Scratch;
use crate::support::expected::{self, items};

fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    assert!(!names.is_empty());
    names
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn lhotse() {
    each_file_with("manifest", "--from lhotse --no-embed", |name, scratch, recorded| {
        assert_eq!(scratch.values(), expected::values(&recorded["value"]), "{name}");
    });
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn coco() {
    let corpus = folder();
    for name in names(&corpus.join("files/coco")) {
        let (scratch, args) = (Scratch::new(), format!("{name} --from coco --no-embed"));
        scratch.copy(&corpus.join("files/coco").join(&name));
        let document = &expected::load(&corpus.join(format!("expected/coco/{name}.json")))["value"];
        if document.is_array() {
            scratch.refuse(1, &args).says(&["a model's results", "--from json"]);
            scratch.convert(&name).never_says("--from coco");
            assert_eq!(scratch.values(), expected::values(document));
        } else {
            scratch.convert(&name).says(&["--from coco"]);
            scratch.convert(&args).never_says("skipped");
            assert_joined(&scratch, document);
        }
        verify(&scratch, &name);
    }
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn kaldi() {
    let corpus = folder();
    for name in names(&corpus.join("files/kaldi")) {
        let (scratch, directory) = (Scratch::new(), corpus.join("files/kaldi").join(&name));
        scratch.copy(&directory).refuse(1, &format!("{name} --from kaldi")).says(&["was not run"]);
        scratch.convert(&format!("{name} --from kaldi --no-embed")).never_says("skipped");
        verify(&scratch, &name);
        let pack = scratch.pack();
        let value = |row: usize, field: &str| {
            pack.row(row).unwrap().get(field).unwrap().unwrap().to_owned_value().unwrap()
        };
        for table in names(&directory) {
            let (key_field, fields) = match &*table {
                "segments" => ("utt", vec!["recording", "start", "end"]),
                "wav.scp" => ("recording", vec!["wav"]),
                "utt2spk" => ("utt", vec!["speaker"]),
                "spk2utt" => ("speaker", vec!["utt"]),
                other if other.starts_with("reco2") => ("recording", vec![other]),
                other if other.starts_with("spk2") => ("speaker", vec![other]),
                other => ("utt", vec![other]),
            };
            let recorded =
                expected::load(&corpus.join(format!("expected/kaldi/{name}/{table}.json")));
            assert_eq!(items(&recorded["rows"]).len(), pack.len());
            for line in items(&recorded["rows"]) {
                let row =
                    (0..pack.len()).find(|&row| value(row, key_field) == expected::value(&line[0]));
                let texts = line[1].as_str().unwrap().trim_end().splitn(fields.len(), ' ');
                for (field, text) in fields.iter().zip(texts) {
                    match value(row.unwrap(), field) {
                        OwnedValue::Float(number) => assert_eq!(Ok(number), text.parse()),
                        OwnedValue::Int(number) => assert_eq!(Ok(number), text.parse()),
                        stored => assert_eq!(stored, text.into()),
                    }
                }
            }
        }
    }
}
