//! Users with chosen rights: real ServiceAccounts, tokens and RBAC.

use serde_json::{Value, json};

use super::{Api, text};
use crate::{eventually, unique};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A ServiceAccount in the namespace `default`.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    /// A token that the apiserver accepts.
    pub token: String,
}

impl User {
    /// The name that RBAC and the audit log know it by.
    pub fn username(&self) -> String {
        format!("system:serviceaccount:default:{}", self.name)
    }
}

impl Api {
    /// Creates a user with no rights beyond discovery.
    pub async fn user(&self) -> User {
        let name = unique("user");
        let metadata = json!({"namespace": "default", "name": name});
        self.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
            .await;
        User { token: self.token("default", &name, &json!({})).await, name }
    }

    /// Issues a token for a ServiceAccount. `spec` is a TokenRequest's: `{"audiences": ["x"]}`.
    pub async fn token(&self, namespace: &str, account: &str, spec: &Value) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self.request("POST", &path, &json!({"spec": spec})).await;
        text(&reply["status"]["token"]).to_owned()
    }

    /// Grants `rules`, a JSON array of PolicyRules, in a namespace or, with "", everywhere, and
    /// waits until they are in force. Delete the binding that it returns to revoke them.
    pub async fn grant(&self, user: &User, namespace: &str, rules: &Value) -> Value {
        let name = unique("grant");
        let role = json!({
            "apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules,
        });
        self.create(&role).await;
        let binding = json!({
            "apiVersion": RBAC,
            "kind": if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" },
            "metadata": {"namespace": namespace, "name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": user.name}],
        });
        let binding = self.create(&binding).await;
        for rule in rules.as_array().expect("an array of rules") {
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SubjectAccessReview",
                "spec": {"user": user.username(), "resourceAttributes": {
                    "namespace": namespace,
                    "verb": rule["verbs"][0],
                    "group": rule["apiGroups"][0],
                    "resource": rule["resources"][0],
                    "name": rule["resourceNames"][0],
                }},
            });
            eventually("the grant to be in force", async || {
                (self.create(&review).await["status"]["allowed"] == true).then_some(())
            })
            .await;
        }
        binding
    }
}
