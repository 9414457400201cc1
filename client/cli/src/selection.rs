//! The flags that choose a resource's objects, and that say how fresh the answer must be.

use std::time::Duration;

use informerd_client::{Error, Query};

use crate::{
    context::Cluster,
    flags::{Selectors, duration},
};

#[derive(clap::Args, Clone, Default)]
pub struct Selection {
    /// The namespace [default: that of the kubeconfig's context or the pod, else default]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Read all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub selectors: Selectors,
    /// A CEL expression that must be true, such as 'object.spec.replicas > 3'
    #[arg(long = "where", value_name = "EXPRESSION")]
    pub filter: Option<String>,
    /// Answer from what the cache holds, where the request is wider than that
    #[arg(long)]
    pub cached_scope: bool,
    /// Wait until the cache has reached this version
    #[arg(long, value_name = "VERSION")]
    pub min_resource_version: Option<String>,
    /// Wait until the object with this UID is gone or terminating
    #[arg(long, value_name = "UID")]
    pub gone_uid: Option<String>,
    /// Wait until the cache holds every write that the apiserver has made so far
    #[arg(long)]
    pub consistent: bool,
    /// Fail if the cache has been out of touch with the apiserver for longer
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_staleness: Option<Duration>,
    /// How long a read waits for a first sync (else 30s) or for a write (else 3s)
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub request_timeout: Option<Duration>,
}

impl Selection {
    /// Makes a call in the chosen namespace. Returns its result, and a phrase that names the
    /// namespace for use in messages. Like kubectl, it ignores the namespace if the resource turns
    /// out to be cluster-scoped.
    pub async fn call<T>(
        &self,
        cluster: &Cluster,
        resource: &str,
        call: impl AsyncFn(Query) -> Result<T, Error>,
    ) -> Result<(T, String), Error> {
        if !self.all_namespaces {
            let namespace = self.namespace.clone().unwrap_or_else(|| cluster.own.namespace());
            match call(self.query(resource).namespace(&namespace)).await {
                Err(error) if error.reason() == Some("CLUSTER_SCOPED") => {}
                result => return Ok((result?, format!(" in namespace {namespace}"))),
            }
        }
        Ok((call(self.query(resource)).await?, String::new()))
    }

    fn query(&self, resource: &str) -> Query {
        let mut query = Query::new(resource)
            .label_selector(&self.selectors.labels)
            .field_selector(&self.selectors.field_selector)
            .filter(self.filter.clone().unwrap_or_default())
            .cached_scope(self.cached_scope)
            .consistent(self.consistent)
            .min_resource_version(self.min_resource_version.clone().unwrap_or_default())
            .gone_uid(self.gone_uid.clone().unwrap_or_default());
        if let Some(limit) = self.max_staleness {
            query = query.max_staleness(limit);
        }
        if let Some(timeout) = self.request_timeout.filter(|timeout| !timeout.is_zero()) {
            query = query.timeout(timeout);
        }
        query
    }
}
