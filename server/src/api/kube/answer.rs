//! The checks between a request that looks servable and its answer. Any failure is a [`Bypass`].
//!
//! The caller is authorized first, so that no one else can start a cache or learn what is cached.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use http::{Request, Response};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::{
    Bypass, Kube, Place,
    accept::Form,
    encode::Encoder,
    list::Snapshot,
    pages::PageRequest,
    request::{self, Query, Read, Recency, Start, Verb},
    watch, websocket,
};
use crate::{
    auth::{Delegate, ResourceAttributes},
    model::{Deadline, Reason, Resource},
    net::Body,
    read::{Barrier, Options, View, Watch},
    registry::{CacheRequest, MayStart},
};

/// How long a request that needs a snapshot waits for its cache's first sync.
const SYNC_WAIT: Duration = Duration::from_secs(20);
/// How long any other wait may take. A quiet cache needs about 2 s to reach a version.
const SHORT_WAIT: Duration = Duration::from_secs(4);
/// A cache that has failed to catch up is not waited for again for this long.
const LAG_PAUSE: Duration = Duration::from_secs(30);

impl Kube {
    pub(super) async fn answer(
        &self,
        read: &Read,
        caller: &Delegate,
        request: &mut Request<Incoming>,
        place: &Place,
    ) -> Result<Response<Body>, Bypass> {
        let Read { query, verb, .. } = read;
        let stall_timeout = self.registry.limits().stall_timeout;
        let page = |limit| PageRequest { caller, query, limit, stall_timeout };
        let asked = Deadline::new(Some(SYNC_WAIT));
        let permission = permission(read);
        if caller.token.is_none() || !caller.may(&permission).await {
            return Err(Bypass::NotAuthorized);
        }
        let asks = match verb {
            Verb::Continue { token, limit } => return Ok(self.pages.next(token, page(*limit))),
            Verb::List { at, limit } => {
                let snapshot =
                    self.unless_stopping(self.list(query, caller, *at, *limit, asked)).await?;
                // At version 0, the apiserver's watch cache ignores the limit too.
                return self.pages.first(snapshot, page(limit.filter(|_| *at != Recency::Any)));
            }
            Verb::Watch(asks) => asks,
        };
        // Without a timeout of its own, the apiserver's watch lasts for 30 to 60 minutes.
        let timeout = read.timeout.unwrap_or(Duration::from_secs(rand::random_range(1800..3600)));
        let (watch, encoder) = self.unless_stopping(self.watch(query, caller, asks, asked)).await?;
        let cache = &watch.view().cache;
        let settings = watch::Settings {
            after: if let Start::After(version) = asks.start { Some(version) } else { None },
            bookmarks: asks.bookmarks,
            // An apiserver that has streaming lists makes one of every watch with a snapshot.
            marks_snapshot_end: asks.bookmarks
                && cache.target.streams_lists.load(Ordering::Relaxed),
            // The wait for the cache counts, but must leave time for the initial events.
            ends_at: (asked.started + timeout).max(Instant::now() + Duration::from_secs(1)),
            stall_timeout,
        };
        let retired = cache.retired().clone();
        let stop = self.stop.clone();
        let caller = caller.clone();
        let events = watch::events(watch, encoder.clone(), settings, async move {
            retired.run_until_cancelled(stop.run_until_cancelled(caller.revoked(permission))).await;
        });
        let Some(key) = &asks.websocket_key else { return Ok(encoder.reply(watch::body(events))) };
        let upgrade = hyper::upgrade::on(request);
        let place = place.clone();
        self.tasks.spawn(async move {
            let _held = place;
            websocket::send(upgrade, events).await.ok();
        });
        Ok(websocket::accept(key))
    }

    async fn unless_stopping<T>(
        &self,
        wait: impl Future<Output = Result<T, Bypass>>,
    ) -> Result<T, Bypass> {
        self.stop.run_until_cancelled(wait).await.unwrap_or(Err(Bypass::NotSynced))
    }

    async fn list(
        &self,
        query: &Query,
        caller: &Delegate,
        at: Recency,
        limit: Option<usize>,
        asked: Deadline,
    ) -> Result<Arc<Snapshot>, Bypass> {
        // A list that may never be repeated is cheaper than a cache.
        let (mut view, encoder) = self.open(query, caller, MayStart::Nothing, asked).await?;
        let has_reached = |version| {
            let contents = view.cache.store.read();
            contents.history(&query.namespace).is_some_and(|history| history.version >= version)
        };
        match at {
            Recency::Any if limit.is_some() && !has_watch_cache(&view.cache.resource) => {
                return Err(Bypass::Unsupported);
            }
            Recency::Any => {}
            Recency::NotOlderThan(version) if has_reached(version) => {}
            _ if view.is_small() => return Err(Bypass::SmallList),
            _ => self.reach(&mut view, at, asked).await?,
        }
        let listing = view.list_within_share(None).map_err(|error| match error.reason {
            Reason::OverShare => Bypass::TooManySnapshots,
            _ => Bypass::NotCached,
        })?;
        Ok(Snapshot::new(listing, encoder, !has_selectors(query)).await)
    }

    async fn watch(
        &self,
        query: &Query,
        caller: &Delegate,
        asks: &request::Watch,
        asked: Deadline,
    ) -> Result<(Watch, Encoder), Bypass> {
        // A cache that holds more than is watched would raise the apiserver's load.
        let may_start = if has_selectors(query) { MayStart::Nothing } else { MayStart::NoWider };
        let (view, encoder, after) = match asks.start {
            Start::After(version) => {
                let (view, encoder) =
                    self.open(query, caller, may_start, asked.renewed(SHORT_WAIT)).await?;
                (view, encoder, Some(version))
            }
            Start::Snapshot { at, is_streaming_list } => {
                let (mut view, encoder) = self.open(query, caller, may_start, asked).await?;
                if is_streaming_list && !view.cache.target.streams_lists.load(Ordering::Relaxed) {
                    return Err(Bypass::Unsupported);
                }
                self.reach(&mut view, at, asked).await?;
                (view, encoder, None)
            }
        };
        let exact = Some(view.since(after).ok_or(Bypass::BeforeLog)?);
        Ok((Watch::new(view, Options { exact, ..Options::default() }), encoder))
    }

    /// A view of a live cache that has all of the query's objects, unchanged.
    async fn open(
        &self,
        query: &Query,
        caller: &Delegate,
        may_start: MayStart,
        deadline: Deadline,
    ) -> Result<(View, Encoder), Bypass> {
        let registry = &self.registry;
        let request = CacheRequest {
            resource: self.resource(query, may_start, deadline).await?,
            versioned: true,
            namespace: query.namespace.clone(),
            labels: query.labels.clone(),
            fields: query.fields.clone(),
            bodies: query.form == Form::Whole,
            may_start,
            account: caller.account.clone(),
            ..CacheRequest::default()
        };
        let bypass = |error: crate::model::Error| match error.reason {
            Reason::InvalidSelector => Bypass::Selector,
            Reason::InvalidRequest | Reason::ClusterScoped => Bypass::Path,
            Reason::NotSynced => Bypass::NotSynced,
            _ => Bypass::NotCached,
        };
        registry.find(&request).map_err(bypass)?;
        if !self.shapes.is_built_in_or_crd(&request.resource).await {
            return Err(Bypass::NotBuiltInOrCrd);
        }
        let view = View::open(registry, &request, deadline).await.map_err(bypass)?;
        if !view.cache.scope.drop.is_empty() {
            return Err(Bypass::PartialCache);
        }
        if view.is_stale() {
            return Err(Bypass::Stale);
        }
        // Which fields can be selected depends on the apiserver's release.
        for (field, ..) in query.fields.terms().filter(|(field, ..)| *field != "metadata.name") {
            let check =
                registry.selectable_fields.check(&view.cache, &query.namespace, field, deadline);
            check.await.map_err(|_| Bypass::Selector)?;
        }
        let shape = self.shapes.of(&view).await.ok_or(Bypass::Stale)?;
        view.index_selectors(registry, deadline).await;
        Ok((view, Encoder::new(&request.resource, query.form, shape)))
    }

    /// The resource that has exactly the query's names. A short name in a URL is a 404.
    async fn resource(
        &self,
        query: &Query,
        may_start: MayStart,
        deadline: Deadline,
    ) -> Result<Arc<Resource>, Bypass> {
        let spelling = format!("{}/{}", query.api_version, query.plural);
        let found = match may_start {
            // A resource that has a cache is known, unless discovery is yet to end.
            MayStart::Nothing if self.registry.pending().is_empty() => {
                self.registry.known(&spelling)
            }
            _ => self.registry.resolve(&spelling, deadline.shortened()).await.ok(),
        };
        let resource = found.ok_or(Bypass::NotCached)?.resource;
        if resource.to_string() == spelling { Ok(resource) } else { Err(Bypass::Path) }
    }

    /// Waits until the view is recent enough.
    async fn reach(&self, view: &mut View, at: Recency, asked: Deadline) -> Result<(), Bypass> {
        self.lagging.retain(|_, failed_at| failed_at.elapsed() < LAG_PAUSE);
        let id = view.cache.id();
        let is_hopeless = self.lagging.contains_key(&id) || !has_watch_cache(&view.cache.resource);
        let deadline = asked.renewed(if is_hopeless { Duration::ZERO } else { SHORT_WAIT });
        match at {
            Recency::Any => Ok(()),
            Recency::NotOlderThan(version) => {
                let barrier = Barrier::of_version(version.into());
                view.catch_up(barrier, deadline).await.map_err(|_| Bypass::Behind)
            }
            Recency::Consistent => view.make_consistent(deadline).await.map_err(|_| {
                self.lagging.entry(id).or_insert_with(Instant::now);
                Bypass::Behind
            }),
        }
    }
}

/// What the apiserver requires of the caller. A permission that holds for any selector will do.
fn permission(Read { query, verb, .. }: &Read) -> ResourceAttributes {
    let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
    ResourceAttributes {
        verb: if matches!(verb, Verb::Watch(_)) { "watch" } else { "list" },
        group: group.to_owned(),
        version: version.to_owned(),
        resource: query.plural.clone(),
        namespace: query.namespace.clone(),
        name: query.name().to_owned(),
    }
}

fn has_selectors(query: &Query) -> bool {
    !query.labels.is_empty() || !query.fields.is_empty()
}

/// The apiserver reads Events from etcd, so it pages them even at version 0, and sends no bookmark.
fn has_watch_cache(resource: &Resource) -> bool {
    resource.plural != "events" || !matches!(&*resource.group, "" | "events.k8s.io")
}
