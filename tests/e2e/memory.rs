//! Memory is counted and bounded, and selectors get indexes of their own.

use informerd_proto::v1::{ListRequest, WatchRequest, cache_client::CacheClient};
use informerd_tests::{Sidecar, Watcher, eventually, free_address, names, parse, summary};
use tonic::Code;

use crate::{
    fixture::{
        Space, assert_refused, by_index, crowded_space, limited, list, narrow_channel, noise,
        old_plane,
    },
    operations::{fetch, sample},
};

#[tokio::test]
async fn selectors_build_their_own_indexes_and_leave_the_callers_limit_free() {
    let space = crowded_space().await;
    let sidecar = limited(old_plane().await, "maxIndexes: 1").await;
    let labelled = ListRequest { label_selector: "name=map-007".into(), ..space.list() };
    let by_path = WatchRequest { field_selector: ".metadata.name=map-008".into(), ..space.watch() };
    // The first round starts the builds, and the second uses the indexes.
    for _ in 0..2 {
        assert_eq!(names(&sidecar.list(labelled.clone()).await.unwrap()), ["map-007"]);
        let mut watcher = sidecar.watch(by_path.clone()).await.unwrap();
        watcher.until_synced().await;
        assert_eq!(watcher.names(), ["map-008"]);
        eventually("both indexes to be built", async || {
            let indexes = sidecar.cache_status("configmaps").await.indexes;
            (indexes.iter().filter(|it| it.automatic && it.entries > 500).count() == 2)
                .then_some(())
        })
        .await;
    }
    let look_up =
        async |index| sidecar.get_by_index(by_index("cm", &space.name, index, &["x"])).await;
    look_up("owner").await.unwrap();
    assert_refused(look_up("label:other").await, Code::ResourceExhausted, &["maxIndexes"]);
}

#[tokio::test]
async fn past_the_memory_limit_nothing_is_added_and_what_runs_goes_on() {
    let (plane, space) = Space::shared().await;
    let mut sidecar = limited(plane, "memory: 100Ki").await;
    let mut watcher = space.watcher(&sidecar).await;
    let look_up = async |sidecar: &Sidecar, index| {
        sidecar.get_by_index(by_index("cm", &space.name, index, &["large"])).await
    };
    look_up(&sidecar, "label:name").await.unwrap();
    space.put("large", &noise(400_000)).await;
    assert_eq!(summary(&watcher.take(1).await), ["ADDED large"]);

    let other = || list("limitranges", &space.name);
    let words = ["of them in change logs", "limits.memory is 102400"];
    assert_refused(sidecar.list(other()).await, Code::ResourceExhausted, &words);
    assert_refused(look_up(&sidecar, "owner").await, Code::ResourceExhausted, &words);
    assert_eq!(names(&look_up(&sidecar, "label:name").await.unwrap()), ["large"]);
    space.put("later", "1").await;
    assert_eq!(summary(&watcher.take(1).await), ["ADDED later"]);

    sidecar.rewrite_config("limits: {memory: 10Mi}");
    sidecar.hang_up();
    eventually("room for a cache", async || sidecar.list(other()).await.ok()).await;
}

#[tokio::test]
async fn status_and_the_metrics_count_objects_indexes_the_log_and_the_process() {
    let (plane, space) = Space::shared().await;
    let admin = free_address();
    let sidecar =
        Sidecar::start(&plane.kubeconfig(), &["--admin-listen", &admin.to_string()]).await;
    let mut watcher = space.watcher(&sidecar).await;
    sidecar.get_by_index(by_index("cm", &space.name, "label:name", &["a"])).await.unwrap();
    space.put("a", &noise(100_000)).await;
    space.put("a", &noise(100_000)).await;
    watcher.take(2).await;

    let cache = sidecar.cache_status("configmaps").await;
    let page = fetch(admin, "/metrics").await.1;
    for (name, bytes, expected) in [
        ("bytes", cache.bytes, 50_000..110_000),
        ("log_bytes", cache.log_bytes, 50_000..110_000),
        ("index_bytes", cache.index_bytes, 50..200),
    ] {
        assert!(expected.contains(&bytes), "{name} is {bytes}");
        assert_eq!(sample(&page, &format!("informerd_cache_{name}{{")), Some(bytes as f64));
    }
    for name in ["resident_memory_bytes", "cpu_seconds_total", "open_fds", "start_time_seconds"] {
        assert!(sample(&page, &format!("process_{name}")) > Some(0.0), "{name} in {page}");
    }
    let build = format!(r#"informerd_build_info{{version="{}"}}"#, env!("CARGO_PKG_VERSION"));
    assert_eq!(sample(&page, &build), Some(1.0));
    assert_eq!(sample(&page, "informerd_memory_limit_exceeded"), Some(0.0));
}

#[tokio::test]
async fn a_metric_shows_that_the_memory_limit_is_passed() {
    let (plane, space) = Space::shared().await;
    let admin = free_address();
    let flags = ["--on-demand", "--admin-listen", &admin.to_string()];
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), "limits: {memory: 1}", &flags).await;
    space.put("a", "1").await;
    sidecar.list(space.list()).await.unwrap();
    let page = fetch(admin, "/metrics").await.1;
    assert_eq!(sample(&page, "informerd_memory_limit_exceeded"), Some(1.0));
}

#[tokio::test]
async fn watchers_that_share_a_large_object_each_get_it_in_their_own_form() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let first = space.put("large", &noise(300_000)).await;
    let open = async |request| {
        let client = CacheClient::new(narrow_channel(&sidecar));
        let mut watcher = Watcher::open(client, request).await.unwrap();
        watcher.until_synced().await;
        watcher
    };
    let mut whole = open(WatchRequest { with_old: true, ..space.watch() }).await;
    let mut structs = open(WatchRequest { as_struct: true, ..space.watch() }).await;
    let mut cut =
        open(WatchRequest { fields: vec![".metadata.labels".into()], ..space.watch() }).await;
    let second = space.put("large", &noise(300_000)).await;

    let event = whole.next().await;
    assert!(
        [&event.old_object, &event.object].map(|it| parse(it.as_ref().unwrap())) == [first, second]
    );
    let object = structs.next().await.object.unwrap();
    assert!(object.json.is_empty() && object.value.unwrap().fields.contains_key("data"));
    let object = cut.next().await.object.unwrap();
    assert!(object.partial && parse(&object).get("data").is_none());
}
