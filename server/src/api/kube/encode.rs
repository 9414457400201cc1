//! Objects, lists and events as the apiserver writes them in JSON.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Response, header};
use informerd_syntax::{json::Value, selector::is_built_in};
use serde_json::json;

use super::accept::Form;
use crate::{
    model::Resource,
    net::Body,
    read::{DecodedObject, Fingerprint},
    upstream::{JSON, ListShape},
};

const METADATA_KIND: &str = "PartialObjectMetadata";
const METADATA_VERSION: &str = "meta.k8s.io/v1";

/// Writes the objects of one resource in one form.
#[derive(Clone)]
pub struct Encoder {
    form: Form,
    shape: Arc<ListShape>,
    is_custom: bool,
    api_version: String,
    /// How an object starts, up to the comma after its `kind` and `apiVersion`.
    opening: String,
}

/// One event, with its newline. While it is being sent, other watchers can find it through `_source`.
struct SharedEvent {
    line: Bytes,
    _source: DecodedObject,
}

impl AsRef<[u8]> for SharedEvent {
    fn as_ref(&self) -> &[u8] {
        &self.line
    }
}

impl Encoder {
    pub fn new(resource: &Resource, form: Form, shape: Arc<ListShape>) -> Self {
        let (kind, api_version) = match form {
            Form::Whole => (&*resource.kind, resource.api_version()),
            Form::Metadata => (METADATA_KIND, METADATA_VERSION.to_owned()),
        };
        let opening = opening(kind, &api_version);
        Self { form, shape, is_custom: !is_built_in(&resource.group), api_version, opening }
    }

    /// A successful reply, with the headers that the apiserver's has.
    pub fn reply(&self, body: Body) -> Response<Body> {
        let mut reply = Response::new(body);
        let headers = reply.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
        headers.extend(self.shape.warnings.iter().map(|text| (header::WARNING, text.clone())));
        reply
    }

    /// The text of a list before its first item, and that after its last.
    pub fn list_ends(&self, mut metadata: serde_json::Value, is_empty: bool) -> [String; 2] {
        let kind = match self.form {
            Form::Whole => &self.shape.kind,
            Form::Metadata => &format!("{METADATA_KIND}List"),
        };
        if self.is_custom && self.form == Form::Whole && metadata.get("continue").is_none() {
            metadata["continue"] = "".into();
        }
        let [open, close] =
            if is_empty && self.form == Form::Metadata { ["null", ""] } else { ["[", "]"] };
        let opening = opening(kind, &self.api_version);
        [format!(r#"{opening}"metadata":{metadata},"items":{open}"#), format!("{close}}}\n")]
    }

    /// Appends an item of a list. Those of built-in kinds have no `kind` or `apiVersion`.
    pub fn push_item(&self, stored: &str, list: &mut String) {
        let is_bare = self.form == Form::Whole && !self.is_custom;
        match stored.strip_prefix(&self.opening).filter(|_| is_bare) {
            Some(rest) => list.extend(["{", rest]),
            None => list.push_str(&self.object(stored)),
        }
    }

    /// An event of `object`. Watchers with the same form share its text.
    pub fn event(&self, kind: &str, object: &DecodedObject) -> Bytes {
        let fingerprint = Fingerprint::of(("event", kind, self.form));
        let line = object.shared(fingerprint, || event(kind, &self.object(object.text())));
        Bytes::from_owner(SharedEvent { line, _source: object.clone() })
    }

    /// The event for an object that no longer matches: its old body, at the version of the change.
    pub fn left_selector(&self, old: &DecodedObject, version: &str) -> Bytes {
        let mut text = self.object(old.text()).into_owned();
        let old_version =
            Value::new(&text).get("metadata").and_then(|it| it.get("resourceVersion"));
        if let Some(old_version) = old_version {
            let start = text.len() - old_version.onwards().len();
            let end = start + old_version.text().len();
            text.replace_range(start..end, &json!(version).to_string());
        }
        event("DELETED", &text)
    }

    pub fn bookmark(&self, version: u64, ends_initial_events: bool) -> Bytes {
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        event("BOOKMARK", &format!(r#"{}"metadata":{metadata}}}"#, self.opening))
    }

    fn object<'a>(&self, stored: &'a str) -> Cow<'a, str> {
        match self.form {
            Form::Whole => stored.into(),
            Form::Metadata => {
                let metadata = Value::new(stored).get("metadata").map_or("{}", Value::text);
                [&self.opening, r#""metadata":"#, metadata, "}"].concat().into()
            }
        }
    }
}

pub fn event(kind: &str, object: &str) -> Bytes {
    [r#"{"type":""#, kind, r#"","object":"#, object, "}\n"].concat().into()
}

fn opening(kind: &str, api_version: &str) -> String {
    format!(r#"{{"kind":{},"apiVersion":{},"#, json!(kind), json!(api_version))
}
