//! A sidecar's config file, as the reloads have left it.

use informerd_proto::v1::Scope;
use serde_json::{Value, json};

use super::{
    controller::{CHILDREN, NAMESPACE, OWNERS},
    subject::{NAMESPACE_LABEL, NAMESPACES, Subject},
};

/// A resource that no client of the run reads.
pub(super) const OTHER_RESOURCE: &str = "limitranges";

#[derive(Clone)]
pub(super) struct Config {
    /// The subject whose cache watches each namespace separately. The other is cluster-wide.
    pub(super) split: Subject,
    /// For each subject, whether its cache has the second of two scopes that hold the same objects.
    pub(super) has_second_scope: [bool; 2],
    pub(super) has_other_resource: bool,
    pub(super) without: Option<Subject>,
    /// In shared mode, the username whose share is too small for its clients.
    pub(super) cramped: Option<String>,
    /// Whether that caller has so little CPU that its calls are paced.
    pub(super) is_paced: bool,
    /// Whether unused queues and indexes are retired at once.
    pub(super) retires_idle: bool,
}

impl Config {
    pub(super) fn new(split: Subject, cramped: Option<String>) -> Self {
        Self {
            split,
            has_second_scope: [false; 2],
            has_other_resource: false,
            without: None,
            cramped,
            is_paced: false,
            retires_idle: false,
        }
    }

    pub(super) fn text(&self) -> String {
        self.document().to_string()
    }

    /// A file with a mistake, which would also remove a cache if any of it took effect.
    pub(super) fn bad_text(&self, without: Subject) -> String {
        let mut document = Self { without: Some(without), ..self.clone() }.document();
        document["caches"][0]["namespase"] = NAMESPACES[0].into();
        document.to_string()
    }

    /// Whether a scope in the sidecar's status is the one that this file gives to `subject`.
    pub(super) fn gives(&self, subject: Subject, scope: &Scope) -> bool {
        let is_second = !scope.namespace_selector.is_empty() || !scope.drop.is_empty();
        is_second == self.has_second_scope[subject as usize]
    }

    fn document(&self) -> Value {
        let subjects = Subject::ALL.into_iter().filter(|&subject| self.without != Some(subject));
        let mut caches: Vec<_> = subjects.map(|subject| self.cache(subject)).collect();
        caches.extend(
            [OWNERS, CHILDREN].map(|name| json!({"resource": name, "namespaces": [NAMESPACE]})),
        );
        caches.extend(self.has_other_resource.then(|| json!({"resource": OTHER_RESOURCE})));
        // The log holds a few seconds of writes, so that absent and stalled watchers get RESET.
        let limits = json!({"logBytes": 65536, "stallTimeout": "2s"});
        let mut document = json!({"caches": caches, "limits": limits});
        if let Some(username) = &self.cramped {
            let cpu = if self.is_paced { "1m" } else { "50m" };
            document["callers"] = json!([{"username": username, "maxStreams": 3, "cpu": cpu}]);
        }
        if self.retires_idle {
            document["limits"]["idleTimeout"] = "1s".into();
        }
        document
    }

    fn cache(&self, subject: Subject) -> Value {
        let resource = subject.plural();
        match (subject == self.split, self.has_second_scope[subject as usize]) {
            (true, false) => json!({"resource": resource, "namespaces": NAMESPACES}),
            (true, true) => json!({"resource": resource, "namespaceSelector": NAMESPACE_LABEL}),
            (false, false) => json!({"resource": resource}),
            (false, true) => json!({"resource": resource, "drop": [".absent"]}),
        }
    }
}
