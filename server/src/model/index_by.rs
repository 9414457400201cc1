//! What an index maps objects by.

use std::{fmt, slice, sync::LazyLock};

use informerd_expression::Expression;
use informerd_syntax::{path::Path, selector::LabelSelector};

use super::{Error, Reason, expression::parse_wrapped};

static OWNER: LazyLock<Path> =
    LazyLock::new(|| Path::parse(".metadata.ownerReferences[*].uid").expect("a valid path"));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IndexBy {
    Label(String),
    /// The values at any of these paths, which are sorted and distinct.
    Paths(Vec<Path>),
    Expression(Expression),
    /// The label selectors at this path, each under the labels of one of its equalities.
    Selector(Path),
    /// The object's UID. informerd builds this index for its own use, and does not show it.
    Uid,
}

impl IndexBy {
    pub fn path(path: Path) -> Self {
        Self::Paths(vec![path])
    }

    /// The paths that the index is written with.
    pub fn paths(&self) -> &[Path] {
        match self {
            Self::Paths(paths) => paths,
            Self::Selector(path) => slice::from_ref(path),
            Self::Label(_) | Self::Expression(_) | Self::Uid => &[],
        }
    }

    /// Parses `owner`, `label:KEY`, `cel(EXPRESSION)`, or paths with commas between them.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text == "owner" {
            return Ok(Self::path(OWNER.clone()));
        }
        if let Some(expression) = parse_wrapped(text)? {
            return Ok(Self::Expression(expression));
        }
        let Some(key) = text.strip_prefix("label:") else {
            let mut paths = Path::parse_list(text)?;
            paths.sort();
            paths.dedup();
            return Ok(Self::Paths(paths));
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
            Self::Paths(paths) if paths == slice::from_ref(&*OWNER) => f.write_str("owner"),
            Self::Paths(paths) => {
                f.write_str(&paths.iter().map(Path::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Expression(expression) => write!(f, "cel({expression})"),
            Self::Selector(path) => write!(f, "selector:{path}"),
            Self::Uid => f.write_str("uid"),
        }
    }
}
