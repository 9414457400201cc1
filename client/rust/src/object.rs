//! One version of a Kubernetes object. Its body stays JSON text until someone decodes it.

use informerd_proto::v1;
use prost_types::value::Kind;
use serde::{Deserialize, Serialize, Serializer, ser::Error as _};
use serde_json::{Value, json, value::RawValue};

use crate::{Error, ErrorKind};

/// One version of one object. It serializes as its body, or as bare `metadata` if it has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(v1::Object);

impl Object {
    pub(crate) fn new(mut object: v1::Object) -> Self {
        if let Some(body) = object.value.take() {
            object.json = plain(Some(Kind::StructValue(body))).to_string();
        }
        Self(object)
    }

    /// Takes the identity from the metadata of a Kubernetes object, which must have a name.
    pub(crate) fn from_plain(object: &impl Serialize) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Body {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            namespace: Option<String>,
            name: String,
            uid: Option<String>,
            resource_version: Option<String>,
        }

        let failed = |why| Error::new(ErrorKind::Decode, format!("not a Kubernetes object: {why}"));
        let json = serde_json::to_string(object).map_err(failed)?;
        let Body { metadata } = serde_json::from_str(&json).map_err(failed)?;
        Ok(Self(v1::Object {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name,
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            json,
            ..Default::default()
        }))
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Tells it from an earlier object of the same name.
    pub fn uid(&self) -> &str {
        &self.0.uid
    }

    /// Its version.
    pub fn resource_version(&self) -> &str {
        &self.0.resource_version
    }

    /// Fields may be missing, so writing it back whole would erase them.
    pub fn is_partial(&self) -> bool {
        self.0.partial
    }

    /// The body as the apiserver returns it. Empty where there is none, as with `keys_only`.
    pub fn json(&self) -> &str {
        &self.0.json
    }

    /// Parses the body, at any depth: into a k8s-openapi type, your own, or a `serde_json::Value`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let failed = |why: String| {
            Error::new(ErrorKind::Decode, format!("cannot decode {:?}: {why}", self.name()))
        };
        if self.json().is_empty() {
            return Err(failed("it came without a JSON body".into()));
        }
        let mut parser = serde_json::Deserializer::from_str(self.json());
        parser.disable_recursion_limit();
        T::deserialize(serde_stacker::Deserializer::new(&mut parser))
            .map_err(|error| failed(error.to_string()))
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.json().is_empty() {
            let body: &RawValue = serde_json::from_str(self.json()).map_err(S::Error::custom)?;
            return body.serialize(serializer);
        }
        let mut metadata = json!({
            "name": self.name(),
            "uid": self.uid(),
            "resourceVersion": self.resource_version(),
        });
        if !self.namespace().is_empty() {
            metadata["namespace"] = self.namespace().into();
        }
        json!({ "metadata": metadata }).serialize(serializer)
    }
}

fn plain(kind: Option<Kind>) -> Value {
    match kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(value)) => value.into(),
        Some(Kind::StringValue(value)) => value.into(),
        // A Struct has only floats, and serde refuses `3.0` for an integer field.
        Some(Kind::NumberValue(value)) if value as i64 as f64 == value => (value as i64).into(),
        Some(Kind::NumberValue(value)) => value.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(|v| plain(v.kind)).collect(),
        Some(Kind::StructValue(map)) => {
            map.fields.into_iter().map(|(name, v)| (name, plain(v.kind))).collect()
        }
    }
}
