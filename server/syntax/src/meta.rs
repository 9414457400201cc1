//! The one validating pass over an object's text, which also picks out its identity.
//!
//! Any JSON object passes, as it does in kubectl. A field of the metadata that is missing, null or
//! of another type reads as empty.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    json::Value,
    path::{self, Path},
    repair::without_repeated_keys,
};

/// Text that is not an object. It quotes nothing, since it is logged.
#[derive(Debug, thiserror::Error)]
#[error("malformed JSON at column {0}")]
pub struct Unreadable(usize);

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self(error.column())
    }
}

/// A valid object's text, and what the cache reads from it.
pub struct ParsedMeta<'a> {
    /// It has at least one member. It is a copy only if the object was irregular.
    pub text: Cow<'a, str>,
    pub metadata: Metadata<'a>,
    /// How many bytes of the input the object took.
    pub(crate) len: usize,
    typed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(borrow)]
    pub labels: Option<&'a RawValue>,
    pub deletion_timestamp: Option<IgnoredAny>,
}

/// An object as kube-apiserver writes it. serde_json skips all other fields without recursion, so
/// any depth passes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Regular<'a> {
    #[serde(default, deserialize_with = "is_named")]
    kind: bool,
    #[serde(default, deserialize_with = "is_named")]
    api_version: bool,
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

/// Accepts only a string that is not empty.
fn is_named<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match <&str>::deserialize(deserializer)? {
        "" => Err(serde::de::Error::custom("it is empty")),
        _ => Ok(true),
    }
}

impl<'a> ParsedMeta<'a> {
    /// Reads the object that `text` starts with.
    pub fn parse(text: &'a str) -> Result<Self, Unreadable> {
        if !text.starts_with('{') {
            return Err(Unreadable(0));
        }
        match first_value::<Regular<'a>>(text) {
            Ok((Regular { kind, api_version, metadata }, text)) => Ok(Self {
                text: Cow::Borrowed(text),
                metadata,
                len: text.len(),
                typed: kind || api_version,
            }),
            Err(_) => Ok(Self::irregular(first_value::<IgnoredAny>(text)?.1)),
        }
    }

    /// Reads a valid object whose type or metadata is missing, repeated or not of the usual form.
    fn irregular(original: &'a str) -> Self {
        let object = Some(Value::new(original));
        let metadata = last(object, "metadata");
        let scalar = |value: Option<Value<'_>>| -> String {
            value.and_then(Value::scalar).unwrap_or_default().into()
        };
        let labels = last(metadata, "labels").map(Value::text);
        let deleted_at = last(metadata, "deletionTimestamp").filter(|time| !time.is_null());
        let metadata = Metadata {
            namespace: scalar(last(metadata, "namespace")),
            name: scalar(last(metadata, "name")),
            uid: scalar(last(metadata, "uid")),
            resource_version: scalar(last(metadata, "resourceVersion")),
            labels: labels.and_then(|labels| serde_json::from_str(labels).ok()),
            deletion_timestamp: deleted_at.map(|_| IgnoredAny),
        };
        let type_keys = ["kind", "apiVersion"];
        let typed = type_keys.iter().any(|key| !scalar(last(object, key)).is_empty());
        let mut text = without_repeated_keys(original);
        if !typed {
            // The cache puts the true ones in their place.
            text = path::remove(&text, &type_keys.map(|key| Path::of(&[key]))).into();
        }
        if text == "{}" {
            text = r#"{"metadata":{}}"#.into();
        }
        Self { text, metadata, len: original.len(), typed }
    }

    /// Whether it names its `kind` or `apiVersion`. List items of built-in kinds do not.
    pub fn is_typed(&self) -> bool {
        self.typed
    }
}

/// The value that `text` starts with, and its own text.
fn first_value<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, &'a str), Unreadable> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().ok_or(Unreadable(0))??;
    Ok((value, text.get(..values.byte_offset()).ok_or(Unreadable(0))?))
}

/// The last member of `object` that is named `key`, which is the one that Go keeps.
fn last<'a>(object: Option<Value<'a>>, key: &str) -> Option<Value<'a>> {
    let named = object?.members().filter(|member| member.key.scalar().is_some_and(|k| k == key));
    named.last().map(|member| member.value)
}

/// Names the object that `text` starts with for a message, as far as its text can be read.
pub(crate) fn describe(text: &str) -> String {
    const MAX_NAME_CHARS: usize = 320;
    let metadata = Value::new(text).get("metadata");
    let [namespace, name] = ["namespace", "name"].map(|key| {
        // In broken text, what looks like a name can run on into the body.
        let value = metadata?.get(key).filter(|value| value.is_string())?;
        let name: String = serde_json::from_str(value.text()).ok()?;
        Some(name.chars().take(MAX_NAME_CHARS).collect::<String>())
    });
    match (namespace, name) {
        (Some(namespace), Some(name)) => format!("the object {:?}", format!("{namespace}/{name}")),
        (None, Some(name)) => format!("the object {name:?}"),
        (_, None) => "an object whose name is unreadable".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_irregular_object_is_read_as_kubectl_reads_it() {
        for (sent, name, typed, kept) in [
            ("{ }", "", false, r#"{"metadata":{}}"#),
            (r#"{"metadata":null}"#, "", false, r#"{"metadata":null}"#),
            (r#"{"kind":null,"apiVersion":"","a":1}"#, "", false, r#"{"a":1}"#),
            (
                r#"{"Kind":"K","metadata":{"Name":"a"}}"#,
                "",
                false,
                r#"{"Kind":"K","metadata":{"Name":"a"}}"#,
            ),
            (
                r#"{"kind":"K","metadata":{"name":"a","uid":null,"namespace":[]}}"#,
                "a",
                true,
                r#"{"kind":"K","metadata":{"name":"a","uid":null,"namespace":[]}}"#,
            ),
            (
                r#"{"metadata":{"name":"a"},"metadata":{"name":"b","name":"c"}}"#,
                "c",
                false,
                r#"{"metadata":{"name":"c"}}"#,
            ),
        ] {
            let parsed = ParsedMeta::parse(sent).unwrap();
            assert_eq!(
                (&*parsed.metadata.name, parsed.is_typed(), &*parsed.text),
                (name, typed, kept)
            );
        }
    }
}
