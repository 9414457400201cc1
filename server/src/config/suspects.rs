//! Settings that are valid, but that would most likely make a cache or an index silently empty.
//!
//! Each function returns the cause of its suspicion. They are warnings and not errors, since some
//! object could have such a value, and a file that was once accepted must stay so.

use informerd_syntax::{path::Path, selector::LabelSelector};

use crate::model::{Namespaces, Scope};

/// Fields that every object has under `metadata`, and hardly any at its top.
const METADATA: [&str; 9] = [
    "name",
    "namespace",
    "uid",
    "labels",
    "label",
    "annotations",
    "ownerReferences",
    "managedFields",
    "finalizers",
];

pub fn labels(selector: &LabelSelector) -> Option<String> {
    let required: Vec<_> = selector.equalities().collect();
    // Requirements on one key are next to each other.
    let key = required.array_windows().find_map(|[(key, values), (other_key, others)]| {
        let excludes = key == other_key && !values.iter().any(|value| others.contains(value));
        excludes.then_some(key)
    })?;
    Some(format!(
        "a comma means \"and\", so nothing matches; for either value write `{key} in (a,b)`"
    ))
}

pub fn fields(scope: &Scope) -> Option<String> {
    let mut last_required = None;
    for (field, negated, value) in scope.fields.terms() {
        if let Some(cause) = value_of_field(value) {
            let effect = if negated { "excludes" } else { "matches" };
            return Some(format!(
                "the value {value:?} of {field} {cause}, so it probably {effect} nothing"
            ));
        }
        if negated {
            continue;
        }
        if last_required.replace(field) == Some(field) {
            return Some(format!(
                "a comma means \"and\", and {field} can't have two values, so nothing matches"
            ));
        }
        if let Namespaces::Listed(names) = &scope.namespaces
            && field == "metadata.namespace"
            && !names.contains(value)
        {
            return Some(format!("{value:?} is not among `namespaces`, so nothing matches"));
        }
    }
    None
}

/// The apiserver compares a value exactly as it is written.
fn value_of_field(value: &str) -> Option<&'static str> {
    let is_within = |open: &str, close: &str| value.starts_with(open) && value.ends_with(close);
    if value != value.trim() {
        Some("has a space at one end, which is a part of it")
    } else if value.contains(['"', '\'', '`', '‘', '’', '“', '”']) {
        Some("has quotes, which are a part of it")
    } else if is_within("<", ">") || value.contains("{{") || matches!(value, "null" | "undefined") {
        Some("looks like what a template leaves of a missing value")
    } else if value.contains('$') || is_within("%", "%") || is_within("{", "}") {
        Some("looks like a variable that was not filled in (write it as `${NAME}`)")
    } else {
        None
    }
}

pub fn path(path: &Path) -> Option<String> {
    let keys: Vec<_> = path.leading_keys().collect();
    if let ["metadata", map @ ("labels" | "annotations"), parts @ ..] = &keys[..]
        && parts.len() > 1
    {
        return Some(format!(
            "a dot splits this key; write it as `.metadata.{map}['{}']`",
            parts.join(".")
        ));
    }
    let first = *keys.first()?;
    if first.contains(':') {
        Some(format!(
            "{first:?} is read as the name of a field; the only prefix is an index's `label:`"
        ))
    } else {
        METADATA.contains(&first).then(|| {
            format!("objects have no `{first}` at their top: start the path with `.metadata`")
        })
    }
}
