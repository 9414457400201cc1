//! Electors on a paused clock, against one Lease in memory that a process can be cut off from.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use http::{Method, Request, Response};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;

#[derive(Clone, Default)]
struct Cluster(Arc<Mutex<Option<Value>>>);

impl Cluster {
    /// A process, and a switch that keeps the answers to its requests from reaching it.
    fn process(&self) -> (Arc<Leases>, Arc<AtomicBool>) {
        let cluster = self.clone();
        let deaf = Arc::new(AtomicBool::new(false));
        let switch = deaf.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let cluster = cluster.clone();
            let deaf = deaf.load(SeqCst);
            async move {
                let method = request.method().clone();
                let body = request.into_body().collect_bytes().await.unwrap();
                let (code, body) = cluster.answer(method, serde_json::from_slice(&body).ok());
                if deaf {
                    std::future::pending::<()>().await;
                }
                let body = Body::from(body.to_string().into_bytes());
                Ok::<_, Infallible>(Response::builder().status(code).body(body).unwrap())
            }
        });
        let upstream = Upstream::new(kube::Client::new(service, "default"), "memory".into());
        (Leases::new(upstream.into()), switch)
    }

    fn answer(&self, method: Method, sent: Option<Value>) -> (u16, Value) {
        let failure = |code, reason| (code, json!({"code": code, "reason": reason}));
        let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
        let mut stored = self.0.lock();
        let Some(mut sent) = sent.filter(|_| method != Method::GET) else {
            return stored.clone().map_or(failure(404, "NotFound"), |lease| (200, lease));
        };
        if version(&sent) != stored.as_ref().map_or(Value::Null, version) {
            return failure(409, "Conflict");
        }
        sent["metadata"]["resourceVersion"] =
            format!("{}1", version(&sent).as_str().unwrap_or("")).into();
        *stored = Some(sent.clone());
        (200, sent)
    }

    fn holder(&self) -> String {
        self.0.lock().as_ref().unwrap()["spec"]["holderIdentity"].as_str().unwrap().to_owned()
    }
}

fn lease() -> Key {
    Key::new("ns", "lock")
}

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn a_leader_that_renews_keeps_one_term_and_its_rival_waits() {
    let cluster = Cluster::default();
    let leader = cluster.process().0.enter(&lease());
    let term = leader.elected().await;
    let rival = cluster.process().0.enter(&lease());
    rival.admitted().await.unwrap();
    tokio::select! {
        _ = leader.deposed(term) => panic!("the leader was deposed"),
        _ = rival.elected() => panic!("the rival was elected"),
        () = sleep(120 * SECOND) => {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_requests_hang_stops_5_s_before_its_rival_can_start() {
    let cluster = Cluster::default();
    let (process, deaf) = cluster.process();
    let leader = process.enter(&lease());
    let term = leader.elected().await;
    let rival = cluster.process().0.enter(&lease());
    sleep(5 * SECOND).await;

    deaf.store(true, SeqCst);
    leader.deposed(term).await;
    assert_eq!(term.began.elapsed(), 14 * SECOND, "10 s after the renewal at 4 s");
    assert!(!process.holds(&lease()));
    let stopped = Instant::now();
    assert_eq!(rival.elected().await.transitions, 1);
    assert!(stopped.elapsed() >= 5 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_term_survives_one_hung_request() {
    let (process, deaf) = Cluster::default().process();
    let leader = process.enter(&lease());
    let term = leader.elected().await;
    deaf.store(true, SeqCst);
    sleep(3 * SECOND).await;
    deaf.store(false, SeqCst);
    sleep(60 * SECOND).await;
    assert!(leader.is_in(term));
}

#[tokio::test(start_paused = true)]
async fn the_lease_is_given_up_when_its_last_candidate_leaves() {
    let cluster = Cluster::default();
    let (process, _) = cluster.process();
    let first = process.enter(&lease());
    let second = process.enter(&lease());
    let term = first.elected().await;
    drop(first);
    sleep(30 * SECOND).await;
    assert!(second.is_in(term));
    drop(second);
    process.ended().await;
    assert_eq!(cluster.holder(), "");
}

#[tokio::test(start_paused = true)]
async fn a_lease_with_unfinished_work_is_left_to_expire_and_can_be_taken_back_at_once() {
    let cluster = Cluster::default();
    let (process, _) = cluster.process();
    let leader = process.enter(&lease());
    leader.elected().await;
    leader.abandon();
    drop(leader);
    process.ended().await;
    assert_eq!(cluster.holder(), process.identity);

    let left = Instant::now();
    assert_eq!(process.enter(&lease()).elected().await.transitions, 0);
    assert_eq!(left.elapsed(), Duration::ZERO);
}
