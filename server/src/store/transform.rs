//! What a cache stores of an object that arrives.

use std::borrow::Cow;

use informerd_syntax::{json::Value, meta::ParsedMeta, path, path::Path};
use serde_json::json;

#[derive(Default)]
pub struct Transform {
    pub api_version: String,
    pub kind: String,
    pub metadata_only: bool,
    pub drop: Vec<Path>,
    /// The apiserver applies selectors, so an object that goes may still exist.
    pub selected: bool,
}

impl Transform {
    /// The object with its true `kind` and `apiVersion`, and without what is dropped.
    pub(super) fn text<'a>(&self, parsed: &ParsedMeta<'a>) -> Cow<'a, str> {
        let text = if self.metadata_only {
            self.typed(&[
                "\"metadata\":",
                Value::new(parsed.text).get("metadata").map_or("{}", Value::text),
                "}",
            ])
            .into()
        } else if parsed.is_typed() {
            Cow::Borrowed(parsed.text)
        } else {
            self.typed(&[&parsed.text[1..]]).into()
        };
        if self.drop.is_empty() { text } else { path::remove(&text, &self.drop).into() }
    }

    /// In the apiserver's own order, so that a listed object equals a watched one.
    fn typed(&self, rest: &[&str]) -> String {
        let (kind, version) = (json!(self.kind), json!(self.api_version));
        let mut text = format!(r#"{{"kind":{kind},"apiVersion":{version},"#);
        text.extend(rest.iter().copied());
        text
    }
}
