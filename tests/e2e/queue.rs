//! The Queue service, through the bare generated stubs.
//!
//! To show that an item does *not* come, a test makes a later change and sees that one come first.

mod absence;
mod changes;
mod diagnosis;
mod expressions;
mod handover;
mod lease;
mod mappings;
mod optional;
mod outcomes;
mod refusals;
mod restarts;
mod sources;
mod workers;
mod writes;

use std::{collections::VecDeque, time::Duration};

use informerd_proto::v1::{
    Accepted, ByIndex, ByPath, Done, EnqueueRequest, Item, Join, Mapping, QueueStatus, Source,
    Trigger, WorkRequest, WorkResponse, item, mapping::To, queue_client::QueueClient,
    work_request::Message,
};
use informerd_tests::{
    Api, ControlPlane, Proxy, Relay, Sidecar, config_map, eventually, parse, within,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Code, Status, Streaming,
    transport::{Channel, Endpoint},
};

/// The name of the queue, in tests that have one.
const QUEUE: &str = "test";

/// A namespace, and a sidecar that caches on demand through a proxy.
struct World {
    api: Api,
    ns: String,
    proxy: Proxy,
    sidecar: Sidecar,
}

impl World {
    async fn new() -> Self {
        Self::with_limits("").await
    }

    /// `limits` are YAML: `maxQueues: 1`.
    async fn with_limits(limits: &str) -> Self {
        Self::with_config(&format!("limits: {{{limits}}}"), &["--on-demand"]).await
    }

    /// `NAMESPACE` in `config` stands for the namespace.
    async fn with_config(config: &str, flags: &[&str]) -> Self {
        let plane = ControlPlane::shared().await;
        let (api, proxy) = (plane.api(), Proxy::start(plane).await);
        let ns = api.namespace("queue").await;
        let (kubeconfig, config) =
            (plane.kubeconfig_via(&proxy.url()), config.replace("NAMESPACE", &ns));
        Self { sidecar: Sidecar::with_config(&kubeconfig, &config, flags).await, api, ns, proxy }
    }

    fn source(&self, resource: &str) -> Source {
        Source { resource: resource.into(), namespace: self.ns.clone(), ..Source::default() }
    }

    /// A queue of the namespace's ConfigMaps, one at a time.
    fn definition(&self) -> Join {
        Join { queue: QUEUE.into(), primary: Some(self.source("configmaps")), ..Join::default() }
    }

    /// The same queue, joined by the process with this `worker_id`.
    fn process(&self, worker_id: &str) -> Join {
        Join { worker_id: worker_id.into(), ..self.definition() }
    }

    async fn join(&self, join: Join) -> Worker {
        Worker::join(self.sidecar.queue(), join).await.expect("join")
    }

    /// Cutting the relay is a crash of the worker.
    async fn join_by_relay(&self, join: Join) -> (Worker, Relay) {
        let relay = Relay::start(self.sidecar.address().parse().unwrap()).await;
        (Worker::join(through(&relay), join).await.expect("join"), relay)
    }

    /// Creates or changes a ConfigMap.
    async fn put(&self, name: &str, value: &str) -> Value {
        self.api.apply(&config_map(&self.ns, name, value)).await
    }

    /// Creates or changes an object of a second resource, a ServiceAccount.
    async fn put_child(&self, name: &str, mut metadata: Value) -> Value {
        metadata["namespace"] = self.ns.as_str().into();
        metadata["name"] = name.into();
        let child = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        self.api.apply(&child).await
    }

    async fn enqueue(&self, name: &str) -> Result<(), Status> {
        enqueue(&self.sidecar, &self.ns, name).await
    }

    /// Waits until the queue's status is `wanted`.
    async fn status_is(&self, wanted: impl Fn(&QueueStatus) -> bool) -> QueueStatus {
        status_is(&self.sidecar, wanted).await
    }

    /// Makes `changes` while the watch of a plural is blind, and then has it relist.
    async fn during_a_gap(&self, plural: &str, changes: impl Future<Output = ()>) {
        let watching = || self.proxy.requests(plural).iter().any(|seen| seen.is_watch());
        eventually("a watch", async || watching().then_some(())).await;
        let relists = self.sidecar.cache_status(plural).await.relists;
        self.proxy.hold(plural);
        changes.await;
        let requests = self.proxy.requests(plural).len();
        let gone = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}});
        self.proxy.inject(plural, format!("{gone}\n"));
        let asked_again = || self.proxy.requests(plural).len() > requests;
        eventually("a new request", async || asked_again().then_some(())).await;
        self.proxy.release(plural);
        let relisted =
            async || (self.sidecar.cache_status(plural).await.relists > relists).then_some(());
        eventually("a relist", relisted).await;
    }
}

async fn enqueue(sidecar: &Sidecar, namespace: &str, name: &str) -> Result<(), Status> {
    let request =
        EnqueueRequest { queue: QUEUE.into(), namespace: namespace.into(), name: name.into() };
    within("Enqueue", sidecar.queue().enqueue(request)).await.map(drop)
}

async fn status_is(sidecar: &Sidecar, wanted: impl Fn(&QueueStatus) -> bool) -> QueueStatus {
    let status = async || sidecar.status().await.queues.into_iter().find(|q| q.name == QUEUE);
    eventually("a status of the queue", async || status().await.filter(&wanted)).await
}

/// One Work stream. Dropping it breaks the stream off.
struct Worker {
    accepted: Option<Accepted>,
    requests: Option<mpsc::UnboundedSender<WorkRequest>>,
    responses: Streaming<WorkResponse>,
    items: VecDeque<Item>,
}

impl Worker {
    async fn join(client: QueueClient<Channel>, join: Join) -> Result<Self, Status> {
        Self::open(client, Some(Message::Join(join))).await
    }

    async fn open(
        mut client: QueueClient<Channel>,
        message: Option<Message>,
    ) -> Result<Self, Status> {
        let (requests, receiver) = mpsc::unbounded_channel();
        requests.send(WorkRequest { message }).unwrap();
        let call = client.work(UnboundedReceiverStream::new(receiver));
        let mut responses = within("Work", call).await?.into_inner();
        let accepted = within("the join's answer", responses.message()).await?;
        let WorkResponse { items, accepted, .. } = accepted.expect("an open stream");
        assert_eq!(items, []);
        Ok(Self { accepted, requests: Some(requests), responses, items: VecDeque::new() })
    }

    /// The next item, which must be for `name`.
    async fn expect(&mut self, name: &str) -> Item {
        let item = self.next().await;
        assert_eq!(item.name, name);
        item
    }

    async fn message(&mut self) -> WorkResponse {
        let response = within("a message", self.responses.message()).await;
        response.expect("a message").expect("an open stream")
    }

    async fn next(&mut self) -> Item {
        loop {
            if let Some(item) = self.items.pop_front() {
                return item;
            }
            let items = self.message().await.items;
            self.items.extend(items);
        }
    }

    /// Finishes the next items, which must be for `names`, in any order.
    async fn reconcile(&mut self, names: &[&str]) -> Vec<Item> {
        let mut items = Vec::new();
        for _ in names {
            let item = self.next().await;
            self.succeed(&item);
            assert!(names.contains(&item.name.as_str()), "{} is not in {names:?}", item.name);
            items.push(item);
        }
        items.sort_by_key(|item| names.iter().position(|name| *name == item.name));
        assert_eq!(items.iter().map(|item| &item.name).collect::<Vec<_>>(), names);
        items
    }

    fn send(&self, message: Message) {
        // A stream that has ended says why when it is read.
        let _ = self.requests.as_ref().unwrap().send(WorkRequest { message: Some(message) });
    }

    fn finish(&self, item: &Item, done: Done) {
        self.send(Message::Done(Done { id: item.id, ..done }));
    }

    fn succeed(&self, item: &Item) {
        self.finish(item, Done::default());
    }

    /// Half-closes, and waits for the clean end.
    async fn leave(mut self) {
        self.requests = None;
        while within("the end", self.responses.message()).await.expect("a clean end").is_some() {}
    }

    /// The error that the stream ends with, before any further item.
    async fn end(&mut self) -> Status {
        within("the end", self.responses.message()).await.expect_err("an error")
    }
}

fn through(relay: &Relay) -> QueueClient<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{}", relay.address())).unwrap();
    QueueClient::new(endpoint.connect_lazy())
}

fn failure(error: &str) -> Done {
    Done { error: Some(error.into()), ..Done::default() }
}

fn duration(duration: Duration) -> Option<prost_types::Duration> {
    duration.try_into().ok()
}

fn requeue_after(wait: Duration) -> Done {
    Done { requeue_after: duration(wait), ..Done::default() }
}

/// The `value` in an item's ConfigMap, or why the item has none.
fn value(item: &Item) -> Result<String, item::Absence> {
    match item.primary.as_ref().expect("an object or its absence") {
        item::Primary::Object(object) => {
            Ok(parse(object)["data"]["value"].as_str().unwrap().into())
        }
        item::Primary::Absent(why) => Err((*why).try_into().unwrap()),
    }
}

/// Each trigger as its cause, and for a change its source and the object's name.
fn triggers(item: &Item) -> Vec<String> {
    let words = |t: &Trigger| format!("{} {} {}", t.cause, t.source, t.name).trim().to_owned();
    item.triggers.iter().map(words).collect()
}

fn watching(source: Source, to: To) -> Mapping {
    Mapping { source: Some(source), to: Some(to), ..Mapping::default() }
}

fn by_index(source: Source, index: &str) -> Mapping {
    watching(source, To::ByIndex(ByIndex { index: index.into(), ..ByIndex::default() }))
}

fn by_path(source: Source, name: &str, namespace: &str) -> Mapping {
    watching(source, To::ByPath(ByPath { name: name.into(), namespace: namespace.into() }))
}

/// The metadata of an object that `owner` controls.
fn controlled_by(owner: &Value) -> Value {
    json!({"ownerReferences": [{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]})
}

#[track_caller]
fn assert_status(status: &Status, code: Code, words: &str) {
    assert!(status.code() == code && status.message().contains(words), "{words}: {status:?}");
}
