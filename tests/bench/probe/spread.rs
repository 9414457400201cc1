//! Many watchers that each follow their own node, label or namespace.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Result, bail};
use informerd_proto::v1::{WatchRequest, event::Type};
use serde_json::{Value, json};
use tokio::task::{JoinSet, spawn_blocking};

use crate::{reads, sidecar, wait_for_driver, watches};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    Node,
    /// The label that has the most values.
    Label,
    Namespace,
}

pub async fn watch(socket: &Path, watchers: usize, by: By) -> Result<()> {
    let deliveries = Arc::new(AtomicUsize::new(0));
    let mut readers = JoinSet::new();
    for request in requests(socket, watchers, by).await? {
        readers.spawn(count(watches::open(socket, request).await?, deliveries.clone()));
    }
    println!("{{}}");
    tokio::select! {
        Some(ended) = readers.join_next() => bail!("a watcher ended: {ended:?}"),
        told = spawn_blocking(wait_for_driver) => told??,
    }
    println!("{}", json!({"deliveries": deliveries.load(Relaxed)}));
    Ok(())
}

async fn count(mut watch: watches::Watch, deliveries: Arc<AtomicUsize>) -> Result<()> {
    loop {
        deliveries
            .fetch_add(watches::next(&mut watch, Type::Modified).await?.events.len(), Relaxed);
    }
}

/// If the pods have too few values, the other watchers follow values that no pod has.
async fn requests(socket: &Path, watchers: usize, by: By) -> Result<Vec<WatchRequest>> {
    let mut values_by_key = BTreeMap::<String, BTreeSet<String>>::new();
    for pod in reads::pods(&mut sidecar::connect(socket).await?).await? {
        let pod: Value = serde_json::from_str(&pod.json)?;
        let pairs = match by {
            By::Node => json!({"spec.nodeName": pod["spec"]["nodeName"]}),
            By::Label => pod["metadata"]["labels"].clone(),
            By::Namespace => json!({"": pod["metadata"]["namespace"]}),
        };
        for (key, value) in pairs.as_object().into_iter().flatten() {
            values_by_key.entry(key.clone()).or_default().extend(value.as_str().map(str::to_owned));
        }
    }
    let Some((key, values)) = values_by_key.into_iter().max_by_key(|(_, values)| values.len())
    else {
        bail!("the pods have no labels");
    };
    let request = |value| match by {
        By::Node => WatchRequest { field_selector: format!("{key}={value}"), ..watches::changes() },
        By::Label => {
            WatchRequest { label_selector: format!("{key}={value}"), ..watches::changes() }
        }
        By::Namespace => WatchRequest { namespace: value, ..watches::changes() },
    };
    let absent = (0..).map(|number| format!("absent-{number}"));
    Ok(values.into_iter().chain(absent).take(watchers).map(request).collect())
}
