//! Waits for one cache of a sidecar to be in some state.

use informerd_proto::v1::{
    CacheStatus, ListRequest, State, StatusRequest, cache_client::CacheClient, state::Reason,
};
use tonic::Status;

use super::{
    dialer::Connection,
    signs::reason,
    subject::{NAMESPACES, Subject},
    writer::Marks,
};
use crate::eventually;

#[derive(Clone)]
pub(super) struct Probe {
    pub(super) client: CacheClient<Connection>,
    pub(super) subject: Subject,
}

impl Probe {
    /// Waits until the cache is live and has both writes. Returns its version in each namespace.
    pub(super) async fn reach(&self, marks: Marks) -> Marks {
        let mut versions = Marks::default();
        for (index, namespace) in NAMESPACES.into_iter().enumerate() {
            let what = format!("{:?} to reach {} in {namespace}", self.subject, marks[index]);
            versions[index] = eventually(&what, async || {
                let state = self.read(namespace).await.ok().filter(|state| !state.stale)?;
                state.resource_version.parse().ok().filter(|&version| version >= marks[index])
            })
            .await;
        }
        versions
    }

    /// Waits until a read says that the cache is stale for the reason `why`. A refused read ends
    /// the wait too, so that it is reported as a violation and not as a timeout.
    pub(super) async fn wait_until_stale(&self, why: Reason) {
        eventually(&format!("{:?} to be stale with {why:?}", self.subject), async || {
            let read = self.read(NAMESPACES[0]).await;
            read.map_or(true, |state| state.stale && state.reason() == why).then_some(())
        })
        .await;
    }

    /// Waits until a read fails with the reason `why` in its `ErrorInfo`.
    pub(super) async fn wait_until_refused(&self, why: &str) {
        eventually(&format!("reads of {:?} to fail with {why}", self.subject), async || {
            self.read(NAMESPACES[0]).await.err().filter(|status| reason(status) == why)
        })
        .await;
    }

    /// Waits until the sidecar has only one cache of the resource, and `wanted` accepts it.
    pub(super) async fn wait_for_status(
        &self,
        what: &str,
        wanted: impl Fn(&CacheStatus) -> bool,
    ) -> CacheStatus {
        eventually(&format!("{:?} to have {what}", self.subject), async || {
            let status = self.client.clone().status(StatusRequest {}).await.ok()?;
            let mut caches = status.into_inner().caches;
            caches.retain(|cache| cache.resource.contains(self.subject.plural()));
            caches.pop().filter(|cache| caches.is_empty() && wanted(cache))
        })
        .await
    }

    async fn read(&self, namespace: &str) -> Result<State, Status> {
        let request = ListRequest {
            resource: self.subject.plural().into(),
            namespace: namespace.into(),
            keys_only: true,
            limit: 1,
            ..Default::default()
        };
        let message = self.client.clone().list(request).await?.into_inner().message().await?;
        Ok(message.and_then(|message| message.state).unwrap_or_default())
    }
}
