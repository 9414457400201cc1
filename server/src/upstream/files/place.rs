//! Where something is in the files, for messages.

use std::{fmt, path::Path, sync::Arc};

/// A document, or an item of a list in one.
#[derive(Clone)]
pub struct Place {
    pub file: Arc<str>,
    /// The line that it starts on, from 1.
    pub line: usize,
    /// The item's number, from 1. A whole list may be on one line.
    pub item: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.item.map_or(Ok(()), |item| write!(f, " (item {item})"))
    }
}

/// A path with its control characters escaped.
pub fn printable(path: &Path) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    path.to_string_lossy().chars().map(escape).collect()
}
