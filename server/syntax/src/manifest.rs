//! Reads the documents of a manifest file, each as the text of its JSON.

pub mod json;
pub mod yaml;

/// Text that is not JSON or YAML. The message quotes no value.
#[derive(Debug, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}
