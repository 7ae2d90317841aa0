use dspack::OwnedValue;

use super::{audios, copies, files, ranges, second, tar, verify, wav};
use crate::support::expected::{self, Json, items, sha256};
use crate::support::{OUT, Scratch, fixture};

const ARGS: &str = "m.json --from nemo";

#[test]
fn the_fixture_gives_what_nemo_reads() {
    let (scratch, recorded) = (Scratch::new(), expected::load(&fixture("nemo/expected.json")));
    let ran = scratch.copy(&fixture("nemo")).convert("nemo/manifest.json --from nemo");
    ran.says(&["clipped by more than 0.5 s, where their recording ends: 1\n"]);
    let (audios, recorded) = (audios(&scratch), items(&recorded["items"]));
    assert_eq!(audios.len(), recorded.len());
    for (audio, item) in audios.iter().zip(recorded) {
        audio.assert_is(item);
        assert_eq!(sha256(&audio.file), item["file_sha256"]);
        assert_eq!(audio.sample_rate, item["sample_rate"].as_i64());
    }
    assert_eq!(audios[1].range(), (16015, 16047));
    assert_eq!(copies(&scratch, &audios[0].file), 1);
    verify(&scratch, "nemo/manifest.json");

    let manifest = String::from_utf8(scratch.read("nemo/manifest.json")).unwrap();
    let entries = manifest.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
    for (row, entry) in scratch.values().into_iter().zip(entries) {
        let OwnedValue::Object(mut fields) = row else { panic!("{row:?}") };
        assert_eq!(fields.pop().unwrap().0, "audio".into());
        assert_eq!(OwnedValue::Object(fields), expected::value(&entry));
    }
}

#[test]
fn what_an_entry_may_leave_out_or_add() {
    let scratch = Scratch::with("a.wav", second(0));
    let manifest = r#"{"id": "x", "audio_filepath": "no.wav", "audio_filename": "a.wav"}
        {"id": 2, "audio_filepath": "a.wav", "offset": 0.25, "duration": 0, "_skipme": "noisy"}
        {"audio_filepath": ["a.wav", "b.wav"], "offset": null, "duration": 0.5, "_skipme": false}
        {"audio_filepath": "a.wav", "offset": 1, "duration": 1e300}"#;
    let ran = scratch.write("b.wav", second(1)).write("m.json", manifest).convert(ARGS);
    ran.says(&["key `id`", "`_skipme`, and were kept: 1\n"]);
    assert_eq!(ranges(&scratch), [(0, 1000), (250, 750), (0, 500), (0, 500), (1000, 0)]);
    assert_eq!(files(&scratch)[3], second(1));
    assert!(scratch.get("--by-key x").contains("no.wav"));
}

#[test]
fn bad_entries_are_named_and_can_be_skipped() {
    let scratch = Scratch::with("a.wav", second(0));
    for (entry, says) in [
        (r#"{"text": "a"}"#, "neither `audio_filepath`"),
        (r#"{"audio_filepath": 3}"#, "not a path"),
        (r#"{"audio_filepath": "b.wav"}"#, "no file `b.wav`"),
        (r#"{"audio_filepath": "https://example.invalid/a.wav"}"#, "never fetched"),
        (r#"{"audio_filepath": "a.wav", "offset": "0,5"}"#, "`offset` is the string \"0,5\""),
        (r#"{"audio_filepath": "a.wav", "offset": 250}"#, "starts at 250.000 s, but"),
        ("7", "not an object"),
    ] {
        let good = r#"{"audio_filepath": "a.wav"}"#;
        scratch.write("m.json", format!("\n{entry}\n{good}\n"));
        scratch.refuse(1, ARGS).says(&["`m.json`, line 2: ", says]);
        scratch.convert(&format!("{ARGS} --on-error skip")).says(&["skipped 1 bad row"]);
        assert_eq!(files(&scratch), [second(0)]);
    }
    scratch.write("m.json", r#"{"audio_filepath": "a.wav", "audio": 1}"#);
    scratch.refuse(1, &format!("{ARGS} --on-error skip")).says(&["already has a field `audio`"]);
    assert_eq!(scratch.rows_of(&format!("{ARGS} --no-embed")).len(), 1);
}

#[test]
fn audio_of_an_unknown_format_is_kept_whole_but_not_as_a_segment() {
    let scratch = Scratch::with("m.json", r#"{"audio_filepath": "a.m4a", "offset": 1}"#);
    scratch.write("a.m4a", [7; 99]).refuse(1, ARGS).says(&["a part of a recording", "FLAC"]);
    scratch.write("m.json", r#"{"audio_filepath": "a.m4a", "duration": 1}"#);
    scratch.convert(ARGS).says(&["and so no range: 1\n"]);
    assert_eq!((audios(&scratch)[0].start, &files(&scratch)[0][..]), (None, &[7; 99][..]));
}

#[test]
fn one_name_in_two_folders_is_two_recordings() {
    let scratch = Scratch::with("both.wav", second(2));
    for (folder, first) in [("a", 0), ("b", 1)] {
        let names = ["x.wav", "../both.wav", "both.wav"];
        let manifest = names.map(|name| format!("{{\"audio_filepath\": \"{name}\"}}\n")).concat();
        scratch.write(&format!("{folder}/m.json"), manifest);
        scratch.write(&format!("{folder}/x.wav"), second(first));
    }
    scratch.convert("a/m.json b/m.json --from nemo");
    assert_eq!(files(&scratch), [0, 2, 2, 1, 2, 2].map(second));
    assert_eq!(copies(&scratch, &second(2)), 1);
}

#[test]
fn a_thousand_segments_read_and_store_their_recording_once() {
    let scratch = Scratch::new();
    let entry = |file, number| {
        format!("{{\"audio_filepath\": \"{file}.wav\", \"offset\": {number}, \"duration\": 0.5}}\n")
    };
    for file in 0..3 {
        scratch.write(&format!("{file}.wav"), wav(500, 1, 500_000, file));
    }
    let sorted: String = (0..3000).map(|it| entry(it / 1000, it % 1000)).collect();
    let mixed: String = (0..3000).map(|it| entry(it % 3, it / 3)).collect();
    for (manifest, most_reads) in [(sorted, 3), (mixed, 12)] {
        scratch.write("m.json", &manifest);
        let packs = [(1, 256 << 20), (4, 256 << 20), (4, 1 << 20)].map(|(threads, memory)| {
            let mut options = dspack_convert::Options::default();
            (options.format, options.overwrite) = (Some("nemo".into()), true);
            (options.threads, options.memory) = (Some(threads), Some(memory));
            let sources = [scratch.path("m.json")];
            let summary = dspack_convert::convert(&sources, scratch.path(OUT), &options).unwrap();
            assert!(summary.bytes_read <= most_reads * 1_000_044 + manifest.len() as u64);
            assert!(summary.bytes_written < 3_200_000);
            scratch.read(OUT)
        });
        assert!(packs.iter().all(|pack| *pack == packs[0]));
        verify(&scratch, "m.json");
    }
    scratch.write("1.wav", wav(500, 1, 500_000, 9));
    scratch.run(&format!("verify {OUT} --against m.json")).fails(1).says(&["line 2"]);
}

#[test]
fn a_tarred_set() {
    let entry = |name, shard, offset| {
        format!(r#"{{"audio_filepath": "{name}", "offset": {offset}, "shard_id": {shard}}}"#) + "\n"
    };
    let first = entry("_d_a.wav", 0, 0.0) + &entry("_d_a-sub1.wav", 0, 0.5);
    let last = entry("_d_a.wav", 1, 0.0) + &entry("b-sub1.wav", 1, 0.0);
    let scratch = Scratch::with("set/tarred_audio_manifest.json", first.clone() + &last);
    scratch.write("set/sharded_manifests/manifest_0.json", &first);
    scratch.write("set/sharded_manifests/manifest_1.json", &last).write("m.json", first + &last);
    scratch.write("set/audio_0.tar", tar(&[("_d_a.wav", &second(0))]));
    let members = [("b.wav", &second(3)[..]), ("b-sub1.wav", &second(2)), ("_d_a.wav", &second(1))];
    scratch.write("set/audio_1.tar", tar(&members)).convert("set").says(&["--from nemo"]);
    for sources in [
        "set",
        "set/tarred_audio_manifest.json",
        "set/sharded_manifests/manifest__OP_0..1_CL_.json",
        "m.json --root set",
    ] {
        scratch.convert(&format!("{sources} --from nemo"));
        assert_eq!(files(&scratch), [0, 0, 1, 2].map(second));
        assert_eq!((ranges(&scratch)[1], copies(&scratch, &second(0))), ((500, 500), 1));
        verify(&scratch, sources);
    }
    scratch.write("set/audio_1.tar", tar(&members[..2]));
    scratch.refuse(1, "set --from nemo").says(&["line 3", "has no member `_d_a.wav`"]);
    std::fs::remove_file(scratch.path("set/audio_0.tar")).unwrap();
    scratch.refuse(1, "set --from nemo").says(&["which folder holds `audio_0.tar`"]);
}

#[test]
fn a_manifest_may_go_back_and_forth_among_many_shards() {
    let (scratch, mut manifest) = (Scratch::new(), String::new());
    for shard in (0..20).cycle().take(60) {
        scratch.write(&format!("audio_{shard}.tar"), tar(&[("a.wav", &second(shard))]));
        manifest += &format!("{{\"audio_filepath\": \"a.wav\", \"shard_id\": {shard}}}\n");
    }
    scratch.write("m.json", manifest).convert(ARGS);
    assert_eq!(files(&scratch), (0..20).cycle().take(60).map(second).collect::<Vec<_>>());
}
