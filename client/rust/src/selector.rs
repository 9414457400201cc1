//! Turns a Kubernetes `LabelSelector` object into the text that informerd takes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

// A misspelled field must be refused: ignoring it would select more objects than were meant.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a LabelSelector object")]
struct LabelSelector {
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an expression with a key and an operator")]
struct Expression {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

/// The text of a Kubernetes `LabelSelector`, for any `label_selector` method. It takes k8s-openapi's
/// type, or anything else that serializes like it.
///
/// An empty selector selects everything. `None` is refused, as are an unknown field or operator, a
/// wrong number of values, and a character that no label has.
pub fn selector_text(selector: &impl Serialize) -> Result<String, Error> {
    let selector = serde_json::to_value(selector).and_then(serde_json::from_value);
    let selector: LabelSelector = selector.map_err(|error| invalid(&error.to_string()))?;
    let mut terms = Vec::new();
    for (key, value) in selector.match_labels.unwrap_or_default() {
        check_key(&key)?;
        check_characters(&value)?;
        terms.push(format!("{key}={value}"));
    }
    for expression in selector.match_expressions.unwrap_or_default() {
        terms.push(term(expression)?);
    }
    Ok(terms.join(","))
}

fn term(Expression { key, operator, values }: Expression) -> Result<String, Error> {
    let values = values.unwrap_or_default();
    check_key(&key)?;
    values.iter().try_for_each(|value| check_characters(value))?;
    match (operator.as_str(), values.is_empty()) {
        ("In", false) => Ok(format!("{key} in ({})", values.join(","))),
        ("NotIn", false) => Ok(format!("{key} notin ({})", values.join(","))),
        ("Exists", true) => Ok(key),
        ("DoesNotExist", true) => Ok(format!("!{key}")),
        ("In" | "NotIn", true) => Err(invalid(&format!("{operator} on {key:?} needs a value"))),
        ("Exists" | "DoesNotExist", false) => {
            Err(invalid(&format!("{operator} on {key:?} takes no values")))
        }
        _ => Err(invalid(&format!(
            "the operator {operator:?} is not In, NotIn, Exists or DoesNotExist"
        ))),
    }
}

fn check_key(key: &str) -> Result<(), Error> {
    if key.is_empty() { Err(invalid("a key is empty")) } else { check_characters(key) }
}

/// Refuses what could change the selector's meaning. informerd checks the other rules for labels.
fn check_characters(text: &str) -> Result<(), Error> {
    match text.chars().find(|c| !c.is_ascii_alphanumeric() && !"-_./".contains(*c)) {
        Some(character) => Err(invalid(&format!("{text:?} has the character {character:?}"))),
        None => Ok(()),
    }
}

fn invalid(why: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("invalid label selector: {why}"))
        .with_reason("INVALID_SELECTOR")
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

    use super::*;

    #[test]
    fn a_typed_selector_becomes_text_and_a_missing_one_is_refused() {
        let match_labels = Some([("app".into(), "web".into())].into());
        let selector = Some(LabelSelector { match_labels, ..Default::default() });
        assert_eq!(selector_text(&selector).unwrap(), "app=web");
        let refusal = selector_text(&None::<LabelSelector>).unwrap_err();
        assert!(refusal.to_string().contains("null, expected a LabelSelector"), "{refusal}");
    }
}
