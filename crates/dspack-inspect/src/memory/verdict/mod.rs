//! What the figures mean, in plain words.

mod copies;
mod growth;
mod resources;

use std::cmp::Reverse;
use std::time::Duration;

use super::job::{End, Job};
use super::process::{NOTABLE, Process, Role};
use super::series::{Rise, Trend};
use crate::units::{self, grouped, size};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    CopiedAfterFork,
    CopyPerWorker,
    SharedMemory,
    Descriptors,
    Growth,
    Healthy,
    Unknown,
}

impl Kind {
    /// Its identifier in JSON, and its title.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::CopiedAfterFork => ("copied_after_fork", "pages are copied after fork"),
            Self::CopyPerWorker => ("copy_per_worker", "each spawned worker has its own copy"),
            Self::SharedMemory => ("shared_memory", "shared memory is running out"),
            Self::Descriptors => ("descriptors", "file descriptors are running out"),
            Self::Growth => ("unexplained_growth", "unexplained growth"),
            Self::Healthy => ("healthy", "healthy"),
            Self::Unknown => ("unknown", "cannot tell"),
        }
    }
}

pub(super) struct Finding {
    pub kind: Kind,
    pub meaning: &'static str,
    pub evidence: Vec<String>,
    pub remedy: &'static [&'static str],
    /// Roughly the bytes at stake. A limit that is nearly reached gets the highest weight.
    weight: u64,
}

pub(super) struct Verdict {
    /// The most serious first. Never empty.
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

/// The results of all checks.
#[derive(Default)]
struct Checks {
    findings: Vec<Finding>,
    /// Reasons not to call the job healthy.
    doubts: Vec<String>,
    notes: Vec<String>,
}

impl Verdict {
    pub fn on(job: &Job) -> Self {
        let mut checks = Checks::default();
        copies::after_fork(job, &mut checks);
        copies::in_each_worker(job, &mut checks);
        resources::shared_memory(job, &mut checks);
        resources::descriptors(job, &mut checks);
        growth::of_a_process(job, &mut checks);
        growth::of_the_tree(job, &mut checks);
        pressure(job, &mut checks);
        blind_spots(job, &mut checks);
        let Checks { mut findings, mut doubts, mut notes } = checks;
        findings.sort_by_key(|it| Reverse(it.weight));
        if !findings.is_empty() {
            notes.splice(..0, doubts);
            return Self { findings, notes };
        }
        if job.processes().all(|it| it.growth() == Trend::TooShort) {
            doubts.push(format!(
                "Of {} in {}, too few came after start-up to show a trend. Watch for longer, or \
                 lower `--interval`.",
                units::count(job.samples, "sample"),
                seconds(job.seconds),
            ));
        }
        let finding = if doubts.is_empty() { healthy(job) } else { unknown(doubts) };
        Self { findings: vec![finding], notes }
    }

    pub fn kind(&self) -> Kind {
        self.findings[0].kind
    }
}

fn unknown(evidence: Vec<String>) -> Finding {
    let meaning = "No known problem shows clearly, but the job cannot be called healthy either.";
    Finding { kind: Kind::Unknown, meaning, evidence, remedy: &[], weight: 0 }
}

fn healthy(job: &Job) -> Finding {
    let mut evidence = vec![format!(
        "The job took at most {}, and no process kept growing after its start.",
        size(job.peak.total())
    )];
    let files = job.processes().map(|it| it.peak.files).max().unwrap_or(0);
    if files >= NOTABLE {
        evidence.push(format!(
            "Mapped files, up to {} in one process, only look big: all processes read one copy, \
             which the kernel takes back when memory is short.",
            size(files)
        ));
    }
    let rss = job.history.summed_rss.peak();
    if rss >= job.peak.total() * 3 / 2 + NOTABLE {
        evidence.push(format!(
            "Tools that add up RSS show {}, as they count shared pages in every process.",
            size(rss)
        ));
    }
    let meaning = "No worker keeps a large copy, and nothing is running out.";
    Finding { kind: Kind::Healthy, meaning, evidence, remedy: &[], weight: 0 }
}

fn pressure(job: &Job, checks: &mut Checks) {
    if job.kills > 0 {
        checks.doubts.push(format!(
            "The kernel killed {} in the job's cgroup for lack of memory.",
            processes(job.kills)
        ));
    } else if job.end == Some(End::Killed(libc::SIGKILL as u8)) {
        checks.doubts.push("SIGKILL ended the job, as it does when memory runs out.".into());
    }
    let total = job.peak.total();
    if let Some((limit, owner)) = job.limits.lowest().filter(|it| total >= it.0 / 10 * 9) {
        checks.doubts.push(format!("The job took {} of {owner}'s {}.", size(total), size(limit)));
    }
}

fn blind_spots(job: &Job, checks: &mut Checks) {
    let refused: Vec<_> = job.processes().filter_map(|it| Some((it, it.error.as_ref()?))).collect();
    if let Some((first, reason)) = refused.first() {
        let others = match refused.len() as u64 - 1 {
            0 => String::new(),
            count => format!(", nor {} more", grouped(count)),
        };
        let is_minor = refused.len() * 2 <= job.processes().count();
        let list = if is_minor { &mut checks.notes } else { &mut checks.doubts };
        list.push(format!(
            "Could not read {}{others}: {reason}. The totals leave out what was not read; run \
             as its user, or as root, to see all.",
            named(first)
        ));
    }
    if job.ended_midway > 0 {
        let ended = processes(job.ended_midway);
        checks.notes.push(format!("{ended} ended during the watch, and counted until then."));
    }
    // `multiprocessing`'s servers end by themselves, a moment later.
    let left = job.live.values().filter(|it| it.role != Role::Helper).count() as u64;
    if job.end.is_some() && left > 0 {
        checks.notes.push(format!("The job left {} running.", processes(left)));
    }
}

pub(super) fn processes(count: u64) -> String {
    format!("{} process{}", grouped(count), if count == 1 { "" } else { "es" })
}

pub(super) fn seconds(seconds: f64) -> String {
    units::time(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// `process 412 (python, forked)`
fn named(process: &Process) -> String {
    format!("process {} ({}, {})", process.entry.pid, process.entry.name, process.role.name())
}

/// `from 1.0 MiB to 9.0 MiB in 42 s`
fn rose(rise: Rise, unit: fn(u64) -> String) -> String {
    format!("from {} to {} in {}", unit(rise.from), unit(rise.to), seconds(rise.seconds))
}

/// The time until `room` is used up, at the rate of this rise.
fn time_left(rise: Rise, room: u64) -> String {
    seconds(rise.seconds * room as f64 / rise.amount().max(1) as f64)
}
