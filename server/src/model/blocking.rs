//! Keeps long computations from holding up the runtime's other tasks.

use std::time::{Duration, Instant};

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

/// Cuts work into slices, where its length can't be told from the size of its input.
pub struct Pace(Instant);

impl Default for Pace {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Pace {
    const SLICE: Duration = Duration::from_micros(500);

    pub fn is_spent(&self) -> bool {
        self.0.elapsed() > Self::SLICE
    }

    /// Lets other tasks run, if the slice is spent.
    pub async fn keep(&mut self) {
        if self.is_spent() {
            tokio::task::yield_now().await;
            *self = Self::default();
        }
    }
}
