//! Whole or absent: the real command, with a fault at one of its calls.
//!
//! Faults that leave work behind are followed by a second run. Each kind of fault is tried at a
//! seeded sample of the calls, or at all of them if `DSPACK_EVERY_FAULT` is set.

mod case;
mod disk;
mod races;
mod shim;
mod sources;

use case::{Case, OLDER, outputs};
use disk::{Change, History};
use fastrand::Rng;
use libc::{SIGKILL, SIGTERM};
use shim::{Fault, Run, Watch};

/// Of `0..calls`.
fn sample(calls: usize, count: usize, random: &mut Rng) -> Vec<usize> {
    let count = if std::env::var_os("DSPACK_EVERY_FAULT").is_some() { calls } else { count };
    random.choose_multiple(0..calls, count)
}

/// Success means the new output, also after a power cut. Failure means the old one, or says so.
fn assert_tells_the_truth(case: &Case, run: &Run) {
    let (tree, context, stderr) = (case.tree(), run.describe(), &run.ran.stderr);
    case.assert_old_or_new(&tree, &context);
    if run.ran.status == Some(0) {
        let safe = History::new(&case.before, &run.calls).cut(usize::MAX, |_| false).tree();
        assert!(outputs(&tree) == case.new && outputs(&safe) == case.new, "{context}");
    } else {
        let is_untouched = outputs(&tree) == case.old;
        assert!(stderr.contains("error: ") && !stderr.contains("panicked"), "{context}");
        let is_in_place = stderr.contains("is in place");
        assert!(is_untouched != is_in_place || case.has_parts(), "{context}");
    }
    if tree != outputs(&tree) {
        let may_leave_work = case.command.contains("--resume")
            || run.met.as_ref().unwrap().name == "remove"
            || tree.contains_key(OLDER) && run.ran.stderr.contains("No space left");
        assert!(may_leave_work, "{:?} is left {context}", tree.keys());
        case.assert_recovers(&context);
    }
}

fn with_a_failed_call(case: &Case) {
    let check = |run: Run| {
        let name = &run.met.as_ref().unwrap().name;
        let can_do_without = matches!(&name[..], "lock" | "link" | "remove" | "sync-folder");
        let is_right = run.ran.status == Some(1) || run.ran.status == Some(0) && can_do_without;
        assert!(is_right, "{}", run.describe());
        assert_tells_the_truth(case, &run);
    };
    case.watch().at_sampled_calls(case.command, Fault::Fail, || case.reset(), check);
}

fn with_a_full_disk(case: &Case, calls: usize, random: &mut Rng) {
    for at in sample(calls, 12, random) {
        case.reset();
        let run = case.watch().run(case.command, Some((at, Fault::Full)));
        let is_named = run.ran.status == Some(1) && run.ran.stderr.contains("No space left");
        assert!(is_named || run.ran.status == Some(0), "{}", run.describe());
        assert_tells_the_truth(case, &run);
    }
}

fn with_a_signal(case: &Case, calls: usize, random: &mut Rng) {
    for at in sample(calls, 6, random) {
        case.reset();
        let run = case.watch().run(case.command, Some((at, Fault::Signal(SIGTERM))));
        assert!(matches!(run.ran.status, Some(0 | 143)), "{}", run.describe());
        assert_tells_the_truth(case, &run);
    }
}

/// The run that follows a kill is killed as well.
fn with_two_kills(case: &Case, calls: usize, random: &mut Rng) {
    for first in sample(calls, 8, random) {
        case.reset();
        let mut context = String::new();
        for at in [first, random.usize(..calls)] {
            // A run that was killed after its last rename has left the next one's old output.
            let old = if outputs(&case.tree()) == case.new { &case.new } else { &case.old };
            let run = case.watch().run(case.command, Some((at, Fault::Signal(SIGKILL))));
            assert_eq!(run.ran.status.is_none(), run.met.is_some(), "{}", run.describe());
            context += &run.describe();
            case.assert_this_or_new(old, &case.tree(), &context);
        }
        case.assert_recovers(&context);
    }
}

fn with_a_power_cut(case: &Case, run: &Run, random: &mut Rng) {
    let (history, calls) = (History::new(&case.before, &run.calls), run.calls.len());
    let laid_out = sample(calls + 1, 6, random);
    for at in 0..=calls {
        let mut cut = |kept: &str, keeps: &dyn Fn(&Change, &mut Rng) -> bool| {
            let disk = history.cut(at, |change| keeps(change, random));
            let context = format!("after a power cut at call {at} that kept {kept}");
            case.assert_old_or_new(&disk.tree(), &context);
            if laid_out.contains(&at) {
                case.lay_out(&disk);
                case.assert_recovers(&context);
            }
        };
        cut("everything", &|_, _| true);
        cut("nothing", &|_, _| false);
        cut("only names", &|change, _| matches!(change, Change::Name { .. }));
        cut("some", &|_, random| random.bool());
    }
}

fn withstands_faults(earlier_commands: &[&str], command: &'static str) {
    let (case, random) = (Case::new(earlier_commands, command), &mut Rng::with_seed(9));
    case.reset();
    let run = case.watch().run(command, None);
    let replayed = History::new(&case.before, &run.calls).cut(usize::MAX, |_| true);
    assert!(replayed.tree() == case.new, "the command makes a call that the shim does not know");
    assert_tells_the_truth(&case, &run);

    with_a_power_cut(&case, &run, random);
    with_a_failed_call(&case);
    with_a_full_disk(&case, run.calls.len(), random);
    with_a_signal(&case, run.calls.len(), random);
    with_two_kills(&case, run.calls.len(), random);
}

#[test]
fn a_conversion() {
    withstands_faults(&[], "convert new.jsonl -o out/a.dspack --key id");
}

#[test]
fn a_conversion_over_a_pack_and_its_skipped_rows() {
    withstands_faults(
        &["convert old-flawed.jsonl -o out/a.dspack --on-error skip"],
        "convert new-flawed.jsonl -o out/a.dspack --on-error skip --overwrite",
    );
}

#[test]
fn a_conversion_with_checkpoints() {
    withstands_faults(
        &["convert old-flawed.jsonl -o out/a.dspack --on-error skip"],
        "convert new -o out/a.dspack --overwrite --resume --memory 128K",
    );
}

/// Syncing the spill would write every column to the disk twice.
#[test]
fn only_the_first_checkpoint_of_a_later_part_syncs_the_spill() {
    let case = Case::new(&[], "convert new -o out/a.dspack --part-size 90K --memory 128K");
    case.reset();
    let run = Watch { calls: "sync-file", ..case.watch() }.run(case.command, None);
    let syncs = |name: &str| run.calls.iter().filter(|call| call.path.ends_with(name)).count();
    assert!(syncs("/journal") > 2);
    assert_eq!([syncs("/rows-0"), syncs("/rows-1")], [0, 1]);
}

#[test]
fn parts_with_checkpoints() {
    withstands_faults(&[], "convert new -o out/a.dspack --part-size 90K --resume --memory 128K");
}

/// The two folders have the same names in them, so the two series have one hash.
#[test]
fn parts_over_a_longer_series() {
    withstands_faults(
        &["convert old -o out/a.dspack --part-size 100K"],
        "convert new -o out/a.dspack --part-size 100K --overwrite",
    );
}

#[test]
fn one_part_over_several() {
    withstands_faults(
        &["convert old -o out/a.dspack --part-size 200K"],
        "convert new -o out/a.dspack --part-size 200K --overwrite",
    );
}

#[test]
fn a_merge() {
    withstands_faults(
        &["convert new -o a.dspack --part-size 90K", "convert old.jsonl -o out/a.dspack"],
        "merge . -o out/a.dspack --overwrite",
    );
}

#[test]
fn a_set_file() {
    withstands_faults(&["convert new -o a.dspack --part-size 90K"], "set . -o out/a.dspack");
}

#[test]
fn an_export() {
    withstands_faults(&["convert new -o a.dspack"], "export a.dspack -o out/a.zip");
}

#[test]
fn an_export_over_a_file() {
    withstands_faults(
        &["convert new.jsonl -o a.dspack", "export a.dspack -o out/a.jsonl.gz --rows :1"],
        "export a.dspack -o out/a.jsonl.gz --overwrite",
    );
}

#[test]
fn an_export_to_a_folder() {
    withstands_faults(&["convert new -o a.dspack"], "export a.dspack -o out/a --rows :2 --to dir");
}

/// A large pack from a pipe or a merge is synced by a thread while it grows.
#[test]
fn a_sync_that_fails_in_the_background_counts() {
    let case = Case::new(&[], "convert new.jsonl -o out/a.dspack");
    case.reset();
    case.scratch.write("large", vec![7; 33 << 20]);
    let mut command = case.scratch.command("convert - --from dir -o out/a.dspack");
    command.stdin(std::fs::File::open(case.scratch.path("large")).unwrap());
    let run =
        Watch { calls: "sync-file", ..case.watch() }.run_command(command, Some((0, Fault::Fail)));
    run.ran.fails(1).says(&["cannot write `out/a.dspack`", "Input/output error"]);
    assert!(case.tree().is_empty());
}
