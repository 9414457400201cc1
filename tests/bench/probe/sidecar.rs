//! Connecting to the sidecar, and asking what it holds.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use informerd_proto::v1::{
    CacheStatus, GetByIndexRequest, ListRequest, Object, StatusRequest, cache_client::CacheClient,
};
use serde_json::json;
use tonic::transport::Channel;

pub type Cache = CacheClient<Channel>;

/// Opens a connection of its own, waiting for a sidecar that has just been started.
pub async fn connect(socket: &Path) -> Result<Cache> {
    let started = Instant::now();
    loop {
        match CacheClient::connect(format!("unix://{}", socket.display())).await {
            Err(_) if started.elapsed() < Duration::from_secs(30) => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            result => return result.context("the sidecar does not listen"),
        }
    }
}

pub async fn list(
    cache: &mut Cache,
    request: ListRequest,
    mut visit: impl FnMut(Object),
) -> Result<()> {
    let mut request = tonic::Request::new(request);
    // Without a deadline a call waits 30 s for the first sync, which a large one outlasts.
    request.set_timeout(Duration::from_secs(600));
    let mut messages = cache.list(request).await?.into_inner();
    while let Some(message) = messages.message().await? {
        message.objects.into_iter().for_each(&mut visit);
    }
    Ok(())
}

/// The number of pods with a value in an index.
pub async fn lookup(cache: &mut Cache, index: &str, value: &str) -> Result<usize> {
    let request = GetByIndexRequest {
        resource: "pods".into(),
        index: index.into(),
        values: vec![value.into()],
        ..Default::default()
    };
    let mut messages = cache.get_by_index(request).await?.into_inner();
    let mut found = 0;
    while let Some(message) = messages.message().await? {
        found += message.objects.len();
    }
    Ok(found)
}

pub async fn synced(socket: &Path, resource: &str, indexes: &[String]) -> Result<()> {
    let mut cache = connect(socket).await?;
    let request = ListRequest { resource: resource.into(), limit: 1, ..Default::default() };
    list(&mut cache, request, drop).await?;
    // An index may be built on first use, and its cost belongs to the sync.
    for index in indexes {
        lookup(&mut cache, index, "none").await?;
    }
    println!("{{}}");
    Ok(())
}

pub async fn census(socket: &Path, resource: &str) -> Result<()> {
    let request = ListRequest { resource: resource.into(), ..Default::default() };
    let (mut objects, mut versions, mut bytes) = (0, 0, 0);
    list(&mut connect(socket).await?, request, |object| {
        objects += usize::from(!object.partial && !object.json.is_empty());
        versions += object.resource_version.parse::<u64>().unwrap_or_default();
        bytes += object.json.len();
    })
    .await?;
    println!("{}", json!({"objects": objects, "versions": versions, "bytes": bytes}));
    Ok(())
}

pub async fn status(socket: &Path) -> Result<()> {
    let status = connect(socket).await?.status(StatusRequest {}).await?.into_inner();
    let sum = |figure: fn(&CacheStatus) -> u64| status.caches.iter().map(figure).sum::<u64>();
    let figures = json!({
        "objects": sum(|cache| cache.objects),
        "bytes": sum(|cache| cache.bytes),
        "index_bytes": sum(|cache| cache.index_bytes),
        "log_bytes": sum(|cache| cache.log_bytes),
        "relists": sum(|cache| cache.relists),
        "watchers": sum(|cache| cache.watchers.into()),
    });
    println!("{figures}");
    Ok(())
}
