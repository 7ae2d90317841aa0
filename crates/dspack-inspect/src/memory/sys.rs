//! System calls that the standard library lacks. Signal masks need `unsafe`: rustix has none.

#![allow(unsafe_code)]

use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::time::Duration;

use libc::c_int;
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcgetwinsize};
use rustix::time::{ClockId, clock_gettime};

/// A filesystem's usage, in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Space {
    pub used: u64,
    pub size: u64,
}

pub(super) fn space(path: &str) -> Option<Space> {
    let found = rustix::fs::statvfs(path).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
    let used = bytes(found.f_blocks.saturating_sub(found.f_bfree));
    (found.f_blocks > 0).then(|| Space { used, size: bytes(found.f_blocks) })
}

/// The processor time that this thread has used, in the kernel too.
pub(super) fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The terminal on standard error.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Terminal {
    pub rows: usize,
    pub columns: usize,
    pub is_foreground: bool,
    /// It reads whole lines, so no editor, pager or debugger has taken it over.
    pub is_canonical: bool,
}

pub(super) fn terminal() -> Option<Terminal> {
    let stderr = std::io::stderr();
    let size = tcgetwinsize(&stderr).ok()?;
    Some(Terminal {
        rows: size.ws_row.into(),
        columns: size.ws_col.into(),
        is_foreground: tcgetpgrp(&stderr).map_or(true, |it| it == rustix::process::getpgrp()),
        is_canonical: tcgetattr(&stderr).ok()?.local_modes.contains(LocalModes::ICANON),
    })
}

pub(super) fn send(pid: u32, signal: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

pub(super) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: the struct is valid when zeroed, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub(super) struct Signal {
    pub number: c_int,
    /// True for Ctrl-C and the like, which the terminal sends to the whole process group.
    pub is_from_kernel: bool,
}

/// Blocks signals, so that `wait` can take them. No handler changes, so a child inherits the same
/// handlers as it would without us. The program must have no other thread.
pub(super) struct Signals {
    held: libc::sigset_t,
    before: libc::sigset_t,
}

impl Signals {
    pub fn hold(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: the sets are plain bits, and outlive the calls.
        unsafe {
            let (mut held, mut before) = (zeroed(), zeroed());
            libc::sigemptyset(&mut held);
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut held, signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
            Self { held, before }
        }
    }

    /// Makes the command start with the signal mask that we had before.
    pub fn release_in(&self, command: &mut Command) {
        let before = self.before;
        // SAFETY: the calls are safe between fork and exec, and `before` is a valid set.
        unsafe {
            // If SIGCHLD is ignored, the kernel throws the child's status away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                // Python, which may be our host, ignores it.
                libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
                Ok(())
            });
        }
    }

    /// Stops as Ctrl-Z does, which is not at all if no shell is there to continue us.
    pub fn suspend(&self) {
        // SAFETY: the sets are plain bits, and outlive the calls.
        unsafe {
            let mut only = zeroed();
            libc::sigemptyset(&mut only);
            libc::sigaddset(&mut only, libc::SIGTSTP);
            libc::raise(libc::SIGTSTP);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
            libc::pthread_sigmask(libc::SIG_BLOCK, &self.held, null_mut());
        }
    }

    pub fn wait(&self, at_most: Duration) -> Option<Signal> {
        // SAFETY: the structs are valid when zeroed, and outlive the call.
        unsafe {
            let (mut time, mut details): (libc::timespec, libc::siginfo_t) = (zeroed(), zeroed());
            (time.tv_sec, time.tv_nsec) = (at_most.as_secs() as _, at_most.subsec_nanos() as _);
            let number = libc::sigtimedwait(&self.held, &mut details, &time);
            let is_from_kernel = details.si_code == libc::SI_KERNEL;
            (number > 0).then_some(Signal { number, is_from_kernel })
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // A signal that came after the job ended would kill us, and hide the job's exit status.
        while self.wait(Duration::ZERO).is_some() {}
        // SAFETY: `before` is a valid set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, null_mut()) };
    }
}
