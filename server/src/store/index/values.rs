//! The values that an object has in an index.

use informerd_expression::{Failure, Limit};
use informerd_syntax::selector::LabelSelector;

use crate::{model::IndexBy, store::Object};

/// Longer values are not indexed, and may not be looked up.
pub const MAX_VALUE_BYTES: usize = 4096;

/// Why an object lacks a value that it might have had.
pub enum Omission {
    /// The value is too long, or is not a scalar.
    Unfit,
    Failed(Failure),
}

/// The values of `object`. An array gives each of its items. `json` is called only for an index that
/// reads the body.
pub fn values_of<'a>(
    by: &IndexBy,
    object: &Object,
    json: impl FnOnce() -> &'a str,
) -> (Vec<Box<str>>, Option<Omission>) {
    let mut is_unfit = false;
    let values = match by {
        IndexBy::Label(key) => object.label(key).map(Box::from).into_iter().collect(),
        IndexBy::Uid => vec![object.uid().into()],
        IndexBy::Selector(path) => {
            let selectors = path.select(json()).into_iter().filter_map(LabelSelector::from_json);
            selectors.flat_map(|selector| selector_values(&selector)).collect()
        }
        IndexBy::Expression(expression) => {
            let values = match expression.values(json(), Limit::Index) {
                Ok(values) => values,
                Err(failure) => return (Vec::new(), Some(Omission::Failed(failure))),
            };
            is_unfit = values.iter().any(|value| value.len() > MAX_VALUE_BYTES);
            values
                .into_iter()
                .filter(|value| value.len() <= MAX_VALUE_BYTES)
                .map(Box::from)
                .collect()
        }
        IndexBy::Paths(paths) => {
            let json = json();
            (paths.iter().flat_map(|path| path.select(json)))
                .flat_map(|value| value.items().chain((!value.is_array()).then_some(value)))
                .filter(|value| !value.is_null())
                .filter_map(|value| {
                    let text = value.scalar().filter(|text| text.len() <= MAX_VALUE_BYTES);
                    is_unfit |= text.is_none();
                    text.map(Box::from)
                })
                .collect()
        }
    };
    (values, is_unfit.then_some(Omission::Unfit))
}

/// An object that `selector` selects has one of these labels. The empty value stands for any object.
fn selector_values(selector: &LabelSelector) -> Vec<Box<str>> {
    let Some((key, values)) = selector.equalities().next() else { return vec!["".into()] };
    values.iter().map(|value| format!("{key}={value}").into()).collect()
}

/// The values under which an index by selector has every selector that may select `object`.
pub fn selector_lookup(object: &Object) -> impl Iterator<Item = String> {
    object.labels().map(|(key, value)| format!("{key}={value}")).chain([String::new()])
}
