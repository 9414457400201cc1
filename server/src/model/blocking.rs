//! Keeps long computations from holding up the runtime's other tasks.

use tokio::runtime::{Handle, RuntimeFlavor};

const LARGE_BYTES: usize = 256 << 10;

/// Runs `work`, which reads about `bytes` of JSON. If that is large, the thread's other tasks
/// first move to another thread, so that one large object delays no one else.
pub fn block_in_place_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let has_threads = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes > LARGE_BYTES && Handle::try_current().is_ok_and(has_threads) {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}
