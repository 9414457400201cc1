//! Past a stated limit comes a clear refusal, and the sidecar carries on.

use informerd_proto::v1::ListRequest;
use informerd_tests::{Sidecar, eventually};
use tonic::Code;

use crate::fixture::{Space, assert_refused, by_index, limited, list, watch};

#[tokio::test]
async fn an_overlong_selector_path_or_request_is_refused() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let selector = |bytes: usize| vec!["a=b"; bytes / 4].join(",");
    let within_limit = ListRequest { label_selector: selector(16_000), ..space.list() };
    sidecar.list(within_limit.clone()).await.unwrap();

    for (request, limit) in [
        (ListRequest { label_selector: selector(17_000), ..space.list() }, "16384"),
        (ListRequest { field_selector: selector(17_000), ..space.list() }, "16384"),
        (ListRequest { fields: vec!["a".repeat(1025)], ..space.list() }, "1024"),
        (ListRequest { fields: vec![".a".repeat(65)], ..space.list() }, "64"),
    ] {
        let status = assert_refused(sidecar.list(request).await, Code::InvalidArgument, &[limit]);
        assert!(status.message().len() < 1000, "the refusal does not echo it all");
    }
    let huge = by_index("cm", &space.name, "owner", &[&"a".repeat(1 << 20)]);
    assert_refused(sidecar.get_by_index(huge).await, Code::InvalidArgument, &["1048576 bytes"]);
    sidecar.list(within_limit).await.unwrap();
}

#[tokio::test]
async fn a_stream_past_the_cap_is_refused_until_another_ends() {
    let (plane, space) = Space::shared().await;
    let sidecar = limited(plane, "maxStreams: 2").await;
    let (first, _second) = (space.watcher(&sidecar).await, space.watcher(&sidecar).await);
    assert_refused(sidecar.watch(space.watch()).await, Code::ResourceExhausted, &["maxStreams"]);
    assert_eq!(sidecar.cache_status("configmaps").await.watchers, 2);

    drop(first);
    eventually("room for a stream", async || sidecar.watch(space.watch()).await.ok()).await;
}

#[tokio::test]
async fn a_cache_past_the_cap_is_refused_and_the_others_are_served() {
    let (plane, space) = Space::shared().await;
    let sidecar = limited(plane, "maxCaches: 2").await;
    let _in_use =
        [space.watcher(&sidecar).await, sidecar.watch(watch("pods", &space.name)).await.unwrap()];
    let third = sidecar.list(list("services", &space.name)).await;
    assert_refused(third, Code::ResourceExhausted, &["maxCaches"]);
    sidecar.list(space.list()).await.unwrap();
}
