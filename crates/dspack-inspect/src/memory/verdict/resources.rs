//! What batches use up on their way between processes: shared memory and descriptors.

use super::{Checks, Finding, Kind, named, rose, time_left};
use crate::memory::MIB;
use crate::memory::job::{End, Job};
use crate::memory::process::NOTABLE;
use crate::units::{grouped, size};

const LOADER: &str =
    "Read a pack with `dspack.Loader`: its threads need no shared memory and no descriptors.";
const KEPT: &str = "A tensor from a worker holds both for as long as it lives. Keep \
    `tensor.clone()` or `tensor.item()`, not a part of the batch.";
/// Below this, /dev/shm counts as small. Docker's default is 64 MiB.
const SMALL_DEV_SHM: u64 = 256 * MIB;

pub(super) fn shared_memory(job: &Job, checks: &mut Checks) {
    let (history, held) = (&job.history, job.history.shared_memory.peak());
    let (mut evidence, mut weight) = (Vec::new(), 0);
    let trend = history.shared_memory.trend(job.work, NOTABLE);
    if let Some(rise) = trend.rising() {
        evidence.push(format!("The job's shared memory grew steadily, {}.", rose(rise, size)));
        weight = rise.amount();
    }
    if let Some(space) = job.dev_shm {
        let (used, all) = (job.peak_dev_shm, space.size);
        let at_first = history.dev_shm.points().first().map_or(0, |it| it.low);
        let how_full = format!("/dev/shm held up to {} of its {}", size(used), size(all));
        let filling = history.dev_shm.trend(job.work, NOTABLE.min(all / 4)).rising();
        let is_full = used >= all - all / 5;
        let has_failed = job.end.is_some_and(|it| !matches!(it, End::Exited(0) | End::Gone));
        if is_full && held.max(used - at_first.min(used)) >= all / 10 {
            evidence.push(format!("{how_full}. When it is full, workers hang or die of SIGBUS."));
            weight = u64::MAX;
        } else if is_full {
            checks.doubts.push(format!("{how_full}, though little of it was this job's."));
        } else if let Some(rise) = filling {
            let left = time_left(rise, all - rise.to.min(all));
            if weight > 0 {
                evidence.push(format!("{how_full}, and at this rate is full in {left}."));
            } else {
                checks.doubts.push(format!(
                    "/dev/shm grew {}, and at this rate is full in {left}. Either the job leaves \
                     closed files there, or another program does: see `ls -l /dev/shm`.",
                    rose(rise, size)
                ));
            }
        } else if all <= SMALL_DEV_SHM && has_failed && job.processes_seen > 1 {
            checks.doubts.push(format!(
                "The job failed, and /dev/shm has only {}. A batch that does not fit there fails \
                 too fast to be seen; `dspack.Loader` does not use it.",
                size(all)
            ));
        }
    }
    if evidence.is_empty() {
        // Prefetched batches come and go, so one step means little unless it is a large one.
        let step = trend.stepped().filter(|it| it.amount() >= 8 * NOTABLE);
        return checks.doubts.extend(step.map(|rise| {
            format!("Shared memory rose late, {}. Watch for longer.", rose(rise, size))
        }));
    }
    checks.findings.push(Finding {
        kind: Kind::SharedMemory,
        meaning: "Worker processes send their batches through shared memory, where they stay \
            until the last reference to them is dropped.",
        evidence,
        remedy: &[
            LOADER,
            KEPT,
            "Or lower the batch size, `num_workers` or `prefetch_factor`, or enlarge /dev/shm \
             (`docker run --shm-size`).",
        ],
        weight,
    });
}

pub(super) fn descriptors(job: &Job, checks: &mut Checks) {
    let suspects = job
        .processes()
        .filter(|it| it.is_short_of_descriptors() || it.descriptor_growth().rising().is_some());
    let worst = suspects.max_by_key(|it| (it.is_short_of_descriptors(), it.open.peak()));
    let Some(process) = worst else {
        let step = job.processes().find_map(|it| Some((it, it.descriptor_growth().stepped()?)));
        return checks.doubts.extend(step.map(|(process, rise)| {
            let (name, rose) = (named(process), rose(rise, grouped));
            format!("The descriptors of {name} rose late, {rose}. Watch for longer.")
        }));
    };
    let open = process.peak_descriptors;
    let limit = open.limit.map_or(String::new(), |it| format!(" of the {} allowed", grouped(it)));
    let mut evidence = vec![format!(
        "In {}, {}{limit} were open: {} for shared memory, {} for pipes and sockets, and {} for \
         files.",
        named(process),
        grouped(open.count()),
        grouped(open.shared_memory),
        grouped(open.pipes_and_sockets),
        grouped(open.files),
    )];
    if let Some(rise) = process.descriptor_growth().rising() {
        let room = open.limit.map(|limit| limit.saturating_sub(rise.to));
        let end = room.filter(|_| !process.is_short_of_descriptors());
        let end =
            end.map(|room| format!(", and at this rate run out in {}", time_left(rise, room)));
        evidence.push(format!(
            "They grew steadily, {}{}.",
            rose(rise, grouped),
            end.unwrap_or_default()
        ));
    }
    let is_batches = open.shared_memory * 2 >= open.count();
    checks.findings.push(Finding {
        kind: Kind::Descriptors,
        meaning: if is_batches {
            "Each tensor that comes from a worker keeps a descriptor open. At the limit, loading \
             fails with \"Too many open files\" or \"received 0 items of ancdata\"."
        } else {
            "Files or sockets are opened and not closed. At the limit, the job fails with \"Too \
             many open files\"."
        },
        evidence,
        remedy: if is_batches {
            &[LOADER, KEPT, "A higher `ulimit -n` helps only if the count levels off."]
        } else {
            &[
                "See what they are with `ls -l /proc/PID/fd`, and close each after use.",
                "If they are the dataset's files, `dspack convert` makes one pack of them, which \
                 takes one descriptor.",
            ]
        },
        weight: if process.is_short_of_descriptors() { u64::MAX } else { NOTABLE },
    });
}
