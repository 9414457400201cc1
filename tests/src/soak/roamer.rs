//! A gRPC watcher that carries its token from one sidecar to the other.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use informerd_proto::v1::{ListRequest, WatchRequest, cache_client::CacheClient};
use rand::{RngExt, seq::IndexedRandom};
use tokio::time::sleep;
use tonic::Status;

use super::{
    callers::Caller,
    clients::{RETRY, Target},
    reader,
    signs::{Link, reason},
    subject::NAMESPACES,
    watcher::Watcher,
};
use crate::history::{Visit, WatchStep};

/// The most seconds on one connection. Short stays make many moves.
const LONGEST_STAY: u64 = 2;

pub(super) struct Roamer {
    /// Its target is the one of `targets` that it is visiting.
    pub(super) watcher: Watcher,
    pub(super) targets: [Target; 2],
    /// Counts the refusals with OVER_SHARE. Only a shared service may give any.
    pub(super) over_share: Arc<AtomicUsize>,
}

impl Roamer {
    /// Joins with a random filter, starts from a snapshot or a List, and moves, again and again.
    pub(super) async fn run(mut self) {
        let mut replica = 0;
        loop {
            let mut filter = self.watcher.random_filter();
            // One of the two caches watches each namespace separately, so only a token for one
            // namespace can hold on both.
            if self.watcher.rng.random_bool(0.7) {
                filter.namespace = NAMESPACES.choose(&mut self.watcher.rng).map(|&it| it.into());
            }
            let mut request = self.watcher.join(filter);
            let starts_with_list = self.watcher.rng.random();
            for turn in 0..self.watcher.rng.random_range(2..=8) {
                if self.watcher.rng.random_bool(0.75) {
                    replica = 1 - replica;
                }
                let visit = Visit { replica, is_list: starts_with_list && turn == 0 };
                if let Err(status) = self.visit(visit, &mut request).await {
                    self.fail(&status).await;
                }
                // Stay away for long enough to miss some writes.
                sleep(Duration::from_millis(self.watcher.rng.random_range(0..1000))).await;
            }
        }
    }

    async fn fail(&self, status: &Status) {
        if reason(status) != "OVER_SHARE" {
            return self.watcher.fail(status, Link::Relayed).await;
        }
        self.over_share.fetch_add(1, Ordering::Relaxed);
        sleep(RETRY).await;
    }

    async fn visit(&mut self, visit: Visit, request: &mut WatchRequest) -> Result<(), Status> {
        self.watcher.target = self.targets[visit.replica].clone();
        self.watcher.record(WatchStep::Visited(visit));
        request.cached_scope = self.watcher.target.is_split && request.namespace.is_empty();
        if visit.is_list {
            self.list(request).await
        } else {
            self.watcher.watch_a_while(Caller::Roamer, request, LONGEST_STAY).await
        }
    }

    /// Lists what `request` watches, and puts the List's token in it.
    async fn list(&self, request: &mut WatchRequest) -> Result<(), Status> {
        let list = ListRequest {
            resource: request.resource.clone(),
            namespace: request.namespace.clone(),
            label_selector: request.label_selector.clone(),
            cached_scope: request.cached_scope,
            ..Default::default()
        };
        let connection = self.watcher.target.dialer.connect(Caller::Roamer, Link::Relayed);
        let listing = reader::list(&mut CacheClient::new(connection), list).await?;
        if listing.token.is_empty() {
            return Err(Status::failed_precondition("a whole List has no token"));
        }
        reader::snapshot_steps(listing.objects).for_each(|step| self.watcher.record(step));
        request.resume_token = listing.token;
        Ok(())
    }
}
