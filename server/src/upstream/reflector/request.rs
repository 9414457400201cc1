//! The requests that a reflector sends.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use http::{HeaderValue, header::WARNING};
use informerd_syntax::{
    meta::Unreadable,
    selector::{FieldSelector, is_built_in},
    version::ResourceVersion,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::client::Body;
use serde::Deserialize;
use tokio::{sync::Notify, time::sleep};

use super::{Crd, Reflector, reply::Reply};
use crate::{
    model::Resource,
    upstream::{Error, JSON, Upstream, read},
};

const PAGE_SIZE: &str = "500";
/// Without pings, only a watch that the apiserver ends soon shows that the link is alive.
const UNPINGED_SECONDS: u64 = 30;
/// How long after its time a watch may still be open.
const GRACE: Duration = Duration::from_secs(10);
/// A watch whose headers take longer than this may be held back by a proxy.
const SLOW_HEADERS: Duration = Duration::from_secs(2);

// These name no plain JSON to fall back on, so that bodies are never downloaded.
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

type Request = BoxFuture<'static, Result<Body, Error>>;

/// What to list and watch. The reflectors of one cache share it.
#[derive(Default)]
pub struct Target {
    pub resource: Resource,
    pub label_selector: String,
    pub field_selector: String,
    pub metadata_only: bool,
    /// Notified after any sign that discovery may now describe the resource differently.
    pub rediscover: Arc<Notify>,
    pub crd: Crd,
    /// The apiserver has accepted a streaming list.
    pub streams_lists: AtomicBool,
}

/// What the apiserver's lists have besides their items, and discovery does not tell.
pub struct ListShape {
    pub kind: String,
    /// The `Warning` headers, such as that of a deprecated version.
    pub warnings: Vec<HeaderValue>,
}

/// An open watch.
pub struct Opened {
    pub reply: Reply,
    /// After so long with nothing, the apiserver should have closed it.
    pub longest_silence: Duration,
}

impl Opened {
    /// A watch that the apiserver was asked to end after `seconds`.
    fn new(reply: Reply, seconds: u64) -> Self {
        Self { reply, longest_silence: Duration::from_secs(seconds) + GRACE }
    }
}

impl Reflector {
    /// A watch that starts with every object, at `floor` or later.
    pub(super) async fn open_stream(
        &self,
        floor: Option<&ResourceVersion>,
    ) -> Result<Opened, Error> {
        let initial = [("sendInitialEvents", "true"), ("resourceVersionMatch", "NotOlderThan")];
        let seconds = long_timeout();
        let body = self.watch_request(floor, seconds, &initial).await?;
        Ok(Opened::new(Reply::new(body), seconds))
    }

    /// A watch of the changes after `from`. Behind a proxy that holds back its headers, it counts
    /// as open without them, and is short so that it ends before the request times out.
    pub(super) async fn open_watch(&self, from: &ResourceVersion) -> Result<Opened, Error> {
        if !self.headers_are_held.load(Ordering::Relaxed) {
            let seconds = if self.upstream.is_pinged() { long_timeout() } else { UNPINGED_SECONDS };
            tokio::select! {
                biased;
                body = self.watch_request(Some(from), seconds, &[]) => {
                    return Ok(Opened::new(Reply::new(body?), seconds));
                }
                () = self.detect_held_headers(from) => {}
            }
            self.headers_are_held.store(true, Ordering::Relaxed);
        }
        let request = self.watch_request(Some(from), UNPINGED_SECONDS, &[]);
        Ok(Opened::new(Reply::awaiting(request), UNPINGED_SECONDS))
    }

    /// Ends if a watch of one second, sent well after the real one, succeeds. Its end makes a
    /// proxy pass on its headers, which show that the link works and that watching is allowed.
    async fn detect_held_headers(&self, from: &ResourceVersion) {
        sleep(SLOW_HEADERS).await;
        if self.watch_request(Some(from), 1, &[]).await.is_err() {
            pending().await
        }
    }

    fn watch_request(
        &self,
        version: Option<&ResourceVersion>,
        seconds: u64,
        more: &[(&str, &str)],
    ) -> Request {
        let accept = if self.target.metadata_only { METADATA } else { JSON };
        self.request(self.target.watch_url(self.writer.namespace(), version, seconds, more), accept)
    }

    /// The page after `token`, or the first at `floor` or later.
    pub(super) async fn open_page(
        &self,
        floor: Option<&ResourceVersion>,
        token: &str,
    ) -> Result<Body, Error> {
        // Without the match, a paged list at a version is a read of exactly that version.
        let floor = floor.filter(|_| token.is_empty());
        let query = [
            ("limit", PAGE_SIZE),
            ("continue", token),
            ("resourceVersion", floor.map_or("", ResourceVersion::as_str)),
            ("resourceVersionMatch", floor.map_or("", |_| "NotOlderThan")),
            ("labelSelector", &self.target.label_selector),
            ("fieldSelector", &self.target.field_selector),
        ];
        let accept = if self.target.metadata_only { METADATA_LIST } else { JSON };
        self.request(self.target.url(self.writer.namespace(), &query), accept).await
    }

    pub(super) async fn open_probe(&self) -> Result<Body, Error> {
        self.upstream.get(&self.target.probe_url(self.writer.namespace()), METADATA_LIST).await
    }

    fn request(&self, url: String, accept: &'static str) -> Request {
        let upstream = self.upstream.clone();
        async move { upstream.get(&url, accept).await }.boxed()
    }
}

impl Target {
    /// The resource's version at this moment, from a consistent read in `namespace`.
    pub async fn current_version(
        &self,
        upstream: &Upstream,
        namespace: &str,
    ) -> Result<ResourceVersion, Error> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
        }
        let list: List = upstream.fetch(&self.probe_url(namespace), METADATA_LIST).await?;
        Ok(ResourceVersion::new(&list.metadata.resource_version.unwrap_or_default()))
    }

    /// The smallest consistent list, which is read for its version.
    ///
    /// It keeps the field selector, on which the right to list may depend. To find one match for
    /// that, the apiserver might read every object from etcd. So the probe also names one object
    /// in one namespace, which need not exist, and the apiserver reads that key alone.
    fn probe_url(&self, namespace: &str) -> String {
        match &*self.field_selector {
            "" => self.url(namespace, &[("limit", "1")]),
            _ => self.one_key_url(namespace),
        }
    }

    fn one_key_url(&self, namespace: &str) -> String {
        let fields = match &*self.field_selector {
            "" => "metadata.name=-".to_owned(),
            own if self.selects_one_name() => own.to_owned(),
            own => format!("{own},metadata.name=-"),
        };
        let is_wide = self.resource.namespaced && namespace.is_empty();
        let namespace = if is_wide { "default" } else { namespace };
        self.url(namespace, &[("limit", "1"), ("fieldSelector", &fields)])
    }

    /// Reads the shape of a list from one that has at most one item.
    pub async fn list_shape(
        &self,
        upstream: &Upstream,
        namespace: &str,
    ) -> Result<ListShape, Error> {
        #[derive(Deserialize)]
        struct List {
            kind: String,
        }
        let accept = if self.metadata_only { METADATA_LIST } else { JSON };
        let reply = upstream.send_for_headers(&self.one_key_url(namespace), accept).await?;
        let warnings = reply.headers().get_all(WARNING).iter().cloned().collect();
        let body = read(reply.into_body()).await?;
        let List { kind } = serde_json::from_slice(&body).map_err(Unreadable::from)?;
        Ok(ListShape { kind, warnings })
    }

    pub(super) fn watch_url(
        &self,
        namespace: &str,
        version: Option<&ResourceVersion>,
        seconds: u64,
        more: &[(&str, &str)],
    ) -> String {
        let watch = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds.to_string()),
            ("resourceVersion", version.map_or("", ResourceVersion::as_str)),
            ("labelSelector", &self.label_selector),
        ];
        self.url(namespace, &[&watch, more, &[("fieldSelector", &self.field_selector)]].concat())
    }

    /// Parameters with no value are left out.
    fn url(&self, namespace: &str, query: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        format!("{}?{query}", self.resource.url(namespace))
    }

    /// Whether the objects may embed JSON that the server stores as a client wrote it.
    pub(super) fn embeds_raw_json(&self) -> bool {
        let Resource { group, plural, .. } = &self.resource;
        !is_built_in(group)
            || group == "resource.k8s.io"
            || matches!(plural.as_str(), "controllerrevisions" | "customresourcedefinitions")
    }

    fn selects_one_name(&self) -> bool {
        let Resource { group, plural, namespaced, .. } = &self.resource;
        FieldSelector::parse(&self.field_selector)
            .and_then(|fields| fields.bind(group, plural, *namespaced))
            .is_ok_and(|fields| fields.name().is_some())
    }
}

/// A watch's timeout in seconds. It is random, so that watches do not all start again together.
fn long_timeout() -> u64 {
    rand::random_range(300..600)
}
