//! A kube-rs reflector of typed pods, with the default watcher. Its store has no indexes.
//! It speaks the protocol in `driver/contenders.py`.

use std::{env, io, thread};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, reflector, watcher},
};

#[tokio::main]
async fn main() -> Result<()> {
    let expected: usize = env::args().nth(1).context("usage: bench-kube-rs EVENTS")?.parse()?;
    let (store, writer) = reflector::store::<Pod>();
    thread::spawn(move || {
        for _ in io::stdin().lines() {
            let pods = store.state();
            let versions = pods.iter().filter_map(|pod| pod.metadata.resource_version.as_ref());
            let versions: u64 = versions.filter_map(|version| version.parse::<u64>().ok()).sum();
            println!(r#"{{"objects": {}, "versions": {versions}}}"#, pods.len());
        }
    });

    let pods = Api::<Pod>::all(Client::try_default().await?);
    let stream = watcher(pods, watcher::Config::default()).default_backoff().reflect(writer);
    let mut stream = Box::pin(stream);
    let mut events = 0;
    while let Some(event) = stream.try_next().await? {
        match event {
            watcher::Event::InitDone => println!("{{}}"),
            watcher::Event::Apply(_) => {
                events += 1;
                if events == expected {
                    println!("{{}}");
                }
            }
            _ => {}
        }
    }
    Ok(())
}
