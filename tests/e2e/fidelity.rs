//! Objects come back value for value, whatever their shape or size.

use std::time::Duration;

use informerd_proto::v1::{GetRequest, ListRequest, WatchRequest};
use informerd_tests::{Api, ControlPlane, Relay, Sidecar, Watcher, config_map, names, parse};
use serde_json::{Value, json};
use tonic::Code;

use crate::fixture::{CROWD, Space, bodies, by_index, crowded_space, get, list, old_plane, watch};

const GROUP: &str = "fidelity.example.com";

fn custom(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    let mut object =
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata});
    object["spec"] = spec;
    object
}

fn awkward_values() -> Value {
    json!({
        "integers": [i64::MAX, i64::MIN, (1_i64 << 53) + 1, 0],
        "floats": [0.5, -1.25e-7, 1e300],
        "text": ["é中🦀", "\u{2028}\u{feff}\u{10ffff}", "<&>", "\0\t\r\n", "\"\\", "\\u003c", "}]\"", ""],
        "🦀 \"key\"": {"": null, "empty": [{}, []]},
        // Decoys for a scanner that looks for the object's own fields.
        "metadata": {"name": "decoy", "uid": "decoy", "resourceVersion": "1"},
        "kind": "Decoy",
        "items": [{"type": "DELETED", "object": {}}],
    })
}

/// One object arrives in the first sync, and one on the watch after it.
async fn assert_values_survive(plane: &ControlPlane) {
    let space = Space::new(plane).await;
    space.api.install_crd(&Api::crd(GROUP, "Oddity")).await;
    let listed = space.api.create(&custom("Oddity", &space.name, "a", awkward_values())).await;
    assert_eq!(listed["spec"], awkward_values());
    let map = space.put("a", "é🦀<\u{1}\"\\").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut watcher = sidecar.watch(watch("oddities", &space.name)).await.unwrap();
    watcher.until_synced().await;
    let watched = space.api.create(&custom("Oddity", &space.name, "b", awkward_values())).await;
    watcher.next().await;

    let expected = [listed, watched];
    assert_eq!(bodies(watcher.objects.values()), expected);
    assert_eq!(bodies(&sidecar.list(list("oddities", &space.name)).await.unwrap()), expected);
    let object = sidecar.get(space.get("a")).await.unwrap().object.unwrap();
    assert_eq!(parse(&object), map, "a built-in kind too has its apiVersion and kind");
    assert_eq!(object.uid, map["metadata"]["uid"]);
    assert_eq!(object.resource_version, map["metadata"]["resourceVersion"]);
    assert!(!object.partial);
}

#[tokio::test]
async fn integers_and_unicode_survive_a_streaming_list() {
    assert_values_survive(ControlPlane::shared().await).await;
}

#[tokio::test]
async fn integers_and_unicode_survive_a_paged_list() {
    assert_values_survive(old_plane().await).await;
}

#[tokio::test]
async fn any_legal_name_can_be_read() {
    let (plane, space) = Space::shared().await;
    let long = "n".repeat(253);
    let legal = ["system:a", "with space", "Ünï🦀", "q?a=b&c#d", "\"quoted\\", "<a>", "*", &long];
    let mut roles = Vec::new();
    for name in legal {
        let metadata = json!({"namespace": space.name, "name": name});
        let version = "rbac.authorization.k8s.io/v1";
        let role = json!({"apiVersion": version, "kind": "Role", "metadata": metadata});
        roles.push(space.api.create(&role).await);
    }
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    for (name, role) in legal.into_iter().zip(roles) {
        let object =
            sidecar.get(get("roles", &space.name, name)).await.expect(name).object.unwrap();
        assert_eq!((&*object.name, parse(&object)), (name, role));
    }
    let truth = space.api.list("rbac.authorization.k8s.io/v1/Role", &space.name).await;
    assert_eq!(bodies(&sidecar.list(list("roles", &space.name)).await.unwrap()), truth);
}

#[tokio::test]
async fn an_object_of_odd_types_or_great_depth_is_cached_and_fails_only_its_own_index_entry() {
    let (plane, space) = Space::shared().await;
    space.api.install_crd(&Api::crd(GROUP, "Abyss")).await;
    let deep = (0..300).fold(json!("bottom"), |inner, level| match level % 2 {
        0 => json!([inner]),
        _ => Value::from_iter([("down", inner)]),
    });
    let specs = [
        ("deep", json!({"size": deep})),
        ("number", json!({"size": 3})),
        ("scalar", json!("not a map")),
        ("text", json!({"size": "3"})),
    ];
    let mut created = Vec::new();
    for (name, spec) in specs {
        created.push(space.api.create(&custom("Abyss", &space.name, name, spec)).await);
    }
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    assert!(bodies(&sidecar.list(list("abysses", &space.name)).await.unwrap()) == created);

    let found = sidecar.get_by_index(by_index("abysses", &space.name, ".spec.size", &["3"])).await;
    assert_eq!(names(&found.unwrap()), ["number", "text"]);
    let indexes = sidecar.cache_status("abysses").await.indexes;
    let index = indexes.iter().find(|index| index.name.contains("spec.size")).unwrap();
    assert_eq!((index.entries, index.failures), (2, 1));

    let request = GetRequest { as_struct: true, ..get("abysses", &space.name, "deep") };
    let object = sidecar.get(request).await.unwrap().object.unwrap();
    assert!(object.value.is_none() && parse(&object) == created[0], "too deep for a Struct");
}

#[tokio::test]
async fn a_slow_link_that_splits_every_message_changes_nothing() {
    let (plane, space) = Space::shared().await;
    space.put("listed", &"é🦀\n".repeat(500)).await;
    let relay = Relay::start(plane.address()).await;
    relay.rechunk(40);
    relay.delay(Duration::from_millis(20));
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&relay.url()), &[]).await;
    let mut watchers = [space.watcher(&sidecar).await];
    space.put("watched", &"é🦀\n".repeat(5000)).await;
    space.assert_converged(&sidecar, &mut watchers).await;
    assert_eq!(sidecar.cache_status("configmaps").await.relists, 0);
}

#[tokio::test]
async fn a_list_over_4_mib_reaches_a_client_with_default_limits() {
    let space = crowded_space().await;
    let sidecar = Sidecar::start(&old_plane().await.kubeconfig(), &[]).await;
    let objects = sidecar.list(space.list()).await.unwrap();
    assert!(objects.iter().map(|object| object.json.len()).sum::<usize>() > 4 << 20);
    assert_eq!(objects.len(), CROWD);
    assert!(space.watcher(&sidecar).await.objects.values().eq(&objects));
}

/// The most that a ConfigMap may hold.
const LARGEST: usize = 1 << 20;

#[tokio::test]
async fn the_largest_config_maps_reach_a_client_with_default_limits() {
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    // The apiserver writes each `<` as six bytes.
    let listed = space.api.create(&config_map(&space.name, "a", &"<".repeat(LARGEST))).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = WatchRequest { with_old: true, ..space.watch() };
    let mut watcher = sidecar.watch(request).await.unwrap();
    assert!(bodies(&watcher.until_synced().await[0].object) == [listed.clone()]);

    let changed = space.api.patch(&listed, &json!({"data": {"value": "&".repeat(LARGEST)}})).await;
    let event = watcher.next().await;
    assert!(bodies(event.old_object.iter().chain(&event.object)) == [listed, changed]);
    assert!(sidecar.get(space.get("a")).await.unwrap().object == event.object);
    assert!(sidecar.list(space.list()).await.unwrap().first() == event.object.as_ref());
}

#[tokio::test]
async fn an_object_that_is_still_too_large_travels_alone() {
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    space.put("a", "small").await;
    // JSON has no shorter way to write a control character than six bytes. In one request
    // they would be past the apiserver's own limit.
    let half = "\u{1}".repeat(360_000);
    let first = space.api.create(&config_map(&space.name, "b", &half)).await;
    let huge = space.api.patch(&first, &json!({"data": {"more": half}})).await;
    space.put("c", "small").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    assert_eq!(sidecar.get(space.get("b")).await.unwrap_err().code(), Code::OutOfRange);
    let keys = sidecar.list(ListRequest { keys_only: true, ..space.list() }).await.unwrap();
    assert_eq!(names(&keys), ["a", "b", "c"]);

    let mut roomy = sidecar.cache().max_decoding_message_size(8 << 20);
    let mut stream = roomy.list(space.list()).await.unwrap().into_inner();
    let mut messages = Vec::new();
    while let Some(message) = stream.message().await.unwrap() {
        messages.push(names(&message.objects).join(" "));
    }
    assert_eq!(messages, ["a", "b", "c"]);
    let mut watcher = Watcher::open(roomy, space.watch()).await.unwrap();
    assert!(bodies(&watcher.until_synced().await[1].object) == [huge]);
}
