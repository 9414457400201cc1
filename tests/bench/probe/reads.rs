//! The latency of reads: one call at a time on a warm connection, to the last byte of JSON.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use informerd_proto::v1::{GetRequest, ListRequest, Object};
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::{percentile, sidecar};

const WARM_UP: usize = 200;
const CALLS: usize = 2000;
const PODS_ON_A_NODE: usize = 20;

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

/// Every pod, cut down to its identity and its node.
async fn pods(cache: &mut sidecar::Cache) -> Result<Vec<Object>> {
    let fields = vec![".spec.nodeName".into()];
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

pub async fn index(socket: &Path) -> Result<()> {
    let mut cache = sidecar::connect(socket).await?;
    let mut nodes = Vec::new();
    for pod in pods(&mut cache).await? {
        let pod: Value = serde_json::from_str(&pod.json)?;
        nodes.push(pod["spec"]["nodeName"].as_str().context("a pod has no node")?.to_owned());
    }
    let lookup = median(&nodes, async |node| {
        let found = sidecar::lookup(&mut cache, "node", node).await?;
        ensure!(found == PODS_ON_A_NODE, "{node} has {found} pods");
        Ok(())
    })
    .await?;
    println!("{}", json!({"lookup": lookup}));
    Ok(())
}
