//! The only user of threads.
//!
//! A pool lives for one call, because a global one would hang in a forked child. While it works,
//! the calling thread reports progress and listens for a request to stop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rayon::prelude::*;

use crate::{Error, Result};

const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// The least work, in processor cycles, that pays for starting a thread.
const CYCLES_PER_THREAD: f64 = 1e6;
/// Work that ends before anyone could miss a progress report.
const UNWATCHED_CYCLES: f64 = 3e8;

/// How a call runs.
#[derive(Clone, Copy, Default)]
pub struct Workers<'a> {
    /// `None` takes every core that the affinity mask and the container allow.
    pub threads: Option<usize>,
    /// Called on the calling thread with the finished share of the work. `false` cancels.
    pub watcher: Option<&'a dyn Fn(f64) -> bool>,
}

/// Shared by the tasks of one call.
pub struct Progress {
    total: u64,
    done: AtomicU64,
    cancelled: AtomicBool,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        Self { total: total as u64, done: AtomicU64::new(0), cancelled: AtomicBool::new(false) }
    }

    pub fn advance(&self, steps: usize) {
        self.done.fetch_add(steps as u64, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub fn share(&self) -> f64 {
        self.done.load(Relaxed) as f64 / self.total.max(1) as f64
    }
}

pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Workers<'_> {
    /// How many threads work of about this many cycles deserves.
    pub fn threads_for(&self, cycles: f64) -> usize {
        match (cycles / CYCLES_PER_THREAD) as usize {
            0 | 1 => 1,
            useful => useful.min(self.threads.unwrap_or_else(available_threads).max(1)),
        }
    }

    /// Runs `work` on every task, keeping their order. `cycles` is a rough total.
    pub fn map<T: Send, R: Send>(
        &self,
        tasks: Vec<T>,
        cycles: f64,
        progress: &Progress,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let threads = self.threads_for(cycles).min(tasks.len());
        let work = |task| progress.check().and_then(|()| work(task));
        if threads <= 1 && (cycles < UNWATCHED_CYCLES || self.watcher.is_none()) {
            return tasks.into_iter().map(work).collect();
        }
        let mut results = Err(Error::Cancelled);
        let drive = |pool: &rayon::ThreadPool| {
            pool.in_place_scope(|scope| {
                let (running, finished) = channel::<()>();
                scope.spawn(|_| {
                    let _until_finished = running;
                    results = tasks.into_par_iter().with_max_len(1).map(work).collect();
                });
                while finished.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let watcher = self.watcher.filter(|_| progress.check().is_ok());
                    if watcher.is_some_and(|watch| !watch(progress.share())) {
                        progress.cancelled.store(true, Relaxed);
                    }
                }
            });
        };
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads.max(1));
        builder.build_scoped(rayon::ThreadBuilder::run, drive)?;
        progress.check().and(results)
    }
}
