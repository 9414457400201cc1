//! The service `informerd.v1.Cache`.

use std::sync::Arc;

use informerd_proto::v1::{self as pb, cache_server::Cache};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::{
    encode::{self, Format},
    request::{self, Action, Read},
    status,
    stream::{self, Reply, Source},
};
use crate::{
    cache::IndexBy,
    error::{Error, Reason},
    object::Key,
    query::{self, Listing, Options, Token, Watch},
    queue::Queues,
    registry::Registry,
};

const MAX_VALUES: usize = 10_000;

type Answer<T> = Result<Response<T>, Status>;

pub struct Service {
    pub registry: Arc<Registry>,
    pub queues: Arc<Queues>,
    pub stop: CancellationToken,
}

impl Service {
    fn reply<S: Source>(&self, source: S) -> Answer<Reply<S::Message>> {
        Ok(stream::reply(source, self.registry.limits.stall_timeout, &self.stop))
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
        let (headers, call, mut request) = request.into_parts();
        let mut read = Read::parse(&self.registry, &headers, (&mut request).into()).await?;
        let (resource, namespace) = (&read.need.resource.resource, &read.need.namespace);
        if request.name.is_empty() || request.name.contains('/') {
            let message = "`name` must be an object's name, without its namespace or a slash";
            return Err(Reason::InvalidRequest.because(message).into());
        }
        if resource.namespaced && namespace.is_empty() {
            let message = format!("{resource} is namespaced: give `namespace`");
            return Err(Reason::InvalidRequest.because(message).into());
        }
        read.barrier = read.barrier.map(|barrier| barrier.at(Key::new(namespace, &request.name)));
        let (view, format) =
            read.open(&self.registry, call.get(), Action::Get(&request.name)).await?;
        let (object, state) = view.get(&request.name)?;
        let (object, state) = (Some(format.object(&object)), Some(encode::state(&state)));
        Ok(Response::new(pb::GetResponse { object, state }))
    }

    async fn list(&self, request: Request<pb::ListRequest>) -> Answer<Self::ListStream> {
        let (headers, call, mut request) = request.into_parts();
        let read = Read::parse(&self.registry, &headers, (&mut request).into()).await?;
        let (view, format) = read.open(&self.registry, call.get(), Action::List).await?;
        self.reply(Pages::new(view.list(limit(request.limit))?, format, |reply| reply))
    }

    async fn get_by_index(
        &self,
        request: Request<pb::GetByIndexRequest>,
    ) -> Answer<Self::GetByIndexStream> {
        let (headers, call, mut request) = request.into_parts();
        let mut read = Read::parse(&self.registry, &headers, (&mut request).into()).await?;
        if !(1..=MAX_VALUES).contains(&request.values.len()) {
            let message = format!("`values` must have 1 to {MAX_VALUES} values to look up");
            return Err(Reason::InvalidRequest.because(message).into());
        }
        let by = query::index_by(&self.registry, &read.need.resource.resource, &request.index)?;
        if let Some(IndexBy::Path(path)) = &by {
            read.need.paths.push(path.clone());
        }
        let patience = read.patience;
        let (view, format) = read.open(&self.registry, call.get(), Action::Lookup).await?;
        let index = match by {
            Some(by) => Some(view.index(&by, self.registry.limits.max_indexes, patience).await?),
            None => None,
        };
        let listing = view.lookup(index.as_deref(), &request.values, limit(request.limit))?;
        self.reply(Pages::new(listing, format, |pb::ListResponse { objects, state, truncated }| {
            pb::GetByIndexResponse { objects, state, truncated }
        }))
    }

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Answer<Self::WatchStream> {
        let (headers, call, mut request) = request.into_parts();
        let token = Some(&*request.resume_token).filter(|token| !token.is_empty());
        let options = Options {
            token: token.map(Token::parse).transpose()?,
            skip_initial: request.skip_initial,
            changed: request::paths("changed", &request.changed)?,
            resync_period: request::resync_period(request.resync_period)?,
            with_old: request.with_old,
            ..Options::default()
        };
        let mut read = Read::parse(&self.registry, &headers, (&mut request).into()).await?;
        read.need.paths.clone_from(&options.changed);
        let (view, format) = read.open(&self.registry, call.get(), Action::Watch).await?;
        let watch = Watch::new(view, Options { projection: format.projection.clone(), ..options });
        self.reply(Events { watch, format })
    }

    async fn status(&self, request: Request<pb::StatusRequest>) -> Answer<pb::StatusResponse> {
        Ok(Response::new(pb::StatusResponse {
            caches: status::caches(&self.registry, request.extensions().get()).await?,
            queues: super::queue::status(&self.queues, request.extensions().get()).await?,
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
        Self { listing: Ok(Some(listing)), format, wrap }
    }
}

impl<T: prost::Message + 'static> Source for Pages<T> {
    type Message = T;

    async fn next(&mut self) -> Result<Option<T>, Error> {
        let Some(listing) = self.listing.as_mut().map_err(|error| error.clone())? else {
            return Ok(None);
        };
        let page = listing.next(&self.format.projection).await;
        let reply = pb::ListResponse {
            objects: page.objects.iter().map(|object| self.format.object(object)).collect(),
            state: Some(encode::state(&listing.state)),
            truncated: page.truncated,
        };
        if page.last {
            self.listing = Ok(None);
        }
        Ok(Some((self.wrap)(reply)))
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

struct Events {
    watch: Watch,
    format: Format,
}

impl Source for Events {
    type Message = pb::WatchResponse;

    async fn next(&mut self) -> Result<Option<pb::WatchResponse>, Error> {
        let batch = self.watch.next().await;
        let with_old = self.watch.options().with_old;
        Ok(Some(pb::WatchResponse {
            events: batch.events.iter().map(|event| self.format.event(event, with_old)).collect(),
            resume_token: batch.token.map(|token| token.to_string()).unwrap_or_default(),
            state: Some(encode::state(&batch.state)),
        }))
    }

    fn release(&mut self) {
        self.watch.release();
    }
}
