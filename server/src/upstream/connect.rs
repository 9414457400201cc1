//! Finds credentials as kubectl does, and builds a client on them.
//!
//! kube's stock connector speaks HTTP/1.1, where a dead link and a quiet watch look alike.
//! This one prefers HTTP/2 and sends pings.

use std::{path::Path, sync::Arc, time::Duration};

use http::{HeaderValue, Request, header};
use http_body_util::BodyExt;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};
use tower::{BoxError, ServiceBuilder};

use super::Upstream;

const PING: Duration = Duration::from_secs(15);
/// The longest that a dead link goes unnoticed.
pub const DEAD_LINK: Duration = Duration::from_secs(45);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An apiserver allows as few as 100 streams a connection, and hyper would queue the next
/// behind watches that never end.
const STREAMS_PER_CONNECTION: usize = 64;
/// What the apiserver may send ahead of the reflectors, which is memory held meanwhile.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "found no kubeconfig and no in-cluster credentials: pass --kubeconfig, set KUBECONFIG, \
         or run in a pod with a service account token"
    )]
    NoCluster,
    #[error(
        "cannot use the kubeconfig ({0}): check it with `kubectl config view`, and --kubeconfig and --context"
    )]
    Kubeconfig(String),
    #[error(
        "cannot load the credentials ({0}): see that `kubectl version` works with the same kubeconfig"
    )]
    Credentials(String),
}

impl From<KubeconfigError> for SetupError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            // The parser's message quotes the file, tokens and all.
            KubeconfigError::Parse(_) => "it is not valid YAML for one".to_owned(),
            error => error.to_string(),
        })
    }
}

impl Upstream {
    /// Loads the credentials. It sends nothing, so the apiserver need not be up.
    pub async fn connect(file: Option<&Path>, context: Option<String>) -> Result<Self, SetupError> {
        let explicit = context.is_some();
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = match file.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..))
                if file.is_none() && !explicit =>
            {
                Config::incluster().map_err(|_| SetupError::NoCluster)?
            }
            kubeconfig => Config::from_custom_kubeconfig(kubeconfig?, &options).await?,
        };
        // It would retry the 504 that says a version is too large.
        config.default_retry = false;
        config.read_timeout = None;
        let agent = HeaderValue::from_static(concat!("informerd/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let address = format!("{}{port}", url.host().unwrap_or_default());
        let pinged = url.scheme_str() == Some("https") && config.proxy_url.is_none();
        let upstream = Self::new(client(config.clone()).await?, address);
        Ok(Self { config: Some(config).into(), pinged: pinged.into(), ..upstream })
    }
}

/// On a thread of its own, since it may run an exec plugin.
pub(super) async fn client(config: Config) -> Result<Client, SetupError> {
    let built = tokio::task::spawn_blocking(|| build(config)).await;
    built.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
        SetupError::Credentials(match error.downcast_ref() {
            // Its text can hold an exec plugin's output.
            Some(kube::Error::Auth(_)) => "the token file or the exec plugin failed".to_owned(),
            _ => error.to_string(),
        })
    })
}

fn build(config: Config) -> Result<Client, BoxError> {
    if config.proxy_url.is_some() {
        return Ok(Client::try_from(config)?);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let tls = tls.enable_all_versions().wrap_connector(tcp);
    let connector = ServiceBuilder::new()
        .map_future(|connecting| {
            Box::pin(async {
                timeout(CONNECT_TIMEOUT, connecting).await.map_err(|_| "connecting timed out")?
            })
        })
        .service(tls);

    let mut builder = legacy::Client::builder(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING)
        .http2_keep_alive_while_idle(true)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(CONNECTION_WINDOW);
    // Each client has a connection of its own. Every open reply holds one of its permits.
    let pools = Mutex::new(Vec::<(legacy::Client<_, Body>, Arc<Semaphore>)>::new());
    let send = move |request: Request<Body>| {
        let mut pools = pools.lock();
        let (pool, permit) = loop {
            let free = pools.iter().find_map(|(pool, streams)| {
                Some((pool.clone(), streams.clone().try_acquire_owned().ok()?))
            });
            if let Some(free) = free {
                break free;
            }
            let streams = Arc::new(Semaphore::new(STREAMS_PER_CONNECTION));
            pools.push((builder.build(connector.clone()), streams));
        };
        async move {
            let response = pool.request(request).await?;
            Ok::<_, BoxError>(response.map(|body| {
                body.map_frame(move |frame| {
                    let _held = &permit;
                    frame
                })
            }))
        }
    };
    let send = Arc::new(send);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| send(request));
    Ok(Client::new(service, config.default_namespace))
}
