//! A caller that uses up a share is refused, and another caller is not.

use std::net::SocketAddr;

use futures::{StreamExt, stream};
use informerd_proto::v1::{ByPath, EnqueueRequest, Join, Mapping, WorkResponse, mapping::To};
use informerd_tests::{HttpClient, config_map, eventually, free_address};
use tonic_types::StatusExt;

use super::{
    queues::{Worker, join},
    *,
};
use crate::operations::{fetch, sample};

/// A service with both listeners, and two callers who may read the namespace.
struct Tenants {
    api: Api,
    ns: String,
    service: Sidecar,
    admin: SocketAddr,
    kube: SocketAddr,
    users: [User; 2],
    greedy: Client,
    other: Client,
}

impl Tenants {
    async fn start(shares: &str) -> Self {
        let plane = ControlPlane::shared().await;
        let api = plane.api();
        let ns = api.namespace("shares").await;
        let (admin, kube) = (free_address(), free_address());
        let flags = [
            "--on-demand",
            "--admin-listen",
            &admin.to_string(),
            "--kube-listen",
            &kube.to_string(),
        ];
        let config = format!("limits: {{perCaller: {{{shares}}}}}");
        let service = service(&plane.kubeconfig(), &config, &flags).await;
        let users = [api.user().await, api.user().await];
        let rules =
            json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
        for user in &users {
            api.grant(user, &ns, &rules).await;
        }
        let greedy = Client::of(&api, &users[0], &service).await;
        let other = Client::of(&api, &users[1], &service).await;
        Self { api, ns, service, admin, kube, users, greedy, other }
    }

    /// A metric of the greedy caller.
    async fn metric(&self, name: &str, limit: &str) -> Option<f64> {
        let caller = self.users[0].username();
        let series = format!(r#"informerd_caller_{name}{{caller="{caller}",limit="{limit}"}}"#);
        sample(&fetch(self.admin, "/metrics").await.1, &series)
    }

    async fn kube_client(&self, user: &User) -> HttpClient {
        let token = self.api.token("default", &user.name, &json!({})).await;
        let admin = HttpClient::admin(ControlPlane::shared().await);
        HttpClient { address: self.kube, ..admin.with_token(&token) }
    }
}

#[track_caller]
fn assert_over_share<T>(result: Result<T, Status>, key: &str) {
    let status =
        fixture::assert_refused(result, Code::Unavailable, &[&format!("limits.perCaller.{key}")]);
    assert_eq!(status.get_details_error_info().unwrap().reason, "OVER_SHARE");
}

#[tokio::test]
async fn streams_are_shared_out_across_both_listeners_and_a_reload_changes_one_callers_share() {
    let mut t = Tenants::start("maxStreams: 2").await;
    let path = format!("/api/v1/namespaces/{}/configmaps", t.ns);
    let on_kube = t.kube_client(&t.users[0]).await;
    let first = t.greedy.watch(watch(&t.ns)).await.unwrap();
    let _second = on_kube.watch(&format!("{path}?watch=1")).await;

    assert_over_share(t.greedy.list(list(&t.ns)).await, "maxStreams");
    let refused = on_kube.get(&path).await;
    assert!(
        refused.status == 429
            && refused.json()["message"].to_string().contains("perCaller.maxStreams")
    );
    t.greedy.status().await.unwrap();
    t.other.list(list(&t.ns)).await.unwrap();
    assert_eq!(t.kube_client(&t.users[1]).await.get(&path).await.status, 200);
    for (name, expected) in [("usage", 2.0), ("limit", 2.0), ("refusals_total", 2.0)] {
        assert_eq!(t.metric(name, "maxStreams").await, Some(expected), "{name}");
    }

    // Tokens that are no one's have one share between them.
    let stranger = on_kube.with_token("nonsense");
    assert_eq!(stranger.get(&path).await.status, 401);
    let anonymous = r#"informerd_caller_limit{caller="system:anonymous",limit="maxStreams"}"#;
    assert_eq!(sample(&fetch(t.admin, "/metrics").await.1, anonymous), Some(2.0));

    drop(first);
    let _third = eventually("a free place", async || t.greedy.watch(watch(&t.ns)).await.ok()).await;
    t.service.rewrite_config(&format!(
        "limits: {{perCaller: {{maxStreams: 2}}}}\ncallers: [{{username: '{}', maxStreams: 3}}]",
        t.users[0].username()
    ));
    t.service.hang_up();
    eventually("the larger share", async || t.greedy.list(list(&t.ns)).await.ok()).await;
}

#[tokio::test]
async fn a_list_past_the_share_of_snapshots_is_refused_and_a_watch_waits_its_turn() {
    let t = Tenants::start("maxSnapshots: 1, cpu: 100").await;
    let objects: Vec<_> =
        (0..260).map(|n| config_map(&t.ns, &format!("n{n}"), &"x".repeat(4000))).collect();
    stream::iter(&objects)
        .for_each_concurrent(8, async |object| drop(t.api.create(object).await))
        .await;
    let is_whole =
        async || t.other.list(list(&t.ns)).await.ok().filter(|objects| objects.len() == 260);
    eventually("the cache to have all", is_whole).await;

    let unread = t.greedy.cache().list(list(&t.ns)).await.unwrap();
    assert_over_share(t.greedy.list(list(&t.ns)).await, "maxSnapshots");
    t.greedy.list(ListRequest { limit: 5, ..list(&t.ns) }).await.unwrap();
    let mut waiting = t.greedy.watch(watch(&t.ns)).await.unwrap();
    t.other.watch(watch(&t.ns)).await.unwrap().until_synced().await;
    assert_eq!(t.metric("usage", "maxSnapshots").await, Some(1.0));

    drop(unread);
    waiting.until_synced().await;
    assert_eq!(waiting.objects.len(), 260);
    assert_eq!(t.metric("usage", "maxSnapshots").await, Some(0.0));
}

#[tokio::test]
async fn indexes_and_caches_count_against_the_caller_who_asked_first() {
    let t = Tenants::start("maxIndexes: 2, maxCaches: 2").await;
    let lookup = async |client: &Client, index| {
        client.cache().get_by_index(fixture::by_index("configmaps", &t.ns, index, &["x"])).await
    };
    lookup(&t.greedy, ".data.a").await.unwrap();
    lookup(&t.greedy, "cel(object.kind)").await.unwrap();
    assert_over_share(lookup(&t.greedy, "owner").await, "maxIndexes");
    lookup(&t.other, "owner").await.unwrap();
    lookup(&t.greedy, "owner").await.unwrap();
    assert_eq!(t.metric("usage", "maxIndexes").await, Some(2.0));

    let follow =
        async |client: &Client, resource| client.watch(fixture::watch(resource, &t.ns)).await;
    let _held = follow(&t.greedy, "configmaps").await.unwrap();
    // A cache that no one holds makes way for the caller's next.
    t.greedy.list(fixture::list("services", &t.ns)).await.unwrap();
    let mut second = follow(&t.greedy, "limitranges").await.unwrap();
    second.until_synced().await;
    assert_over_share(follow(&t.greedy, "pods").await, "maxCaches");
    let _theirs = follow(&t.other, "pods").await.unwrap();
    follow(&t.greedy, "pods").await.unwrap();
    assert_eq!(t.metric("usage", "maxCaches").await, Some(2.0));
}

#[tokio::test]
async fn past_its_share_of_memory_a_caller_starts_nothing_and_its_large_index_stays_exact() {
    let t = Tenants::start("memory: 1Mi").await;
    let large = |number: usize, value| {
        let mut object = config_map(&t.ns, &format!("n{number}"), value);
        for key in 0..100 {
            object["data"][format!("k{key}")] = format!("{:04000}", 100 * number + key).into();
        }
        object
    };
    let mut held = t.greedy.watch(watch(&t.ns)).await.unwrap();
    held.until_synced().await;
    let request = |value| fixture::by_index("configmaps", &t.ns, ".data.*", &[value]);
    let names_with = async |value| {
        let mut reply = t.other.cache().get_by_index(request(value)).await.unwrap().into_inner();
        let mut names = Vec::new();
        while let Some(message) = within("GetByIndex", reply.message()).await.unwrap() {
            names.extend(message.objects.into_iter().map(|object| object.name));
        }
        names.join(" ")
    };
    t.greedy.cache().get_by_index(request("old")).await.unwrap();
    for number in 0..6 {
        t.api.create(&large(number, "old")).await;
    }
    for number in [0, 5] {
        t.api.patch(&large(number, ""), &json!({"data": {"value": "new"}})).await;
    }
    t.api.delete(&large(1, "")).await;
    eventually("the changes", async || (names_with("new").await == "n0 n5").then_some(())).await;
    eventually("the delete", async || (names_with("old").await == "n2 n3 n4").then_some(())).await;

    let is_full = async || t.metric("usage", "memory").await.filter(|bytes| *bytes >= 1048576.0);
    eventually("the share to be used", is_full).await;
    let status = t.other.status().await.unwrap();
    assert!(status.caches[0].indexes[0].entries < 5 * 101, "{status:?}");
    let services = fixture::list("services", &t.ns);
    assert_over_share(t.greedy.list(services.clone()).await, "memory");
    t.other.list(services).await.unwrap();
    let by_owner = fixture::by_index("configmaps", &t.ns, "owner", &["x"]);
    assert_over_share(t.greedy.cache().get_by_index(by_owner).await, "memory");
    eventually("the log", async || t.service.log().contains("is heavy").then_some(())).await;
}

#[tokio::test]
async fn queues_and_their_keys_are_shared_out() {
    let t = Tenants::start("maxQueues: 1, maxKeys: 3").await;
    let enqueue = async |client: &Client, name: u32| {
        let request =
            EnqueueRequest { queue: "q".into(), namespace: t.ns.clone(), name: format!("k{name}") };
        client.queue().enqueue(request).await
    };
    let mut worker = Worker::join(&t.greedy, join(&t.ns)).await.unwrap();
    let _replica = Worker::join(&t.greedy, join(&t.ns)).await.unwrap();
    assert_over_share(
        Worker::join(&t.greedy, Join { queue: "more".into(), ..join(&t.ns) }).await,
        "maxQueues",
    );
    let _theirs = Worker::join(&t.other, join(&t.ns)).await.unwrap();

    for name in 0..3 {
        enqueue(&t.greedy, name).await.unwrap();
    }
    assert_over_share(enqueue(&t.greedy, 3).await, "maxKeys");
    enqueue(&t.other, 3).await.unwrap();
    assert_eq!(
        (t.metric("usage", "maxQueues").await, t.metric("usage", "maxKeys").await),
        (Some(1.0), Some(3.0))
    );
    let id = worker.item().await.id;
    worker.done(informerd_proto::v1::Done { id, ..Default::default() });
    eventually("room for a key", async || enqueue(&t.greedy, 3).await.ok()).await;
}

#[tokio::test]
async fn the_keys_that_a_mapping_names_stay_within_the_share_once_they_are_enqueued() {
    let t = Tenants::start("maxKeys: 20").await;
    t.api.create(&config_map(&t.ns, "a", "1")).await;
    let mut join = join(&t.ns);
    let name = "cel(lists.range(100).map(n, 'absent-' + string(n)))".into();
    let to = Some(To::ByPath(ByPath { name, ..Default::default() }));
    join.watches = vec![Mapping { source: join.primary.clone(), to, ..Default::default() }];
    let mut worker = Worker::join(&t.greedy, join).await.unwrap();
    worker.item().await;
    // Ten named keys count twice each, and the primary is never skipped.
    assert_eq!(t.metric("usage", "maxKeys").await, Some(21.0));
}

#[tokio::test]
async fn a_caller_past_its_share_of_time_is_refused() {
    let mut t = Tenants::start("").await;
    t.service
        .rewrite_config(&format!("callers: [{{username: '{}', cpu: 1m}}]", t.users[0].username()));
    t.service.hang_up();
    eventually("the reload", async || t.service.log().contains("reloaded").then_some(())).await;
    t.api.create(&config_map(&t.ns, "a", "1")).await;
    eventually("the object", async || t.other.get(get(&t.ns, "a")).await.ok()).await;

    // One such call takes what the share gives in many seconds.
    let filter = "lists.range(100).all(a, lists.range(100).all(b, a + b >= 0))";
    let costly = GetRequest { filter: filter.into(), ..get(&t.ns, "a") };
    let is_refusal = |status: &Status| status.code() != Code::NotFound;
    let refusal = eventually("a refusal", async || {
        t.greedy.get(costly.clone()).await.err().filter(is_refusal)
    });
    assert_over_share(Err::<(), _>(refusal.await), "cpu");
    t.other.get(get(&t.ns, "a")).await.unwrap();
}

#[tokio::test]
async fn a_join_of_very_many_sources_is_refused_before_it_is_decoded() {
    let t = Tenants::start("").await;
    // Decoding would fail on the last field, whose text is not UTF-8.
    let join = [b"\x1a\x00".repeat(400_000), b"\x0a\x01\xff".to_vec()].concat();
    #[derive(prost::Message)]
    struct Raw {
        #[prost(bytes, tag = "1")]
        join: Vec<u8>,
    }
    let mut grpc = tonic::client::Grpc::new(t.greedy.0.clone());
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<Raw, WorkResponse>::default();
    let path = "/informerd.v1.Queue/Work".parse().unwrap();
    let call = grpc.streaming(Request::new(stream::iter([Raw { join }])), path, codec);
    fixture::assert_refused(within("Work", call).await, Code::InvalidArgument, &["400001 sources"]);
}
