//! Reading your own writes. The proxy holds the upstream watch back, so the cache is behind.

use informerd_proto::v1::{GetByIndexRequest, GetRequest, ListRequest, WatchRequest};
use informerd_tests::{Action, PATIENCE, config_map, eventually, parse};
use prost_types::Duration;
use serde_json::json;
use tonic::{Code, Request, Status};

use super::{Setup, joined, labelled, meta, synced};
use crate::fixture::assert_refused;

const BEHIND: &str = "does not hold that write yet";

/// A Get that waits for as long as it takes.
async fn patient(s: &Setup, request: GetRequest) -> Result<serde_json::Value, Status> {
    let mut request = Request::new(request);
    request.set_timeout(PATIENCE);
    Ok(parse(&s.sidecar.cache().get(request).await?.into_inner().object.unwrap()))
}

#[tokio::test]
async fn a_read_at_a_written_version_waits_or_fails_and_is_never_older() {
    let s = Setup::start("configmaps", "").await;
    let old = s.create(labelled("x", json!({}), json!({"v": "old"}))).await;
    s.proxy.hold("configmaps");
    let new = s.api.patch(&old, &json!({"data": {"v": "new"}})).await;
    let version = meta(&new, "resourceVersion");
    macro_rules! fresh {
        ($type:ident, $base:expr) => {
            $type { min_resource_version: version.clone(), ..$base }
        };
    }
    let (list, watch) = (fresh!(ListRequest, s.list()), fresh!(WatchRequest, s.watch()));
    let lookup = fresh!(GetByIndexRequest, s.index(".data.v", &["new"]));

    let fail_then_release = async {
        let (get, absent, list, lookup, watch) = tokio::join!(
            s.sidecar.get(fresh!(GetRequest, s.get("x"))),
            s.sidecar.get(fresh!(GetRequest, s.get("absent"))),
            s.sidecar.list(list.clone()),
            s.sidecar.get_by_index(lookup.clone()),
            s.sidecar.watch(watch.clone()),
        );
        for result in
            [get.map(drop), absent.map(drop), list.map(drop), lookup.map(drop), watch.map(drop)]
        {
            assert_refused(result, Code::Unavailable, &[BEHIND]);
        }
        assert_eq!(patient(&s, s.get("x")).await.unwrap(), old);
        s.proxy.release("configmaps");
    };
    let (waited, ()) = tokio::join!(patient(&s, fresh!(GetRequest, s.get("x"))), fail_then_release);

    assert_eq!(waited.unwrap(), new);
    assert_eq!(parse(&s.sidecar.list(list).await.unwrap()[0]), new);
    assert_eq!(joined(s.sidecar.get_by_index(lookup).await), "x");
    assert!(synced(&s.sidecar, watch).await.objects.values().map(parse).eq([new]));
}

#[tokio::test]
async fn gone_uid_waits_until_the_object_is_gone_or_terminating() {
    let s = Setup::start("configmaps", "").await;
    let plain = s.create(labelled("plain", json!({}), json!({}))).await;
    let mut guarded = labelled("guarded", json!({}), json!({}));
    guarded["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    let guarded = s.create(guarded).await;
    s.proxy.hold("configmaps");
    let unseen = s.api.create(&config_map(&s.namespace, "unseen", "")).await;
    for object in [&plain, &guarded, &unseen] {
        s.api.delete(object).await;
    }
    let gone = |object| GetRequest {
        gone_uid: meta(object, "uid"),
        min_resource_version: meta(object, "resourceVersion"),
        ..s.get(&meta(object, "name"))
    };

    let fail_then_release = async {
        let list = ListRequest { gone_uid: meta(&plain, "uid"), ..s.list() };
        let (get, list) = tokio::join!(s.sidecar.get(gone(&guarded)), s.sidecar.list(list));
        assert_refused(get, Code::Unavailable, &[BEHIND]);
        assert_refused(list, Code::Unavailable, &[BEHIND]);
        s.proxy.release("configmaps");
    };
    let (plain, guarded, unseen, ()) = tokio::join!(
        patient(&s, gone(&plain)),
        patient(&s, gone(&guarded)),
        patient(&s, gone(&unseen)),
        fail_then_release,
    );

    assert_refused(plain, Code::NotFound, &["plain"]);
    assert_refused(unseen, Code::NotFound, &["unseen"]);
    assert_ne!(meta(&guarded.unwrap(), "deletionTimestamp"), "");
}

#[tokio::test]
async fn max_staleness_passes_a_quiet_watch_and_fails_a_lost_one() {
    let s = Setup::start("configmaps", "").await;
    let within = |seconds, nanos| ListRequest {
        max_staleness: Some(Duration { seconds, nanos }),
        ..s.list()
    };
    eventually("a quiet cache to count as current", async || {
        s.sidecar.list(within(0, 1)).await.ok()
    })
    .await;

    s.proxy.intercept(|_| Action::Fail(500));
    let error = eventually("the cache to count as stale", async || {
        s.proxy.end_watches("configmaps");
        s.sidecar.list(within(0, 1)).await.err()
    })
    .await;
    assert_refused(Err::<(), _>(error), Code::Unavailable, &["max_staleness"]);
    s.sidecar.list(within(3600, 0)).await.unwrap();

    s.proxy.heal();
    eventually("the cache to heal", async || s.sidecar.list(within(0, 1)).await.ok()).await;
}

#[tokio::test]
async fn a_malformed_version_or_staleness_is_refused() {
    let s = Setup::start("configmaps", "").await;
    for version in ["abc", "-1", "1.5", " 1"] {
        let request = ListRequest { min_resource_version: version.into(), ..s.list() };
        assert_refused(
            s.sidecar.list(request).await,
            Code::InvalidArgument,
            &[version, "resource version"],
        );
    }
    let request =
        ListRequest { max_staleness: Some(Duration { seconds: -1, nanos: 0 }), ..s.list() };
    assert_refused(s.sidecar.list(request).await, Code::InvalidArgument, &["max_staleness"]);
}
