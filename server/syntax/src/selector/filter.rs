//! A field selector bound to one resource: each field is now a place to read in an object.

use std::cell::LazyCell;

use super::{
    Error,
    builtin::{self, NAME, NAMESPACE},
    field::Term,
    quote,
};
use crate::path::Path;

/// Decides whether a field selector selects an object. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct FieldFilter {
    /// Those that read the body come last.
    checks: Vec<Check>,
    unverified: Vec<String>,
}

#[derive(Clone, Debug)]
struct Check {
    source: Source,
    negated: bool,
    value: String,
}

#[derive(Clone, Debug)]
enum Source {
    Name,
    Namespace,
    /// The values at the first of `paths` that has any, else `default`.
    Body {
        paths: Vec<Path>,
        default: &'static str,
    },
}

impl FieldFilter {
    pub(super) fn new(
        terms: &[Term],
        group: &str,
        plural: &str,
        namespaced: bool,
    ) -> Result<Self, Error> {
        let builtin = builtin::fields(group, plural);
        let mut filter = Self::default();
        for term in terms {
            let field = term.field.as_str();
            let source = if term.is_path() {
                Source::body(&[field], "")?
            } else if field == NAME {
                Source::Name
            } else if let Some(fields) = builtin {
                let Some(known) = fields.iter().find(|known| known.name == field) else {
                    let names: Vec<_> = fields.iter().map(|known| known.name).collect();
                    return Err(Error::UnsupportedField {
                        field: quote(field),
                        resource: plural.to_owned(),
                        supported: [&[NAME], names.as_slice()].concat().join(", "),
                    });
                };
                if field == NAMESPACE && namespaced {
                    Source::Namespace
                } else {
                    Source::body(known.paths, known.default)?
                }
            } else if field == NAMESPACE && namespaced {
                Source::Namespace
            } else {
                filter.unverified.push(field.to_owned());
                Source::body(&[&format!(".{field}")], "")?
            };
            filter.checks.push(Check { source, negated: term.negated, value: term.value.clone() });
        }
        filter.checks.sort_by_key(|check| matches!(check.source, Source::Body { .. }));
        filter.unverified.dedup();
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        self.checks.is_empty()
    }

    /// Whether it selects an object. `json` is called only if the name and namespace pass and a
    /// term reads the body.
    pub fn matches<'a>(&self, namespace: &str, name: &str, json: impl FnOnce() -> &'a str) -> bool {
        let json = LazyCell::new(json);
        self.checks.iter().all(|Check { source, negated, value }| {
            let equal = match source {
                Source::Name => name == value,
                Source::Namespace => namespace == value,
                Source::Body { paths, default } => paths
                    .iter()
                    .find_map(|path| has_value(path, *json, value))
                    .unwrap_or(default == value),
            };
            equal != *negated
        })
    }

    /// Every path of the body that it reads.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.checks.iter().flat_map(|check| match &check.source {
            Source::Body { paths, .. } => paths.as_slice(),
            Source::Name | Source::Namespace => &[],
        })
    }

    /// The terms that hold exactly where a scalar at the path is the value, as an index can tell.
    pub fn equalities(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.required().filter_map(|(source, value)| match source {
            Source::Body { paths, default } if paths.len() == 1 && value != *default => {
                Some((&paths[0], value))
            }
            _ => None,
        })
    }

    /// The name that every selected object has.
    pub fn name(&self) -> Option<&str> {
        self.required().find_map(|(source, value)| matches!(source, Source::Name).then_some(value))
    }

    /// The namespace that every selected object is in. Never empty, which elsewhere means all.
    pub fn namespace(&self) -> Option<&str> {
        self.required().find_map(|(source, value)| {
            (matches!(source, Source::Namespace) && !value.is_empty()).then_some(value)
        })
    }

    /// Fields of a custom or aggregated resource, which only the apiserver can say are selectable.
    pub fn unverified(&self) -> impl Iterator<Item = &str> {
        self.unverified.iter().map(String::as_str)
    }

    fn required(&self) -> impl Iterator<Item = (&Source, &str)> {
        self.checks.iter().filter(|c| !c.negated).map(|c| (&c.source, c.value.as_str()))
    }
}

impl Source {
    fn body(paths: &[&str], default: &'static str) -> Result<Self, Error> {
        let paths = paths.iter().map(|path| Path::parse(path)).collect::<Result<_, _>>()?;
        Ok(Self::Body { paths, default })
    }
}

/// Whether a scalar at `path` is `wanted`; `None` if there is nothing but null there.
fn has_value(path: &Path, json: &str, wanted: &str) -> Option<bool> {
    let mut values = path.select(json).into_iter().filter(|value| !value.is_null()).peekable();
    values.peek()?;
    Some(values.any(|value| value.scalar().is_some_and(|scalar| scalar == wanted)))
}
