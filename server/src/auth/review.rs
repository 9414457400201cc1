//! The two questions for the apiserver: whose token is this, and may they do that?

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
struct AccessStatus {
    allowed: bool,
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
    right: &ResourceAttributes,
) -> Result<bool, String> {
    let spec = json!({
        "user": who.username,
        "uid": who.uid,
        "groups": who.groups,
        "extra": who.extra,
        "resourceAttributes": right,
    });
    let status: AccessStatus =
        create(upstream, "authorization.k8s.io", "subjectaccessreviews", spec).await?;
    if !status.allowed {
        // An apiserver that is starting has not loaded its roles, and clients take a no as final.
        upstream.ready().await.map_err(|error| error.to_string())?;
    }
    Ok(status.allowed)
}

/// A reply may echo the token, and a stranger may read the error, so it quotes no reply.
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
    let reply = upstream.request(Method::POST, &path, Some(&json!({"spec": spec}))).await.map_err(
        |error| match error {
            Error::Status { code: StatusCode::FORBIDDEN, .. } => {
                format!(
                    "informerd may not create {resource}: apply what `informerd rbac --auth` prints"
                )
            }
            Error::Status { code, .. } => format!("it answered {code}"),
            other => other.to_string(),
        },
    )?;
    let review = serde_json::from_slice::<Review<S>>(&reply);
    review.map(|review| review.status).map_err(|_| "its reply is unreadable".into())
}
