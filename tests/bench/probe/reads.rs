//! The latency of reads: one call at a time on a warm connection, to the last byte of JSON.

use std::{collections::BTreeMap, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use informerd_proto::v1::{GetRequest, ListRequest, Object, WatchRequest, event::Type};
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::{percentile, sidecar};

const WARM_UP: usize = 200;
const CALLS: usize = 2000;

async fn median<T>(inputs: &[T], mut call: impl AsyncFnMut(&T) -> Result<()>) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..WARM_UP + CALLS {
        let input = inputs.choose(&mut rand::rng()).context("there are no pods")?;
        let started = Instant::now();
        call(input).await?;
        samples.push(started.elapsed());
    }
    Ok(percentile(&mut samples[WARM_UP..], 50))
}

/// Every pod, cut down to its identity, its labels and its node.
pub async fn pods(cache: &mut sidecar::Cache) -> Result<Vec<Object>> {
    let fields = vec![".spec.nodeName".into(), ".metadata.labels".into()];
    let request = ListRequest { resource: "pods".into(), fields, ..Default::default() };
    let mut pods = Vec::new();
    sidecar::list(cache, request, |pod| pods.push(pod)).await?;
    Ok(pods)
}

pub async fn get(socket: &Path) -> Result<()> {
    let mut cache = sidecar::connect(socket).await?;
    let pods = pods(&mut cache).await?;
    let sidecar = median(&pods, async |pod| {
        let request = GetRequest {
            resource: "pods".into(),
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            ..Default::default()
        };
        let object = cache.get(request).await?.into_inner().object.unwrap_or_default();
        ensure!(object.json.contains(&pod.uid), "the sidecar sent another pod");
        Ok(())
    })
    .await?;

    let client = kube::Client::try_default().await?;
    let apiserver = median(&pods, async |pod| {
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name);
        let text = client.request_text(http::Request::get(path).body(Vec::new())?).await?;
        ensure!(text.contains(&pod.uid), "the apiserver sent another pod");
        Ok(())
    })
    .await?;
    println!("{}", json!({"sidecar": sidecar, "apiserver": apiserver}));
    Ok(())
}

/// Each node, with the number of its pods.
async fn nodes(cache: &mut sidecar::Cache) -> Result<Vec<(String, usize)>> {
    let mut nodes = BTreeMap::new();
    for pod in pods(cache).await? {
        if let Value::String(node) = &serde_json::from_str::<Value>(&pod.json)?["spec"]["nodeName"]
        {
            *nodes.entry(node.clone()).or_default() += 1;
        }
    }
    Ok(nodes.into_iter().collect())
}

pub async fn index(socket: &Path) -> Result<()> {
    let mut cache = sidecar::connect(socket).await?;
    let lookup = median(&nodes(&mut cache).await?, async |(node, pods)| {
        let found = sidecar::lookup(&mut cache, "node", node).await?;
        ensure!(found == *pods, "{node} has {found} pods of {pods}");
        Ok(())
    })
    .await?;
    println!("{}", json!({"lookup": lookup}));
    Ok(())
}

pub async fn select(socket: &Path) -> Result<()> {
    let mut cache = sidecar::connect(socket).await?;
    let nodes = nodes(&mut cache).await?;
    let selector = |node| format!("spec.nodeName={node}");
    let list = median(&nodes, async |(node, pods)| {
        let field_selector = selector(node.clone());
        let request = ListRequest { resource: "pods".into(), field_selector, ..Default::default() };
        let mut found = 0;
        sidecar::list(&mut cache, request, |_| found += 1).await?;
        ensure!(found == *pods, "{node} has {found} pods of {pods}");
        Ok(())
    })
    .await?;
    let watch = median(&nodes, async |(node, pods)| {
        let field_selector = selector(node.clone());
        let request =
            WatchRequest { resource: "pods".into(), field_selector, ..Default::default() };
        let mut watch = cache.watch(request).await?.into_inner();
        let mut kinds = Vec::new();
        while kinds.last() != Some(&Type::Synced) {
            let message = watch.message().await?.context("the sidecar ended the watch")?;
            kinds.extend(message.events.iter().map(|event| event.r#type()));
        }
        ensure!(kinds.len() == pods + 1, "{node} has {} events for {pods} pods", kinds.len());
        Ok(())
    })
    .await?;
    println!("{}", json!({"list": list, "watch": watch}));
    Ok(())
}
