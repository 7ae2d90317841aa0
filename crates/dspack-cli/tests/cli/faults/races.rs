//! What others do to an output's folder while it is being written.

use std::fs;

use libc::{SIGHUP, SIGKILL};

use super::case::{Case, outputs};
use super::shim::{Fault, Run, Watch};

/// The calls between which another process can see a difference.
fn watch_names(case: &Case) -> Watch<'_> {
    Watch { calls: "lock create mkdir rename link remove sync-file sync-folder", ..case.watch() }
}

/// Lets `rival` run from start to end at each call of the case's command. `check` gets its status
/// and its messages too.
fn race(case: &Case, rival: &str, mut check: impl FnMut(Run, i32, &str)) {
    let shell = format!("rm -f said; \"$DSPACK\" {rival} 2>said; echo $? >>said");
    let check = |run: Run| {
        let said = String::from_utf8(case.scratch.read("said")).unwrap();
        check(run, said.lines().last().unwrap().parse().unwrap(), &said);
    };
    watch_names(case).at_every_call(case.command, Fault::Shell(&shell), || case.reset(), check);
}

#[test]
fn of_two_writers_one_wins_and_the_other_is_told() {
    let rival = Case::new(&[], "convert old.jsonl -o out/a.dspack");
    let (case, mut winners) = (Case::new(&[], "convert new.jsonl -o out/a.dspack"), [0; 2]);
    race(&case, rival.command, |run, status, said| {
        let (winner, refusal) = match (run.ran.status, status) {
            (Some(0), 2) => (&case, said),
            (Some(2), 0) => (&rival, &run.ran.stderr[..]),
            _ => panic!("{} and {said}", run.describe()),
        };
        assert!(
            refusal.contains("already exists") && case.tree() == winner.new,
            "{}",
            run.describe()
        );
        winners[usize::from(status == 0)] += 1;
    });
    assert!(!winners.contains(&0));
}

#[test]
fn of_two_writers_that_overwrite_the_later_one_stays() {
    let rival = Case::new(&[], "convert old.jsonl -o out/a.dspack --overwrite");
    let case = Case::new(&[], "convert new.jsonl -o out/a.dspack --overwrite");
    let mut is_renamed = false;
    race(&case, rival.command, |run, status, said| {
        assert_eq!((run.ran.status, status), (Some(0), 0), "{} and {said}", run.describe());
        assert!(case.tree() == if is_renamed { &rival } else { &case }.new, "{}", run.describe());
        is_renamed |= run.met.unwrap().name == "rename";
    });
}

#[test]
fn a_checkpoint_is_not_taken_from_a_live_writer() {
    let case = Case::new(&[], "convert new -o out/a.dspack --overwrite --resume --memory 128K");
    let mut refusals = 0;
    race(&case, case.command, |run, status, said| {
        let is_refused = status == 1 && said.contains("another process is still writing it");
        assert!(status == 0 || is_refused, "{} and {said}", run.describe());
        assert!(run.ran.status == Some(0) && case.tree() == case.new, "{}", run.describe());
        refusals += usize::from(is_refused);
    });
    assert!(refusals > 0);
}

/// As a user may do, or a writer on another machine that does not see this one's locks.
#[test]
fn a_work_folder_that_is_removed_is_no_success() {
    let case = Case::new(&[], "convert new.jsonl -o out/a.dspack");
    let check = |run: Run| {
        let expected = if run.ran.status == Some(0) { &case.new } else { &case.old };
        assert!(matches!(run.ran.status, Some(0 | 1)), "{}", run.describe());
        assert!(case.tree() == *expected, "{}", run.describe());
    };
    let fault = Fault::Shell("rm -rf out/.a.*");
    watch_names(&case).at_every_call(case.command, fault, || case.reset(), check);
}

#[test]
fn a_link_whose_answer_was_lost_is_a_success() {
    let case = Case::new(&[], "convert new.jsonl -o out/a.dspack");
    case.reset();
    let run = Watch { calls: "link", ..case.watch() }.run(case.command, Some((0, Fault::Lie)));
    assert!(run.met.is_some() && run.ran.status == Some(0) && case.tree() == case.new);
}

/// Kills the case's command at a call of this name.
fn kill_at(case: &Case, calls: &str, at: usize) {
    let run = Watch { calls, ..case.watch() }.run(case.command, Some((at, Fault::Signal(SIGKILL))));
    assert_eq!(run.ran.status, None);
}

/// The name of the only work folder.
fn work_folder(case: &Case) -> String {
    case.tree().into_keys().find(|path| path.starts_with('.')).unwrap()
}

#[test]
fn a_pack_that_is_still_linked_to_its_work_folder_is_not_written_again() {
    let case = Case::new(&[], "convert new.jsonl -o out/a.dspack --resume");
    case.reset();
    kill_at(&case, "sync-folder", 0);
    // That of a still earlier run, which was killed before its first checkpoint was whole.
    case.scratch.write(&format!("out/{}/journal", work_folder(&case)), "");
    case.scratch.run(case.command).ok().says(&["nothing to do"]);
    assert!(outputs(&case.tree()) == case.new);
}

#[test]
fn a_resumed_run_misses_a_part_that_is_gone() {
    let case = Case::new(&[], "convert new -o out/a.dspack --part-size 90K --resume");
    case.reset();
    kill_at(&case, "link", 1);
    let (part, aside) = (case.scratch.path("out/a-00000.dspack"), case.scratch.path("aside"));
    fs::rename(&part, &aside).unwrap();
    case.scratch.run(case.command).fails(1).says(&["`out/a-00000.dspack`", "it is gone"]);
    fs::rename(aside, part).unwrap();
    case.assert_recovers("once it was back");
}

#[test]
fn a_killed_export_does_not_spoil_an_empty_folder() {
    let case = Case::new(&["convert new -o a.dspack"], "export a.dspack -o out --to dir");
    case.reset();
    kill_at(&case, "write", 3);
    case.assert_recovers("in the same folder");
}

#[test]
fn a_hangup_ends_a_conversion_unless_it_is_ignored() {
    let case = Case::new(&[], "convert new.jsonl -o out/a.dspack");
    for (is_ignored, status, expected) in [(false, 129, &case.old), (true, 0, &case.new)] {
        case.reset();
        let mut command = case.scratch.command(case.command);
        command.env("FAULT_HANGUP", if is_ignored { "ignore" } else { "default" });
        let watch = Watch { calls: "write", ..case.watch() };
        let run = watch.run_command(command, Some((0, Fault::Signal(SIGHUP))));
        assert!(run.ran.status == Some(status) && case.tree() == *expected, "{}", run.describe());
    }
}

#[test]
fn a_set_reads_the_older_parts_until_all_new_ones_are_in_place() {
    let case = Case::new(
        &["convert old -o out/a.dspack --part-size 100K"],
        "convert new -o out/a.dspack --part-size 50K --overwrite --resume",
    );
    let read =
        || ["out", "out/a-*"].map(|set| case.scratch.run(&format!("cat {set} --hex")).ok().stdout);
    let new = read();
    case.reset();
    let old = read();
    // One rename keeps the older parts, three name the new ones, and one ends the older series.
    for rename in 0..5 {
        case.reset();
        kill_at(&case, "rename", rename);
        assert!(read() == old, "rename {rename}");
        case.scratch.run(&case.command.replace("--overwrite", ""));
        assert!([&old, &new].contains(&&read()), "rename {rename}");
        case.assert_recovers(&format!("after a kill at rename {rename}"));
    }
}
