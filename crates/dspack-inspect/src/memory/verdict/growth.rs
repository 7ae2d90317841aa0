//! Growth that is neither a copy nor shared memory.

use super::{Checks, Finding, Kind, named, processes, rose, time_left};
use crate::memory::job::Job;
use crate::memory::process::NOTABLE;
use crate::units::{grouped, size};

pub(super) fn of_a_process(job: &Job, checks: &mut Checks) {
    let growing: Vec<_> =
        job.processes().filter_map(|it| Some((it, it.growth().rising()?))).collect();
    let Some(&(process, rise)) = growing.iter().max_by_key(|it| it.1.amount()) else {
        let steps = job.processes().filter_map(|it| Some((it, it.growth().stepped()?)));
        return checks.doubts.extend(steps.max_by_key(|it| it.1.amount()).map(
            |(process, rise)| {
                format!(
                    "The memory of {} rose late, {}. Watch for longer to see whether it goes on.",
                    named(process),
                    rose(rise, size)
                )
            },
        ));
    };
    let mut evidence =
        vec![format!("What {} allocates grew steadily, {}.", named(process), rose(rise, size))];
    if growing.len() > 1 {
        evidence.push(format!("{} grew like that.", processes(growing.len() as u64)));
    } else if let Some((limit, owner)) = job.limits.lowest() {
        let left = time_left(rise, limit.saturating_sub(job.peak.total()));
        evidence.push(format!("At this rate it fills {owner}'s {} in {left}.", size(limit)));
    }
    checks.findings.push(Finding {
        kind: Kind::Growth,
        meaning: "Memory keeps being allocated, and it is neither a copy of the parent's pages nor \
            shared memory. Unless the job was still loading, that is a leak, which sharing the \
            dataset will not cure.",
        evidence,
        remedy: &[
            "Look for a list or a cache that only grows, or for losses kept with their graphs. \
             `tracemalloc` or memray, in that process, names the line.",
            "If it is a cache of prepared samples, write them to a pack once, with \
             `dspack.cached`.",
        ],
        weight: rise.amount(),
    });
}

pub(super) fn of_the_tree(job: &Job, checks: &mut Checks) {
    let tables = job.peak.page_tables;
    if tables >= (2 * NOTABLE).max(job.peak.total() / 10) {
        checks.notes.push(format!(
            "Page tables took {}. Each process pays 2 MiB for every GiB that it has read through \
             a map; a pack opened without `io=\"mmap\"` reads payloads at no such cost.",
            size(tables)
        ));
    }
    let count = job.history.processes.trend(job.work, 8).rising();
    let memory = job.history.total().trend(job.work, NOTABLE).rising();
    let Some((count, memory)) = count.zip(memory) else { return };
    checks.findings.push(Finding {
        kind: Kind::Growth,
        meaning: "Processes are started faster than they end.",
        evidence: vec![
            format!("Their number grew steadily, {}.", rose(count, grouped)),
            format!("The job's memory grew {}.", rose(memory, size)),
        ],
        remedy: &["Look for a pool, or a loader with `persistent_workers`, that is made anew in \
             each epoch while the old one is kept."],
        weight: memory.amount(),
    });
}
