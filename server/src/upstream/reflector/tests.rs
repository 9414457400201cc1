//! The reflector's timing and transitions, on a paused clock against a scripted apiserver.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response, Version};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::timeout,
};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::*;
use crate::{
    model::Resource,
    store::{LogBudget, Store, Transform},
};

const SECOND: Duration = Duration::from_secs(1);

struct Apiserver {
    calls: mpsc::UnboundedReceiver<Call>,
    store: Arc<Store>,
    stop: CancellationToken,
    reflector: JoinHandle<Writer>,
}

/// Dropping it unanswered refuses the connection.
struct Call {
    query: String,
    reply: oneshot::Sender<Response<UnsyncBoxBody<Bytes, Infallible>>>,
}

/// Dropping it closes the reply cleanly.
struct Stream(mpsc::UnboundedSender<String>);

impl Apiserver {
    fn start() -> Self {
        Self::serving(Arc::default())
    }

    fn serving(target: Arc<Target>) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let (reply, replied) = oneshot::channel();
            sender.send(Call { query: request.uri().to_string(), reply }).ok();
            replied
        });
        let upstream = Arc::new(Upstream::new(kube::Client::new(service, ""), "test".into()));
        let (store, stop) =
            (Store::new(Transform::default(), LogBudget::new(1 << 20)), CancellationToken::new());
        let reflector = Reflector::new(upstream, target, store.writer(""));
        Self { calls, store, reflector: tokio::spawn(reflector.run(stop.clone())), stop }
    }

    /// With one object, at version 10, on a watch that has been open for a while.
    async fn synced() -> (Self, Stream) {
        let mut api = Self::start();
        let stream = api.list_ends_at("10").await;
        sleep(2 * SECOND).await;
        (api, stream)
    }

    async fn list_ends_at(&mut self, version: &str) -> Stream {
        let stream = self.expect("sendInitialEvents=true").await.0.answer(200);
        stream.event("ADDED", "1");
        let annotations = json!({"k8s.io/initial-events-end": "true"});
        let metadata = json!({"resourceVersion": version, "annotations": annotations});
        stream.send(json!({"type": "BOOKMARK", "object": {"metadata": metadata}}));
        stream
    }

    /// The next request, which must have `part`, and how long it took to come.
    async fn expect(&mut self, part: &str) -> (Call, Duration) {
        let since = Instant::now();
        let call = self.calls.recv().await.unwrap();
        assert!(call.query.contains(part), "{} lacks {part}", call.query);
        (call, since.elapsed())
    }

    /// Answers the check before a reconnection, and says how long that took to come.
    async fn is_at(&mut self, version: &str) -> Duration {
        let (probe, waited) = self.expect("limit=1").await;
        probe.answer(200).send(json!({"kind": "List", "metadata": {"resourceVersion": version}}));
        waited
    }

    fn cause(&self) -> Option<FaultReason> {
        self.store.read().freshness("").fault.map(|fault| fault.reason)
    }
}

impl Call {
    fn answer(self, code: u16) -> Stream {
        let (sender, lines) = mpsc::unbounded_channel::<String>();
        let frames = UnboundedReceiverStream::new(lines).map(|line| {
            assert_ne!(line, "\"panic\"\n", "as scripted");
            Ok(Frame::data(line.into()))
        });
        let head = Response::builder().status(code).version(Version::HTTP_2);
        let head = if code == 429 { head.header("retry-after", "7") } else { head };
        self.reply.send(head.body(StreamBody::new(frames).boxed_unsync()).unwrap()).ok();
        Stream(sender)
    }
}

impl Stream {
    fn send(&self, value: serde_json::Value) {
        self.0.send(format!("{value}\n")).unwrap();
    }

    fn event(&self, kind: &str, version: &str) {
        let metadata = json!({"name": "a", "uid": "u", "resourceVersion": version});
        self.send(json!({"type": kind, "object": {"metadata": metadata}}));
    }

    fn fail(&self, code: u16) {
        self.send(json!({"type": "ERROR", "object": {"code": code}}));
    }
}

fn assert_about(waited: Duration, seconds: f64) {
    let ratio = waited.as_secs_f64() / seconds;
    assert!((0.8..1.21).contains(&ratio), "waited {waited:?}, not about {seconds} s");
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_to_thirty_seconds_with_jitter() {
    let mut api = Apiserver::start();
    api.expect("sendInitialEvents").await;
    let mut waits = Vec::new();
    for seconds in [0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30.0, 30.0, 30.0, 30.0] {
        let (_, waited) = api.expect("sendInitialEvents").await;
        assert_about(waited, seconds);
        waits.push(waited);
    }
    assert!(waits[6..].iter().any(|wait| *wait != waits[6]), "no jitter in {waits:?}");
    assert_eq!(api.cause(), Some(FaultReason::Unreachable));
}

#[tokio::test(start_paused = true)]
async fn backoff_counts_from_the_end_of_an_attempt() {
    let mut api = Apiserver::start();
    let slow = api.expect("sendInitialEvents").await;
    sleep(20 * SECOND).await;
    drop(slow);
    assert_about(api.expect("sendInitialEvents").await.1, 0.8);
}

#[tokio::test(start_paused = true)]
async fn backoff_resets_after_two_quiet_minutes_and_no_sooner() {
    for (healthy, next) in [(60, 6.4), (121, 0.8)] {
        let mut api = Apiserver::start();
        for _ in 0..3 {
            api.expect("sendInitialEvents").await;
        }
        let stream = api.list_ends_at("10").await;
        sleep(healthy * SECOND).await;
        drop(stream);
        api.expect("limit=1").await;
        assert_about(api.expect("limit=1").await.1, next);
    }
}

#[tokio::test(start_paused = true)]
async fn a_clean_close_resumes_at_once_from_the_bookmark_and_is_never_stale() {
    let (mut api, stream) = Apiserver::synced().await;
    stream.event("BOOKMARK", "25");
    drop(stream);
    assert_eq!(api.is_at("30").await, Duration::ZERO);
    let (watch, _) = api.expect("resourceVersion=25").await;
    let seconds = watch.query.split("timeoutSeconds=").nth(1).unwrap().split('&').next().unwrap();
    assert!((300..600).contains(&seconds.parse::<u32>().unwrap()));
    assert!(!watch.query.contains("sendInitialEvents"));
    assert_eq!(api.cause(), None);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_events_leaves_less_than_a_batch_uncompressed() {
    let (api, stream) = Apiserver::synced().await;
    for name in 100..400 {
        let metadata = json!({"name": name.to_string(), "resourceVersion": name.to_string()});
        stream.send(json!({"type": "ADDED", "object": {"metadata": metadata}}));
    }
    sleep(SECOND).await;
    assert_eq!(api.store.read().count(), 301);
    assert!(!api.store.has_a_batch());
}

#[tokio::test(start_paused = true)]
async fn a_reconnection_that_hangs_is_stale_until_it_has_caught_up() {
    let (mut api, stream) = Apiserver::synced().await;
    drop(stream);
    api.is_at("12").await;
    let (watch, _) = api.expect("resourceVersion=10").await;
    sleep(2 * SECOND).await;
    let stream = watch.answer(200);
    for (version, cause) in [("11", Some(FaultReason::Syncing)), ("12", None)] {
        stream.event("MODIFIED", version);
        sleep(SECOND / 10).await;
        assert_eq!(api.cause(), cause);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_and_causes_no_list() {
    let (mut api, stream) = Apiserver::synced().await;
    drop(stream);
    api.is_at("10").await;
    api.expect("watch=true").await.0.answer(429);
    assert_eq!(api.expect("watch=true").await.1, 7 * SECOND);
    assert_eq!(api.cause(), Some(FaultReason::Throttled));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_probe_is_repeated_when_told() {
    let (mut api, stream) = Apiserver::synced().await;
    drop(stream);
    api.expect("limit=1").await.0.answer(429);
    assert_eq!(api.is_at("10").await, 7 * SECOND);
    api.expect("resourceVersion=10").await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_whose_headers_are_held_is_live_only_once_a_short_watch_has_succeeded() {
    for (code, cause) in [(200, None), (500, Some(FaultReason::Syncing))] {
        let (mut api, stream) = Apiserver::synced().await;
        drop(stream);
        api.is_at("10").await;
        let _held = api.expect("watch=true").await;
        api.expect("timeoutSeconds=1&").await.0.answer(code);
        sleep(SECOND).await;
        assert_eq!(api.cause(), cause);
    }
}

#[tokio::test(start_paused = true)]
async fn neither_an_event_nor_a_bookmark_takes_the_version_back() {
    for kind in ["DELETED", "BOOKMARK"] {
        let (mut api, stream) = Apiserver::synced().await;
        stream.event(kind, "1");
        drop(stream);
        api.is_at("12").await;
        assert!(api.expect("watch=true").await.0.query.ends_with("resourceVersion=10"));
    }
}

#[tokio::test(start_paused = true)]
async fn expiry_relists_from_the_last_version_and_then_consistently() {
    for refusal in [410, 504] {
        let (mut api, stream) = Apiserver::synced().await;
        stream.fail(410);
        let (relist, _) = api.expect("resourceVersion=10&sendInitialEvents").await;
        relist.answer(200).fail(refusal);
        let (relist, waited) = api.expect("sendInitialEvents").await;
        assert!(!relist.query.contains("resourceVersion="));
        assert_eq!((waited, api.cause()), (Duration::ZERO, Some(FaultReason::Syncing)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_paged_relist_names_its_floor_on_the_first_page_only() {
    let (mut api, stream) = Apiserver::synced().await;
    stream.fail(410);
    api.expect("sendInitialEvents").await.0.answer(422);
    let (page, _) = api.expect("resourceVersion=10&resourceVersionMatch=NotOlderThan").await;
    let metadata = json!({"resourceVersion": "20", "continue": "next"});
    page.answer(200).send(json!({"kind": "List", "items": [], "metadata": metadata}));
    assert!(!api.expect("continue=next").await.0.query.contains("resourceVersion"));
    assert_eq!(api.store.read().count(), 1, "half a list was published");
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_closes_at_once_backs_off_and_relists() {
    let (mut api, stream) = Apiserver::synced().await;
    drop(stream);
    api.is_at("10").await;
    api.expect("watch=true").await.0.answer(200);
    assert_about(api.expect("sendInitialEvents").await.1, 0.8);
}

#[tokio::test(start_paused = true)]
async fn a_silent_streaming_list_falls_back_to_pages() {
    let mut api = Apiserver::start();
    let stream = api.expect("sendInitialEvents").await.0.answer(200);
    stream.event("ADDED", "1");
    assert_eq!(api.expect("limit=500").await.1, 10 * SECOND);
    assert_eq!(api.store.read().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn versions_that_went_backwards_cause_a_consistent_list() {
    let (mut api, stream) = Apiserver::synced().await;
    drop(stream);
    api.is_at("9").await;
    assert!(!api.expect("sendInitialEvents").await.0.query.contains("resourceVersion="));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_from_an_apiserver_that_is_starting_is_an_outage() {
    for code in [403, 404] {
        let (mut api, stream) = Apiserver::synced().await;
        drop(stream);
        api.expect("limit=1").await.0.answer(code);
        api.expect("/readyz").await.0.answer(500);
        api.expect("limit=1").await;
        assert_eq!((api.cause(), api.store.read().count()), (Some(FaultReason::Unreachable), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_404_asks_for_rediscovery_and_so_does_each_list_outside_the_core_group() {
    for group in ["", "apps"] {
        let resource = Resource { group: group.into(), ..Resource::default() };
        let target = Arc::new(Target { resource, ..Target::default() });
        let asked = async || timeout(SECOND / 10, target.rediscover.notified()).await.is_ok();
        let mut api = Apiserver::serving(target.clone());
        let stream = api.list_ends_at("10").await;
        assert_eq!(asked().await, !group.is_empty());
        stream.fail(410);
        let stream = api.list_ends_at("20").await;
        assert_eq!(asked().await, !group.is_empty());
        stream.fail(404);
        assert!(asked().await);
        assert_eq!((api.cause(), api.store.read().count()), (Some(FaultReason::NotServed), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_counted_and_the_loop_restarts_after_a_wait() {
    let (mut api, stream) = Apiserver::synced().await;
    stream.send(json!("panic"));
    let since = Instant::now();
    sleep(SECOND / 10).await;
    assert_eq!((api.store.counters.panics.get(), api.cause()), (1, Some(FaultReason::Upstream)));
    let _stream = api.list_ends_at("20").await;
    assert_about(since.elapsed(), 0.8);
    sleep(SECOND).await;
    assert_eq!(api.cause(), None);
}

#[tokio::test(start_paused = true)]
async fn stop_is_prompt_in_a_wait_and_in_a_watch() {
    let (watching, _stream) = Apiserver::synced().await;
    let mut waiting = Apiserver::start();
    waiting.expect("sendInitialEvents").await.0.answer(429);
    sleep(SECOND).await;
    for api in [watching, waiting] {
        let since = Instant::now();
        api.stop.cancel();
        api.reflector.await.unwrap();
        assert_eq!(since.elapsed(), Duration::ZERO);
    }
}
