//! The error codes of the contract: absent, malformed, not cached and forbidden all differ.

use informerd_proto::v1::{GetRequest, ListRequest, State, WatchRequest};
use informerd_tests::{Action, ControlPlane, Sidecar};
use prost::Message;
use tonic::Code;

use crate::fixture::{Space, assert_refused, by_index, get, list, proxied, watch};

#[tokio::test]
async fn not_found_comes_with_the_state_that_it_is_true_of() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let status =
        assert_refused(sidecar.get(space.get("absent")).await, Code::NotFound, &["absent"]);
    let details = tonic_types::Status::decode(status.details()).unwrap().details;
    let state = details.iter().find(|any| any.type_url.ends_with("/informerd.v1.State")).unwrap();
    let state = State::decode(&*state.value).unwrap();
    assert!(!state.stale && !state.resource_version.is_empty(), "{state:?}");
}

#[tokio::test]
async fn a_malformed_request_is_an_invalid_argument() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (ns, code) = (&space.name, Code::InvalidArgument);

    for (request, word) in [
        (get("", ns, "a"), "resource"),
        (get("cm", ns, ""), "name"),
        (get("cm", "", "a"), "namespace"),
        (get("cm", "not/a/namespace", "a"), "namespace"),
        (get("nodes", ns, "a"), "cluster-scoped"),
        (GetRequest { min_resource_version: "soon".into(), ..space.get("a") }, "soon"),
        (GetRequest { keys_only: true, as_struct: true, ..space.get("a") }, "keys_only"),
    ] {
        assert_refused(sidecar.get(request).await, code, &[word]);
    }
    for (request, word) in [
        (ListRequest { label_selector: "a in (".into(), ..space.list() }, "label"),
        (ListRequest { field_selector: "spec.typo=1".into(), ..space.list() }, "spec.typo"),
        (ListRequest { fields: vec![".data[".into()], ..space.list() }, ".data["),
    ] {
        assert_refused(sidecar.list(request).await, code, &[word]);
    }
    for (request, word) in [
        (by_index("cm", ns, "nonesuch", &["a"]), "nonesuch"),
        (by_index("cm", ns, "owner", &[]), "values"),
    ] {
        assert_refused(sidecar.get_by_index(request).await, code, &[word]);
    }
    let request = WatchRequest { resume_token: "not a token".into(), ..space.watch() };
    assert_refused(sidecar.watch(request).await, code, &["token"]);
}

#[tokio::test]
async fn a_resource_that_is_not_served_or_not_watchable_is_a_failed_precondition() {
    let sidecar = Sidecar::start(&ControlPlane::shared().await.kubeconfig(), &[]).await;
    let code = Code::FailedPrecondition;
    assert_refused(
        sidecar.list(list("deploymants", "")).await,
        code,
        &["deploymants", "deployments"],
    );
    assert_refused(sidecar.list(list("apps/v9/deployments", "")).await, code, &["v9"]);
    assert_refused(sidecar.watch(watch("componentstatuses", "")).await, code, &["watch"]);
    assert_refused(sidecar.list(list("tokenreviews", "")).await, code, &["tokenreviews"]);
    assert_eq!(sidecar.status().await.caches, []);
}

#[tokio::test]
async fn with_named_caches_another_resource_is_not_cached_unless_on_demand() {
    let (plane, space) = Space::shared().await;
    let named = Sidecar::start(&plane.kubeconfig(), &["--cache", "nodes"]).await;
    let absent = named.get(space.get("absent")).await;
    assert_refused(absent, Code::FailedPrecondition, &["configmaps", "--cache"]);

    let both = Sidecar::start(&plane.kubeconfig(), &["--cache", "nodes", "--on-demand"]).await;
    assert_refused(both.get(space.get("absent")).await, Code::NotFound, &["absent"]);
}

#[tokio::test]
async fn secrets_are_cached_only_when_named() {
    let (plane, space) = Space::shared().await;
    let (proxy, on_demand) = proxied(plane).await;
    for spelling in ["secrets", "Secret", "v1/secrets"] {
        let secrets = on_demand.list(list(spelling, &space.name)).await;
        assert_refused(secrets, Code::PermissionDenied, &["--cache"]);
    }
    assert!(proxy.requests("secrets").is_empty());

    let config = format!("caches: [{{resource: secrets, namespaces: [{}]}}]", space.name);
    let named = Sidecar::with_config(&plane.kubeconfig(), &config, &[]).await;
    assert_eq!(named.list(list("secrets", &space.name)).await.unwrap(), []);
}

#[tokio::test]
async fn a_cache_that_has_not_synced_is_unavailable_and_never_empty() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(|it| if it.is_for("configmaps") { Action::Fail(401) } else { Action::Forward });
    assert_refused(
        sidecar.get(space.get("a")).await,
        Code::Unavailable,
        &["not synced", "credentials"],
    );
    assert_refused(sidecar.list(space.list()).await, Code::Unavailable, &["not synced"]);

    proxy.heal();
    space.assert_converged(&sidecar, &mut []).await;
}
