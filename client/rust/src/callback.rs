//! A caller's function that is told when a flag changes.

use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

/// The library keeps no state that a panic in the function could break. Saying so keeps the types
/// that hold a callback unwind safe.
#[derive(Clone, Default)]
pub(crate) struct Callback(Option<Arc<AssertUnwindSafe<Function>>>);

type Function = Box<dyn Fn(bool) + Send + Sync>;

impl Callback {
    pub(crate) fn new(function: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(AssertUnwindSafe(Box::new(function)))))
    }

    pub(crate) fn call(&self, value: bool) {
        if let Some(function) = &self.0 {
            (function.0)(value);
        }
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}
