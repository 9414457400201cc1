//! Tells whether something shared, such as a cache or an index, is in use.

use std::{ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

/// A value whose owner retires it when it is idle. Its users each hold a [`Handle`].
pub struct Tracked<T> {
    value: T,
    handles: TaskTracker,
    last_used: Mutex<Instant>,
}

/// Keeps a [`Tracked`] value from counting as idle, until the handle is dropped.
pub struct Handle<T> {
    tracked: Arc<Tracked<T>>,
    _token: TaskTrackerToken,
}

impl<T> Tracked<T> {
    pub fn new(value: T) -> Arc<Self> {
        Arc::new(Self { value, handles: TaskTracker::new(), last_used: Instant::now().into() })
    }

    pub fn hold(self: &Arc<Self>) -> Handle<T> {
        Handle { tracked: self.clone(), _token: self.handles.token() }
    }

    pub fn is_held(&self) -> bool {
        !self.handles.is_empty()
    }

    /// Records a use, which restarts the idle time.
    pub fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    /// How long the value has gone unused, or `None` while it is held. To find it held is a use.
    pub fn idle_for(&self) -> Option<Duration> {
        if self.is_held() {
            self.touch();
            return None;
        }
        Some(self.last_used.lock().elapsed())
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        self.tracked.hold()
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.tracked.value
    }
}
