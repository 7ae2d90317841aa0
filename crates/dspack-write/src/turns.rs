//! Runs jobs in parallel and commits them in order, which is what makes the output deterministic.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::throttle::Throttle;
use crate::{Error, Result};

/// Locks a mutex whose holder may have panicked. That panic is on its way to the caller, and the
/// other threads only need to stop.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A queue of numbered tickets. Whoever has the turn may write.
#[derive(Default)]
pub(crate) struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    issued: u64,
    serving: u64,
    failed: bool,
}

pub(crate) fn failed() -> Error {
    Error::usage("the writer cannot go on after an error that was not a single row's")
}

impl Turns {
    pub(crate) fn issue(&self) -> Result<u64> {
        let mut state = lock(&self.state);
        state.issued += 1;
        if state.failed { Err(failed()) } else { Ok(state.issued - 1) }
    }

    /// Returns at once if the ticket has the turn already.
    pub(crate) fn wait(&self, ticket: u64) -> Result<()> {
        let waits = |state: &mut State| state.serving != ticket && !state.failed;
        let state = self.changed.wait_while(lock(&self.state), waits);
        if state.unwrap_or_else(PoisonError::into_inner).failed { Err(failed()) } else { Ok(()) }
    }

    pub(crate) fn pass(&self) {
        lock(&self.state).serving += 1;
        self.changed.notify_all();
    }

    /// Gives no more turns, ever.
    pub(crate) fn fail(&self) {
        lock(&self.state).failed = true;
        self.changed.notify_all();
    }

    /// Calls `work` on a thread per worker, then `commit` in the jobs' order. `work` gets its ticket
    /// and may wait for its turn early. The error is the first in the jobs' order.
    pub(crate) fn run<W: Send, J, T, E: Send + From<Error>>(
        &self,
        workers: &mut [W],
        jobs: impl Iterator<Item = Result<J, E>> + Send,
        work: impl Fn(&mut W, u64, J) -> Result<T, E> + Sync,
        commit: impl FnMut(&mut W, T) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        self.run_within(usize::MAX, |_| 0, workers, jobs, work, commit)
    }

    /// The same, on no more threads than there is `memory` for, given the bytes of each job.
    pub(crate) fn run_within<W: Send, J, T, E: Send + From<Error>>(
        &self,
        memory: usize,
        bytes_of: impl Fn(&J) -> usize + Sync,
        workers: &mut [W],
        jobs: impl Iterator<Item = Result<J, E>> + Send,
        work: impl Fn(&mut W, u64, J) -> Result<T, E> + Sync,
        commit: impl FnMut(&mut W, T) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        if lock(&self.state).failed {
            return Err(failed().into());
        }
        let (jobs, commit, first_error) =
            (Mutex::new(Some(jobs)), Mutex::new(commit), Mutex::new(None));
        let throttle = Throttle::new(memory);
        let next_job = |thread| {
            let mut jobs = loop {
                throttle.wait(thread);
                let jobs = lock(&jobs);
                // A large job may have been taken during the wait for the lock.
                if throttle.admits(thread) {
                    break jobs;
                }
            };
            let has_failed = lock(&self.state).failed;
            let job = jobs.as_mut().filter(|_| !has_failed)?.next();
            match &job {
                Some(Ok(job)) => throttle.record(bytes_of(job)),
                _ => *jobs = None,
            }
            Some((job?, self.issue().ok()?))
        };
        let serve = |(thread, worker): (usize, &mut W)| {
            let _guard = OnExit(self, &throttle);
            while let Some((job, ticket)) = next_job(thread) {
                let worked = job.and_then(|job| work(worker, ticket, job));
                if self.wait(ticket).is_err() {
                    return;
                }
                if let Err(error) = worked.and_then(|output| lock(&commit)(worker, output)) {
                    *lock(&first_error) = Some(error);
                    return self.fail();
                }
                self.pass();
            }
        };
        let serve = &serve;
        thread::scope(|scope| {
            let mut workers = workers.iter_mut().enumerate();
            let own = workers.next();
            for worker in workers {
                // Where the system refuses a thread, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, move || serve(worker));
            }
            own.map(serve);
        });
        lock(&first_error).take().map_or(Ok(()), Err)
    }
}

/// Wakes the other threads when one ends, be it by a panic in the caller's code.
struct OnExit<'a>(&'a Turns, &'a Throttle);

impl Drop for OnExit<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.fail();
        }
        self.1.release();
    }
}
