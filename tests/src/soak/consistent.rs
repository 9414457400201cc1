//! A client that makes consistent lists of a cache, on a link that no fault touches.

use std::time::Duration;

use informerd_proto::v1::{ListRequest, cache_client::CacheClient};
use tokio::{sync::mpsc::UnboundedSender, time::sleep};
use tonic::Status;

use super::{
    callers::Caller,
    clients::Target,
    reader,
    signs::{Link, is_transient, reason},
    subject::NAMESPACES,
    writer::LastWrite,
};
use crate::history::{Filter, Snapshot};

const PAUSE: Duration = Duration::from_secs(1);

/// An answer with the filter of its request, or else an error that no fault explains.
pub(super) type Read = Result<(Filter, Snapshot), Status>;

pub(super) async fn run(target: Target, last_write: LastWrite, recording: UnboundedSender<Read>) {
    let mut client = CacheClient::new(target.dialer.connect(Caller::Reader, Link::Direct));
    for namespace in NAMESPACES.into_iter().cycle() {
        sleep(PAUSE).await;
        // A cache of several namespaces has no one version that could be consistent.
        let namespace = target.is_split.then(|| namespace.to_owned());
        let request = ListRequest {
            resource: target.subject.plural().into(),
            namespace: namespace.clone().unwrap_or_default(),
            consistent: true,
            ..Default::default()
        };
        let floor = last_write.version();
        let read = match reader::list(&mut client, request).await {
            Ok(listing) if listing.state.consistent => {
                let version = listing.state.resource_version.parse().unwrap_or_default();
                let snapshot = Snapshot { floor, version, objects: listing.objects };
                Ok((Filter { namespace, ..Filter::default() }, snapshot))
            }
            Ok(_) => Err(Status::failed_precondition("the state does not confirm `consistent`")),
            Err(status) if may_fail_with(&status) => continue,
            Err(status) => Err(status),
        };
        _ = recording.send(read);
    }
}

/// Unlike other reads, these need the apiserver, so they fail in any outage. Their errors are no
/// signs, because a read may end in a later round than its fault.
fn may_fail_with(status: &Status) -> bool {
    is_transient(status) || matches!(&*reason(status), "NOT_SERVED" | "NOT_CACHED")
}
