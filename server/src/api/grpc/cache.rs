//! The service `informerd.v1.Cache`.

use std::sync::Arc;

use informerd_proto::v1::{self as pb, cache_server::Cache};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::{
    encode::{self, Format},
    events::Events,
    listing::Pages,
    request::{self, Common, limit, reader},
    status,
    stream::{self, Frames, Reply},
};
use crate::{
    net::Source,
    queue::Queues,
    read::{Options, Reader, Subscription},
    registry::Registry,
};

type Answer<T> = Result<Response<T>, Status>;

pub struct Service {
    pub registry: Arc<Registry>,
    pub queues: Arc<Queues>,
    pub stop: CancellationToken,
}

impl Service {
    fn reply<T>(&self, reader: &Reader, source: impl Source<Message = Frames>) -> Answer<Reply<T>> {
        Ok(stream::reply(source, reader, &self.stop))
    }
}

#[tonic::async_trait]
impl Cache for Service {
    type ListStream = Reply<pb::ListResponse>;
    type GetByIndexStream = Reply<pb::GetByIndexResponse>;
    type WatchStream = Reply<pb::WatchResponse>;

    async fn get(&self, request: Request<pb::GetRequest>) -> Answer<pb::GetResponse> {
        let (reader, mut request) = reader(&self.registry, request);
        let (query, format) = Common::from(&mut request).parse()?;
        let found = reader.get(&query, &request.name).await?;
        Ok(Response::new(pb::GetResponse {
            object: Some(Format { partial: found.partial, ..format }.object(&found.object)),
            state: Some(encode::state(&found.freshness)),
        }))
    }

    async fn list(&self, request: Request<pb::ListRequest>) -> Answer<Self::ListStream> {
        let (reader, mut request) = reader(&self.registry, request);
        let (query, format) = Common::from(&mut request).parse()?;
        let listing = reader.list(&query, limit(request.limit)).await?;
        self.reply(&reader, Pages::new(listing, format, |reply, _| reply))
    }

    async fn get_by_index(
        &self,
        request: Request<pb::GetByIndexRequest>,
    ) -> Answer<Self::GetByIndexStream> {
        let (reader, mut request) = reader(&self.registry, request);
        let (query, format) = Common::from(&mut request).parse()?;
        let listing =
            reader.lookup(&query, &request.index, &request.values, limit(request.limit)).await?;
        self.reply(
            &reader,
            Pages::new(listing, format, |reply, _| {
                let pb::ListResponse { objects, state, truncated, .. } = reply;
                pb::GetByIndexResponse { objects, state, truncated }
            }),
        )
    }

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Answer<Self::WatchStream> {
        let (reader, mut request) = reader(&self.registry, request);
        let (query, format) = Common::from(&mut request).parse()?;
        let options = Options {
            token: request::resume_token(&request.resume_token)?,
            skip_initial: request.skip_initial,
            changed: request::changed(&request.changed, &request.changed_when)?,
            resync_period: request::resync_period(request.resync_period)?,
            projection: query.projection.clone(),
            with_old: request.with_old,
            ..Options::default()
        };
        let subscription = Subscription::open(reader.clone(), query, options).await?;
        self.reply(&reader, Events { subscription, format })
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
