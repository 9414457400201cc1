//! The sidecar's own rights and credentials, as they are granted, revoked and rotated.

use informerd_proto::v1::{cache_status::Phase, state::Reason};
use informerd_tests::{Proxy, Relay, Scratch, Sidecar, eventually};
use serde_json::{Value, json};
use tonic::Code;

use crate::fixture::{Space, assert_mentions, assert_refused, list};

fn may(verbs: &[&str]) -> Value {
    json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}])
}

#[tokio::test]
async fn a_missing_right_is_permission_denied_until_it_is_granted() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let user = space.api.user().await;
    let kubeconfig = plane.kubeconfig_for(&plane.url(), json!({"token": user.token}));
    let sidecar = Sidecar::start(&kubeconfig, &[]).await;
    let (denied, words) = (Code::PermissionDenied, ["list", "watch", "configmaps", &space.name]);
    assert_refused(sidecar.list(space.list()).await, denied, &words);
    assert_refused(sidecar.get(space.get("absent")).await, denied, &words);

    space.api.grant(&user, &space.name, &may(&["list"])).await;
    // A new one, so that the answer is not left over from before the grant.
    let lister = Sidecar::start(&kubeconfig, &[]).await;
    assert_refused(lister.list(space.list()).await, denied, &["cannot watch", &space.name]);

    space.api.grant(&user, &space.name, &may(&["watch"])).await;
    space.assert_converged(&sidecar, &mut []).await;
    space.assert_converged(&lister, &mut []).await;
    eventually("the error to clear", async || {
        let cache = sidecar.cache_status("configmaps").await;
        (cache.phase() == Phase::Live && cache.last_error.is_empty()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_forbidden_namespace_or_resource_leaves_the_others_served() {
    let (plane, allowed) = Space::shared().await;
    let forbidden = Space::new(plane).await;
    allowed.put("a", "1").await;
    let user = allowed.api.user().await;
    allowed.api.grant(&user, &allowed.name, &may(&["list", "watch"])).await;
    let config = format!(
        "caches: [{{resource: pods}}, {{resource: configmaps, namespaces: [{}, {}]}}]",
        forbidden.name, allowed.name
    );
    let kubeconfig = plane.kubeconfig_for(&plane.url(), json!({"token": user.token}));
    let sidecar = Sidecar::with_config(&kubeconfig, &config, &[]).await;

    let denied = Code::PermissionDenied;
    assert_refused(sidecar.list(list("pods", "")).await, denied, &["pods"]);
    assert_refused(sidecar.list(forbidden.list()).await, denied, &[&forbidden.name]);
    assert_mentions(sidecar.cache_status("configmaps").await.last_error, &[&forbidden.name]);

    let mut watchers = [allowed.watcher(&sidecar).await];
    assert!(!watchers[0].state.stale, "{:?}", watchers[0].state);
    allowed.put("b", "1").await;
    allowed.assert_converged(&sidecar, &mut watchers).await;
}

#[tokio::test]
async fn a_right_that_is_lost_shows_in_the_state_and_ends_no_watch() {
    let (plane, space) = Space::shared().await;
    let user = space.api.user().await;
    let binding = space.api.grant(&user, &space.name, &may(&["list", "watch"])).await;
    let relay = Relay::start(plane.address()).await;
    let kubeconfig = plane.kubeconfig_for(&relay.url(), json!({"token": user.token}));
    let sidecar = Sidecar::start(&kubeconfig, &[]).await;
    space.put("a", "1").await;
    let mut watcher = space.watcher(&sidecar).await;

    space.api.delete(&binding).await;
    let (theirs, path) =
        (plane.api_as(&user.token), format!("/api/v1/namespaces/{}/configmaps", space.name));
    eventually("the right to be gone", async || {
        (theirs.try_request("GET", &path, &Value::Null).await.unwrap().0 == 403).then_some(())
    })
    .await;
    // The apiserver checks a watch only as it opens.
    relay.cut();
    relay.heal();
    let events = watcher.until("FORBIDDEN", |seen| seen.state.reason() == Reason::Forbidden).await;
    assert_eq!(events, [], "an error is not a delete");

    space.put("b", "1").await;
    space.api.grant(&user, &space.name, &may(&["list", "watch"])).await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED b"]);
}

#[tokio::test]
async fn a_replaced_token_file_is_read_again() {
    let (plane, space) = Space::shared().await;
    let (old, new) = (space.api.user().await, space.api.user().await);
    for user in [&old, &new] {
        space.api.grant(user, &space.name, &may(&["list", "watch"])).await;
    }
    let (dir, proxy) = (Scratch::new(), Proxy::start(plane).await);
    let credentials = json!({"tokenFile": dir.write("token", &old.token)});
    let sidecar = Sidecar::start(&plane.kubeconfig_for(&proxy.url(), credentials), &[]).await;
    let mut watcher = space.watcher(&sidecar).await;

    dir.write("token", &new.token);
    let metadata = json!({"namespace": "default", "name": old.name});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    space.api.delete(&account).await;
    let revoked = plane.api_as(&old.token);
    eventually("the old token to be refused", async || {
        (revoked.try_request("GET", "/api", &Value::Null).await.unwrap().0 == 401).then_some(())
    })
    .await;
    proxy.hold("configmaps");
    space.put("a", "1").await;
    let before = proxy.requests("configmaps").len();
    proxy.end_watches("configmaps");
    eventually("a new request", async || {
        (proxy.requests("configmaps").len() > before).then_some(())
    })
    .await;
    proxy.release("configmaps");

    assert_eq!(space.events(&mut watcher).await, ["ADDED a"]);
    assert_eq!(sidecar.cache_status("configmaps").await.relists, 0);
    let log = sidecar.log();
    assert!(!log.contains(&old.token) && !log.contains(&new.token), "a token is in the log");
}
