//! `check`: compares the cache with the apiserver, which it lists directly.
//!
//! The cache is read between two lists from the apiserver. A key that differs is read again
//! until it agrees or the grace period ends, so a change in flight is not reported as a difference.

mod cluster;
mod compare;
mod part;

use std::time::Duration;

use anyhow::{Result, ensure};
use informerd_client::{Client, Phase, Query, Scope};
use tokio::time::{Instant, sleep};

use self::{
    cluster::Resource,
    compare::{Snapshot, Version},
    part::Part,
};
use crate::{
    apiserver::USER_AGENT,
    context::{self, Cluster},
    exit::Negative,
    flags::{RESOURCE_HELP, Selectors, duration},
    output::{self, Table, row},
    warn,
};

#[derive(clap::Args)]
pub struct Check {
    #[arg(help = RESOURCE_HELP)]
    resource: String,
    /// Check this namespace alone [default: all that is cached]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Check all namespaces, and fail if they are not all cached
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    selectors: Selectors,
    /// How long the cache may lag before that is a difference
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    grace: Duration,
}

impl Check {
    pub async fn execute(&self, cluster: &Cluster) -> Result<()> {
        let client = &cluster.client;
        let status = client.status().await?;
        let own = cluster.own.load()?;
        context::warn_if_other(&own, &status);
        let kube = own.connect(USER_AGENT).await?;
        let cached: Vec<_> = status.caches.iter().map(|cache| cache.resource.clone()).collect();
        let resource = Resource::find(kube.clone(), &self.resource, &cached).await?;
        let mut scopes = Vec::new();
        for mut cache in status.caches {
            // Until it has synced, a cache may still report its resource as the config spells it.
            if cache.phase() == Phase::Syncing
                && let Ok(resolved) = Resource::find(kube.clone(), &cache.resource, &[]).await
            {
                cache.resource = resolved.to_string();
            }
            scopes.extend(cache.scope.filter(|_| cache.resource == resource.to_string()));
        }

        // A cache that follows a namespace selector may not know its namespaces yet.
        let parts = self.parts(scopes, resource.namespaced);
        ensure!(!parts.is_empty(), "nothing to check: no namespace of {resource} is cached");
        let mut objects = 0;
        let mut differences = Vec::new();
        for part in parts {
            objects += self.compare(client, &resource, &part, &mut differences).await?;
        }
        if differences.is_empty() {
            return output::print(&format!("{resource}: {objects} objects agree\n"));
        }
        // The exit code must report the difference even if standard output is closed.
        let header = row([&"OBJECT", &"APISERVER", &"CACHE", &"DIFFERENCE"]);
        let count = differences.len();
        _ = output::print(&Table::default().render(&[vec![header], differences].concat()));
        Err(Negative(format!("{resource}: {count} objects differ")).into())
    }

    /// The lists to compare: the one that the flags name or, without flags, one for each namespace
    /// of each running cache.
    fn parts(&self, scopes: Vec<Scope>, namespaced: bool) -> Vec<Part> {
        let Selectors { labels, field_selector } = &self.selectors;
        let flagged = self.namespace.is_some() || self.all_namespaces;
        if flagged || !labels.is_empty() || !field_selector.is_empty() || scopes.is_empty() {
            return vec![Part {
                namespace: self.namespace.clone().filter(|_| namespaced).unwrap_or_default(),
                selectors: self.selectors.clone(),
                metadata_only: !scopes.is_empty() && scopes.iter().all(|s| s.metadata_only),
            }];
        }
        let mut parts = Vec::new();
        for mut scope in scopes {
            if scope.namespaces.is_empty() && scope.namespace_selector.is_empty() {
                scope.namespaces.push(String::new());
            }
            let selectors =
                Selectors { labels: scope.label_selector, field_selector: scope.field_selector };
            parts.extend(scope.namespaces.into_iter().map(|namespace| Part {
                namespace,
                selectors: selectors.clone(),
                metadata_only: scope.metadata_only,
            }));
        }
        parts
    }

    /// Adds a row for each difference, and counts the apiserver's objects.
    async fn compare(
        &self,
        client: &Client,
        resource: &Resource,
        part: &Part,
        rows: &mut Vec<Vec<String>>,
    ) -> Result<usize> {
        let query = Query::new(resource.to_string())
            .namespace(&part.namespace)
            .label_selector(&part.selectors.labels)
            .field_selector(&part.selectors.field_selector)
            .keys_only(part.metadata_only);
        let first = resource.list(part).await?;
        let started = Instant::now();
        let mut pause = Duration::from_millis(250);
        let mut suspects: Option<Vec<String>> = None;
        loop {
            let last_round = started.elapsed() >= self.grace;
            let list = client.list(&query).await?;
            let mut cache = Snapshot::default();
            list.objects.iter().try_for_each(|object| cache.add_cached(object))?;
            let last = resource.list(part).await?;

            let keys = suspects.take().unwrap_or_else(|| compare::keys([&first, &cache, &last]));
            let found = keys.into_iter().filter_map(|key| {
                compare::difference(&key, &first, &cache, &last).map(|what| (key, what))
            });
            let found: Vec<_> = found.collect();
            if found.is_empty() || last_round {
                warn::about(&list.state);
                let version = |of: &Snapshot, key| {
                    of.objects.get(key).map_or("<none>".into(), |v: &Version| v.version.clone())
                };
                for (key, what) in &found {
                    rows.push(row([key, &version(&last, key), &version(&cache, key), what]));
                }
                return Ok(last.objects.len());
            }
            suspects = Some(found.into_iter().map(|(key, _)| key).collect());
            sleep(pause.min(self.grace.saturating_sub(started.elapsed()))).await;
            pause *= 2;
        }
    }
}
