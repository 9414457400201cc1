//! A client of the Kubernetes API listener that behaves as client-go's reflector does, and records
//! all that it is sent. It lists, watches from the last version that it saw, and lists again after
//! an ERROR. It moves between the sidecars, as a load balancer would move it.

use std::{ops::Range, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{HeaderMap, Request};
use rand::{RngExt, rngs::StdRng};
use serde_json::Value;
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{sleep, timeout},
};

use super::{
    clients::RETRY,
    subject::{Subject, WIDGET_GROUP, random_selection, summarize, text},
    writer::LastWrite,
};
use crate::{
    Api, HttpClient,
    history::{Change, Filter, HttpStep},
    outcome,
};

/// How long after its timeout a request is given up. A muted upstream never ends one.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct HttpWatcher {
    subject: Subject,
    listeners: [HttpClient; 2],
    last_write: LastWrite,
    rng: StdRng,
    recording: UnboundedSender<HttpStep>,
    /// Which of the listeners it is with.
    replica: usize,
    /// Whether the cache gave the last reply. If not, the other sidecar's may give the next.
    was_served: bool,
    /// Whether it takes Widgets to be served as v2.
    uses_v2: bool,
    filter: Filter,
    /// The last version that it saw, or 0.
    version: u64,
    must_list: bool,
}

impl HttpWatcher {
    pub(super) fn new(
        subject: Subject,
        listeners: [HttpClient; 2],
        last_write: LastWrite,
        rng: StdRng,
        recording: UnboundedSender<HttpStep>,
    ) -> Self {
        Self {
            subject,
            listeners,
            last_write,
            rng,
            recording,
            replica: 0,
            was_served: false,
            uses_v2: false,
            filter: Filter::default(),
            version: 0,
            must_list: true,
        }
    }

    /// Each watch asks for a timeout of some number of seconds in `timeouts`.
    pub(super) async fn run(mut self, timeouts: Range<u64>) {
        loop {
            self.filter = random_selection(&mut self.rng);
            self.version = 0;
            self.must_list = true;
            self.record(HttpStep::Joined(self.filter.clone()));
            for _ in 0..self.rng.random_range(2..=10) {
                let seconds = self.rng.random_range(timeouts.clone());
                self.connect(seconds).await;
                // Stay away for a while, so that the log has events to replay or has dropped them.
                let longest = if self.rng.random_bool(0.15) { 4000 } else { 400 };
                sleep(Duration::from_millis(self.rng.random_range(0..longest))).await;
            }
        }
    }

    /// Makes one request, and reads its reply to the end or for a random time.
    async fn connect(&mut self, seconds: u64) {
        if self.rng.random_bool(if self.was_served { 0.3 } else { 0.8 }) {
            self.replica = 1 - self.replica;
        }
        let client =
            HttpClient { http2: self.rng.random(), ..self.listeners[self.replica].clone() };
        let stay = match self.rng.random_bool(0.3) {
            true => Duration::from_millis(self.rng.random_range(0..seconds * 1000)),
            false => Duration::from_secs(seconds) + GRACE,
        };
        let watch = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}");
        let request = async {
            if !self.must_list {
                let query = format!("{watch}&resourceVersion={}", self.version);
                return self.watch(&client, &query).await;
            }
            let recency = self.begin_list();
            if self.rng.random() {
                return self.list(&client, &recency).await;
            }
            let initial = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
            self.watch(&client, &format!("{watch}&{initial}&{recency}")).await
        };
        if let Ok(Err(error)) = timeout(stay, request).await {
            self.record(HttpStep::Interrupted(format!("{error:#}")));
            sleep(RETRY).await;
        }
    }

    /// Chooses between a consistent list and one that is not older than the last version seen.
    /// Returns the parameter for that.
    fn begin_list(&mut self) -> String {
        let is_consistent = self.rng.random_bool(0.4);
        let floor = if is_consistent { self.last_write.version() } else { self.version };
        self.record(HttpStep::Listing { floor });
        if is_consistent { "resourceVersion=".into() } else { format!("resourceVersion={floor}") }
    }

    async fn list(&mut self, client: &HttpClient, query: &str) -> Result<()> {
        let reply = client.try_send(Request::get(self.url(query)), Bytes::new()).await?;
        let is_served = self.open(reply.status, &reply.headers)?;
        let mut list: Value = match serde_json::from_slice(&reply.body) {
            Ok(list) => list,
            Err(error) => return self.reject(is_served, format!("a list is not JSON: {error}")),
        };
        let Value::Array(items) = list["items"].take() else {
            return self.reject(is_served, format!("a list has no items: {list}"));
        };
        for mut item in items {
            if self.subject == Subject::PodTemplates {
                item["apiVersion"] = list["apiVersion"].clone();
                item["kind"] = self.subject.kind().into();
            }
            self.record(HttpStep::Event(Change::Added, summarize(&item)));
        }
        self.end_list(version_of(&list));
        Ok(())
    }

    async fn watch(&mut self, client: &HttpClient, query: &str) -> Result<()> {
        let mut watch = client.try_watch(Request::get(self.url(query))).await?;
        let is_served = self.open(watch.status, &watch.headers)?;
        while let Some(event) = watch.try_next().await? {
            let object = &event["object"];
            let version = version_of(object);
            let step = match text(&event, "/type") {
                "ADDED" => HttpStep::Event(Change::Added, summarize(object)),
                "BOOKMARK" if ends_initial_events(object) => {
                    self.end_list(version);
                    continue;
                }
                "ERROR" => {
                    self.record(HttpStep::Error(object["code"].as_u64().unwrap_or_default()));
                    self.must_list = true;
                    bail!("{object}");
                }
                // Some releases of the apiserver mix later events into the initial ones.
                _ if self.must_list && !is_served => bail!("{event} among the initial events"),
                "MODIFIED" => HttpStep::Event(Change::Modified, summarize(object)),
                "DELETED" => HttpStep::Event(Change::Deleted, summarize(object)),
                "BOOKMARK" => HttpStep::Bookmark(version),
                _ => return self.reject(is_served, format!("an unknown event: {event}")),
            };
            self.record(step);
            if !self.must_list {
                self.version = version;
            }
        }
        Ok(())
    }

    /// Takes the head of a reply, and says whether the cache is what answers.
    fn open(&mut self, status: u16, headers: &HeaderMap) -> Result<bool> {
        let outcome = outcome(headers);
        let is_served = outcome == "served";
        self.was_served = is_served;
        if status == 200 {
            self.record(HttpStep::Opened { served: is_served });
            return Ok(is_served);
        }
        // The CRD may have changed its version. Any other failure leaves the client where it was.
        self.uses_v2 ^= status == 404;
        self.must_list |= matches!(status, 404 | 410);
        self.reject(is_served, format!("status {status}, {outcome}"))
    }

    /// Ends a request whose reply is of no use. That is a violation only if the cache sent it.
    fn reject<T>(&self, is_served: bool, why: String) -> Result<T> {
        if is_served {
            self.record(HttpStep::Refused(why.clone()));
        }
        bail!(why)
    }

    fn end_list(&mut self, version: u64) {
        self.record(HttpStep::Listed { version });
        self.version = version;
        self.must_list = false;
    }

    fn url(&self, query: &str) -> String {
        let api_version = match self.subject {
            Subject::PodTemplates => "v1".into(),
            Subject::Widgets => format!("{WIDGET_GROUP}/v{}", 1 + u8::from(self.uses_v2)),
        };
        let type_name = format!("{api_version}/{}", self.subject.kind());
        let path = Api::collection_path(&type_name, self.filter.namespace.as_deref().unwrap_or(""));
        match &self.filter.color {
            Some(color) => format!("{path}?{query}&labelSelector=color%3D{color}"),
            None => format!("{path}?{query}"),
        }
    }

    fn record(&self, step: HttpStep) {
        _ = self.recording.send(step);
    }
}

fn version_of(body: &Value) -> u64 {
    text(body, "/metadata/resourceVersion").parse().unwrap_or_default()
}

fn ends_initial_events(bookmark: &Value) -> bool {
    bookmark["metadata"]["annotations"]["k8s.io/initial-events-end"] == "true"
}
