//! Watchers of the sidecar. Any event but the expected MODIFIED is an error.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use informerd_proto::v1::{WatchRequest, WatchResponse, event::Type};
use prost::Message;
use serde_json::{Value, json};
use tonic::Streaming;

use crate::{apiserver, percentile, sidecar, wait_for_driver};

pub type Watch = Streaming<WatchResponse>;

#[derive(clap::Args)]
pub struct Args {
    socket: PathBuf,
    watchers: usize,
    events: usize,
    #[arg(long, default_value = "pods")]
    resource: String,
    /// Start with a snapshot.
    #[arg(long)]
    snapshot: bool,
    /// Once open, read no socket until a line comes on standard input.
    #[arg(long)]
    stall: bool,
    /// Have a selector that reads each pod and passes it, and ask for two fields.
    #[arg(long)]
    filtered: bool,
}

/// A watch of the changes to all pods.
pub fn changes() -> WatchRequest {
    WatchRequest { resource: "pods".into(), skip_initial: true, ..Default::default() }
}

/// Returns after the first events: SYNCED, or the start of the snapshot.
pub async fn open(socket: &Path, request: WatchRequest) -> Result<Watch> {
    let first = if request.skip_initial { Type::Synced } else { Type::Added };
    let mut watch = sidecar::connect(socket).await?.watch(request).await?.into_inner();
    next(&mut watch, first).await?;
    Ok(watch)
}

pub async fn next(watch: &mut Watch, expected: Type) -> Result<WatchResponse> {
    loop {
        let message = watch.message().await?.context("the sidecar ended the watch")?;
        for event in &message.events {
            ensure!(event.r#type() == expected, "expected {expected:?}, got {:?}", event.r#type());
        }
        if !message.events.is_empty() {
            return Ok(message);
        }
    }
}

pub async fn watch(args: Args) -> Result<()> {
    let Args { socket, watchers, events, resource, snapshot, stall, filtered } = args;
    let mut request = WatchRequest { resource, skip_initial: !snapshot, ..Default::default() };
    if filtered {
        request.field_selector = "status.phase!=Absent".into();
        request.fields = vec![".spec.nodeName".into(), ".status.conditions".into()];
    }
    let watches = try_join_all((0..watchers).map(|_| open(&socket, request.clone()))).await?;
    println!("{{}}");
    if stall {
        wait_for_driver()?;
    }
    let readers = watches.into_iter().map(|watch| tokio::spawn(read(watch, events)));
    let (mut messages, mut bytes) = (0, 0);
    for totals in try_join_all(readers).await? {
        let totals = totals?;
        messages += totals.0;
        bytes += totals.1;
    }
    println!("{}", json!({"messages": messages, "bytes": bytes}));
    Ok(())
}

/// The messages and bytes that it took to deliver exactly that many events.
async fn read(mut watch: Watch, events: usize) -> Result<(usize, usize)> {
    let (mut seen, mut messages, mut bytes) = (0, 0, 0);
    while seen < events {
        let message = next(&mut watch, Type::Modified).await?;
        seen += message.events.len();
        messages += 1;
        bytes += message.encoded_len();
    }
    ensure!(seen == events, "saw {seen} events of {events}");
    Ok((messages, bytes))
}

pub async fn delay(socket: &Path, events: usize) -> Result<()> {
    let client = apiserver::client().await?;
    let list = http::Request::get("/api/v1/pods?limit=1").body(Vec::new())?;
    let list: Value = client.request(list).await?;
    let now = list["metadata"]["resourceVersion"].as_str().context("a list has no version")?;
    let direct = apiserver::watch_pods(&client, &format!("resourceVersion={now}")).await?;
    let relayed = open(socket, changes()).await?;
    println!("{{}}");

    let (direct, relayed) =
        tokio::try_join!(direct_arrivals(direct, events), relayed_arrivals(relayed, events))?;
    let mut delays = Vec::new();
    for (version, first) in direct {
        let second = relayed.get(&version).context("the sidecar missed an event")?;
        delays.push(second.saturating_duration_since(first));
    }
    let (p50, p99) = (percentile(&mut delays, 50), percentile(&mut delays, 99));
    println!("{}", json!({"p50": p50, "p99": p99}));
    Ok(())
}

/// When each resource version arrived.
type Arrivals = HashMap<String, Instant>;

async fn relayed_arrivals(mut watch: Watch, events: usize) -> Result<Arrivals> {
    let mut arrivals = Arrivals::with_capacity(events);
    while arrivals.len() < events {
        let message = next(&mut watch, Type::Modified).await?;
        let now = Instant::now();
        let objects = message.events.into_iter().filter_map(|event| event.object);
        arrivals.extend(objects.map(|object| (object.resource_version, now)));
    }
    Ok(arrivals)
}

async fn direct_arrivals(mut watch: kube::client::Body, events: usize) -> Result<Arrivals> {
    let (mut arrivals, mut pending) = (Arrivals::with_capacity(events), Vec::new());
    while arrivals.len() < events {
        pending.extend_from_slice(apiserver::chunk(&mut watch).await?.as_ref());
        let now = Instant::now();
        while let Some(end) = memchr::memchr(b'\n', &pending) {
            let version = version(&pending[..end]).context("an event has no version")?;
            arrivals.insert(version.to_owned(), now);
            pending.drain(..=end);
        }
    }
    Ok(arrivals)
}

fn version(event: &[u8]) -> Option<&str> {
    let (_, rest) = str::from_utf8(event).ok()?.split_once(r#""resourceVersion":""#)?;
    Some(rest.split_once('"')?.0)
}
