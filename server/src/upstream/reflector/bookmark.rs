//! Gets a bookmark without waiting for the reflector's own watch, which has one only each minute.
//!
//! The apiserver sends a bookmark 2 s before a watch's timeout. So a second watch of the same
//! objects, with a timeout of 3 s, gets one in about a second.

use std::time::Duration;

use informerd_syntax::{
    frames::{Event, Events},
    version::ResourceVersion,
};
use tokio::time::timeout;

use super::{Target, reply::Reply, request::METADATA};
use crate::upstream::{Error, Upstream};

const WATCH_SECONDS: u64 = 3;

/// No object changed after `last_event`, up to and including `version`.
pub struct Bookmark {
    pub last_event: ResourceVersion,
    pub version: ResourceVersion,
}

impl Target {
    /// The first bookmark of a short watch from `from`, unless that watch ends without one.
    pub async fn next_bookmark(
        &self,
        upstream: &Upstream,
        namespace: &str,
        from: ResourceVersion,
    ) -> Result<Option<Bookmark>, Error> {
        let url = self.watch_url(namespace, Some(&from), WATCH_SECONDS, &[]);
        let read = async {
            let mut reply = Reply::new(upstream.get(&url, METADATA).await?);
            let mut events = Events::new(false);
            let mut last_event = from;
            while let Some(chunk) = reply.chunk().await? {
                events.push(&chunk)?;
                while let Some(line) = events.pop() {
                    match Event::parse(&line)? {
                        Event::Added(parsed) | Event::Modified(parsed) | Event::Deleted(parsed) => {
                            last_event = ResourceVersion::new(&parsed.metadata.resource_version);
                        }
                        Event::Bookmark { version, .. } => {
                            let version = ResourceVersion::new(&version);
                            return Ok(Some(Bookmark { last_event, version }));
                        }
                    }
                }
            }
            Ok(None)
        };
        timeout(Duration::from_secs(2 * WATCH_SECONDS), read).await.map_err(|_| Error::Silent)?
    }
}
