//! The service `informerd.v1.Cache`.

use std::sync::Arc;

use informerd_proto::v1::{self as pb, cache_server::Cache};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::{
    encode::{self, Format},
    events::Events,
    request::{self, Common},
    status,
    stream::{self, Frames, Reply},
};
use crate::{
    model::{Error, Reason},
    net::Source,
    queue::Queues,
    read::{Listing, Options, Reader, Subscription},
    registry::Registry,
};

type Answer<T> = Result<Response<T>, Status>;

pub struct Service {
    pub registry: Arc<Registry>,
    pub queues: Arc<Queues>,
    pub stop: CancellationToken,
}

impl Service {
    /// The reader for a call, and the call's message.
    fn reader<T>(&self, request: Request<T>) -> (Reader, T) {
        let (headers, mut extensions, message) = request.into_parts();
        let reader = Reader {
            registry: self.registry.clone(),
            caller: extensions.remove(),
            deadline: request::deadline(&headers),
        };
        (reader, message)
    }

    fn reply<T>(&self, source: impl Source<Message = Frames>) -> Answer<Reply<T>> {
        Ok(stream::reply(source, self.registry.limits().stall_timeout, &self.stop))
    }
}

fn limit(limit: u32) -> Option<usize> {
    (limit > 0).then_some(limit as usize)
}

#[tonic::async_trait]
impl Cache for Service {
    type ListStream = Reply<pb::ListResponse>;
    type GetByIndexStream = Reply<pb::GetByIndexResponse>;
    type WatchStream = Reply<pb::WatchResponse>;

    async fn get(&self, request: Request<pb::GetRequest>) -> Answer<pb::GetResponse> {
        let (reader, mut request) = self.reader(request);
        let (query, format) = Common::from(&mut request).parse()?;
        let found = reader.get(&query, &request.name).await?;
        Ok(Response::new(pb::GetResponse {
            object: Some(Format { partial: found.partial, ..format }.object(&found.object)),
            state: Some(encode::state(&found.freshness)),
        }))
    }

    async fn list(&self, request: Request<pb::ListRequest>) -> Answer<Self::ListStream> {
        let (reader, mut request) = self.reader(request);
        let (query, format) = Common::from(&mut request).parse()?;
        let listing = reader.list(&query, limit(request.limit)).await?;
        self.reply(Pages::new(listing, format, |reply| reply))
    }

    async fn get_by_index(
        &self,
        request: Request<pb::GetByIndexRequest>,
    ) -> Answer<Self::GetByIndexStream> {
        let (reader, mut request) = self.reader(request);
        let (query, format) = Common::from(&mut request).parse()?;
        let listing =
            reader.lookup(&query, &request.index, &request.values, limit(request.limit)).await?;
        self.reply(Pages::new(listing, format, |reply| {
            let pb::ListResponse { objects, state, truncated, .. } = reply;
            pb::GetByIndexResponse { objects, state, truncated }
        }))
    }

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Answer<Self::WatchStream> {
        let (reader, mut request) = self.reader(request);
        let (query, format) = Common::from(&mut request).parse()?;
        let options = Options {
            token: request::resume_token(&request.resume_token)?,
            skip_initial: request.skip_initial,
            exact: None,
            changed: request::paths("changed", &request.changed)?,
            resync_period: request::resync_period(request.resync_period)?,
            projection: query.projection.clone(),
            with_old: request.with_old,
        };
        let subscription = Subscription::open(reader, query, options).await?;
        self.reply(Events { subscription, format })
    }

    async fn status(&self, request: Request<pb::StatusRequest>) -> Answer<pb::StatusResponse> {
        let caller = request.extensions().get();
        let caches = status::caches(&self.registry, caller).await?;
        // A caller who may see no cache learns nothing of the server either.
        let sees_cluster = caller.is_none() || !caches.is_empty();
        Ok(Response::new(pb::StatusResponse {
            caches,
            queues: super::queue::status(&self.queues, caller).await?,
            cluster: sees_cluster.then(|| status::cluster(&self.registry.upstream)),
            config_error: status::config_error(&self.registry, caller).await?,
        }))
    }
}

/// The messages of a list or a lookup.
struct Pages<T> {
    /// `None` after the last page; an error once the snapshot was let go.
    listing: Result<Option<Listing>, Error>,
    format: Format,
    wrap: fn(pb::ListResponse) -> T,
}

impl<T> Pages<T> {
    fn new(listing: Listing, format: Format, wrap: fn(pb::ListResponse) -> T) -> Self {
        let format = Format { partial: listing.partial, ..format };
        Self { listing: Ok(Some(listing)), format, wrap }
    }
}

impl<T: prost::Message + 'static> Source for Pages<T> {
    type Message = Frames;

    async fn next(&mut self) -> Result<Option<Frames>, Error> {
        let Some(listing) = self.listing.as_mut().map_err(|error| error.clone())? else {
            return Ok(None);
        };
        let page = listing.next(&self.format.projection).await;
        let token = listing.token.filter(|_| page.last && !page.truncated);
        let reply = pb::ListResponse {
            objects: page.objects.iter().map(|object| self.format.object(object)).collect(),
            state: Some(encode::state(&listing.freshness)),
            truncated: page.truncated,
            resume_token: token.map(|token| token.to_string()).unwrap_or_default(),
        };
        if page.last {
            self.listing = Ok(None);
        }
        Ok(Some(Frames::of(&(self.wrap)(reply))))
    }

    fn release(&mut self) {
        if matches!(self.listing, Ok(Some(_))) {
            self.listing = Err(Reason::ReaderStalled.because(
                "the list was not read for longer than limits.stallTimeout, and is incomplete: \
                 call again, and read it through before the slow work",
            ));
        }
    }
}
