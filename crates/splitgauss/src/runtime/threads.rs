use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::watch::POLL_INTERVAL;
use super::{Observer, Watch};
use crate::error::require;
use crate::{Error, Result};

const MOST_THREADS: usize = 1024;
/// Rayon never frees a thread that it has adopted, so later callers hand their jobs over like any others.
const MOST_ADOPTED: usize = 256;
/// Elimination trees are walked by recursion.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Caller,
    /// A caller that rayon also knows as a pool of one.
    Adopted,
    /// Such a caller while it runs its own jobs.
    Alone,
    Worker,
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::Caller) };
}

/// Whether this thread is inside a job.
pub(super) fn is_working() -> bool {
    matches!(ROLE.get(), Role::Worker | Role::Alone)
}

/// Runs `work` with its jobs on this very thread, where handing them over would cost more than they do.
///
/// From then on, any use of rayon outside a job is serial on this thread. That suits an extension
/// module, whose copy of rayon is its own.
pub fn on_this_thread<T>(work: impl FnOnce() -> T) -> T {
    static ADOPTED: AtomicUsize = AtomicUsize::new(0);
    struct Restore(Role);
    impl Drop for Restore {
        fn drop(&mut self) {
            ROLE.set(self.0);
        }
    }

    if ROLE.get() == Role::Caller
        && ADOPTED.fetch_add(1, Ordering::Relaxed) < MOST_ADOPTED
        && let Ok(pool) = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build()
    {
        // The thread stays in that pool for life.
        std::mem::forget(pool);
        ROLE.set(Role::Adopted);
    }
    let _restore = (ROLE.get() == Role::Adopted).then(|| Restore(ROLE.replace(Role::Alone)));
    work()
}

/// The threads that jobs run on, and the observer that follows them.
#[derive(Clone, Default)]
pub struct Runtime {
    /// How many threads to use; `None` for all that the process may use.
    pub threads: Option<usize>,
    /// Who is told of progress.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Runtime {
    /// Runs `job` in a pool of our own, while the calling thread polls the observer.
    ///
    /// Every parallel loop belongs inside such a job: rayon's global pool hangs in a forked child.
    pub fn run<T: Send>(&self, job: impl FnOnce(&Watch) -> Result<T> + Send) -> Result<T> {
        let job = |watch: &Watch| Error::catch(|| job(watch));
        let (threads, watch) = (self.thread_count()?, Watch::default());
        if ROLE.get() == Role::Alone {
            let Some(observer) = &self.observer else { return job(&watch) };
            let watch = Watch::polling(observer.clone());
            return watch.finish(&**observer, job(&watch));
        }
        let pool = pool(threads)?;
        let Some(observer) = self.observer.as_ref().filter(|_| !is_working()) else {
            return pool.install(|| job(&watch));
        };
        let (sender, receiver) = channel();
        let watch = &watch;
        let outcome = pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(job(watch))));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => break outcome,
                    // The job panicked, and the scope passes that on.
                    Err(RecvTimeoutError::Disconnected) => break Err(Error::Interrupted),
                    Err(RecvTimeoutError::Timeout) => watch.poll(&**observer),
                }
            }
        });
        watch.finish(&**observer, outcome)
    }

    fn thread_count(&self) -> Result<usize> {
        static CORES: OnceLock<usize> = OnceLock::new();
        let all = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let threads = self.threads.unwrap_or_else(|| *CORES.get_or_init(all));
        require!((1..=MOST_THREADS).contains(&threads), "threads must be from 1 to {MOST_THREADS}, not {threads}");
        Ok(threads)
    }
}

/// Pools are keyed by process, since a child of `fork` inherits a pool but not its threads.
fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let process = std::process::id();
    let pools = || POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let fits = |(owner, pool): &&(u32, Arc<ThreadPool>)| *owner == process && pool.current_num_threads() == threads;
    if let Some((_, pool)) = pools().iter().find(fits) {
        return Ok(pool.clone());
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .start_handler(|_| ROLE.set(Role::Worker))
        .thread_name(|index| format!("splitgauss-{index}"))
        .build()
        .map_err(|cause| Error::Device(format!("could not start {threads} threads: {cause}")))?;
    let pool = Arc::new(pool);
    pools().push((process, pool.clone()));
    Ok(pool)
}
