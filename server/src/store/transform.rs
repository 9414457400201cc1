//! Edits the text of an object between the apiserver and the store.

use std::borrow::Cow;

use informerd_syntax::{json::Value, meta::ParsedMeta, path, path::Path};
use serde_json::json;

#[derive(Default)]
pub struct Transform {
    pub api_version: String,
    pub kind: String,
    pub metadata_only: bool,
    pub drop: Vec<Path>,
    /// The apiserver applies selectors, so an object that it reports as deleted may still exist.
    pub selected: bool,
    /// Names the cluster, the resource and all of the scope but its namespaces. At any version,
    /// stores of one source have the same objects in a namespace that they both hold.
    pub source: String,
}

impl Transform {
    /// The text to store: it has the true `kind` and `apiVersion`, and lacks the dropped paths.
    pub(super) fn text<'a>(&self, parsed: &'a ParsedMeta<'_>) -> Cow<'a, str> {
        let text = if self.metadata_only {
            let metadata = Value::new(&parsed.text).get("metadata").map_or("{}", Value::text);
            self.typed(&["\"metadata\":", metadata, "}"]).into()
        } else if parsed.is_typed() {
            Cow::Borrowed(&*parsed.text)
        } else {
            self.typed(&[&parsed.text[1..]]).into()
        };
        if self.drop.is_empty() { text } else { path::remove(&text, &self.drop).into() }
    }

    /// Opens an object with `kind` and `apiVersion`, and appends `rest`. The two fields are in the
    /// apiserver's own order, so that a listed object has the same text as a watched one.
    fn typed(&self, rest: &[&str]) -> String {
        let kind = json!(self.kind);
        let version = json!(self.api_version);
        let mut text = format!(r#"{{"kind":{kind},"apiVersion":{version},"#);
        text.extend(rest.iter().copied());
        text
    }
}
