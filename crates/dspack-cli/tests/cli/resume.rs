//! `--resume`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::shards::{json_lines, recordings};
use crate::support::{OUT, Scratch, gzip, zip};

const RUNNING: [&str; 4] = [
    "--threads 1 --memory 128K",
    "--threads 3 --memory 1M",
    "--threads 2 --memory 300K",
    "--threads 4 --memory 2M",
];

fn work_folder(scratch: &Scratch) -> Option<PathBuf> {
    scratch.names().iter().find(|name| name.starts_with(".out")).map(|name| scratch.path(name))
}

fn journal_len(scratch: &Scratch) -> u64 {
    let journal = work_folder(scratch).and_then(|it| fs::metadata(it.join("journal")).ok());
    journal.map_or(0, |metadata| metadata.len())
}

/// Takes away the packs and the list of skipped rows.
fn take_outputs(scratch: &Scratch) -> Vec<(String, Vec<u8>)> {
    let take = |name: String| {
        let bytes = scratch.read(&name);
        fs::remove_file(scratch.path(&name)).unwrap();
        (name, bytes)
    };
    scratch.names().into_iter().filter(|name| name.starts_with("out")).map(take).collect()
}

#[test]
fn a_conversion_that_is_killed_again_and_again_gives_the_same_bytes() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(11));
    let lines =
        json_lines(12_000).replace("[7, 7]", "bad").replace("[8, 7]", "[8.0], \"odd\": 0.1");
    scratch.write("rows.jsonl", &lines).write("rows.jsonl.gz", gzip(&lines));
    recordings(&scratch, 100, 1500);
    let member = |i: usize| zip::stored(format!("{i}"), vec![i as u8; i * 7919 % 30_000]);
    scratch.write("files.zip", zip::zip(&(0..600).map(member).collect::<Vec<_>>()));
    for args in [
        "rows.jsonl --key id --type tokens=uint16 --on-error skip",
        "rows.jsonl.gz rows.jsonl rows.jsonl.gz --on-error skip --shard 1/2 --part-size 400K",
        "files.zip",
        "files.zip --part-size 1M",
        "audio",
        "list.txt --from filelist",
        "manifest.jsonl --from nemo",
    ] {
        let unbroken = scratch.run(&format!("convert {args} -o {OUT}")).ok();
        let (expected, mut has_resumed) = (take_outputs(&scratch), false);
        // The first run need not know that it will be resumed.
        for (attempt, resume) in [""].into_iter().chain(std::iter::repeat("--resume")).enumerate() {
            let command = format!("convert {args} -o {OUT} {resume} {}", RUNNING[attempt % 4]);
            let goal = journal_len(&scratch) + random.u64(1..1500);
            let mut child = scratch.command(&command).spawn().unwrap();
            while child.try_wait().unwrap().is_none()
                && (attempt >= 4 || journal_len(&scratch) < goal)
            {
                std::thread::sleep(Duration::from_micros(500));
            }
            std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            child.kill().unwrap();
            let ran = crate::support::Ran::from(child.wait_with_output().unwrap());
            if ran.status.is_some() {
                let surprises = |text: &str| {
                    let lines = text.lines().filter(|it| {
                        it.starts_with("warning: fields") || it.starts_with("skipped")
                    });
                    lines.map(String::from).collect::<Vec<_>>()
                };
                assert_eq!(surprises(&ran.stderr), surprises(&unbroken.stderr));
                has_resumed |= ran.ok().stderr.contains("resumed after");
                break;
            }
            // It was killed when all but its last words were done.
            if journal_len(&scratch) == 0 {
                work_folder(&scratch).into_iter().for_each(|it| fs::remove_dir_all(it).unwrap());
                break;
            }
            has_resumed = true;
        }
        assert!(take_outputs(&scratch) == expected, "{args}");
        assert!(has_resumed && work_folder(&scratch).is_none(), "{args}");
    }
}

/// A list whose last file is missing, and a run that has failed there.
fn failed_run() -> (Scratch, String) {
    let scratch = Scratch::new();
    (0..40).for_each(|i| _ = scratch.write(&format!("files/{i:02}"), vec![i; 20_000]));
    scratch.write("list.txt", (0..=40).map(|i| format!("files/{i:02}\n")).collect::<String>());
    let command = format!("convert list.txt --from filelist -o {OUT} --memory 128K --resume");
    scratch.run(&command).fails(1).says(&["there is no file `files/40`"]);
    scratch.write("files/40", [40; 100]);
    (scratch, command)
}

fn assert_is_as_if_unbroken(scratch: &Scratch) {
    let resumed = scratch.read(OUT);
    scratch.convert("list.txt --from filelist");
    assert!(resumed == scratch.read(OUT));
    assert!(work_folder(scratch).is_none());
}

#[test]
fn an_error_keeps_the_checkpoint_and_a_changed_option_is_refused() {
    let (scratch, command) = failed_run();
    for option in ["--index path", "--no-embed", "--shard 0/2", "--part-size 1M", "--meta a=1"] {
        let flag = option.split(' ').next().unwrap();
        let ran = scratch.run(&format!("{command} {option}")).fails(1);
        ran.says(&[&format!("cannot resume: `{flag}` has changed"), "leave out `--resume`"]);
    }
    scratch.run(&command).ok().says(&["resumed after 40 rows"]);
    assert_is_as_if_unbroken(&scratch);
    scratch.run(&command).ok().says(&["nothing to do"]);
}

#[test]
fn work_that_is_done_is_a_success_only_if_it_is_this_work() {
    let lines = json_lines(300).replace("[7, 7]", "bad");
    for how in ["", "--shard 0/2", "--part-size 4K", "--shard 0/2 --part-size 4K"] {
        let scratch = Scratch::with("a.jsonl", &lines);
        let plain = format!("convert a.jsonl -o {OUT} --resume --on-error skip {how}");
        let command = format!("{plain} --meta v=1");
        scratch.run(&command).ok();
        let outputs = take_outputs(&scratch);
        // A kill just after the pack got its name leaves no list of skipped rows.
        for (name, bytes) in outputs.iter().filter(|(name, _)| name.ends_with(".dspack")) {
            scratch.write(name, bytes);
        }
        scratch.run(&command).ok().says(&["nothing to do", "skipped 1 bad row"]);

        let refuse = |command: &str| {
            scratch
                .run(command)
                .fails(2)
                .says(&["already exists, and is not what this conversion"]);
        };
        for other in ["", "--meta v=2", "--meta v=1 --key id"] {
            refuse(&format!("{plain} {other}"));
        }
        refuse(&format!("{} --shard 1/2", command.replace("--shard 0/2", "")));
        scratch.write("a.jsonl", lines.replace("[100, 7]", "[101, 7]"));
        refuse(&command);
        assert!(take_outputs(&scratch) == outputs && work_folder(&scratch).is_none(), "{how}");
    }
}

#[test]
fn parts_that_stop_short_are_not_done() {
    let scratch = Scratch::with("a.jsonl", json_lines(300));
    let command = format!("convert a.jsonl -o {OUT} --resume --part-size 4K");
    scratch.run(&command).ok();
    fs::remove_file(scratch.path(scratch.names().last().unwrap())).unwrap();
    scratch.run(&command).fails(2).says(&["already exists, and is not what this conversion"]);
}

#[test]
fn a_changed_source_is_refused_and_a_run_without_resume_starts_again() {
    for name in ["list.txt", "files/03"] {
        let (scratch, command) = failed_run();
        let file = fs::File::options().write(true).open(scratch.path(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        scratch.run(&command).fails(1).says(&[&format!("cannot resume: `{name}` has changed")]);
        scratch.convert("list.txt --from filelist").never_says("resumed");
        assert!(work_folder(&scratch).is_none());
    }
}

#[test]
fn a_file_that_is_added_to_a_folder_is_noticed() {
    let (scratch, _) = failed_run();
    scratch.convert("files");
    fs::remove_file(scratch.path(OUT)).unwrap();
    // The key repeats, which shows only at the end.
    let command = format!("convert files files -o {OUT} --memory 128K --resume");
    scratch.run(&command).fails(1).says(&["both have the key"]);
    scratch.write("files/005", "new");
    scratch.run(&command).fails(1).says(&["the list of files in the source's folder has changed"]);
}

#[test]
fn a_torn_checkpoint_gives_way_to_the_one_before_and_a_short_file_is_refused() {
    let (scratch, command) = failed_run();
    let cut = |name: &str, by: u64| {
        let file = fs::File::options().write(true).open(work_folder(&scratch).unwrap().join(name));
        let file = file.unwrap();
        file.set_len(file.metadata().unwrap().len() - by).unwrap();
    };
    cut("journal", 5);
    let pack = work_folder(&scratch).unwrap().join("pack-0");
    let whole = fs::read(&pack).unwrap();
    cut("pack-0", 400_000);
    scratch.run(&command).fails(1).says(&["damaged checkpoint", "leave out `--resume`"]);
    fs::write(pack, whole).unwrap();
    scratch.run(&command).ok().says(&["resumed after 36 rows"]);
    assert_is_as_if_unbroken(&scratch);
}

/// The spill is not synced, so a power cut may leave it short, or with holes.
#[test]
fn rows_that_never_reached_the_disk_are_converted_again() {
    let losses: [fn(&mut Vec<u8>); 3] = [
        |rows| rows.truncate(rows.len() * 3 / 4),
        |rows| rows[200_000..204_096].fill(0),
        Vec::clear,
    ];
    let kept = losses.map(|lose| {
        let scratch = Scratch::with("file", "content");
        let line = |i| format!("{{\"id\": {i}, \"name\": \"file\", \"text\": \"{i:0500}\"}}\n");
        let lines: String = (0..1000).map(line).collect();
        scratch.write("a.jsonl", lines + "{\"name\": \"late\"}\n");
        let command = format!("convert a.jsonl --embed name -o {OUT} --memory 128K --resume");
        scratch.run(&command).fails(1).says(&["there is no file `late`"]);
        scratch.write("late", "content");

        let spill = work_folder(&scratch).unwrap().join("rows-0");
        let mut rows = fs::read(&spill).unwrap();
        lose(&mut rows);
        fs::write(spill, rows).unwrap();
        let said = scratch.run(&command).ok().stderr;
        let resumed = take_outputs(&scratch);
        scratch.convert("a.jsonl --embed name");
        assert!(resumed == take_outputs(&scratch));
        let count = said.split_once("resumed after ").and_then(|(_, rest)| rest.split_once(' '));
        count.map_or(0, |(count, _)| count.parse().unwrap())
    });
    assert!(matches!(kept, [600..=750, 200..=400, 0]), "{kept:?}");
}

#[test]
fn a_pipe_cannot_be_resumed() {
    let ran = Scratch::new().pipe("1\n", &format!("convert - -o {OUT} --resume"));
    ran.fails(2).says(&["`--resume` cannot tell if `<stdin>` has changed"]);
}
