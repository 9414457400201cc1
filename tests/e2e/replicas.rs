//! The log addressed by resource version: tokens between replicas and from lists, and reads that
//! bring a quiet cache up to the apiserver's version.

use informerd_proto::v1::{GetRequest, ListRequest, ListResponse, State, WatchRequest};
use informerd_tests::{
    Action, Api, ControlPlane, Etcd, PATIENCE, Proxy, Scratch, Seen, Sidecar, config_map,
    eventually, names, summary, unique,
};
use prost::Message;
use serde_json::{Value, json};
use tonic::{Code, Request, Status};
use tonic_types::pb;

use crate::fixture::{LONG_LOG, Space, assert_refused, proxied, version};

/// The one message of a small List that waits for as long as it takes.
async fn list(sidecar: &Sidecar, request: ListRequest) -> Result<ListResponse, Status> {
    let mut request = Request::new(request);
    request.set_timeout(PATIENCE);
    Ok(sidecar.cache().list(request).await?.into_inner().message().await?.unwrap())
}

/// Whether a request is a reflector's watch, and not the short one of a prompt.
fn is_reflectors(seen: &Seen) -> bool {
    seen.param("timeoutSeconds").is_some_and(|seconds| seconds != "3")
}

async fn replay(sidecar: &Sidecar, request: WatchRequest, token: &str) -> Vec<String> {
    let request = WatchRequest { resume_token: token.into(), ..request };
    summary(&sidecar.watch(request).await.unwrap().until_synced().await)
}

#[tokio::test]
async fn a_watch_resumes_on_a_replica_that_no_one_has_watched() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    // One caches the namespace, and the other the whole cluster.
    let first = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let second =
        Sidecar::with_config(&plane.kubeconfig(), LONG_LOG, &["--cache", "configmaps"]).await;
    second.list(space.list()).await.unwrap();
    let mut watcher = space.watcher(&first).await;
    space.put("b", "1").await;
    watcher.next().await;

    space.put("c", "1").await;
    space.delete("c").await;
    let last = space.put("a", "2").await;
    list(&second, ListRequest { min_resource_version: version(&last), ..space.list() })
        .await
        .unwrap();
    let missed = ["ADDED c", "DELETED c OBSERVED", "MODIFIED a", "SYNCED"];
    assert_eq!(replay(&second, space.watch(), &watcher.token).await, missed);

    let selected = WatchRequest { label_selector: "name=a".into(), ..space.watch() };
    let snapshot = ["RESET", "ADDED a", "ADDED b", "SYNCED"];
    assert_eq!(replay(&second, selected, &watcher.token).await, ["RESET", "ADDED a", "SYNCED"]);
    let late = Sidecar::start(&plane.kubeconfig(), &[]).await;
    assert_eq!(replay(&late, space.watch(), &watcher.token).await, snapshot);
    let trimming = "caches: [{resource: configmaps, drop: [.data]}]";
    let trimming = Sidecar::with_config(&plane.kubeconfig(), trimming, &[]).await;
    trimming.list(space.list()).await.unwrap();
    space.put("a", "3").await;
    watcher
        .until("the last write", |seen| seen.objects.values().any(|it| it.json.contains(r#""3""#)))
        .await;
    assert_eq!(replay(&trimming, space.watch(), &watcher.token).await[0], "RESET");
}

#[tokio::test]
async fn a_replica_that_is_behind_a_token_catches_up_before_it_resumes() {
    let (plane, space) = Space::shared().await;
    // With TLS, both replicas know the cluster by the same certificate authority.
    let proxy = Proxy::with_tls(plane).await;
    let behind = Sidecar::start(&plane.kubeconfig_via(&proxy.url()), &[]).await;
    behind.list(space.list()).await.unwrap();
    let ahead = Sidecar::start(&plane.kubeconfig(), &[]).await;
    // The wait is short, so a slow machine may need several attempts.
    eventually("an exact resume", async || {
        proxy.hold("configmaps");
        let min_resource_version = version(&space.put(&unique("map"), "").await);
        let token = list(&ahead, ListRequest { min_resource_version, ..space.list() })
            .await
            .unwrap()
            .resume_token;
        let probes = || proxy.requests("configmaps").iter().filter(|seen| !seen.is_watch()).count();
        let before = probes();
        let (events, ()) = tokio::join!(replay(&behind, space.watch(), &token), async {
            eventually("the replica to wait", async || (probes() > before).then_some(())).await;
            proxy.release("configmaps");
        });
        (events == ["SYNCED"]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_token_from_other_files_gives_reset_even_at_the_same_version() {
    let dir = Scratch::new();
    let file = |name| dir.write(name, config_map("ns", name, "").to_string());
    let first = Sidecar::from_files(&file("a")).await;
    let second = Sidecar::from_files(&file("b")).await;
    let request = ListRequest { consistent: true, ..crate::fixture::list("configmaps", "ns") };
    let token = list(&first, request).await.unwrap().resume_token;
    let watch = crate::fixture::watch("configmaps", "ns");
    assert_eq!(replay(&first, watch.clone(), &token).await, ["SYNCED"]);
    assert_eq!(replay(&second, watch, &token).await, ["RESET", "ADDED b", "SYNCED"]);
}

#[tokio::test]
async fn a_watch_goes_on_from_a_list_with_no_gap() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    space.put("b", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let token = list(&sidecar, space.list()).await.unwrap().resume_token;
    let truncated = list(&sidecar, ListRequest { limit: 1, ..space.list() }).await.unwrap();
    assert_eq!(truncated.resume_token, "");

    space.delete("a").await;
    let last = space.put("b", "2").await;
    let watch = WatchRequest { min_resource_version: version(&last), ..space.watch() };
    let missed = ["DELETED a OBSERVED", "MODIFIED b", "SYNCED"];
    assert_eq!(replay(&sidecar, watch.clone(), &token).await, missed);
    let changed = WatchRequest { changed: vec![".metadata.labels".into()], ..watch };
    assert_eq!(replay(&sidecar, changed, &token).await, ["DELETED a OBSERVED", "SYNCED"]);
}

/// No bookmark gets through, as none is sent at the version of the last write in all of etcd.
#[tokio::test]
async fn a_cache_in_a_quiet_cluster_reaches_a_write_outside_its_scope() {
    let plane = ControlPlane::start(Etcd::Old).await;
    let (space, elsewhere) = (Space::new(&plane).await, Space::new(&plane).await);
    let proxy = Proxy::start(&plane).await;
    let no_bookmark = |line: String| if line.contains("BOOKMARK") { "\n".into() } else { line };
    proxy.intercept(move |_| Action::Rewrite(Box::new(no_bookmark)));
    let user = space.api.user().await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    space.api.grant(&user, &space.name, &rules).await;
    let admin = Sidecar::start(&plane.kubeconfig_via(&proxy.url()), &[]).await;
    let confined = plane.kubeconfig_for(&proxy.url(), json!({"token": user.token}));
    let confined = Sidecar::start(&confined, &[]).await;
    space.put("in", "").await;
    for (sidecar, labels, fields, written) in [
        (&admin, "name=in", "", &space),
        (&admin, "", "metadata.name!=out", &space),
        (&admin, "", "", &elsewhere),
        (&confined, "name=in", "", &space),
    ] {
        space
            .api
            .try_request(
                "DELETE",
                &Api::object_path(&config_map(&space.name, "out", "")),
                &Value::Null,
            )
            .await
            .unwrap();
        let request = ListRequest {
            label_selector: labels.into(),
            field_selector: fields.into(),
            cache_selected: true,
            ..space.list()
        };
        sidecar.list(request.clone()).await.unwrap();
        let outside = version(&written.put("out", "").await);
        let reply = list(sidecar, ListRequest { min_resource_version: outside.clone(), ..request })
            .await
            .unwrap();
        assert_eq!(names(&reply.objects), ["in"]);
        assert!(
            reply.state.unwrap().resource_version.parse::<u64>().unwrap()
                >= outside.parse().unwrap()
        );
    }

    // An object that enters or leaves the scope concerns the cache, which must wait for it.
    for (labels, name) in [("name=in", "left"), ("name=new", "new")] {
        let sidecar = Sidecar::start(&plane.kubeconfig_via(&proxy.url()), &[]).await;
        proxy.intercept(move |seen| match is_reflectors(seen) {
            true => Action::Rewrite(Box::new(|_| "\n".into())),
            false => Action::Forward,
        });
        let request =
            ListRequest { label_selector: labels.into(), cache_selected: true, ..space.list() };
        sidecar.list(request.clone()).await.unwrap();
        space
            .api
            .patch(
                &config_map(&space.name, "in", ""),
                &json!({"metadata": {"labels": {"name": name}}}),
            )
            .await;
        let later = version(&elsewhere.put(name, "").await);
        let refused = sidecar.list(ListRequest { min_resource_version: later, ..request }).await;
        assert_refused(refused, Code::Unavailable, &["does not hold that write yet"]);
    }
}

/// The reflector's own bookmarks are taken out, so only that of a prompt can move the cache.
#[tokio::test]
async fn a_quiet_cache_reaches_the_version_of_another_resources_write() {
    let (plane, space) = Space::shared().await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(|seen| match seen.param("timeoutSeconds") {
        Some(seconds) if seconds != "3" => Action::Rewrite(Box::new(|line| {
            let is_periodic = line.contains("BOOKMARK") && !line.contains("initial-events-end");
            if is_periodic { "\n".into() } else { line }
        })),
        _ => Action::Forward,
    });
    let limits = crate::fixture::list("limitranges", &space.name);
    sidecar.list(limits.clone()).await.unwrap();
    let min_resource_version = version(&space.put("a", "").await);
    list(&sidecar, ListRequest { min_resource_version, ..limits }).await.unwrap();
}

#[tokio::test]
async fn a_consistent_read_has_every_write_or_fails() {
    let (plane, space) = Space::shared().await;
    let (proxy, sidecar) = proxied(plane).await;
    let consistent = ListRequest { consistent: true, ..space.list() };
    assert!(!list(&sidecar, space.list()).await.unwrap().state.unwrap().consistent);

    for round in 0..3 {
        space.put(&format!("map-{round}"), "").await;
        // This moves the apiserver's version past anything that the cache is sent.
        space.api.namespace("elsewhere").await;
        let reply = list(&sidecar, consistent.clone()).await.unwrap();
        assert_eq!((reply.objects.len(), reply.state.unwrap().consistent), (round + 1, true));
    }
    let mut absent = Request::new(GetRequest { consistent: true, ..space.get("absent") });
    absent.set_timeout(PATIENCE);
    let absent = assert_refused(sidecar.cache().get(absent).await, Code::NotFound, &["absent"]);
    let details = pb::Status::decode(absent.details()).unwrap().details;
    assert!(State::decode(&*details[1].value).unwrap().consistent);

    // Only the reflector's watch loses the write, so a prompt does see it and the bookmark after it.
    let hidden = |line: String| {
        if line.contains("BOOKMARK") || line.contains("hidden") { "\n".into() } else { line }
    };
    let watches = || proxy.requests("configmaps").iter().filter(|seen| is_reflectors(seen)).count();
    let before = watches();
    proxy.intercept(move |seen| {
        if is_reflectors(seen) { Action::Rewrite(Box::new(hidden)) } else { Action::Forward }
    });
    proxy.end_watches("configmaps");
    eventually("the watch to open again", async || (watches() > before).then_some(())).await;
    space.put("hidden", "").await;
    assert_refused(sidecar.list(consistent).await, Code::Unavailable, &["apiserver's version"]);
}

#[tokio::test]
async fn many_waiting_reads_share_their_prompts() {
    let (plane, space) = Space::shared().await;
    let (proxy, sidecar) = proxied(plane).await;
    sidecar.list(space.list()).await.unwrap();
    let elsewhere = space.api.namespace("elsewhere").await;
    let write = space.api.create(&config_map(&elsewhere, "a", "")).await;
    let request = ListRequest { min_resource_version: version(&write), ..space.list() };
    futures::future::try_join_all((0..100).map(|_| list(&sidecar, request.clone()))).await.unwrap();
    let requests = proxy.requests("configmaps");
    let prompts = requests.iter().filter(|seen| seen.param("timeoutSeconds") == Some("3"));
    assert!(prompts.count() < 50);
}
