//! A reader of `Watch` that rebuilds the state from the events, and checks each against it.
//!
//! It reads only when asked to, so a watcher that is left alone is a stalled reader.

use std::collections::{BTreeMap, VecDeque};

use informerd_proto::v1::{
    Event, Object, State, WatchRequest, WatchResponse, cache_client::CacheClient, event::Type,
};
use tonic::{
    Status, Streaming,
    client::GrpcService,
    codegen::{Body, Bytes},
};

use crate::within;

/// A channel, bare or with an interceptor.
pub trait Transport: GrpcService<tonic::body::Body, ResponseBody: Reply> {}
impl<T: GrpcService<tonic::body::Body, ResponseBody: Reply>> Transport for T {}

pub trait Reply: Body<Data = Bytes, Error = Status> + Send + 'static {}
impl<T: Body<Data = Bytes, Error = Status> + Send + 'static> Reply for T {}

pub struct Watcher {
    stream: Streaming<WatchResponse>,
    request: WatchRequest,
    unread: VecDeque<Event>,
    /// Whether `objects` holds every object that the watch covers. Only then can a gap or a repeat
    /// be detected.
    complete: bool,
    /// What the messages so far add up to, by namespace and name.
    pub objects: BTreeMap<(String, String), Object>,
    /// The last token received, unless a RESET has voided it.
    pub token: String,
    /// The `state` of the last message.
    pub state: State,
    /// How many RESETs have come.
    pub resets: usize,
}

impl Watcher {
    pub async fn open(
        mut client: CacheClient<impl Transport>,
        request: WatchRequest,
    ) -> Result<Self, Status> {
        Ok(Self {
            stream: within("Watch", client.watch(request.clone())).await?.into_inner(),
            complete: !request.skip_initial && request.resume_token.is_empty(),
            token: request.resume_token.clone(),
            request,
            unread: VecDeque::new(),
            objects: BTreeMap::new(),
            state: State::default(),
            resets: 0,
        })
    }

    /// Opens the watch again from its token, and keeps `objects`.
    pub async fn resume(&mut self, mut client: CacheClient<impl Transport>) -> Result<(), Status> {
        let resume_token = self.token.clone();
        if resume_token.is_empty() {
            self.objects.clear();
        }
        let request = WatchRequest { resume_token, skip_initial: false, ..self.request.clone() };
        self.stream = within("Watch", client.watch(request)).await?.into_inner();
        Ok(())
    }

    /// Reads and applies one message. Its events are also kept for [`Self::next`].
    pub async fn message(&mut self) -> Result<WatchResponse, Status> {
        let message = within("a watch message", self.stream.message()).await?;
        let message = message.expect("a watch ends only with an error");
        message.events.iter().for_each(|event| self.apply(event));
        self.unread.extend(message.events.iter().cloned());
        if !message.resume_token.is_empty() {
            self.token.clone_from(&message.resume_token);
        }
        self.state = message.state.clone().expect("every message has a state");
        Ok(message)
    }

    /// The next event.
    pub async fn next(&mut self) -> Event {
        self.read_until("an event", |watcher| !watcher.unread.is_empty()).await;
        self.unread.pop_front().unwrap()
    }

    /// The next `count` events.
    pub async fn take(&mut self, count: usize) -> Vec<Event> {
        self.read_until("more events", |watcher| watcher.unread.len() >= count).await;
        self.unread.drain(..count).collect()
    }

    /// The events up to and including the next SYNCED.
    pub async fn until_synced(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while events.last().is_none_or(|event: &Event| event.r#type() != Type::Synced) {
            events.push(self.next().await);
        }
        events
    }

    /// Reads until `done` holds, and returns every event not yet returned.
    pub async fn until(&mut self, what: &str, done: impl FnMut(&Self) -> bool) -> Vec<Event> {
        self.read_until(what, done).await;
        self.unread.drain(..).collect()
    }

    /// The names in `objects`, in order.
    pub fn names(&self) -> Vec<&str> {
        self.objects.keys().map(|(_, name)| name.as_str()).collect()
    }

    async fn read_until(&mut self, what: &str, mut done: impl FnMut(&Self) -> bool) {
        let read = async {
            while !done(self) {
                self.message().await.unwrap_or_else(|end| panic!("waiting for {what}: {end}"));
            }
        };
        within(what, read).await;
    }

    fn apply(&mut self, event: &Event) {
        if event.r#type() == Type::Reset {
            self.objects.clear();
            self.token.clear();
            self.complete = true;
            self.resets += 1;
        }
        let Some(object) = &event.object else { return };
        let key = (object.namespace.clone(), object.name.clone());
        let known = match event.r#type() {
            Type::Deleted => self.objects.remove(&key),
            _ => self.objects.insert(key, object.clone()),
        };
        let follows = match (event.r#type(), &known) {
            (Type::Added, known) => known.is_none(),
            (_, None) => !self.complete,
            (Type::Modified, Some(known)) => {
                known.uid == object.uid && known.resource_version != object.resource_version
            }
            (_, Some(known)) => known.uid == object.uid,
        };
        let known = known.map(|known| (known.uid, known.resource_version));
        assert!(
            follows,
            "{} of {} can't follow {known:?}",
            event.r#type().as_str_name(),
            object.name
        );
    }
}

/// Each event in a few words: `ADDED web`, `DELETED web INFERRED`, `SYNCED`.
pub fn summary(events: &[Event]) -> Vec<String> {
    let words = |event: &Event| {
        let name = event.object.as_ref().map(|object| object.name.as_str());
        let reason = (event.delete_reason != 0).then(|| event.delete_reason().as_str_name());
        let words = [Some(event.r#type().as_str_name()), name, reason];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    events.iter().map(words).collect()
}
