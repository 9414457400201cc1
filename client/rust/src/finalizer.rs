//! Reads an object's finalizers, and makes the patches that change them. It does no I/O.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Object};

/// One finalizer on one version of an object.
///
/// The patches are JSON Patches. The apiserver refuses one with 422 if the object has been replaced
/// or its finalizers have changed, so it never undoes the change of another controller.
#[derive(Clone, Debug)]
pub struct Finalizer {
    name: String,
    uid: String,
    metadata: Metadata,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<String>,
    finalizers: Option<Vec<String>>,
}

impl Object {
    /// The state of the finalizer `name` on this object. It fails if the object has no body.
    pub fn finalizer(&self, name: impl Into<String>) -> Result<Finalizer, Error> {
        #[derive(Deserialize)]
        struct Body {
            metadata: Metadata,
        }

        let Body { metadata } = self.decode()?;
        Ok(Finalizer { name: name.into(), uid: self.uid().into(), metadata })
    }
}

impl Finalizer {
    /// Whether the object has been deleted, and waits for its finalizers.
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the object has this finalizer.
    pub fn is_present(&self) -> bool {
        self.all().any(|name| *name == self.name)
    }

    /// The patch that adds the finalizer. There is none if the object has it, or is terminating.
    pub fn add_patch(&self) -> Option<Value> {
        let needed = !self.is_present() && !self.is_terminating();
        needed.then(|| self.patch(self.all().chain([&self.name]).collect()))
    }

    /// The patch that removes the finalizer. There is none if the object does not have it.
    pub fn remove_patch(&self) -> Option<Value> {
        let others = self.all().filter(|name| **name != self.name);
        self.is_present().then(|| self.patch(others.collect()))
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        self.metadata.finalizers.iter().flatten()
    }

    fn patch(&self, finalizers: Vec<&String>) -> Value {
        json!([
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "test", "path": "/metadata/finalizers", "value": self.metadata.finalizers},
            {"op": "add", "path": "/metadata/finalizers", "value": finalizers},
        ])
    }
}
