//! Which objects a request is about.

use std::{fmt, sync::Arc};

use informerd_expression::{Expression, Failure};
use informerd_syntax::selector::{FieldFilter, LabelSelector};

use super::DecodedObject;
use crate::{
    model::{ExpressionErrors, ExpressionReport, IndexBy, Key, block_in_place_if_large, evaluate},
    store::{Contents, Found, Object, Route, Term},
};

/// A scan of up to this many objects is not worth an index, nor a place in a caller's share.
pub(super) const FEW: usize = 256;
/// In the choice between two indexes, objects are counted up to this number.
const MANY: usize = 1024;

/// An index, and the values of which a matching object has one.
type Equality<'a> = (IndexBy, Vec<&'a str>);

#[derive(Default)]
pub struct Filter {
    /// An empty string means all namespaces.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: FieldFilter,
    pub expression: Option<Expression>,
    /// The failures of this expression and of the request's others. `None` if it has no expression.
    pub errors: Option<ExpressionErrors>,
}

impl Filter {
    /// An object on which the expression fails does not match.
    pub fn matches(&self, object: &DecodedObject) -> bool {
        self.recorded(object, self.test(object)).unwrap_or(false)
    }

    /// Like [`Self::matches`], but it returns a failure and does not count it.
    pub(super) fn test(&self, object: &DecodedObject) -> Result<bool, Failure> {
        let is_selected = self.selects(object);
        match self.expression.as_ref().filter(|_| is_selected) {
            Some(expression) => {
                evaluate(object.json_len(), |limit| expression.holds(&[object.text()], limit))
            }
            None => Ok(is_selected),
        }
    }

    /// The result of one of the request's expressions for `object`. A failure is counted.
    pub fn recorded<T>(&self, object: &Object, result: Result<T, Failure>) -> Option<T> {
        if let (Some(errors), Err(failure)) = (&self.errors, &result) {
            errors.record(object.key(), failure);
        }
        result.ok()
    }

    pub fn report(&self) -> Option<ExpressionReport> {
        self.errors.as_ref().map(ExpressionErrors::report)
    }

    /// Whether every object of the namespace matches.
    pub(super) fn takes_all(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty() && self.expression.is_none()
    }

    /// How many times the filter reads an object's body.
    pub(super) fn passes(&self) -> usize {
        self.fields.paths().count() + usize::from(self.expression.is_some())
    }

    /// The object is decompressed only if its namespace and labels match, and the field selector
    /// needs more than its name.
    fn selects(&self, object: &DecodedObject) -> bool {
        let key = object.key();
        key.is_in(&self.namespace)
            && block_in_place_if_large(self.cost(object), || {
                self.labels.matches(|label| object.label(label))
                    && (self.fields.is_empty()
                        || self.fields.matches(key.namespace(), key.name(), || object.text()))
            })
    }

    /// About how many bytes [`Self::matches`] reads.
    pub(super) fn cost(&self, object: &Object) -> usize {
        // Even an object with no labels takes some time.
        const OVERHEAD: usize = 64;
        (1 + self.labels.terms()) * (OVERHEAD + object.labels_len())
            + self.passes() * object.json_len()
    }

    /// The namespace of every matching object, which the field selector may name too.
    pub(super) fn namespace(&self) -> &str {
        match &*self.namespace {
            "" => self.fields.namespace().unwrap_or(""),
            namespace => namespace,
        }
    }

    /// Returns the objects that match, and perhaps others. It uses an index where one fits.
    pub(super) fn candidates(&self, contents: &Contents, limit: Option<usize>) -> Vec<Arc<Object>> {
        if let Some(key) = self.key() {
            return contents.get(&key).into_iter().cloned().collect();
        }
        let namespace = self.namespace();
        let most = self.most_needed(limit);
        self.narrowest(contents)
            .and_then(|((by, values), _)| contents.lookup(&by, &values, namespace, most))
            .map(Found::into_candidates)
            .unwrap_or_else(|| contents.objects(namespace).take(most).cloned().collect())
    }

    /// How many candidates in key order are enough for `limit`. With no selectors that is one
    /// more, which shows that the limit left some out.
    pub(super) fn most_needed(&self, limit: Option<usize>) -> usize {
        let limit = limit.filter(|_| self.takes_all());
        limit.map_or(usize::MAX, |limit| limit.saturating_add(1))
    }

    pub(super) fn has_few_candidates(&self, contents: &Contents) -> bool {
        self.key().is_some()
            || self.narrowest(contents).is_some_and(|(_, count)| count <= FEW)
            || contents.objects(self.namespace()).nth(FEW).is_none()
    }

    /// The route that leaves a watcher with this filter the fewest changes to look at.
    pub(super) fn route(&self, contents: &Contents) -> Route {
        let route = Route::of_namespace(self.namespace());
        if let Some(name) = self.fields.name() {
            return Route { term: Term::Name, values: vec![name.to_owned()], ..route };
        }
        let narrowest = self.narrowest(contents).map(|(equality, _)| equality);
        let Some((by, values)) = narrowest.or_else(|| self.equalities().next()) else {
            return route;
        };
        let values = values.into_iter().map(str::to_owned).collect();
        Route { term: Term::Value(by), values, ..route }
    }

    /// The terms of the selectors that an index can answer.
    pub(super) fn equalities(&self) -> impl Iterator<Item = Equality<'_>> {
        let fields = self.fields.equalities();
        let fields = fields.map(|(path, value)| (IndexBy::path(path.clone()), vec![value]));
        fields.chain(self.labels.equalities().map(|(key, values)| {
            (IndexBy::Label(key.to_owned()), values.iter().map(String::as_str).collect())
        }))
    }

    /// Among the equalities that have an index, the one with the fewest objects, and their number.
    fn narrowest(&self, contents: &Contents) -> Option<(Equality<'_>, usize)> {
        let counted = self.equalities().filter_map(|(by, values)| {
            let count = contents.lookup_size(&by, &values, self.namespace(), MANY)?;
            Some(((by, values), count))
        });
        counted.min_by_key(|(_, count)| *count)
    }

    /// The key of the only object that can match.
    fn key(&self) -> Option<Key> {
        let name = self.fields.name().filter(|_| !self.namespace().is_empty())?;
        Some(Key::new(self.namespace(), name))
    }
}

/// It identifies the filter in tokens, and so leaves out the errors.
impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (&self.namespace, &self.labels, &self.fields, &self.expression).fmt(f)
    }
}
