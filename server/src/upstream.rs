//! The way to the apiserver: credentials, connections, discovery, and the reading of replies.

mod connect;
mod discovery;
mod error;
mod files;
mod lease;
mod reflector;

use std::{
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
pub use discovery::Found;
pub use error::Error;
use http::{Method, Request, Response, StatusCode, Version, header, request::Builder};
use http_body_util::{BodyExt, Limited};
use informerd_connect::DEAD_LINK;
use kube::{Client, client::Body};
pub use lease::{Candidate, Leases, Term};
pub use reflector::{Bookmark, Crd, ListShape, Reflector, Target};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// The apiserver itself gives up on a request after a minute.
const REPLY_TIMEOUT: Duration = Duration::from_secs(70);
/// The most that is read of a reply that is not a stream of objects.
const MAX_DOCUMENT_BYTES: usize = 64 << 20;
pub const JSON: &str = "application/json";

pub struct Upstream {
    /// The apiserver's host and port, for messages.
    pub address: String,
    /// The apiserver's URL, without any credentials.
    pub server: String,
    /// The kubeconfig's context. Empty with a pod's service account.
    pub context: String,
    /// Equal in the replicas that read one cluster, and different for any other cluster.
    pub cluster_id: String,
    /// The objects come from files and never change, so no write will ever show in a cache.
    pub is_static: bool,
    /// Passes requests on with informerd's own credentials. There is none for files.
    pub forwarder: Option<Arc<informerd_connect::Client>>,
    /// It renews its credentials itself, and always after a 401.
    client: Client,
    pinged: AtomicBool,
    announced: Once,
}

impl Upstream {
    pub fn new(client: Client, address: String) -> Self {
        Self {
            server: address.clone(),
            context: String::new(),
            cluster_id: rand::random::<u64>().to_string(),
            is_static: false,
            forwarder: None,
            address,
            client,
            pinged: true.into(),
            announced: Once::new(),
        }
    }

    /// Whether the last reply came over HTTP/2, where pings find a dead link.
    pub fn is_pinged(&self) -> bool {
        self.pinged.load(Ordering::Relaxed)
    }

    /// Reads a whole JSON document.
    pub async fn fetch<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T, Error> {
        let body = read(self.get(path, accept).await?).await?;
        Ok(serde_json::from_slice(&body).map_err(informerd_syntax::meta::Unreadable::from)?)
    }

    /// The body of a successful GET.
    pub async fn get(&self, path: &str, accept: &str) -> Result<Body, Error> {
        let result = self.send(path, accept).await;
        match result.as_ref().err().and_then(Error::code) {
            // The second try has renewed credentials.
            Some(StatusCode::UNAUTHORIZED) => {}
            // An apiserver that is starting refuses what it has not loaded the roles or the
            // CRDs for. Only a refusal that follows its being ready counts.
            Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => self.ready().await?,
            _ => return result,
        }
        self.send(path, accept).await
    }

    /// Fails while the apiserver says that it is not ready. One that won't say counts as ready.
    pub async fn ready(&self) -> Result<(), Error> {
        match self.send("/readyz", "*/*").await {
            Err(Error::Status { code, .. }) if code.is_server_error() => Err(Error::NotReady),
            Ok(_) | Err(Error::Status { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Sends one object, or with `None` no body, and returns the reply. Unlike [`Self::get`], it
    /// takes a 403 or a 404 as it comes.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        json: Option<&serde_json::Value>,
    ) -> Result<Bytes, Error> {
        let send = || {
            let request = Request::builder().method(&method).uri(path);
            let body = json.map_or_else(Body::empty, |json| json.to_string().into_bytes().into());
            self.exchange(request.header(header::CONTENT_TYPE, JSON), body)
        };
        match send().await {
            Err(error) if error.code() == Some(StatusCode::UNAUTHORIZED) => {
                // The second try has renewed credentials.
                read(send().await?.into_body()).await
            }
            reply => read(reply?.into_body()).await,
        }
    }

    async fn send(&self, path: &str, accept: &str) -> Result<Body, Error> {
        Ok(self.send_for_headers(path, accept).await?.into_body())
    }

    async fn send_for_headers(&self, path: &str, accept: &str) -> Result<Response<Body>, Error> {
        self.exchange(Request::get(path).header(header::ACCEPT, accept), Body::empty()).await
    }

    async fn exchange(&self, request: Builder, body: Body) -> Result<Response<Body>, Error> {
        let request = request.header(header::ACCEPT_ENCODING, "identity").body(body);
        let request = request.map_err(|error| Error::transport(&error))?;
        self.announce();
        let response = timeout(REPLY_TIMEOUT, self.client.send(request)).await;
        let (head, body) = response.map_err(|_| Error::Silent)??.into_parts();
        self.pinged.store(head.version == Version::HTTP_2, Ordering::Relaxed);
        if matches!(head.status, StatusCode::OK | StatusCode::CREATED) {
            return Ok(Response::from_parts(head, body));
        }
        let wait =
            head.headers.get(header::RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
        Err(Error::status(head.status, wait, &read(body).await.unwrap_or_default()))
    }
}

async fn read(body: Body) -> Result<Bytes, Error> {
    let body = timeout(REPLY_TIMEOUT, Limited::new(body, MAX_DOCUMENT_BYTES).collect()).await;
    Ok(body.map_err(|_| Error::Silent)?.map_err(|error| Error::transport(&*error))?.to_bytes())
}
