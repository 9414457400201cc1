//! The client: it addresses each request, adds current credentials, and renews them when they
//! expire, are refused, or change on disk.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{sync::Mutex, time::Instant};
use tower::BoxError;

use crate::{
    Context, Error, SetupError, Url,
    credentials::Credentials,
    dial::Dialer,
    error::root_cause,
    forward::{ForwardedBody, Forwarder, forwarder},
    kubeconfig::User,
    pool::{Pool, Reply},
    proxy, tls,
};

/// Files are read, and a plugin that fails is run, at most this often. Only a 401 is quicker.
const RECHECK: Duration = Duration::from_secs(1);
/// What is escaped in the name of an `Impersonate-Extra-` header. The apiserver unescapes it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub struct Client {
    context: Context,
    proxy: Option<Url>,
    user_agent: &'static str,
    impersonation: HeaderMap,
    /// Locked during a renewal, so that many requests cause only one.
    state: Arc<Mutex<State>>,
}

struct State {
    session: Arc<Session>,
    checked: Instant,
    /// Why the last renewal failed, if it did.
    failure: Option<String>,
}

/// Credentials, and the connections that were made with their certificates.
struct Session {
    credentials: Credentials,
    connections: Arc<Connections>,
    /// The apiserver has answered 401 to these credentials.
    refused: AtomicBool,
}

struct Connections {
    pool: Pool,
    forwarder: Forwarder,
}

impl Context {
    /// As [`Self::open`], for a program that sends only requests of its own.
    pub async fn connect(self, user_agent: &'static str) -> Result<kube::Client, SetupError> {
        Ok(self.open(user_agent).await?.for_kube())
    }

    /// Loads the credentials, which may run a plugin, and makes a client. It sends nothing, so the
    /// apiserver need not be up. A request that follows a 401 has renewed credentials.
    pub async fn open(self, user_agent: &'static str) -> Result<Arc<Client>, SetupError> {
        let proxy = proxy::choose(&self).map_err(SetupError::Kubeconfig)?;
        let impersonation = impersonation(&self.user).map_err(|_| {
            SetupError::Kubeconfig("a value to impersonate has a control character".into())
        })?;
        let credentials = self.credentials(None, true).await.map_err(SetupError::Credentials)?;
        let connections =
            connections(&self, &proxy, &credentials).map_err(SetupError::Credentials)?;
        let session = Arc::new(Session { credentials, connections, refused: false.into() });
        let state = Arc::new(Mutex::new(State { session, checked: Instant::now(), failure: None }));
        Ok(Arc::new(Client { context: self, proxy, user_agent, impersonation, state }))
    }
}

impl Client {
    pub fn for_kube(self: Arc<Self>) -> kube::Client {
        let namespace = self.namespace().unwrap_or("default").to_owned();
        let service = tower::service_fn(move |request| self.clone().send(request));
        kube::Client::new(service, namespace)
    }

    /// A client of the same cluster that has neither credentials nor connections in common.
    pub async fn anonymous(&self) -> Result<Arc<Self>, SetupError> {
        self.context.anonymous().open(self.user_agent).await
    }

    pub fn server(&self) -> &Url {
        &self.context.server
    }

    pub fn namespace(&self) -> Option<&str> {
        self.context.namespace.as_deref()
    }

    /// Whether the kubeconfig makes every request that of another user.
    pub fn impersonates(&self) -> bool {
        !self.impersonation.is_empty()
    }

    /// The PEM certificates that vouch for the apiserver, unless those are the system's.
    pub async fn authorities(&self) -> Option<Vec<u8>> {
        self.state.lock().await.session.credentials.pems.authorities.clone()
    }

    /// Passes on a request whose URI is a path, with both bodies streamed. It adds the client's
    /// credentials if it has any. The server's URL must be `https://`.
    pub async fn forward(
        self: &Arc<Self>,
        mut request: Request<ForwardedBody>,
    ) -> Result<Response<Incoming>, Error> {
        let session = self.prepare(&mut request).await?;
        let response = session.connections.forwarder.request(request).await;
        let response = response.map_err(|error| Error::Unreachable(root_cause(&error)))?;
        // An anonymous client has nothing to renew: the refusal is of the caller's own token.
        if session.credentials.authorization.is_some()
            || session.credentials.pems.identity.is_some()
        {
            session.note(response.status());
        }
        Ok(response)
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Reply>, BoxError> {
        let (head, body) = request.into_parts();
        let mut request = Request::from_parts(head, body.collect_bytes().await?);
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(self.user_agent));
        let session = self.prepare(&mut request).await?;
        let response = session.connections.pool.send(request).await?;
        session.note(response.status());
        Ok(response)
    }

    /// Gives a request its whole URL and the credentials, and returns the session of those.
    async fn prepare<B>(self: &Arc<Self>, request: &mut Request<B>) -> Result<Arc<Session>, Error> {
        let url = format!("{}{}", self.context.server, request.uri());
        *request.uri_mut() = url.parse().map_err(|error| Error::Unreachable(root_cause(&error)))?;
        request.headers_mut().extend(self.impersonation.clone());
        let session = self.session().await?;
        if let Some(authorization) = &session.credentials.authorization {
            request.headers_mut().insert(header::AUTHORIZATION, authorization.clone());
        }
        Ok(session)
    }

    async fn session(self: &Arc<Self>) -> Result<Arc<Session>, Error> {
        let mut state = self.state.clone().lock_owned().await;
        let newly_refused = state.failure.is_none() && state.session.is_refused();
        if newly_refused || state.checked.elapsed() >= RECHECK {
            // In a task, so that a slow plugin finishes even if this request gives up.
            let client = self.clone();
            let renewal = tokio::spawn(async move {
                match client.renew(&state.session).await {
                    Ok(session) => {
                        state.session = session;
                        state.failure = None;
                    }
                    Err(why) => state.failure = Some(why),
                }
                state.checked = Instant::now();
                state
            });
            state = renewal.await.map_err(|_| Error::Credentials("the renewal stopped".into()))?;
        }
        match &state.failure {
            Some(why) => Err(Error::Credentials(why.clone())),
            None => Ok(state.session.clone()),
        }
    }

    /// New certificates get new connections. Replies that are open stay on the old ones.
    async fn renew(&self, old: &Arc<Session>) -> Result<Arc<Session>, String> {
        let last = &old.credentials;
        let expired = last.expires.is_some_and(|expires| expires <= Timestamp::now());
        let spent = expired || old.is_refused();
        let mut credentials = self.context.credentials(Some(last), spent).await?;
        let same_pems = credentials.pems == last.pems;
        if same_pems && !spent && credentials.authorization == last.authorization {
            return Ok(old.clone());
        }
        let connections = if same_pems {
            old.connections.clone()
        } else {
            connections(&self.context, &self.proxy, &credentials).or_else(|_| {
                // The authorities' file is broken, perhaps only while it is being written.
                credentials.pems.authorities = last.pems.authorities.clone();
                if credentials.pems == last.pems {
                    return Ok(old.connections.clone());
                }
                connections(&self.context, &self.proxy, &credentials)
            })?
        };
        Ok(Arc::new(Session { credentials, connections, refused: false.into() }))
    }
}

impl Session {
    fn note(&self, status: StatusCode) {
        self.refused.fetch_or(status == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
    }

    fn is_refused(&self) -> bool {
        self.refused.load(Ordering::Relaxed)
    }
}

fn connections(
    context: &Context,
    proxy: &Option<Url>,
    credentials: &Credentials,
) -> Result<Arc<Connections>, String> {
    let dialer = Arc::new(Dialer {
        server: context.server.clone(),
        proxy: proxy.clone(),
        server_name: context.cluster.tls_server_name.clone(),
        tls: tls::config(&credentials.pems, context.cluster.insecure_skip_tls_verify)?,
        http1_only: false,
    });
    let forwarder = forwarder(&dialer);
    let pool = Pool::new(move || Box::pin(dialer.clone().dial()));
    Ok(Arc::new(Connections { pool, forwarder }))
}

fn impersonation(user: &User) -> Result<HeaderMap, http::Error> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, values: &[String]| {
        for value in values {
            let name = HeaderName::try_from(format!("impersonate-{name}"))?;
            headers.append(name, HeaderValue::try_from(value)?);
        }
        Ok::<_, http::Error>(())
    };
    add("user", user.as_user.as_slice())?;
    add("uid", user.as_uid.as_slice())?;
    add("group", &user.as_groups)?;
    for (key, values) in &user.as_user_extra {
        add(&format!("extra-{}", utf8_percent_encode(key, ESCAPED)), values)?;
    }
    Ok(headers)
}
