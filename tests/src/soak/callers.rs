//! The ServiceAccounts that the clients call as in shared mode, with their rights.

use serde_json::{Value, json};

use super::{
    controller::{CHILDREN, NAMESPACE, OWNERS},
    subject::{Subject, WIDGET_GROUP},
};
use crate::{Api, User};

/// Long enough that no token expires during a run.
pub(super) const TOKEN_SECONDS: u64 = 30 * 24 * 3600;
pub(super) const AUDIENCE: &str = "informerd";

/// A group of clients with one ServiceAccount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Caller {
    /// The checker itself, which waits for states and reads at rest.
    Inspector,
    /// The readers, consistent or not.
    Reader,
    /// The gRPC watchers that come and go.
    Watcher,
    /// All HTTP watchers but one of each subject.
    Reflector,
    /// The roamers and the remaining HTTP watchers. Their share is too small for them.
    Roamer,
    Worker,
    /// The controller and the witnesses. Their token rotates.
    Operator,
}

impl Caller {
    /// An array with an element for each caller has this order.
    pub(super) const ALL: [Self; 7] = [
        Self::Inspector,
        Self::Reader,
        Self::Watcher,
        Self::Reflector,
        Self::Roamer,
        Self::Worker,
        Self::Operator,
    ];

    /// Its RBAC rules, each with its namespace or "".
    fn rules(self) -> Vec<(&'static str, Value)> {
        let subjects = Subject::ALL.map(Subject::plural);
        let on_subjects = |verbs: &[&str]| ("", rule(&["", WIDGET_GROUP], &subjects, verbs));
        match self {
            // With less, `Status` hides the config's error and a cache that has no resource yet.
            Self::Inspector => vec![("", rule(&["*"], &["*"], &["list"]))],
            Self::Reader => vec![on_subjects(&["list"])],
            Self::Watcher => vec![on_subjects(&["watch"])],
            Self::Reflector | Self::Roamer | Self::Worker => vec![on_subjects(&["list", "watch"])],
            Self::Operator => vec![
                on_subjects(&["watch"]),
                (NAMESPACE, rule(&[""], &[OWNERS, CHILDREN], &["list", "watch"])),
                (
                    NAMESPACE,
                    rule(&["coordination.k8s.io"], &["leases"], &["get", "create", "update"]),
                ),
            ],
        }
    }
}

fn rule(groups: &[&str], resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
}

/// The ServiceAccount of one caller.
#[derive(Clone)]
pub(super) struct Account {
    /// Its token is for the apiserver, and so for the Kubernetes API listener.
    pub(super) user: User,
    pub(super) grpc_token: String,
}

/// An account for each of [`Caller::ALL`].
#[derive(Clone)]
pub(super) struct Accounts(Vec<Account>);

impl Accounts {
    pub(super) async fn create(api: &Api) -> Self {
        let mut accounts = Vec::new();
        for caller in Caller::ALL {
            let mut user = api.user().await;
            for (namespace, rule) in caller.rules() {
                api.grant(&user, namespace, &json!([rule])).await;
            }
            let mut spec = json!({"expirationSeconds": TOKEN_SECONDS});
            user.token = api.token("default", &user.name, &spec).await;
            spec["audiences"] = json!([AUDIENCE]);
            let grpc_token = api.token("default", &user.name, &spec).await;
            accounts.push(Account { user, grpc_token });
        }
        Self(accounts)
    }

    pub(super) fn of(&self, caller: Caller) -> &Account {
        &self.0[caller as usize]
    }

    /// The caller with this username, if there is one.
    pub(super) fn named(&self, username: &str) -> Option<Caller> {
        Caller::ALL.into_iter().find(|&caller| self.of(caller).user.username() == username)
    }
}
