//! The client's RPCs. Each is safe to repeat, so each is tried again while informerd does not
//! answer, for as long as [`Config::wait`] allows. A list is returned whole or not at all.

use std::{sync::Arc, time::Duration};

use informerd_proto::v1::{
    self, cache_client::CacheClient, query_client::QueryClient, queue_client::QueueClient,
};
use prost::Message;
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, Status, transport::Channel};

use crate::{
    Config, Error, ErrorKind, Informer, Object, Query, ReconnectingWatch, State, StatusResponse,
    Watch, WatchOptions,
    backoff::Backoff,
    confirm::{ExpressionWarning, Required},
    connection::TokenFile,
    query::{duration, request, strings},
    rotation::{Rotation, RotationTask},
};

/// The largest legal objects are several times gRPC's default of 4 MiB once they are JSON.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// tonic panics on a deadline that the `grpc-timeout` header can't hold.
const MAX_TIMEOUT: Duration = Duration::from_hours(24 * 365);

/// A connection to informerd. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    channel: Channel,
    config: Arc<Config>,
    token_file: Option<Arc<TokenFile>>,
    rotation: Arc<Rotation>,
}

/// The answer to [`Client::get`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lookup {
    /// `None` only if the object is absent from a synced cache that covers it.
    pub object: Option<Object>,
    /// How current the answer is.
    pub state: State,
}

/// One snapshot, in the apiserver's order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct List {
    /// The matching objects.
    pub objects: Vec<Object>,
    /// How current the answer is.
    pub state: State,
    /// The query's limit left out an object.
    pub truncated: bool,
    /// With [`WatchOptions::resume_token`], a watch of the same resource, namespace and selectors
    /// goes on from this snapshot. It is empty if the list is truncated, or comes from an index or
    /// from an older informerd.
    pub resume_token: String,
}

impl List {
    fn push(&mut self, objects: Vec<v1::Object>, state: Option<State>, truncated: bool) {
        self.objects.extend(objects.into_iter().map(Object::new));
        self.state = state.unwrap_or_default();
        self.truncated = truncated;
    }
}

impl Client {
    /// A client for [`Config::from_env`].
    pub fn from_env() -> Result<Self, Error> {
        Self::new(Config::from_env())
    }

    /// Checks `config`, and connects on first use. Call it inside a tokio runtime.
    pub fn new(config: Config) -> Result<Self, Error> {
        let token_file = config.token_file.clone().map(TokenFile::new).map(Arc::new);
        Ok(Self {
            channel: config.channel()?,
            config: Arc::new(config),
            token_file,
            rotation: Arc::default(),
        })
    }

    /// One object by name.
    pub async fn get(&self, query: &Query, name: &str) -> Result<Lookup, Error> {
        let message = request!(query, GetRequest { name: name.into() });
        let lookup = self.call(message, query.timeout, |request| async {
            let (object, state) = match self.cache().get(request).await.map(|r| r.into_inner()) {
                Ok(reply) => (Some(Object::new(reply.object.unwrap_or_default())), reply.state),
                Err(status) if status.code() == Code::NotFound => (None, state_in(&status)),
                Err(status) => return Err(status),
            };
            Ok(Lookup { object, state: state.unwrap_or_default() })
        });
        let lookup = lookup.await?;
        self.check_state(query, &lookup.state)?;
        Ok(lookup)
    }

    /// Every matching object.
    pub async fn list(&self, query: &Query) -> Result<List, Error> {
        let list = self.call(query.request.clone(), query.timeout, |request| async {
            let mut parts = self.cache().list(request).await?.into_inner();
            let mut list = List::default();
            while let Some(part) = parts.message().await? {
                list.push(part.objects, part.state, part.truncated);
                list.resume_token = part.resume_token;
            }
            Ok(list)
        });
        let list = list.await?;
        self.check_state(query, &list.state)?;
        Ok(list)
    }

    /// Every matching object with one of `values` in `index`: `namespace`, `owner` (by UID),
    /// `label:KEY`, a name from informerd's config, a path such as `.spec.nodeName`, or
    /// `cel(EXPRESSION)`.
    /// [`path_index`](crate::path_index) makes one index of several paths.
    pub async fn get_by_index(
        &self,
        query: &Query,
        index: &str,
        values: impl IntoIterator<Item: Into<String>>,
    ) -> Result<List, Error> {
        let index = index.into();
        let values = strings(values);
        let limit = query.request.limit;
        let message = request!(query, GetByIndexRequest { index, values, limit });
        let list = self.call(message, query.timeout, |request| async {
            let mut parts = self.cache().get_by_index(request).await?.into_inner();
            let mut list = List::default();
            while let Some(part) = parts.message().await? {
                list.push(part.objects, part.state, part.truncated);
            }
            Ok(list)
        });
        let list = list.await?;
        self.check_state(query, &list.state)?;
        Ok(list)
    }

    /// One Watch stream, as informerd sends it. It ends with its connection; see
    /// [`reconnecting_watch`](Self::reconnecting_watch) for one that does not.
    pub async fn watch(&self, query: &Query, options: &WatchOptions) -> Result<Watch, Error> {
        let WatchOptions {
            resume_token,
            skip_initial,
            with_old,
            changed,
            changed_when,
            resync_period,
        } = options.clone();
        let mut required = Required::by(query);
        required.changed_when = !changed_when.is_empty();
        let resync_period = Some(duration(resync_period));
        let message = request!(
            query,
            WatchRequest {
                resume_token,
                skip_initial,
                with_old,
                changed,
                changed_when,
                resync_period
            }
        );
        let rotation = self.follow_token().await?;
        let stream =
            self.call(message, None, |request| async { self.cache().watch(request).await });
        Ok(Watch {
            stream: stream.await?.into_inner(),
            address: self.address().into(),
            required: Some(required),
            warning: ExpressionWarning::default(),
            _rotation: rotation,
        })
    }

    /// The raw events of a watch that reconnects and resumes. It does nothing unless polled.
    pub fn reconnecting_watch(&self, query: Query, options: WatchOptions) -> ReconnectingWatch {
        ReconnectingWatch::new(self.without_wait(), query, options)
    }

    /// A watch that reconnects, resumes, and turns whatever it missed into differences.
    pub fn informer(&self, query: Query, options: WatchOptions) -> Informer {
        Informer::new(self, query, options)
    }

    /// What is cached and queued, and what is wrong.
    pub async fn status(&self) -> Result<StatusResponse, Error> {
        self.call(v1::StatusRequest {}, None, |request| async {
            Ok(self.cache().status(request).await?.into_inner())
        })
        .await
    }

    /// Adds a key to a controller's queue. `namespace` is empty for a cluster-scoped primary.
    pub async fn enqueue(&self, queue: &str, namespace: &str, name: &str) -> Result<(), Error> {
        let (queue, namespace, name) = (queue.into(), namespace.into(), name.into());
        self.call(v1::EnqueueRequest { queue, namespace, name }, None, |request| async {
            self.queue().enqueue(request).await.map(drop)
        })
        .await
    }

    /// Fails if informerd has ignored an option of `query`, and warns if an expression failed.
    pub(crate) fn check_state(&self, query: &Query, state: &State) -> Result<(), Error> {
        ExpressionWarning::default().observe(state);
        Required::by(query).check(state, self.address())
    }

    /// This client, for a stream with its own retry loop, which reports an outage at once.
    pub(crate) fn without_wait(&self) -> Self {
        let config = Arc::new(Config { wait: Duration::ZERO, ..Config::clone(&self.config) });
        Self { config, ..self.clone() }
    }

    /// While a stream holds the result, informerd is shown each new token in the file.
    pub(crate) async fn follow_token(&self) -> Result<Option<Arc<RotationTask>>, Error> {
        let Some(file) = &self.token_file else { return Ok(None) };
        self.rotation.follow(file, self.cache()).await.map(Some)
    }

    pub(crate) fn query(&self) -> QueryClient<Channel> {
        QueryClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn cache(&self) -> CacheClient<Channel> {
        CacheClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn queue(&self) -> QueueClient<Channel> {
        QueueClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn address(&self) -> &str {
        &self.config.address
    }

    pub(crate) async fn authorized<T>(&self, message: T) -> Result<Request<T>, Error> {
        let mut request = Request::new(message);
        if let Some(file) = &self.token_file {
            request.metadata_mut().insert("authorization", file.authorization().await?);
        }
        Ok(request)
    }

    pub(crate) async fn call<M: Clone, T, F: Future<Output = Result<T, Status>>>(
        &self,
        message: M,
        timeout: Option<Duration>,
        attempt: impl Fn(Request<M>) -> F,
    ) -> Result<T, Error> {
        let started = Instant::now();
        let patience = self.config.wait.min(timeout.unwrap_or(Duration::MAX));
        let mut backoff = Backoff::default();
        loop {
            let mut request = self.authorized(message.clone()).await?;
            if let Some(timeout) = timeout {
                request.set_timeout(timeout.saturating_sub(started.elapsed()).min(MAX_TIMEOUT));
            }
            let error = match attempt(request).await {
                Ok(reply) => return Ok(reply),
                Err(status) => Error::from_status(&status, self.address()),
            };
            let delay = backoff.next_delay();
            if error.kind() != ErrorKind::Unreachable || started.elapsed() + delay >= patience {
                return Err(error);
            }
            sleep(delay).await;
        }
    }
}

fn state_in(status: &Status) -> Option<State> {
    let details = tonic_types::pb::Status::decode(status.details()).ok()?.details;
    let state = details.iter().find(|any| any.type_url.ends_with("/informerd.v1.State"))?;
    State::decode(state.value.as_slice()).ok()
}
