//! The two ways in which every worker gets its own copy of a dataset.

use super::{Checks, Finding, Kind, named, rose};
use crate::memory::job::Job;
use crate::memory::process::{NOTABLE, Process, Role};
use crate::memory::series::Work;
use crate::units::{count, size};

const FIND: &str = "Find the attribute: `print(dspack.diagnose(loader))`.";
const SHARE: &str = "Share it: `self.items = dspack.share(self.items)`. Or make a pack once, \
    with `dspack convert`, and read it with `dspack.open`.";
const FREEZE: &str =
    "If no attribute is large, the garbage collector did it: call `gc.freeze()` before the fork.";

/// Workers that ran at the same time, with some bytes each.
struct Workers<'a>(Vec<(&'a Process, u64)>);

impl<'a> Workers<'a> {
    /// The concurrent workers with the most bytes. Those of different epochs must not be added up.
    fn heaviest(workers: impl Iterator<Item = (&'a Process, u64)>) -> Option<Self> {
        let workers: Vec<_> = workers.collect();
        let at = |time: f64| {
            let runs = |it: &&(&Process, u64)| (it.0.first_seen..=it.0.last_seen).contains(&time);
            Self(workers.iter().filter(runs).copied().collect())
        };
        workers.iter().map(|it| at(it.0.first_seen)).max_by_key(Self::bytes)
    }

    fn bytes(&self) -> u64 {
        self.0.iter().map(|it| it.1).sum()
    }

    fn largest(&self) -> (&'a Process, u64) {
        *self.0.iter().max_by_key(|it| it.1).expect("a group has the worker that it was made for")
    }

    /// `4 workers`, and `400 MiB, up to 101 MiB each`.
    fn described(&self) -> (String, String) {
        let mut amount = size(self.bytes());
        if self.0.len() > 1 {
            amount += &format!(", up to {} each", size(self.largest().1));
        }
        (count(self.0.len() as u64, "worker"), amount)
    }
}

pub(super) fn after_fork(job: &Job, checks: &mut Checks) {
    let copiers = job.processes().map(|it| (it, it.copied.peak()));
    let Some(group) = Workers::heaviest(copiers.filter(|(it, bytes)| it.is_much_to_copy(*bytes)))
    else {
        return doubts_after_fork(job, checks);
    };
    let ((workers, amount), (largest, _)) = (group.described(), group.largest());
    let mut evidence = vec![format!(
        "{workers} copied {amount}, of the {} that the parent had at the fork.",
        size(largest.inherited)
    )];
    if let Some(rise) = largest.copied.trend(Work::default(), NOTABLE / 2).rising() {
        evidence.push(format!("In {} the copy grew {}.", named(largest), rose(rise, size)));
    }
    evidence.push("Shared pages became private, which RSS does not show.".into());
    checks.findings.push(Finding {
        kind: Kind::CopiedAfterFork,
        meaning: "Reading a Python object writes its reference count, so each forked worker \
            slowly copies the lists and dicts that it reads.",
        evidence,
        remedy: &[FIND, SHARE, FREEZE],
        weight: group.bytes(),
    });
}

fn doubts_after_fork(job: &Job, checks: &mut Checks) {
    let beginning = job.processes().find_map(|it| {
        let has_much_left = it.is_much_to_copy(it.inherited.saturating_sub(it.imports()));
        Some((
            it,
            it.copied.trend(Work::default(), NOTABLE / 4).rising().filter(|_| has_much_left)?,
        ))
    });
    if let Some((process, rise)) = beginning {
        checks.doubts.push(format!(
            "What {} has copied since its fork is small, but grew {}. Watch for longer.",
            named(process),
            rose(rise, size)
        ));
    } else if let Some(process) = job.processes().find(|it| it.is_much_to_copy(it.copied_at_most)) {
        checks.doubts.push(format!(
            "Either {} copied {} of its parent's, or both have allocated as much since the fork. \
             To tell, watch from the start: `dspack mem -- COMMAND`.",
            named(process),
            size(process.copied_at_most)
        ));
    }
}

pub(super) fn in_each_worker(job: &Job, checks: &mut Checks) {
    // A process with a GPU or with workers is a training rank, which needs its own model.
    let workers = job.processes().filter(|it| !it.uses_gpu && it.work.last_worker.is_none());
    let holders: Vec<_> = workers.filter_map(|it| Some((it, it.own_data()?))).collect();
    let has_similar_sibling = |process: &Process, bytes: u64| {
        holders.iter().any(|(other, data)| {
            let is_sibling = other.entry.parent == process.entry.parent
                && other.entry.pid != process.entry.pid
                && other.first_seen.max(process.first_seen)
                    <= other.last_seen.min(process.last_seen);
            is_sibling
                && other.entry.name == process.entry.name
                && data.bytes.abs_diff(bytes) < bytes / 4
        })
    };
    let (copies, others): (Vec<_>, Vec<_>) = holders
        .iter()
        .filter(|(it, data)| match it.role {
            Role::Spawned | Role::Forked => true,
            Role::Child => has_similar_sibling(it, data.bytes),
            Role::Main | Role::Helper => false,
        })
        .partition(|(it, data)| data.looks_like_a_copy && it.role != Role::Forked);
    if let Some(group) = Workers::heaviest(copies.iter().map(|(it, data)| (*it, data.bytes))) {
        checks.findings.push(spawned(&group));
    }
    // Smaller amounts are usually just batches.
    let large = others.iter().filter(|(_, data)| data.bytes >= 4 * NOTABLE);
    if let Some(group) = Workers::heaviest(large.map(|(it, data)| (*it, data.bytes))) {
        let (workers, amount) = group.described();
        checks.doubts.push(format!(
            "After starting, {workers} allocated and kept {amount}. That is either room for \
             batches, or data that each loads for itself and could read from one pack."
        ));
    }
}

fn spawned(group: &Workers) -> Finding {
    let ((workers, amount), (largest, _)) = (group.described(), group.largest());
    Finding {
        kind: Kind::CopyPerWorker,
        meaning: "A spawned worker shares nothing with its parent. It gets the whole dataset by \
            pickle, or loads it again.",
        evidence: vec![
            format!("Beyond Python and its imports, {workers} held {amount}."),
            format!(
                "Of the {} in {}, about {} is imports, judging by its libraries.",
                size(largest.allocated.peak()),
                named(largest),
                size(largest.imports())
            ),
        ],
        remedy: &[FIND, SHARE],
        weight: group.bytes(),
    }
}
