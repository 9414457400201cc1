//! `informerd serve`: puts the parts together, and runs them until a signal.

mod kube;
mod reload;
mod security;

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::ensure;
use kube::{KubeFlags, KubeListener};
use reload::ConfigSource;
use security::Security;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::flags::{Caches, Cluster};
use crate::{
    api::{self, admin::Admin, grpc},
    net::{self, Address, CallMetrics, Calls, Connection, Connections, Listener, Tls},
    queue::Queues,
    registry::Registry,
    upstream::Upstream,
};

/// How long connections get to deliver their last statuses.
const SHUTDOWN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve gRPC: host:port or unix:///path [repeatable]
    #[arg(long, value_name = "ADDR", env = "INFORMERD_LISTEN", value_delimiter = ',')]
    #[arg(default_value = informerd_proto::DEFAULT_ADDRESS)]
    listen: Vec<Address>,
    /// Where to serve /livez, /readyz and /metrics, over plain HTTP [default: nowhere]
    #[arg(long, value_name = "ADDR", env = "INFORMERD_ADMIN_LISTEN")]
    admin_listen: Option<Address>,
    #[command(flatten)]
    cluster: Cluster,
    /// Serve the objects in a YAML or JSON file, or a folder of them, and no cluster [repeatable]
    #[arg(long, value_name = "PATH", env = "INFORMERD_FROM", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["kubeconfig", "context"])]
    from: Vec<PathBuf>,
    #[command(flatten)]
    caches: Caches,
    /// Start a cache for any request that none covers [default with no --cache or --config]
    #[arg(long, env = "INFORMERD_ON_DEMAND")]
    on_demand: bool,
    /// Other replicas serve the same clients: refuse a queue that has no `lease`
    #[arg(long, env = "INFORMERD_REPLICATED")]
    replicated: bool,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    kube: KubeFlags,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    // The handlers are installed first, so that no signal during the start-up kills the process.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;
    let mut shutdown = pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
    });
    let on_demand = args.on_demand || !args.caches.is_given();
    if !args.from.is_empty() {
        ensure!(!args.security.auth, "--from has no cluster to check tokens with: drop --auth");
        // Whoever names the files has named the Secrets in them.
        if !args.caches.is_given() {
            args.caches.cache.push("secrets".into());
        }
    }
    let source = ConfigSource { flags: args.caches, on_demand };
    let config = source.load()?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for address in &args.listen {
        args.security.check(address).await?;
    }
    let tls = args.security.tls(Tls::GRPC).await?;
    let is_shared = args.security.auth || tls.is_some();
    // An exec plugin may wait for a person, and a large dump takes long to read.
    let upstream = tokio::select! {
        upstream = connect(args.cluster, args.from) => upstream?,
        () = &mut shutdown => return Ok(()),
    };
    // Its files are written before any other port opens, so a probe that passes vouches for them.
    let kube = args.kube.bind(&args.security, &upstream).await?;
    let admin_listener = match &args.admin_listen {
        Some(address) => Some(Listener::bind("--admin-listen", address).await?),
        None => None,
    };
    let mut listeners = Vec::new();
    for address in &args.listen {
        listeners.push(Listener::bind("--listen", address).await?);
    }

    let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
    let registry = Registry::start(upstream, config.clone(), on_demand, stop.clone());
    let queues = Queues::new(registry.clone(), args.replicated);
    let reviewer = args.security.reviewer(&registry);
    let metrics = admin_listener.is_some().then(CallMetrics::default);
    let calls = Calls::new(registry.follow_limits(), stop.clone());
    let connections = Connections::of_callers(registry.follow_limits());
    let service = grpc::service(
        registry.clone(),
        queues.clone(),
        reviewer,
        metrics.clone(),
        calls.clone(),
        stop.clone(),
    )
    .await;
    for listener in listeners {
        tracing::info!("listening on {}", listener.address);
        let (tls, service, end) = (tls.clone(), service.clone(), stop.clone());
        let connection = move |io, connection: Arc<Connection>| {
            net::serve_http2(io, tls.clone(), connection.attach(service.clone()), end.clone())
        };
        tasks.spawn(listener.serve(connections.clone(), connection, stop.clone(), tasks.clone()));
    }
    if let Some(KubeListener { listener, tls, delegates }) = kube {
        tracing::info!("Kubernetes API: listening on {}", listener.address);
        let service = api::kube::service(
            registry.clone(),
            delegates,
            is_shared,
            calls,
            metrics.clone(),
            stop.clone(),
            tasks.clone(),
        );
        let end = stop.clone();
        let connection = move |io, connection: Arc<Connection>| {
            net::serve_https(io, tls.clone(), connection.attach(service.clone()), end.clone())
        };
        tasks.spawn(listener.serve(connections.clone(), connection, stop.clone(), tasks.clone()));
    }
    if let Some((listener, metrics)) = admin_listener.zip(metrics) {
        tracing::info!("probes and metrics: listening on {}", listener.address);
        let (admin, end) =
            (Admin::new(registry.clone(), queues.clone(), metrics, connections), stop.clone());
        let connection = move |io, connection| admin.clone().serve(io, connection, end.clone());
        tasks.spawn(listener.serve(
            Connections::of_admin(),
            connection,
            stop.clone(),
            tasks.clone(),
        ));
    }

    tokio::select! {
        () = source.follow(&registry, config, hangup) => {}
        () = shutdown => {}
    }
    queues.drain().await;
    stop.cancel();
    tasks.close();
    tokio::time::timeout(SHUTDOWN, tasks.wait()).await.ok();
    Ok(())
}

async fn connect(cluster: Cluster, from: Vec<PathBuf>) -> anyhow::Result<Arc<Upstream>> {
    if from.is_empty() {
        return cluster.connect().await;
    }
    Ok(Arc::new(tokio::task::spawn_blocking(move || Upstream::from_files(&from)).await??))
}
