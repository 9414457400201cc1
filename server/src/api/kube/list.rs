//! Streams a list, or one page of it, from a snapshot.

use std::{mem::take, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::TryStreamExt;
use http::Response;
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::encode::Encoder;
use crate::{
    model::{Error, Reason},
    net::{Body, Paced, Source, guard_against_stalls},
    quota::Pacer,
    quota::{Account, Permit},
    read::{Listing, Projection},
    store::Object,
};

/// A piece of the reply ends with the item that takes it past this size.
const PIECE_BYTES: usize = 48 << 10;

/// The matching objects at one version, in the apiserver's order. It shares them with the store.
pub struct Snapshot {
    pub objects: Vec<Arc<Object>>,
    version: String,
    encoder: Encoder,
    /// The apiserver counts what remains only of a list that has no selector.
    counts_remaining: bool,
    _permit: Option<Permit>,
}

impl Snapshot {
    pub async fn new(mut listing: Listing, encoder: Encoder, counts_remaining: bool) -> Arc<Self> {
        let mut objects = Vec::new();
        loop {
            let page = listing.next(&Projection::Keys).await;
            objects.extend(page.objects.iter().map(|object| object.stored()));
            if page.last {
                break;
            }
        }
        let version =
            listing.freshness.version.as_ref().map(|it| it.to_string()).unwrap_or_default();
        Arc::new(Self {
            objects,
            version,
            encoder,
            counts_remaining,
            _permit: listing.into_permit(),
        })
    }

    /// The reply with these items. `token` leads to the rest, if there is any.
    pub fn reply(
        self: Arc<Self>,
        items: Range<usize>,
        token: Option<String>,
        stall_timeout: Duration,
        account: Option<Arc<Account>>,
    ) -> Response<Body> {
        let mut metadata = json!({"resourceVersion": self.version});
        if let Some(token) = token {
            metadata["continue"] = token.into();
            if self.counts_remaining {
                metadata["remainingItemCount"] = (self.objects.len() - items.end).into();
            }
        }
        let [start, end] = self.encoder.list_ends(metadata, items.is_empty());
        let pieces = Pieces { snapshot: Some(self.clone()), items, start, end };
        // A shutdown lets a list finish.
        let frames = guard_against_stalls(
            Paced(pieces, Pacer::new(account.as_ref())),
            stall_timeout,
            &CancellationToken::new(),
        )
        .try_filter_map(|piece| std::future::ready(Ok(piece.map(Frame::data))));
        self.encoder.reply(Body::new(StreamBody::new(frames)))
    }
}

struct Pieces {
    /// `None` once the reader has stalled.
    snapshot: Option<Arc<Snapshot>>,
    /// Those that are still to be sent.
    items: Range<usize>,
    /// The text before the first item, and that after the last. Each is empty once it is sent.
    start: String,
    end: String,
}

impl Source for Pieces {
    type Message = Bytes;

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if self.end.is_empty() {
            return Ok(None);
        }
        // The error resets the stream, so that a part of a list never looks whole.
        let stalled = || Reason::ReaderStalled.because("the list was not read");
        let snapshot = self.snapshot.as_ref().ok_or_else(stalled)?;
        tokio::task::coop::consume_budget().await;
        let mut piece = take(&mut self.start);
        piece.reserve(PIECE_BYTES + PIECE_BYTES / 4);
        while piece.len() < PIECE_BYTES
            && let Some(item) = self.items.next()
        {
            snapshot.encoder.push_item(&snapshot.objects[item].json(), &mut piece);
            if !self.items.is_empty() {
                piece.push(',');
            }
        }
        if self.items.is_empty() {
            piece += &take(&mut self.end);
        }
        Ok(Some(piece.into()))
    }

    fn release(&mut self) {
        self.snapshot = None;
    }
}
