//! Rotates the token that the operator shows to one shared service.
//!
//! Each new token is bound to a Secret of its own, and deleting that revokes the token.

use std::collections::VecDeque;

use informerd_proto::v1::{StatusRequest, cache_client::CacheClient};
use serde_json::{Value, json};

use super::{
    callers::{AUDIENCE, Caller, TOKEN_SECONDS},
    dialer::Dialer,
    subject::text,
};
use crate::{Api, api::parse_json, eventually};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
/// The token before the newest stays valid, since a call with it may still be on its way.
const VALID_TOKENS: usize = 2;

pub(super) struct Rotation {
    api: Api,
    /// The name of the operator's ServiceAccount.
    account: String,
    dialer: Dialer,
    /// The Secrets of the valid tokens, oldest first.
    secrets: VecDeque<String>,
}

impl Rotation {
    /// Gives the operator a first token that can be revoked.
    pub(super) async fn start(api: Api, account: String, dialer: Dialer) -> Self {
        let mut rotation = Self { api, account, dialer, secrets: VecDeque::new() };
        rotation.issue().await;
        rotation
    }

    /// Shows a new token on the operator's connection, as the libraries do, and revokes an old one.
    pub(super) async fn rotate(&mut self) {
        self.issue().await;
        let mut client = CacheClient::new(self.dialer.operator());
        eventually("the new token to be accepted", async || {
            client.status(StatusRequest {}).await.ok()
        })
        .await;
        if self.secrets.len() > VALID_TOKENS {
            let path = format!("{SECRETS}/{}", self.secrets.pop_front().unwrap());
            eventually("the old token to be revoked", async || {
                let reply = self.api.try_request("DELETE", &path, &Value::Null).await;
                matches!(reply, Ok((200 | 404, _))).then_some(())
            })
            .await;
        }
    }

    async fn issue(&mut self) {
        let secret = self.create(SECRETS, json!({"metadata": {"generateName": "token-"}})).await;
        let name = text(&secret, "/metadata/name");
        let spec = json!({
            "audiences": [AUDIENCE],
            "expirationSeconds": TOKEN_SECONDS,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name},
        });
        let path = format!("/api/v1/namespaces/default/serviceaccounts/{}/token", self.account);
        let issued = self.create(&path, json!({"spec": spec})).await;
        self.dialer.set_token(Caller::Operator, text(&issued, "/status/token"));
        self.secrets.push_back(name.into());
    }

    /// Tries until it succeeds, since the apiserver may be restarting.
    async fn create(&self, path: &str, body: Value) -> Value {
        eventually(path, async || match self.api.try_request("POST", path, &body).await {
            Ok((201, reply)) => Some(parse_json(&reply)),
            _ => None,
        })
        .await
    }
}
