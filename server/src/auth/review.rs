//! Asks the apiserver whose a token is (TokenReview), and what that user may do
//! (SubjectAccessReview).

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::ResourceAttributes;
use crate::upstream::{Error, Upstream};

/// A user as the apiserver knows them. Authorizers may look at any part of it.
#[derive(Debug, Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct Identity {
    pub username: String,
    pub uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenStatus {
    authenticated: bool,
    user: Identity,
    audiences: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessStatus {
    allowed: bool,
    #[serde(default)]
    denied: bool,
    evaluation_error: Option<String>,
}

/// `None` for a token that is not valid here.
pub async fn token(
    upstream: &Upstream,
    token: &str,
    audience: &str,
) -> Result<Option<Identity>, String> {
    let spec = json!({"token": token, "audiences": [audience]});
    let status: TokenStatus =
        create(upstream, "authentication.k8s.io", "tokenreviews", spec).await?;
    // An authenticator that knows nothing of audiences accepts the token and names none of ours.
    let for_us = status.audiences.iter().any(|accepted| accepted == audience);
    Ok((status.authenticated && for_us).then_some(status.user))
}

pub async fn access(
    upstream: &Upstream,
    who: &Identity,
    attributes: &ResourceAttributes,
) -> Result<bool, String> {
    let spec = json!({
        "user": who.username,
        "uid": who.uid,
        "groups": who.groups,
        "extra": who.extra,
        "resourceAttributes": attributes,
    });
    let status: AccessStatus =
        create(upstream, "authorization.k8s.io", "subjectaccessreviews", spec).await?;
    if !status.allowed && !status.denied && status.evaluation_error.is_some_and(|it| !it.is_empty())
    {
        return Err("one of its authorizers has failed, and might have allowed the call".into());
    }
    if !status.allowed {
        // An apiserver that is starting has not loaded its roles, and clients take a no as final.
        upstream.ready().await.map_err(|error| describe(&error))?;
    }
    Ok(status.allowed)
}

/// Creates a review, and returns its status.
async fn create<S: DeserializeOwned>(
    upstream: &Upstream,
    group: &str,
    resource: &str,
    spec: Value,
) -> Result<S, String> {
    #[derive(Deserialize)]
    struct Review<S> {
        status: S,
    }
    let path = format!("/apis/{group}/v1/{resource}");
    let body = json!({"spec": spec});
    let send = || upstream.request(Method::POST, &path, Some(&body));
    // A review changes nothing, so one that a closing connection has lost is sent again.
    let reply = match send().await {
        Err(Error::Unreachable(_) | Error::Silent) => send().await,
        reply => reply,
    };
    let reply = reply.map_err(|error| match error {
        Error::Status { code: StatusCode::FORBIDDEN, .. } => {
            format!(
                "informerd may not create {resource}: apply what `informerd rbac --auth` prints"
            )
        }
        other => describe(&other),
    })?;
    let review = serde_json::from_slice::<Review<S>>(&reply);
    review.map(|review| review.status).map_err(|_| "its reply is unreadable".into())
}

/// A caller who is not authenticated may read this. So it quotes no reply, which may echo a token,
/// and tells nothing of how informerd gets its own credentials.
fn describe(error: &Error) -> String {
    match error {
        Error::Status { code, .. } => format!("it answered {code}"),
        Error::Credentials(_) => "informerd cannot get its own credentials".into(),
        other => other.to_string(),
    }
}
