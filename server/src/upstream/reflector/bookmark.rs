//! Gets a bookmark without waiting for the reflector's own watch, which has one only each minute.
//!
//! The apiserver sends a bookmark 2 s before a watch's timeout. So a second watch of the same
//! objects, with a timeout of 3 s, gets one in about a second.

use std::time::Duration;

use informerd_syntax::{
    frames::{Event, Events},
    meta::ParsedMeta,
    version::ResourceVersion,
};
use tokio::time::timeout;

use super::{Target, reply::Reply, request::METADATA};
use crate::upstream::{Error, JSON, Upstream};

const WATCH_SECONDS: u64 = 3;

/// None of a cache's objects changed after `last_event`, up to and including `version`.
pub struct Bookmark {
    pub last_event: ResourceVersion,
    pub version: ResourceVersion,
}

impl Target {
    /// Watches from `from` for a short time, up to a bookmark or to an event that reaches `until`.
    /// `concerns` says whether the event of an object, deleted or not, is one that the cache gets.
    pub async fn next_bookmark(
        &self,
        upstream: &Upstream,
        namespace: &str,
        from: &ResourceVersion,
        until: &ResourceVersion,
        mut concerns: impl FnMut(&ParsedMeta<'_>, bool) -> bool,
    ) -> Result<Bookmark, Error> {
        let url = self.watch_url(namespace, Some(from), WATCH_SECONDS, &[]);
        let accept = if self.metadata_only { METADATA } else { JSON };
        let read = async {
            let mut reply = Reply::new(upstream.send(&url, accept).await?);
            let mut events = Events::new(self.embeds_raw_json());
            let mut bookmark = Bookmark { last_event: from.clone(), version: from.clone() };
            while let Some(chunk) = reply.chunk().await? {
                events.push(&chunk)?;
                while let Some(line) = events.pop() {
                    let (parsed, deleted) = match Event::parse(&line)? {
                        Event::Added(parsed) | Event::Modified(parsed) => (parsed, false),
                        Event::Deleted(parsed) => (parsed, true),
                        Event::Bookmark { version, .. } => {
                            return Ok(Bookmark {
                                version: ResourceVersion::new(&version),
                                ..bookmark
                            });
                        }
                    };
                    bookmark.version = ResourceVersion::new(&parsed.metadata.resource_version);
                    if concerns(&parsed, deleted) {
                        bookmark.last_event = bookmark.version.clone();
                    }
                    if bookmark.version >= *until {
                        return Ok(bookmark);
                    }
                }
            }
            Ok(bookmark)
        };
        timeout(Duration::from_secs(2 * WATCH_SECONDS), read).await.map_err(|_| Error::Silent)?
    }
}
