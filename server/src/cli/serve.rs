//! `informerd serve`: puts the parts together, and runs them until a signal.

mod security;

use std::time::Duration;

use security::Security;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::flags::{Caches, Cluster};
use crate::{
    api::{admin::Admin, grpc},
    net,
    net::{Address, CallMetrics, Listener},
    queue::Queues,
    registry::Registry,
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
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let on_demand = args.on_demand || !args.caches.is_given();
    let config = args.caches.load()?;
    anyhow::ensure!(
        on_demand || !config.caches.is_empty(),
        "the config file names no cache: add some under `caches`, or pass --on-demand"
    );
    for address in &args.listen {
        args.security.check(address).await?;
    }
    let tls = args.security.tls().await?;
    let upstream = args.cluster.connect().await?;
    let admin_listener = match &args.admin_listen {
        Some(address) => Some(Listener::bind("--admin-listen", address).await?),
        None => None,
    };
    let mut listeners = Vec::new();
    for address in &args.listen {
        listeners.push(Listener::bind("--listen", address).await?);
    }

    let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
    let registry = Registry::start(upstream, config, on_demand, stop.clone());
    let queues = Queues::new(registry.clone(), args.replicated);
    let reviewer = args.security.reviewer(&registry.upstream);
    let metrics = admin_listener.is_some().then(CallMetrics::default);
    let service =
        grpc::service(registry.clone(), queues.clone(), reviewer, metrics.clone(), stop.clone())
            .await;
    for listener in listeners {
        tracing::info!("listening on {}", listener.address);
        let (tls, service, end) = (tls.clone(), service.clone(), stop.clone());
        let connection = move |io| net::serve_http2(io, tls.clone(), service.clone(), end.clone());
        tasks.spawn(listener.serve(connection, stop.clone(), tasks.clone()));
    }
    if let Some((listener, metrics)) = admin_listener.zip(metrics) {
        tracing::info!("probes and metrics: listening on {}", listener.address);
        let (admin, end) = (Admin::new(registry, queues.clone(), metrics), stop.clone());
        let connection = move |io| admin.clone().serve(io, end.clone());
        tasks.spawn(listener.serve(connection, stop.clone(), tasks.clone()));
    }

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("shutting down");
    queues.drain().await;
    stop.cancel();
    tasks.close();
    tokio::time::timeout(SHUTDOWN, tasks.wait()).await.ok();
    Ok(())
}
