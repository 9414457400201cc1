//! What an answer needs to know of a resource beyond discovery. The apiserver is asked again from
//! time to time, since a CRD can change.

use std::{sync::Arc, time::Duration};

use informerd_syntax::selector::is_built_in;
use tokio::time::timeout;

use crate::{
    auth::TtlCache,
    model::Resource,
    read::View,
    upstream::{Crd, ListShape, Upstream},
};

const TTL: Duration = Duration::from_secs(10);
const CAPACITY: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Shapes {
    upstream: Arc<Upstream>,
    /// Whether the CRD of each name could be read.
    crds: TtlCache<String, bool>,
    /// By the cache's id.
    lists: TtlCache<u64, Option<Arc<ListShape>>>,
}

impl Shapes {
    pub fn new(upstream: Arc<Upstream>) -> Self {
        Self { upstream, crds: TtlCache::new(CAPACITY), lists: TtlCache::new(CAPACITY) }
    }

    /// Whether kube-apiserver itself stores the resource. An aggregated API can answer as it likes,
    /// and may show each caller different objects.
    pub async fn is_built_in_or_crd(&self, resource: &Resource) -> bool {
        let Some(name) = Crd::name(resource) else { return is_built_in(&resource.group) };
        let ask = async { (self.upstream.crd_exists(&name).await == Some(true), TTL) };
        self.crds.get(&name, ask).await.value
    }

    /// Returns `None` if the apiserver does not answer.
    pub async fn of(&self, view: &View) -> Option<Arc<ListShape>> {
        let ask = async {
            let shape = view.cache.target.list_shape(&self.upstream, &view.filter.namespace);
            match timeout(TIMEOUT, shape).await {
                Ok(Ok(shape)) => (Some(Arc::new(shape)), TTL),
                _ => (None, Duration::ZERO),
            }
        };
        self.lists.get(&view.cache.id(), ask).await.value
    }
}
