//! The one validating pass over an object's text, which also picks out its identity.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

/// Text that is not an object. It quotes nothing, since it is logged.
#[derive(Debug, thiserror::Error)]
#[error("malformed JSON or metadata at column {0}")]
pub struct Unreadable(usize);

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self(error.column())
    }
}

/// A valid object's text, and what the cache reads from it.
// serde_json skips all other fields without recursion, so any depth passes.
#[derive(Deserialize)]
pub struct ParsedMeta<'a> {
    #[serde(skip)]
    pub text: &'a str,
    kind: Option<IgnoredAny>,
    #[serde(rename = "apiVersion")]
    api_version: Option<IgnoredAny>,
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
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

impl<'a> ParsedMeta<'a> {
    /// Reads the object that `text` starts with.
    pub fn parse(text: &'a str) -> Result<Self, Unreadable> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Self>();
        let parsed = values.next().ok_or(Unreadable(0))??;
        let text = text.get(..values.byte_offset()).filter(|text| text.starts_with('{'));
        Ok(Self { text: text.ok_or(Unreadable(0))?, ..parsed })
    }

    /// Whether it names its `kind` and `apiVersion`. List items of built-in kinds do not.
    pub fn is_typed(&self) -> bool {
        self.kind.is_some() || self.api_version.is_some()
    }
}
