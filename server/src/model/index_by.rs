//! What an index maps objects by.

use std::{fmt, sync::LazyLock};

use informerd_syntax::{path::Path, selector::LabelSelector};

use super::error::{Error, Reason};

static OWNER: LazyLock<Path> =
    LazyLock::new(|| Path::parse(".metadata.ownerReferences[*].uid").expect("a valid path"));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IndexBy {
    Label(String),
    Path(Path),
}

impl IndexBy {
    /// Parses `owner`, `label:KEY` or a path.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let Some(key) = text.strip_prefix("label:") else {
            return Ok(Self::Path(if text == "owner" {
                OWNER.clone()
            } else {
                Path::parse(text)?
            }));
        };
        // As a selector, a key alone asks whether the label exists.
        let is_key = LabelSelector::parse(key)?.to_string() == key
            && !key.contains(['=', '!', ',', ' ', '<', '>']);
        if key.is_empty() || !is_key {
            return Err(
                Reason::UnknownIndex.because("`label:` must be followed by one label's key")
            );
        }
        Ok(Self::Label(key.to_owned()))
    }
}

impl fmt::Display for IndexBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "label:{key}"),
            Self::Path(path) if *path == *OWNER => f.write_str("owner"),
            Self::Path(path) => path.fmt(f),
        }
    }
}
