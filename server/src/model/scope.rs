//! What a cache holds of its resource.

use std::{collections::BTreeSet, fmt};

use informerd_syntax::{
    path::Path,
    selector::{FieldSelector, LabelSelector},
};

use super::Inputs;

/// The default is every object, whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespaces: Namespaces,
    /// Both selectors are applied by the apiserver.
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub metadata_only: bool,
    /// Paths removed from every object.
    pub drop: Vec<Path>,
}

impl Scope {
    /// Every object of one namespace, or with "" of all.
    pub fn of_namespace(namespace: &str) -> Self {
        let namespaces = match namespace {
            "" => Namespaces::All,
            name => Namespaces::Listed([name.to_owned()].into()),
        };
        Self { namespaces, ..Self::default() }
    }

    /// Whether the objects may lack fields.
    pub fn is_partial(&self) -> bool {
        self.metadata_only || !self.drop.is_empty()
    }

    /// Whether the objects have all that `path` could select.
    pub fn keeps(&self, path: &Path) -> bool {
        (path.is_in_metadata() || !self.metadata_only)
            && !self.drop.iter().any(|dropped| dropped.overlaps(path))
    }

    /// A path of `inputs` at which the objects may differ from the apiserver's.
    pub fn lacks<'a>(&self, inputs: &'a Inputs) -> Option<&'a Path> {
        let used = inputs.expressions.iter().flat_map(|expression| expression.paths_used());
        let mut probed = inputs.expressions.iter().flat_map(|expression| expression.paths_probed());
        let is_gone = |path: &&Path| {
            self.metadata_only && !path.is_in_metadata()
                || self.drop.iter().any(|dropped| dropped.hides(path))
        };
        inputs
            .paths
            .iter()
            .chain(used)
            .find(|path| !self.keeps(path))
            .or_else(|| probed.find(is_gone))
    }

    /// Whether an object can be missing because of its labels or fields.
    pub fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub fn has_selectors_of(&self, other: &Self) -> bool {
        self.labels == other.labels && self.fields == other.fields
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Namespaces {
    #[default]
    All,
    /// Never empty.
    Listed(BTreeSet<String>),
    /// Those whose labels match, as they change.
    Selected(LabelSelector),
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespaces {
            Namespaces::All => f.write_str("cluster-wide")?,
            Namespaces::Listed(names) => {
                write!(f, "in {}", Vec::from_iter(names.iter().map(String::as_str)).join(","))?;
            }
            Namespaces::Selected(labels) => write!(f, "in namespaces with {labels}")?,
        }
        if !self.labels.is_empty() {
            write!(f, "; labels {}", self.labels)?;
        }
        if !self.fields.is_empty() {
            write!(f, "; fields {}", self.fields)?;
        }
        if self.metadata_only {
            f.write_str("; metadata only")?;
        }
        self.drop.iter().try_for_each(|path| write!(f, "; without {path}"))
    }
}
