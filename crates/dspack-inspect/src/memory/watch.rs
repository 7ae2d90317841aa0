//! Samples a job until it ends, and forwards our signals to it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH, c_int};

use super::job::{End, Job};
use super::live::Live;
use super::procfs::Entry;
use super::sys::{self, Signal, Signals};
use super::verdict::Verdict;
use super::{json, page, text};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
const REDRAW: Duration = Duration::from_millis(500);
const CHECKPOINT: Duration = Duration::from_secs(30);
const ENDING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const ONLY_FORWARDED: [c_int; 4] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, SIGCONT];

/// How to watch.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Between samples. By default it lengthens with the watch, and with the cost of a sample.
    pub interval: Option<Duration>,
    /// When to stop watching a process that is not our child.
    pub duration: Option<Duration>,
    /// Shows nothing while the job runs.
    pub quiet: bool,
}

/// A job under watch. It takes the process's signals, so the process must have no other thread.
pub struct Watch {
    job: Job,
    child: Option<Child>,
    signals: Signals,
}

impl Watch {
    /// Watches a running process and its descendants. `None` if there is none with this PID.
    pub fn process(pid: u32) -> Option<Self> {
        // A thread has a folder in /proc too, but is not listed there.
        let entry = Entry::all().into_iter().find(|it| it.pid == pid)?;
        let ending = ENDING.into_iter().filter(|&it| !sys::is_ignored(it));
        let signals = Signals::hold(ending.chain([SIGTSTP]));
        Some(Self { job: Job::new(pid, entry.command(), true), child: None, signals })
    }

    /// Starts a program with our streams, and watches it and its descendants.
    pub fn command(program: &OsStr, arguments: &[OsString]) -> io::Result<Self> {
        let ours = [SIGCHLD, SIGTSTP, SIGWINCH];
        let signals = Signals::hold(ENDING.into_iter().chain(ONLY_FORWARDED).chain(ours));
        let mut command = Command::new(program);
        signals.release_in(&mut command);
        let child = command.args(arguments).spawn()?;
        let words = [program].into_iter().chain(arguments.iter().map(AsRef::as_ref));
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let line = line.chars().take(Entry::LONGEST_COMMAND).collect();
        Ok(Self { job: Job::new(child.id(), line, false), child: Some(child), signals })
    }

    /// Returns when the job ends or, if it is not our child, when we are told to stop. Now and then
    /// `checkpoint` gets the report so far, since whatever kills the job may kill us too.
    pub fn run(&mut self, options: &Options, mut checkpoint: impl FnMut(&Report)) -> Report<'_> {
        let mut live = if options.quiet { Live::Off } else { Live::new(self.child.is_some()) };
        let start = Instant::now();
        let (mut next_sample, mut next_redraw) = (Duration::ZERO, Duration::ZERO);
        let mut next_checkpoint = CHECKPOINT;
        while !self.has_ended() && options.duration.is_none_or(|it| start.elapsed() < it) {
            let now = start.elapsed();
            if now >= next_sample {
                let before = sys::cpu_time();
                self.job.sample();
                let cost = sys::cpu_time().saturating_sub(before);
                let pause = options.interval.unwrap_or_else(|| interval(now, cost));
                next_sample = start.elapsed().saturating_add(pause);
            } else {
                self.job.poll();
            }
            if now >= next_redraw {
                live.show(&self.job);
                next_redraw = now + REDRAW;
            }
            if now >= next_checkpoint {
                checkpoint(&Report::on(&self.job));
                next_checkpoint = now + CHECKPOINT;
            }
            let pause = next_sample.saturating_sub(start.elapsed()).min(POLL_INTERVAL);
            let Some(signal) = self.signals.wait(pause) else { continue };
            self.forward(&signal);
            match signal.number {
                SIGTSTP => {
                    live.clear();
                    self.signals.suspend();
                }
                SIGWINCH => next_redraw = Duration::ZERO,
                _ if self.child.is_none() => break,
                _ => {}
            }
        }
        live.clear();
        self.job.finish();
        Report::on(&self.job)
    }

    fn forward(&self, signal: &Signal) {
        let has_it_too =
            signal.is_from_kernel && matches!(signal.number, SIGINT | SIGQUIT | SIGTSTP);
        let is_ours = matches!(signal.number, SIGCHLD | SIGWINCH);
        if let Some(child) = self.child.as_ref().filter(|_| !has_it_too && !is_ours) {
            sys::send(child.id(), signal.number);
        }
    }

    fn has_ended(&mut self) -> bool {
        self.job.end = match self.child.as_mut().map(Child::try_wait) {
            Some(Ok(status)) => status.map(|it| match it.signal() {
                Some(signal) => End::Killed(signal as u8),
                None => End::Exited(it.code().unwrap_or(1) as u8),
            }),
            Some(Err(_)) => Some(End::Gone),
            None => (!self.job.root_runs()).then_some(End::Gone),
        };
        self.job.end.is_some()
    }
}

/// A sample makes the kernel walk every page. Sampling may take a quarter of a core at first, so
/// that a short job gets enough samples, and a twentieth after a minute.
fn interval(elapsed: Duration, cost: Duration) -> Duration {
    let factor = (elapsed.as_secs() / 3).clamp(4, 20) as u32;
    (elapsed / 100).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL).max(cost * factor)
}

/// What was seen, and the verdict on it.
pub struct Report<'a> {
    job: &'a Job,
    verdict: Verdict,
}

impl<'a> Report<'a> {
    fn on(job: &'a Job) -> Self {
        Self { job, verdict: Verdict::on(job) }
    }

    /// Lines for a terminal or a log.
    pub fn text(&self) -> String {
        let columns = sys::terminal().map(|it| it.columns).filter(|&it| it >= 40);
        text::report(self.job, &self.verdict, columns.unwrap_or(80).min(100)).join("\n") + "\n"
    }

    /// One object on one line.
    pub fn json(&self) -> String {
        json::report(self.job, &self.verdict)
    }

    /// A page that needs no other file.
    pub fn html(&self) -> String {
        page::report(self.job, &self.verdict)
    }

    /// The command's exit status as a shell gives it, and 0 for a process that was not our child.
    pub fn status(&self) -> u8 {
        match self.job.end {
            Some(End::Exited(status)) => status,
            Some(End::Killed(signal)) => 128 + signal,
            Some(End::Gone) | None => 0,
        }
    }
}
