//! What an answer depends on within the objects, so that a cache which drops it is not chosen.

use informerd_expression::Expression;
use informerd_syntax::path::Path;

use super::{Extractor, IndexBy};

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub paths: Vec<Path>,
    pub expressions: Vec<Expression>,
}

impl Inputs {
    pub fn add(&mut self, more: impl Into<Self>) {
        let Self { paths, expressions } = more.into();
        self.paths.extend(paths);
        self.expressions.extend(expressions);
    }
}

impl From<&Path> for Inputs {
    fn from(path: &Path) -> Self {
        Self { paths: vec![path.clone()], ..Self::default() }
    }
}

impl From<&Expression> for Inputs {
    fn from(expression: &Expression) -> Self {
        Self { expressions: vec![expression.clone()], ..Self::default() }
    }
}

impl From<&Extractor> for Inputs {
    fn from(extractor: &Extractor) -> Self {
        match extractor {
            Extractor::Path(path) => path.into(),
            Extractor::Expression(expression) => expression.into(),
        }
    }
}

impl From<&IndexBy> for Inputs {
    fn from(by: &IndexBy) -> Self {
        match by {
            IndexBy::Expression(expression) => expression.into(),
            _ => Self { paths: by.paths().to_vec(), ..Self::default() },
        }
    }
}

impl<T: Into<Self>> From<Option<T>> for Inputs {
    fn from(inputs: Option<T>) -> Self {
        inputs.map(Into::into).unwrap_or_default()
    }
}
