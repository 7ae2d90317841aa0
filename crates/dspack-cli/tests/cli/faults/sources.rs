//! Sources that fail, change or vanish while they are read.

use std::fs::File;
use std::time::UNIX_EPOCH;

use super::shim::{Fault, Run, Watch};
use crate::support::{OUT, Scratch, fixture, zip};

/// Converts `args` with `fault` at opens and reads in the folder `in`, where `name` holds
/// `content` at the start. A pack must be that of the file as it was. Gives all messages.
fn convert_with(scratch: &Scratch, name: &str, content: &[u8], args: &str, fault: Fault) -> String {
    let command = format!("convert {args} -o {OUT} --memory 1M --threads 1");
    let watch = Watch { scratch, folder: "in", calls: "open read" };
    let take_pack = || {
        let pack = std::fs::read(scratch.path(OUT)).ok();
        let _ = std::fs::remove_file(scratch.path(OUT));
        pack
    };
    let reset = || {
        take_pack();
        let _ = std::fs::remove_file(scratch.path(name));
        // So that a change shows even where the clock is coarse.
        let file = File::options().write(true).open(scratch.write(name, content).path(name));
        file.unwrap().set_modified(UNIX_EPOCH).unwrap();
    };
    reset();
    watch.run(&command, None).ran.ok();
    let (original, mut messages) = (take_pack(), String::new());
    let check = |run: Run| {
        let pack = take_pack();
        match run.ran.status {
            Some(0) => assert!(pack == original, "{args} {fault:?} {}", run.describe()),
            Some(1) => assert!(pack.is_none(), "{args} {fault:?} {}", run.describe()),
            _ => panic!("{args} {fault:?} {}", run.describe()),
        }
        assert!(scratch.names().iter().all(|name| !name.starts_with('.')));
        messages += &run.ran.stderr;
    };
    watch.at_sampled_calls(&command, fault, reset, check);
    messages
}

fn withstands_changes(scratch: &Scratch, name: &str, content: &[u8], args: &str) {
    let convert = |fault| convert_with(scratch, name, content, args, fault);
    // Both leave a text whose lines are all good.
    let cut = format!("truncate -s {} {name}", content.len() / 2);
    let changed =
        format!("printf 2 | dd of={name} bs=1 seek={} conv=notrunc status=none", content.len() - 3);
    let removed = format!("rm {name}");
    for change in [&cut, &changed] {
        assert!(convert(Fault::Shell(change)).contains("changed while it was being read"));
    }
    assert!(convert(Fault::Shell(&removed)).contains(name));
    assert!(convert(Fault::Fail).contains("Input/output error"));
}

#[test]
fn a_text() {
    let (scratch, lines) = (Scratch::new(), "[1111111111111]\n".repeat(6000));
    withstands_changes(&scratch, "in/a.jsonl", lines.as_bytes(), "in/a.jsonl --on-error skip");
    let table = format!("a,b\n{}", "1,1\n".repeat(99).replace(",1", ",11111"));
    withstands_changes(&scratch, "in/a.csv", table.as_bytes(), "in/a.csv");
}

#[test]
fn an_archive() {
    let archive = zip::zip(&[zip::stored("a", [1; 100]), zip::stored("b", [2; 100])]);
    let scratch = Scratch::with("list.txt", "a\nb\n");
    withstands_changes(&scratch, "in/a.zip", &archive, "in/a.zip");
    withstands_changes(&scratch, "in/a.zip", &archive, "list.txt --from filelist --root in/a.zip");
}

#[test]
fn arrays() {
    let content = std::fs::read(fixture("hdf5/compound.h5")).unwrap();
    withstands_changes(&Scratch::new(), "in/a.h5", &content, "in/a.h5");
}

#[test]
fn a_file_that_a_source_names() {
    let scratch = Scratch::with("list.txt", "in/a\n");
    withstands_changes(&scratch, "in/a", &[1; 600_000], "list.txt --from filelist");
}
