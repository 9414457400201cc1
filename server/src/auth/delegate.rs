//! Acts for a caller of the Kubernetes API, with that caller's own token.
//!
//! Such requests go through a client that has none of informerd's credentials. The one exception
//! is the token that `--write-kubeconfig` issues, which stands for those credentials.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use informerd_connect::{Client, Error, ForwardedBody};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::time::{sleep_until, timeout};

use super::{ALLOWED_TTL, CACHE_CAPACITY, REVIEW_TIMEOUT, ResourceAttributes, TtlCache};
use crate::{quota::Account, upstream::JSON};

const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const IDENTITY_REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
/// A username decides only whose share a request counts against, and never what it may do.
const USERNAME_TTL: Duration = Duration::from_secs(3600);
const MAX_REVIEW_BYTES: usize = 1 << 20;

/// The hash of a token. Comparing two takes a time that says nothing of either token.
type TokenId = Arc<[u8]>;

pub struct Delegates {
    anonymous: Arc<Client>,
    /// The token that stands for informerd's credentials, and the client that has them.
    own: Option<(TokenId, Arc<Client>)>,
    /// The answers that keep watches open.
    decisions: TtlCache<(TokenId, ResourceAttributes), bool>,
    usernames: TtlCache<TokenId, Option<Arc<str>>>,
}

/// The caller of one request.
#[derive(Clone)]
pub struct Delegate {
    all: Arc<Delegates>,
    client: Arc<Client>,
    /// What the apiserver gets. It is `None` if the client has credentials, or the caller has none.
    authorization: Option<HeaderValue>,
    /// `None` unless the request has exactly one bearer token.
    pub token: Option<TokenId>,
    /// Whose share the request counts against, in a shared service.
    pub account: Option<Arc<Account>>,
}

impl Delegates {
    pub fn new(anonymous: Arc<Client>, own: Option<(&str, Arc<Client>)>) -> Arc<Self> {
        let own = own.map(|(token, client)| (id_of(token), client));
        Arc::new(Self {
            anonymous,
            own,
            decisions: TtlCache::new(CACHE_CAPACITY),
            usernames: TtlCache::new(CACHE_CAPACITY),
        })
    }

    /// The caller of a request. The token of `--write-kubeconfig` is taken out of `headers`.
    pub fn of(self: &Arc<Self>, headers: &mut HeaderMap) -> Delegate {
        let token = only_bearer_token(headers).map(id_of);
        let client = match &self.own {
            Some((own, client)) if token.as_ref() == Some(own) => {
                headers.remove(header::AUTHORIZATION);
                client
            }
            _ => &self.anonymous,
        };
        let authorization = headers.get(header::AUTHORIZATION).cloned();
        Delegate { all: self.clone(), client: client.clone(), authorization, token, account: None }
    }
}

impl Delegate {
    /// Whether the caller's requests are sent as another user's, as informerd's kubeconfig says.
    pub fn impersonates(&self) -> bool {
        self.client.impersonates()
    }

    pub async fn forward(
        &self,
        request: Request<ForwardedBody>,
    ) -> Result<Response<Incoming>, Error> {
        self.client.forward(request).await
    }

    /// Asks the apiserver afresh, with a SelfSubjectAccessReview. No answer counts as a refusal.
    pub async fn may(&self, permission: &ResourceAttributes) -> bool {
        timeout(REVIEW_TIMEOUT, self.review(permission)).await == Ok(Some(true))
    }

    /// Returns once a permission that the caller has just shown is not confirmed any more.
    pub async fn revoked(&self, permission: ResourceAttributes) {
        let Some(token) = self.token.clone() else { return };
        let key = (token, permission);
        tokio::time::sleep(ALLOWED_TTL).await;
        loop {
            let ask = async {
                let allowed = self.may(&key.1).await;
                (allowed, if allowed { ALLOWED_TTL } else { Duration::ZERO })
            };
            let answer = self.all.decisions.get(&key, ask).await;
            if !answer.value {
                return;
            }
            sleep_until(answer.until).await;
        }
    }

    /// The caller's username, if that is known already. A token's user never changes.
    pub fn known_username(&self) -> Option<Arc<str>> {
        self.all.usernames.peek(self.token.as_ref()?)?
    }

    /// Asks whose token this is, with a SelfSubjectReview. Returns `None` if it is no one's, or if the
    /// apiserver does not answer. Before Kubernetes 1.28, each valid token counts as a user of its own.
    pub async fn username(&self) -> Option<Arc<str>> {
        let token = self.token.as_ref()?;
        let ask = async {
            let username =
                match timeout(REVIEW_TIMEOUT, self.create(IDENTITY_REVIEWS, json!({}))).await {
                    Ok(Some((StatusCode::CREATED, review))) => {
                        review["status"]["userInfo"]["username"].as_str().map(Arc::from)
                    }
                    Ok(Some((StatusCode::FORBIDDEN | StatusCode::NOT_FOUND, _))) => {
                        Some(format!("token {}", URL_SAFE_NO_PAD.encode(&token[..9])).into())
                    }
                    _ => None,
                };
            let lifetime = if username.is_some() { USERNAME_TTL } else { Duration::ZERO };
            (username, lifetime)
        };
        self.all.usernames.get(token, ask).await.value
    }

    async fn review(&self, permission: &ResourceAttributes) -> Option<bool> {
        let (code, review) = self
            .create(ACCESS_REVIEWS, json!({"spec": {"resourceAttributes": permission}}))
            .await?;
        Some(code == StatusCode::CREATED && review["status"]["allowed"] == true)
    }

    /// Creates a review. It changes nothing, so it is sent again if a closing connection loses it.
    async fn create(&self, path: &str, review: Value) -> Option<(StatusCode, Value)> {
        let send = async || {
            let mut request = Request::post(path)
                .header(header::CONTENT_TYPE, JSON)
                .header(header::USER_AGENT, "informerd");
            if let Some(authorization) = &self.authorization {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            let body = Full::from(review.to_string()).map_err(Into::into).boxed_unsync();
            self.forward(request.body(body).ok()?).await.ok()
        };
        let (head, body) = match send().await {
            Some(reply) => reply.into_parts(),
            None => send().await?.into_parts(),
        };
        let body = Limited::new(body, MAX_REVIEW_BYTES).collect().await.ok()?.to_bytes();
        Some((head.status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}

fn only_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let mut values = headers.get_all(header::AUTHORIZATION).iter();
    let (scheme, token) = values.next()?.to_str().ok()?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer") && values.next().is_none()).then_some(token)
}

fn id_of(token: &str) -> TokenId {
    digest(&SHA256, token.as_bytes()).as_ref().into()
}
