//! Which updates of an object count as changes.

use informerd_expression::{Expression, Failure};
use informerd_syntax::path::Path;

use super::DecodedObject;
use crate::model::{Inputs, block_in_place_if_large, evaluate};

/// By default every update counts.
#[derive(Clone, Debug, Default, Hash)]
pub struct Changed {
    /// If there are any, one of them must differ between the two versions.
    pub paths: Vec<Path>,
    /// It must hold for the two versions.
    pub when: Option<Expression>,
}

impl Changed {
    /// How many times [`Self::test`] reads each version.
    pub(super) fn passes(&self) -> usize {
        self.paths.len() + usize::from(self.when.is_some())
    }

    /// Whoever gets a failure takes the update as a change, since a change too many does no harm.
    pub fn test(&self, old: &DecodedObject, new: &DecodedObject) -> Result<bool, Failure> {
        let differs = self.paths.is_empty() || self.paths_differ(old, new);
        match self.when.as_ref().filter(|_| differs) {
            Some(when) => {
                evaluate(2 * new.json_len(), |limit| when.holds(&[new.text(), old.text()], limit))
            }
            None => Ok(differs),
        }
    }

    fn paths_differ(&self, old: &DecodedObject, new: &DecodedObject) -> bool {
        block_in_place_if_large(new.json_len() * self.paths.len(), || {
            self.paths.iter().any(|path| {
                let old = path.select(old.text());
                let new = path.select(new.text());
                !old.iter().map(|value| value.text()).eq(new.iter().map(|value| value.text()))
            })
        })
    }
}

impl From<&Changed> for Inputs {
    fn from(Changed { paths, when }: &Changed) -> Self {
        Self { paths: paths.clone(), expressions: when.iter().cloned().collect() }
    }
}
