//! Real files against what libsndfile reported for them.

mod common;

use std::path::PathBuf;
use std::{env, fs};

use common::{Attributes, all_audio, fixtures, json, probe};
use dspack_media::is_media;
use serde_json::Value;

fn recorded(entry: &Value, frames_key: &str) -> Attributes {
    let number = |key: &str| entry[key].as_u64().unwrap();
    Some((number("sample_rate") as u32, number("channels") as u32, Some(number(frames_key))))
}

#[test]
fn fixtures_agree_with_libsndfile() {
    let expected = json(&fixtures().join("audio/expected.json"));
    let files = all_audio();
    assert!(files.len() >= 47);
    for (name, bytes) in files {
        let wanted = match name.as_str() {
            // libsndfile reads only the first stream, fails, and gives 2^63 - 1, in that order.
            "edge_chained.ogg" => Some((16_000, 1, Some(2 * 6992))),
            "edge_flac_in.ogg" => Some((16_000, 1, Some(6992))),
            "edge_piped.flac" => Some((16_000, 1, None)),
            _ => recorded(&expected["files"][&name], "frames"),
        };
        assert_eq!(probe(&bytes), wanted, "{name}");
        assert!(is_media(&bytes), "{name}");
    }
}

#[test]
fn cases_have_their_stated_answers() {
    for case in ["ogg_chained", "wav_streamed_header"] {
        let folder = fixtures().join("cases").join(case);
        let expected = json(&folder.join("expected.json"));
        let bytes = fs::read(folder.join(expected["inputs"][0].as_str().unwrap())).unwrap();
        let (sample_rate, _, frames) = probe(&bytes).unwrap();
        assert_eq!(sample_rate, expected["audio"]["sample_rate"], "{case}");
        assert_eq!(frames.unwrap(), expected["audio"]["frames"], "{case}");
    }
}

#[test]
#[ignore = "needs DSPACK_CORPUS"]
fn corpus_agrees_with_libsndfile() {
    let corpus = PathBuf::from(env::var_os("DSPACK_CORPUS").expect("DSPACK_CORPUS is not set"));
    let files: Vec<_> = fs::read_dir(corpus.join("files/audio")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files.into_iter().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let expected = json(&corpus.join(format!("expected/audio/{name}.json")));
        let wanted = recorded(&expected, "frames_in_header");
        let bytes = fs::read(file.path()).unwrap();
        assert_eq!(probe(&bytes), wanted, "{name}");
        assert!(is_media(&bytes), "{name}");
    }
}
