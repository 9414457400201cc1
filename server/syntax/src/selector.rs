//! Label and field selectors, with kube-apiserver's grammar, answers and refusals.
//!
//! A selector is parsed into a canonical form: two spellings of the same requirements are equal,
//! and what `Display` writes parses back to an equal selector.

mod builtin;
mod field;
mod filter;
mod label;

pub use builtin::is_built_in;
pub use field::FieldSelector;
pub use filter::FieldFilter;
pub use label::LabelSelector;

use crate::path;

/// The longest selector, in bytes.
const MAX_LEN: usize = 16 * 1024;

/// Why a selector was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the selector is {0} bytes long and the limit is {MAX_LEN}: split the request")]
    TooLong(usize),
    #[error("bad label selector: expected {expected}, found {found}")]
    LabelSyntax { expected: &'static str, found: String },
    #[error(
        "bad label key {0}: write an optional DNS subdomain and `/`, then 1 to 63 letters, \
         digits, `-`, `_` or `.` that begin and end with a letter or digit"
    )]
    LabelKey(String),
    #[error(
        "bad label value {0}: write at most 63 letters, digits, `-`, `_` or `.` that begin and \
         end with a letter or digit"
    )]
    LabelValue(String),
    #[error("bad field selector term {0}: write FIELD=VALUE or FIELD!=VALUE")]
    FieldSyntax(String),
    #[error(
        r"bad field selector value {0}: put a `\` before each `\`, `,` and `=`, and nowhere else"
    )]
    FieldValue(String),
    #[error("bad path in a field selector: {0}")]
    Path(#[from] path::Error),
    #[error(
        "field {field} is not selectable on {resource}: use one of {supported}, or in a request \
         start it with a dot to select by any path"
    )]
    UnsupportedField { field: String, resource: String, supported: String },
}

fn check_length(text: &str) -> Result<(), Error> {
    if text.len() > MAX_LEN { Err(Error::TooLong(text.len())) } else { Ok(()) }
}

/// A client's text as an error shows it: escaped, and short enough for a gRPC trailer.
fn quote(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn write_list(
    f: &mut std::fmt::Formatter<'_>,
    items: &[impl std::fmt::Display],
) -> std::fmt::Result {
    for (i, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if i == 0 { "" } else { "," })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
