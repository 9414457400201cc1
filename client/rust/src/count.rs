//! Counts: of one snapshot, and live.

use std::{collections::HashMap, sync::Arc};

use informerd_proto::v1;
use tokio::time::{Instant, sleep_until};
use tonic::Streaming;

use crate::{
    Client, Error, Group, Query, State, backoff::Backoff, confirm::ExpressionWarning,
    escape::Escaped, query::count_request, rotation::RotationTask,
};

/// How many objects match, at one moment of the cache.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Count {
    /// All matching objects.
    pub total: u64,
    /// In the order of their values. A live count may put a new group last.
    pub groups: Vec<Group>,
    /// With `group_by`, the objects that have no value, and so are in no group.
    pub ungrouped: u64,
    /// The count may be out of date: informerd has lost the apiserver, or a live count has lost
    /// informerd.
    pub stale: bool,
    /// How current informerd's answer was.
    pub state: State,
}

impl Count {
    fn new(total: u64, groups: Vec<Group>, ungrouped: u64, state: Option<State>) -> Self {
        let state = state.unwrap_or_default();
        Self { total, groups, ungrouped, stale: state.stale, state }
    }

    fn says_the_same_as(&self, other: &Self) -> bool {
        self.total == other.total
            && self.groups == other.groups
            && self.ungrouped == other.ungrouped
            && self.stale == other.stale
            && self.state.missing_namespaces == other.state.missing_namespaces
    }
}

impl Client {
    /// Counts the matching objects. `group_by` is spelled as the index of
    /// [`get_by_index`](Self::get_by_index), or is empty for no groups.
    pub async fn count(&self, query: &Query, group_by: &str) -> Result<Count, Error> {
        let message = count_request!(query, CountRequest { group_by: group_by.into() });
        let reply = self.call(message, query.timeout, |request| async {
            Ok(self.query().count(request).await?.into_inner())
        });
        let reply = reply.await.map_err(|error| error.or_too_old(self.address(), "counts"))?;
        let count = Count::new(reply.total, reply.groups, reply.ungrouped, reply.state);
        self.check_state(query, &count.state)?;
        Ok(count)
    }

    /// A [`count`](Self::count) that follows changes, and reconnects. It does nothing unless polled.
    pub fn watch_count(&self, query: Query, group_by: &str) -> LiveCount {
        LiveCount {
            client: self.without_wait(),
            query,
            group_by: group_by.into(),
            stream: None,
            latest: None,
            warning: ExpressionWarning::default(),
            backoff: Backoff::default(),
            retry_at: Instant::now(),
        }
    }
}

/// A count that follows changes, across restarts of informerd. Dropping it ends its stream.
#[derive(Debug)]
pub struct LiveCount {
    client: Client,
    query: Query,
    group_by: String,
    stream: Option<Stream>,
    latest: Option<Count>,
    warning: ExpressionWarning,
    backoff: Backoff,
    retry_at: Instant,
}

#[derive(Debug)]
struct Stream {
    responses: Streaming<v1::WatchCountResponse>,
    _rotation: Option<Arc<RotationTask>>,
}

impl LiveCount {
    /// The whole count: at first, and then whenever it or [`Count::stale`] has changed. It waits out
    /// [transient](Error::is_transient) errors and returns the others; a call after one tries again.
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Count, Error> {
        loop {
            let count = match self.receive().await {
                Ok(count) => count,
                Err(error) => {
                    self.disconnect(error)?;
                    let Some(latest) = self.latest.clone() else { continue };
                    Count { stale: true, ..latest }
                }
            };
            let previous = self.latest.replace(count.clone());
            if !previous.is_some_and(|previous| previous.says_the_same_as(&count)) {
                return Ok(count);
            }
        }
    }

    async fn receive(&mut self) -> Result<Count, Error> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self.stream.insert(self.open().await?),
        };
        let address = self.client.address();
        let message = stream.responses.message().await;
        let message = message
            .map_err(|status| Error::from_status(&status, address))?
            .ok_or_else(|| Error::unreachable(address, "the stream ended"))?;
        let groups = match &self.latest {
            Some(latest) if !message.complete => merge(&latest.groups, message.groups),
            _ => message.groups,
        };
        let count = Count::new(message.total, groups, message.ungrouped, message.state);
        self.warning.observe(&count.state);
        self.backoff = Backoff::default();
        // The start is over. A later stream must be able to open while the apiserver is away.
        self.query.request.consistent = false;
        Ok(count)
    }

    async fn open(&self) -> Result<Stream, Error> {
        sleep_until(self.retry_at).await;
        let rotation = self.client.follow_token().await?;
        let group_by = self.group_by.clone();
        let message = count_request!(self.query, WatchCountRequest { group_by });
        let reply = self.client.call(message, None, |request| async {
            self.client.query().watch_count(request).await
        });
        Ok(Stream { responses: reply.await?.into_inner(), _rotation: rotation })
    }

    /// Drops the stream, and returns `error` unless waiting may help.
    fn disconnect(&mut self, error: Error) -> Result<(), Error> {
        let is_news = self.backoff.is_fresh();
        self.stream = None;
        self.retry_at = Instant::now() + self.backoff.next_delay();
        if !error.is_transient() {
            return Err(error.or_too_old(self.client.address(), "counts"));
        }
        if is_news {
            tracing::warn!("{}; the live count keeps trying", Escaped(&error));
        }
        Ok(())
    }
}

/// `groups` after `changes`, in which a count of 0 ends a group. New groups come last.
fn merge(groups: &[Group], changes: Vec<Group>) -> Vec<Group> {
    let positions: HashMap<&str, usize> =
        groups.iter().enumerate().map(|(at, group)| (group.value.as_str(), at)).collect();
    let mut merged = groups.to_vec();
    for change in changes {
        match positions.get(change.value.as_str()) {
            Some(&at) => merged[at] = change,
            None => merged.push(change),
        }
    }
    merged.retain(|group| group.count > 0);
    merged
}
