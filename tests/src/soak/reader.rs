//! A client that lists a cache again and again, on a link that no fault touches.
//!
//! It records each list as a watcher's snapshot, because the same rule holds for both: it is a
//! state that the cluster was in, and none earlier than the last.

use informerd_proto::v1::{ListRequest, cache_client::CacheClient};
use tokio::{sync::mpsc::UnboundedSender, time::sleep};
use tonic::{Status, transport::Channel};

use super::{
    clients::{RETRY, Target},
    signs::{Link, require_every_namespace},
    subject::observed,
};
use crate::history::{Change, Event, Filter, Object, WatchStep};

pub(super) async fn run(target: Target, recording: UnboundedSender<WatchStep>) {
    let record = |step| _ = recording.send(step);
    let mut client = CacheClient::new(target.endpoint(Link::Direct).connect_lazy());
    record(WatchStep::Joined(Filter::default()));
    loop {
        match list(&mut client, &target).await {
            Ok(objects) => {
                record(WatchStep::Opened { resumed: false });
                for object in objects {
                    record(WatchStep::Event(Event { change: Change::Added, object, old: None }));
                }
                record(WatchStep::Synced);
            }
            Err(status) if target.signs.note(&status, Link::Direct) => {}
            Err(status) => record(WatchStep::Refused(status.to_string())),
        }
        sleep(RETRY).await;
    }
}

async fn list(client: &mut CacheClient<Channel>, target: &Target) -> Result<Vec<Object>, Status> {
    let request = ListRequest {
        resource: target.subject.plural().into(),
        cached_scope: target.is_split,
        ..Default::default()
    };
    let mut messages = client.list(request).await?.into_inner();
    let mut objects = Vec::new();
    while let Some(message) = messages.message().await? {
        require_every_namespace(message.state.as_ref())?;
        objects.extend(message.objects.iter().map(observed));
    }
    Ok(objects)
}
