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
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{sync::Mutex, time::Instant};
use tower::BoxError;

use crate::{
    Context, Error, SetupError, Url,
    credentials::Credentials,
    dial::Dialer,
    kubeconfig::User,
    pool::{Pool, Reply},
    proxy, tls,
};

/// Files are read, and a plugin that fails is run, at most this often. Only a 401 is quicker.
const RECHECK: Duration = Duration::from_secs(1);
/// What is escaped in the name of an `Impersonate-Extra-` header. The apiserver unescapes it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

struct Client {
    context: Context,
    proxy: Option<Url>,
    /// The headers that every request gets.
    headers: HeaderMap,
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
    pool: Arc<Pool>,
    /// The apiserver has answered 401 to these credentials.
    refused: AtomicBool,
}

impl Context {
    /// Loads the credentials, which may run a plugin, and makes a client. It sends nothing, so the
    /// apiserver need not be up. A request that follows a 401 has renewed credentials.
    pub async fn connect(self, user_agent: &'static str) -> Result<kube::Client, SetupError> {
        let proxy = proxy::choose(&self).map_err(SetupError::Kubeconfig)?;
        let mut headers = impersonation(&self.user).map_err(|_| {
            SetupError::Kubeconfig("a value to impersonate has a control character".into())
        })?;
        headers.insert(header::USER_AGENT, HeaderValue::from_static(user_agent));
        let credentials = self.credentials(None, true).await.map_err(SetupError::Credentials)?;
        let pool = pool(&self, &proxy, &credentials).map_err(SetupError::Credentials)?;
        let session = Arc::new(Session { credentials, pool, refused: false.into() });
        let state = Arc::new(Mutex::new(State { session, checked: Instant::now(), failure: None }));
        let namespace = self.namespace.clone().unwrap_or_else(|| "default".into());
        let client = Arc::new(Client { context: self, proxy, headers, state });
        let service = tower::service_fn(move |request| client.clone().send(request));
        Ok(kube::Client::new(service, namespace))
    }
}

impl Client {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Reply>, BoxError> {
        let (mut head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        head.uri = format!("{}{}", self.context.server, head.uri).parse()?;
        head.headers.extend(self.headers.clone());
        let session = self.session().await?;
        if let Some(authorization) = &session.credentials.authorization {
            head.headers.insert(header::AUTHORIZATION, authorization.clone());
        }
        let response = session.pool.send(Request::from_parts(head, body)).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            session.refused.store(true, Ordering::Relaxed);
        }
        Ok(response)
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
        let pool = if same_pems {
            old.pool.clone()
        } else {
            pool(&self.context, &self.proxy, &credentials).or_else(|_| {
                // The authorities' file is broken, perhaps only while it is being written.
                credentials.pems.authorities = last.pems.authorities.clone();
                if credentials.pems == last.pems {
                    return Ok(old.pool.clone());
                }
                pool(&self.context, &self.proxy, &credentials)
            })?
        };
        Ok(Arc::new(Session { credentials, pool, refused: false.into() }))
    }
}

impl Session {
    fn is_refused(&self) -> bool {
        self.refused.load(Ordering::Relaxed)
    }
}

fn pool(
    context: &Context,
    proxy: &Option<Url>,
    credentials: &Credentials,
) -> Result<Arc<Pool>, String> {
    let dialer = Arc::new(Dialer {
        server: context.server.clone(),
        proxy: proxy.clone(),
        server_name: context.cluster.tls_server_name.clone(),
        tls: tls::config(&credentials.pems, context.cluster.insecure_skip_tls_verify)?,
    });
    Ok(Arc::new(Pool::new(move || Box::pin(dialer.clone().dial()))))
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
