//! A client that lists a cache again and again, on a link that no fault touches.
//!
//! It records each list as a watcher's snapshot, because the same rule holds for both: it is a
//! state that the cluster was in, and none earlier than the last.

use informerd_proto::v1::{ListRequest, State, cache_client::CacheClient};
use tokio::{sync::mpsc::UnboundedSender, time::sleep};
use tonic::Status;

use super::{
    callers::Caller,
    clients::{RETRY, Target},
    dialer::Connection,
    signs::{Link, require_every_namespace},
    subject::observed,
};
use crate::history::{Change, Event, Filter, Object, WatchStep};

/// All the messages of a List.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) objects: Vec<Object>,
    pub(super) state: State,
    pub(super) token: String,
}

pub(super) async fn run(target: Target, recording: UnboundedSender<WatchStep>) {
    let record = |step| _ = recording.send(step);
    let mut client = CacheClient::new(target.dialer.connect(Caller::Reader, Link::Direct));
    let request = ListRequest {
        resource: target.subject.plural().into(),
        cached_scope: target.is_split,
        ..Default::default()
    };
    record(WatchStep::Joined(Filter::default()));
    loop {
        match list(&mut client, request.clone()).await {
            Ok(listing) => snapshot_steps(listing.objects).for_each(record),
            Err(status) if target.signs.note(&status, Link::Direct) => {}
            Err(status) => record(WatchStep::Refused(status.to_string())),
        }
        sleep(RETRY).await;
    }
}

pub(super) async fn list(
    client: &mut CacheClient<Connection>,
    request: ListRequest,
) -> Result<Listing, Status> {
    let mut messages = client.list(request).await?.into_inner();
    let mut listing = Listing::default();
    while let Some(message) = messages.message().await? {
        require_every_namespace(message.state.as_ref())?;
        listing.objects.extend(message.objects.iter().map(observed));
        listing.state = message.state.unwrap_or(listing.state);
        listing.token = message.resume_token;
    }
    Ok(listing)
}

/// The steps of a watcher that gets these objects as a snapshot.
pub(super) fn snapshot_steps(objects: Vec<Object>) -> impl Iterator<Item = WatchStep> {
    let added = |object| WatchStep::Event(Event { change: Change::Added, object, old: None });
    let start = [WatchStep::Opened { resumed: false }];
    start.into_iter().chain(objects.into_iter().map(added)).chain([WatchStep::Synced])
}
