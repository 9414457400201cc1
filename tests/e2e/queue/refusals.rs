//! Bad input gets a clear error, and disturbs no other worker.

use informerd_proto::v1::{Backoff, BySelector, Key, Lease, Write};

use super::*;

impl World {
    async fn refusal(&self, join: Join) -> Status {
        Worker::join(self.sidecar.queue(), join).await.err().expect("a refusal")
    }
}

#[tokio::test]
async fn a_malformed_join_is_refused_by_name_and_disturbs_no_one() {
    let world = World::new().await;
    let mut bystander = world.join(world.definition()).await;
    let good = || Join { queue: "bad".into(), ..world.definition() };
    let maps = || world.source("configmaps");
    let nodes = || Source { resource: "nodes".into(), ..Source::default() };
    let primary = |source| Join { primary: Some(source), ..good() };
    let watch =
        |source, to| Join { watches: vec![Mapping { source, to, ..Mapping::default() }], ..good() };
    let by_path = |name: &str| Some(To::ByPath(ByPath { name: name.into(), ..ByPath::default() }));
    let by_index =
        |index: &str| Some(To::ByIndex(ByIndex { index: index.into(), ..ByIndex::default() }));
    let lease = |namespace: &str, name: &str| Join {
        lease: Some(Lease { namespace: namespace.into(), name: name.into() }),
        ..good()
    };
    let by_selector = |in_primary: &str, in_source: &str| {
        let (in_primary, in_source) = (in_primary.into(), in_source.into());
        let by_selector = Some(BySelector { in_primary, in_source, all_namespaces: false });
        Join { watches: vec![Mapping { source: Some(maps()), to: None, by_selector }], ..good() }
    };
    let seconds = |seconds| Some(prost_types::Duration { seconds, nanos: 0 });
    let negative = seconds(-1);
    for (join, words) in [
        (Join { queue: String::new(), ..good() }, "queue"),
        (Join { queue: "q".repeat(1000), ..good() }, "queue"),
        (Join { primary: None, ..good() }, "primary"),
        (Join { concurrency: u32::MAX, ..good() }, "concurrency"),
        (Join { resync_period: duration(Duration::from_millis(1)), ..good() }, "resync_period"),
        (Join { owns: vec![maps(); 100], ..good() }, "sources"),
        (Join { owns: vec![nodes()], ..good() }, "owns[0]"),
        (primary(Source::default()), "resource"),
        (primary(Source { label_selector: "a in".into(), ..maps() }), "primary"),
        (primary(Source { field_selector: "spec.nope=1".into(), ..maps() }), "spec.nope"),
        (primary(Source { changed: vec![".a[".into()], ..maps() }), "primary"),
        (watch(None, by_path(".a")), "watches[0]"),
        (watch(Some(maps()), None), "by_path"),
        (watch(Some(maps()), by_path("")), "watches[0]"),
        (watch(Some(nodes()), by_path(".a")), "namespace"),
        (watch(Some(maps()), by_index("nope")), "nope"),
        (watch(Some(maps()), Some(To::Key(Key::default()))), "name"),
        (watch(Some(maps()), by_index(".a,,.b")), "character 4"),
        (by_selector("", ""), "in_primary"),
        (by_selector(".a", ".b"), "in_primary"),
        (Join { worker_id: "w".repeat(1000), ..good() }, "worker_id"),
        (Join { item_timeout: negative, ..good() }, "item_timeout"),
        (Join { debounce: negative, ..good() }, "debounce"),
        (Join { backoff: Some(Backoff { initial: seconds(2), max: seconds(1) }), ..good() }, "max"),
        (lease("", "lock"), "lease"),
        (lease("default", "../secrets/x"), "lease"),
    ] {
        assert_status(&world.refusal(join).await, Code::InvalidArgument, words);
    }
    assert_eq!(world.sidecar.status().await.queues.len(), 1);
    world.put("a", "1").await;
    bystander.expect("a").await;
}

#[tokio::test]
async fn a_message_out_of_place_ends_only_its_own_stream_and_gives_the_keys_back() {
    let world = World::new().await;
    for first in [Some(Message::Done(Done::default())), None] {
        let status = Worker::open(world.sidecar.queue(), first).await.err().unwrap();
        assert_status(&status, Code::InvalidArgument, "join");
    }
    world.put("a", "1").await;
    let write = |version: &str| Write {
        resource: "cm".into(),
        resource_version: version.into(),
        ..Write::default()
    };
    let done = |wrote| Message::Done(Done { wrote, ..Done::default() });
    for (message, words) in
        [(Message::Join(world.definition()), "join"), (done(vec![write("1"); 5000]), "wrote")]
    {
        let mut worker = world.join(world.definition()).await;
        worker.expect("a").await;
        worker.send(message);
        assert_status(&worker.end().await, Code::InvalidArgument, words);
    }
}

#[tokio::test]
async fn another_definition_is_refused_while_the_queue_has_workers_and_replaces_it_afterwards() {
    let world = World::new().await;
    let mut first = world.join(world.definition()).await;
    let other = Join { primary: Some(world.source("serviceaccounts")), ..world.definition() };
    assert_status(&world.refusal(other.clone()).await, Code::FailedPrecondition, "primary");
    world.put("a", "1").await;
    first.expect("a").await;
    first.leave().await;

    world.put_child("child", json!({})).await;
    world.join(other).await.reconcile(&["child"]).await;
}

#[tokio::test]
async fn a_source_that_is_not_served_or_not_cached_is_refused() {
    let world = World::with_config("caches: [{resource: cm, namespaces: [NAMESPACE]}]", &[]).await;
    let wider = Source { namespace: String::new(), ..world.source("configmaps") };
    for source in [world.source("gizmos"), world.source("services"), wider.clone()] {
        let words = source.resource.clone();
        let status = world.refusal(Join { owns: vec![source], ..world.definition() }).await;
        assert_status(&status, Code::FailedPrecondition, &words);
    }

    let primary = Some(Source { cached_scope: true, ..wider });
    let mut worker = world.join(Join { primary, ..world.definition() }).await;
    enqueue(&world.sidecar, "default", "far").await.unwrap();
    assert_eq!(value(&worker.expect("far").await), Err(item::Absence::OutOfScope));
}

#[tokio::test]
async fn queues_are_capped_and_enqueue_checks_its_key() {
    let world = World::with_limits("maxQueues: 1").await;
    let worker = world.join(world.definition()).await;
    let second = Join { queue: "second".into(), ..world.definition() };
    assert_status(&world.refusal(second).await, Code::ResourceExhausted, "maxQueues");

    for (namespace, name, words) in [
        ("ns", "", "name"),
        ("ns", &*"n".repeat(5000), "name"),
        ("", "a", "namespace"),
        ("ns", "a\0", "NUL"),
    ] {
        let status = enqueue(&world.sidecar, namespace, name).await.unwrap_err();
        assert_status(&status, Code::InvalidArgument, words);
    }
    worker.leave().await;
}

#[tokio::test]
async fn a_replicated_service_requires_a_lease() {
    let world = World::with_config("{}", &["--on-demand", "--replicated"]).await;
    assert_status(&world.refusal(world.definition()).await, Code::FailedPrecondition, "lease");
}
