//! The requests that a reflector sends.

use std::{sync::Arc, time::Duration};

use informerd_syntax::version::ResourceVersion;
use kube::client::Body;
use tokio::sync::Notify;

use super::Reflector;
use crate::{
    model::Resource,
    upstream::{Error, JSON},
};

const PAGE_SIZE: &str = "500";
/// Without pings, only a watch that the apiserver ends soon shows that the link is alive.
const UNPINGED_SECONDS: u64 = 30;
/// How long after its time a watch may still be open.
const GRACE: Duration = Duration::from_secs(10);

// With no plain JSON to fall back on, so that bodies are never downloaded.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// What to list and watch.
#[derive(Default)]
pub struct Target {
    pub resource: Resource,
    pub label_selector: String,
    pub field_selector: String,
    pub metadata_only: bool,
    /// Notified after any sign that discovery may now describe the resource differently.
    pub rediscover: Arc<Notify>,
}

/// An open watch.
pub struct Opened {
    pub body: Body,
    /// After so long with nothing, the apiserver should have closed it.
    pub longest_silence: Duration,
}

impl Reflector {
    /// A watch that starts with every object, at `floor` or later.
    pub(super) async fn open_stream(
        &self,
        floor: Option<&ResourceVersion>,
    ) -> Result<Opened, Error> {
        let initial = [("sendInitialEvents", "true"), ("resourceVersionMatch", "NotOlderThan")];
        self.open(floor, long_timeout(), &initial).await
    }

    pub(super) async fn open_watch(&self, from: &ResourceVersion) -> Result<Opened, Error> {
        let seconds = if self.upstream.is_pinged() { long_timeout() } else { UNPINGED_SECONDS };
        self.open(Some(from), seconds, &[]).await
    }

    async fn open(
        &self,
        version: Option<&ResourceVersion>,
        seconds: u64,
        more: &[(&str, &str)],
    ) -> Result<Opened, Error> {
        let watch = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds.to_string()),
            ("resourceVersion", version.map_or("", ResourceVersion::as_str)),
            ("labelSelector", &self.target.label_selector),
        ];
        let accept = if self.target.metadata_only { METADATA } else { JSON };
        let body = self.get(&[&watch, more].concat(), accept).await?;
        Ok(Opened { body, longest_silence: Duration::from_secs(seconds) + GRACE })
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
        ];
        self.get(&query, if self.target.metadata_only { METADATA_LIST } else { JSON }).await
    }

    /// The smallest consistent list, for its version.
    pub(super) async fn open_probe(&self) -> Result<Body, Error> {
        self.get(&[("limit", "1")], METADATA_LIST).await
    }

    /// Always with the field selector, on which the right to read may depend.
    async fn get(&self, query: &[(&str, &str)], accept: &str) -> Result<Body, Error> {
        let fields = [("fieldSelector", &*self.target.field_selector)];
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query.iter().chain(&fields).filter(|(_, value)| !value.is_empty()))
            .finish();
        let url = self.target.resource.url(self.writer.namespace());
        self.upstream.get(&format!("{url}?{query}"), accept).await
    }
}

/// Spread out, so that watches do not all start again together.
fn long_timeout() -> u64 {
    rand::random_range(300..600)
}
