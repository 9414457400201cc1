//! The Rust client: reads, informers and connections. The conformance scenario covers what all
//! four libraries share.

mod controller;
mod expressions;

use std::time::Duration;

use informerd_client::{Change, Client, Config, ErrorKind, Informer, Query, WatchOptions};
use informerd_tests::{Relay, Scratch, Sidecar, eventually, free_address, within};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::fixture::{Space, assert_mentions, crowded_space, old_plane, version};

fn client(address: &str) -> Client {
    let mut config = Config::new(address);
    config.wait = informerd_tests::PATIENCE;
    Client::new(config).unwrap()
}

fn maps(space: &Space) -> Query {
    Query::new("configmaps").namespace(&space.name).timeout(informerd_tests::PATIENCE)
}

/// The changes up to the next `Synced`.
async fn until_synced(informer: &mut Informer) -> Vec<String> {
    let mut changes = Vec::new();
    loop {
        changes.push(match within("a change", informer.next()).await.unwrap() {
            Change::Added(object) => format!("add {}", object.name()),
            Change::Updated { object, .. } => format!("update {}", object.name()),
            Change::Deleted { object, reason } => format!("delete {} {reason:?}", object.name()),
            Change::Disconnected(error) => format!("{:?}", error.kind()),
            Change::Reset => "reset".into(),
            Change::Synced => return changes,
            _ => continue,
        });
    }
}

#[tokio::test]
async fn reads_decode_into_typed_objects_and_only_not_found_is_absent() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let client = client(sidecar.address());
    space.put("a", "1").await;
    let written = space.put("b", "2").await;
    let query = maps(&space).min_resource_version(version(&written));

    let expected: ConfigMap = serde_json::from_value(written).unwrap();
    for query in [query.clone(), query.clone().as_struct(true)] {
        let object = client.get(&query, "b").await.unwrap().object.unwrap();
        assert_eq!(object.decode::<ConfigMap>().unwrap(), expected);
    }
    let absent = client.get(&query, "c").await.unwrap();
    assert!(absent.object.is_none() && !absent.state.resource_version.is_empty(), "{absent:?}");

    let first = client.list(&query.clone().limit(1).keys_only(true)).await.unwrap();
    assert!(first.truncated && first.objects[0].name() == "a", "{first:?}");
    assert_eq!(first.objects[0].decode::<ConfigMap>().unwrap_err().kind(), ErrorKind::Decode);
    let found = client.get_by_index(&query, ".data.value", ["2", "3"]).await.unwrap();
    assert_eq!(found.objects.iter().map(|object| object.name()).collect::<Vec<_>>(), ["b"]);

    for (query, kind) in [
        (query.label_selector("a in ("), ErrorKind::InvalidArgument),
        (Query::new("nonesuch"), ErrorKind::FailedPrecondition),
        (Query::new("secrets").namespace(&space.name), ErrorKind::PermissionDenied),
    ] {
        let error = client.get(&query, "a").await.unwrap_err();
        assert!(error.kind() == kind && error.reason().is_some(), "{error:?}");
    }
    let future = maps(&space).min_resource_version("999999999").timeout(Duration::from_millis(300));
    assert_eq!(client.get(&future, "a").await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_call_waits_for_a_sidecar_that_starts_later() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let folder = Scratch::new();
    let address = format!("unix://{}/informerd.sock", folder.path().display());
    let (client, query, kubeconfig) = (client(&address), maps(&space), plane.kubeconfig());
    let flags = ["--listen", &address];
    let (list, _sidecar) = tokio::join!(client.list(&query), Sidecar::start(&kubeconfig, &flags));
    assert_eq!(list.unwrap().objects.len(), 1);
}

#[tokio::test]
async fn a_timeout_spares_a_list_that_has_begun() {
    let space = crowded_space().await;
    let sidecar = Sidecar::start(&old_plane().await.kubeconfig(), &[]).await;
    let relay = Relay::start(sidecar.address().parse().unwrap()).await;
    let client = client(&relay.address().to_string());
    client.list(&maps(&space).limit(1)).await.unwrap();

    // The headers take 0.2 s, and the objects more than 6 s.
    relay.delay(Duration::from_millis(100));
    let list = client.list(&maps(&space).timeout(Duration::from_secs(2))).await;
    assert!(list.unwrap().objects.len() > 1);
}

#[tokio::test]
async fn an_informer_resumes_after_a_cut_and_finds_the_differences_after_a_restart() {
    let (plane, space) = Space::shared().await;
    for name in ["changed", "deleted", "kept", "replaced"] {
        space.put(name, "1").await;
    }
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let relay = Relay::start(sidecar.address().parse().unwrap()).await;
    let mut informer =
        client(&relay.address().to_string()).informer(maps(&space), WatchOptions::new());
    let synced = informer.synced();
    assert_eq!(until_synced(&mut informer).await.len(), 4);
    assert!(within("the wait for sync", synced).await);

    relay.cut();
    space.put("brief", "1").await;
    space.delete("brief").await;
    let last = space.put("kept", "2").await;
    let caught_up = maps(&space).min_resource_version(version(&last));
    client(sidecar.address()).list(&caught_up).await.unwrap();
    relay.heal();
    let replay = ["Unreachable", "add brief", "delete brief Observed", "update kept"];
    assert_eq!(until_synced(&mut informer).await, replay);

    sidecar.kill();
    space.put("changed", "2").await;
    space.delete("deleted").await;
    space.delete("replaced").await;
    space.put("replaced", "1").await;
    sidecar.restart().await;
    assert_eq!(
        until_synced(&mut informer).await,
        [
            "Unreachable",
            "update changed",
            "delete replaced Inferred",
            "add replaced",
            "delete deleted Inferred"
        ]
    );
}

#[tokio::test]
async fn informers_that_had_no_snapshot_reported_lose_no_delete_in_a_restart() {
    let (plane, space) = Space::shared().await;
    for name in ["deleted", "kept"] {
        space.put(name, "1").await;
    }
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (client, skip) = (client(sidecar.address()), WatchOptions::new().skip_initial(true));
    let mut watch = client.watch(&maps(&space), &skip).await.unwrap();
    let token = within("a token", watch.next()).await.unwrap().resume_token;
    let mut skipping = client.informer(maps(&space), skip);
    let mut resumed = client.informer(maps(&space), WatchOptions::new().resume_token(token));
    assert!(until_synced(&mut skipping).await.is_empty());
    assert!(until_synced(&mut resumed).await.is_empty());

    sidecar.kill();
    space.delete("deleted").await;
    sidecar.restart().await;
    assert_eq!(until_synced(&mut skipping).await, ["Unreachable", "delete deleted Inferred"]);
    assert_eq!(until_synced(&mut resumed).await, ["Unreachable", "reset", "add kept"]);
}

#[tokio::test]
async fn an_informer_goes_on_from_a_list() {
    let (plane, space) = Space::shared().await;
    for name in ["changed", "deleted", "kept"] {
        space.put(name, "1").await;
    }
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let client = client(sidecar.address());
    let list = client.list(&maps(&space)).await.unwrap();

    space.put("changed", "2").await;
    space.delete("deleted").await;
    space.put("added", "1").await;
    let options = WatchOptions::new().resume_token(list.resume_token);
    let mut informer = client.informer(maps(&space).consistent(true), options);
    let mut changes = until_synced(&mut informer).await;
    // On a busy machine, the cache may need more than one try to catch up.
    changes.retain(|change| change != "Unavailable");
    assert_eq!(changes, ["update changed", "delete deleted Observed", "add added"]);
}

#[tokio::test]
async fn an_object_of_a_namespace_that_is_left_out_may_still_exist() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let folder = Scratch::new();
    let address = format!("unix://{}/informerd.sock", folder.path().display());
    let flags = ["--listen", &address];
    let mut wide = Sidecar::start(&plane.kubeconfig(), &flags).await;
    let query = maps(&space).cached_scope(true);
    let mut informer = client(&address).informer(query, WatchOptions::new());
    assert_eq!(until_synced(&mut informer).await, ["add a"]);

    wide.kill();
    let config = "caches: [{resource: configmaps, namespaces: [default]}]";
    let _narrow = Sidecar::with_config(&plane.kubeconfig(), config, &flags).await;
    assert_eq!(until_synced(&mut informer).await, ["Unreachable", "delete a LeftScope"]);
}

#[tokio::test]
async fn the_ca_and_the_token_are_read_again_as_they_rotate() {
    let (plane, space) = Space::shared().await;
    let user = space.api.user().await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    space.api.grant(&user, &space.name, &rules).await;
    let token = space.api.token("default", &user.name, &json!({"audiences": ["informerd"]})).await;
    let [cert, key] = ["tls.crt", "tls.key"].map(|f| plane.dir().join(f).display().to_string());
    let address = free_address().to_string();
    let flags = ["--listen", &address, "--tls-cert", &cert, "--tls-key", &key, "--auth"];
    let _sidecar = Sidecar::start(&plane.kubeconfig(), &flags).await;

    let folder = Scratch::new();
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem();
    let mut config = Config::new(address);
    config.ca_file = Some(folder.write("ca", stranger));
    config.token_file = Some(folder.write("token", "expired"));
    config.wait = Duration::ZERO;
    let (client, query) = (Client::new(config).unwrap(), maps(&space));
    assert_mentions(client.list(&query).await.unwrap_err().to_string(), &["certificate"]);

    folder.write("ca", std::fs::read(plane.ca_file()).unwrap());
    let refusal = async || client.list(&query).await.err().filter(|error| !error.is_transient());
    assert_eq!(eventually("a refusal", refusal).await.kind(), ErrorKind::Unauthenticated);

    folder.write("token", token + "\n");
    assert!(client.list(&query).await.unwrap().objects.is_empty());

    let emptied = folder.write("token", "");
    client.list(&query).await.expect("the last good token is kept");
    std::fs::remove_file(emptied).unwrap();
    client.list(&query).await.expect("the last good token is kept");
}
