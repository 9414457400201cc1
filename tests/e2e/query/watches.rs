//! A watch's options, and objects that enter and leave its selectors.
//!
//! Events come in order, so that one was withheld shows in the next being another.

use informerd_proto::v1::{Event, WatchRequest};
use informerd_tests::{parse, summary};
use prost_types::Duration;
use serde_json::{Value, json};
use tonic::Code;

use super::{Setup, labelled, relabel, strings, synced};
use crate::fixture::assert_refused;

/// The old and the new value at a JSON pointer; null where the event has no such object.
fn change(event: &Event, pointer: &str) -> Value {
    let at = |object| parse(object).pointer(pointer).cloned();
    json!([event.old_object.as_ref().and_then(at), event.object.as_ref().and_then(at)])
}

#[tokio::test]
async fn entering_a_selector_is_added_and_leaving_it_is_told_from_deletion() {
    let s = Setup::start("configmaps", "").await;
    let by_label = WatchRequest { label_selector: "app=web".into(), ..s.watch() };
    let by_path = WatchRequest { field_selector: ".data.app=web".into(), ..s.watch() };
    let mut watchers = Vec::new();
    for request in [by_label, by_path] {
        watchers.push(synced(&s.sidecar, WatchRequest { with_old: true, ..request }).await);
    }

    let outsider = s.create(labelled("outsider", json!({}), json!({}))).await;
    s.api.delete(&outsider).await;
    let x = s.create(labelled("x", json!({}), json!({}))).await;
    for (n, app) in ["db", "web", "web", "db", "api", "web"].into_iter().enumerate() {
        let mut patch = relabel(json!({"app": app}));
        patch["data"] = json!({"app": app, "n": n.to_string()});
        s.api.patch(&x, &patch).await;
    }
    s.api.delete(&x).await;

    for mut watcher in watchers {
        let events = watcher.take(5).await;
        assert_eq!(
            summary(&events),
            ["ADDED x", "MODIFIED x", "DELETED x LEFT_SELECTOR", "ADDED x", "DELETED x OBSERVED"]
        );
        let changes: Value = events.iter().map(|event| change(event, "/data/n")).collect();
        assert_eq!(changes, json!([[null, "1"], ["1", "2"], ["2", "3"], [null, "5"], [null, "5"]]));
    }
}

#[tokio::test]
async fn changed_withholds_only_modifications_that_touch_none_of_its_paths() {
    let s = Setup::start("configmaps", "").await;
    let request = WatchRequest {
        changed: strings(&[".data.wanted", "metadata.labels"]),
        field_selector: ".data.hidden=".into(),
        ..s.watch()
    };
    let mut watcher = synced(&s.sidecar, request).await;

    let x = s.create(labelled("x", json!({}), json!({"n": "0"}))).await;
    for patch in [
        json!({"data": {"n": "1"}}),
        json!({"data": {"n": "2", "wanted": "a"}}),
        json!({"data": {"n": "3"}}),
        json!({"data": {"n": "4"}, "metadata": {"labels": {"a": "b"}}}),
        json!({"data": {"n": "5", "wanted": null}}),
        json!({"data": {"n": "6", "hidden": "yes"}}),
    ] {
        s.api.patch(&x, &patch).await;
    }

    let events = watcher.take(5).await;
    assert_eq!(
        summary(&events),
        ["ADDED x", "MODIFIED x", "MODIFIED x", "MODIFIED x", "DELETED x LEFT_SELECTOR"]
    );
    let changes: Value = events.iter().map(|event| change(event, "/data/n")).collect();
    assert_eq!(changes, json!([[null, "0"], [null, "2"], [null, "4"], [null, "5"], [null, "6"]]));
}

#[tokio::test]
async fn each_watcher_gets_its_own_projection_of_a_live_change() {
    let s = Setup::start("configmaps", "").await;
    let x = s.create(labelled("x", json!({}), json!({"a": "1", "b": "1"}))).await;
    let mut watchers = Vec::new();
    for fields in [&[][..], &[".data.a"], &[".data.b"]] {
        let changed = strings(&[".data.a"]);
        let request =
            WatchRequest { fields: strings(fields), changed, with_old: true, ..s.watch() };
        watchers.push(synced(&s.sidecar, request).await);
    }

    s.api.patch(&x, &json!({"data": {"a": "2"}})).await;
    let expected = [
        json!([{"a": "1", "b": "1"}, {"a": "2", "b": "1"}]),
        json!([{"a": "1"}, {"a": "2"}]),
        json!([{"b": "1"}, {"b": "1"}]),
    ];
    for (watcher, expected) in watchers.iter_mut().zip(expected) {
        assert_eq!(change(&watcher.next().await, "/data"), expected);
    }
}

#[tokio::test]
async fn skip_initial_omits_the_snapshot_and_no_change() {
    let s = Setup::start("configmaps", "").await;
    let x = s.create(labelled("x", json!({}), json!({}))).await;
    let request = WatchRequest { skip_initial: true, ..s.watch() };
    let mut watcher = s.sidecar.watch(request).await.unwrap();
    assert_eq!(summary(&watcher.until_synced().await), ["SYNCED"]);
    s.api.patch(&x, &relabel(json!({"a": "b"}))).await;
    assert_eq!(summary(&watcher.take(1).await), ["MODIFIED x"]);
}

#[tokio::test]
async fn resync_replays_the_matches_to_one_watcher_with_no_list_upstream() {
    let s = Setup::start("configmaps", "").await;
    let a = s.create(labelled("a", json!({"app": "web"}), json!({}))).await;
    s.create(labelled("b", json!({"app": "db"}), json!({}))).await;
    s.create(labelled("c", json!({"app": "web"}), json!({}))).await;
    let mut plain = synced(&s.sidecar, s.watch()).await;
    let request = WatchRequest {
        label_selector: "app=web".into(),
        changed: strings(&[".data"]),
        resync_period: Some(Duration { seconds: 1, nanos: 0 }),
        ..s.watch()
    };
    let mut watcher = synced(&s.sidecar, request).await;

    assert_eq!(summary(&watcher.take(4).await), ["RESYNC a", "RESYNC c", "RESYNC a", "RESYNC c"]);
    s.api.delete(&a).await;
    assert_eq!(summary(&plain.take(1).await), ["DELETED a OBSERVED"]);
    assert_eq!(s.sidecar.cache_status("configmaps").await.relists, 0);
}

#[tokio::test]
async fn malformed_watch_options_are_refused() {
    let s = Setup::start("configmaps", "").await;
    let period = |seconds, nanos| Some(Duration { seconds, nanos });
    for (request, cause) in [
        (WatchRequest { resync_period: period(0, 1_000_000), ..s.watch() }, "resync_period"),
        (WatchRequest { resync_period: period(-5, 0), ..s.watch() }, "resync_period"),
        (WatchRequest { changed: strings(&["..data..value"]), ..s.watch() }, "path"),
    ] {
        assert_refused(s.sidecar.watch(request).await.map(drop), Code::InvalidArgument, &[cause]);
    }
    let never = WatchRequest { resync_period: period(315_576_000_000, 0), ..s.watch() };
    let mut watcher = synced(&s.sidecar, never).await;
    s.create(labelled("x", json!({}), json!({}))).await;
    assert_eq!(summary(&watcher.take(1).await), ["ADDED x"]);
}
