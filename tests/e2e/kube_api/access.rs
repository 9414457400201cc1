//! The listener adds no privilege.

use bytes::Bytes;
use http::Request;
use informerd_tests::{ControlPlane, Etcd, HttpClient, KubeSidecar, Proxy, Scratch, eventually};
use serde_json::json;

use super::{maps, next, served, served_watch};
use crate::fixture::Space;

#[tokio::test]
async fn a_revoked_caller_is_refused_at_once_and_loses_its_watch() {
    let (plane, space) = Space::shared().await;
    let kube = KubeSidecar::start(plane, &[]).await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["watch", "list"]}]);
    let (unbound, deleted) = (space.api.user().await, space.api.user().await);
    let binding = space.api.grant(&unbound, &space.name, &rules).await;
    space.api.grant(&deleted, &space.name, &rules).await;
    let path = maps(&space, "watch=1&resourceVersion=0");
    let mut kept = served_watch(&kube.client, &path).await;
    let mut watches = Vec::new();
    for user in [&unbound, &deleted] {
        watches.push(served_watch(&kube.client.with_token(&user.token), &path).await);
    }

    space.api.delete(&binding).await;
    let metadata = json!({"namespace": "default", "name": deleted.name});
    space
        .api
        .delete(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        .await;
    let list = maps(&space, "resourceVersion=0");
    for (user, status) in [(&unbound, 403), (&deleted, 401)] {
        let direct = HttpClient::admin(plane).with_token(&user.token);
        eventually("the apiserver to refuse", async || {
            (direct.get(&list).await.status == status).then_some(())
        })
        .await;
        assert_eq!(kube.client.with_token(&user.token).get(&list).await.status, status);
    }
    for watch in &mut watches {
        assert_eq!(next(watch).await, "end");
    }
    space.put("a", "").await;
    assert_eq!(next(&mut kept).await, "ADDED a");
}

#[tokio::test]
async fn only_the_callers_token_goes_upstream_and_no_token_or_object_is_logged() {
    let (plane, space) = Space::shared().await;
    let proxy = Proxy::with_tls(plane).await;
    let own = json!({"token": plane.admin_token(), "as": "admin", "as-groups": ["system:masters"]});
    let mut kube =
        KubeSidecar::start_with(plane, &plane.kubeconfig_for(&proxy.url(), own), &[]).await;
    kube.sidecar.restart_with_log_level("trace").await;
    let user = space.api.user().await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["watch"]}]);
    space.api.grant(&user, &space.name, &rules).await;
    space.put("a", "private-value").await;
    for http2 in [true, false] {
        let client = HttpClient { http2, ..kube.client.with_token(&user.token) };
        let mut watch = served_watch(&client, &maps(&space, "watch=1&resourceVersion=0")).await;
        assert_eq!(next(&mut watch).await, "ADDED a");
        client.get("/marked").await;
        HttpClient { authorization: None, ..client }.get("/marked").await;
    }
    let mut tokens = Vec::new();
    for seen in
        proxy.seen().into_iter().filter(|seen| seen.path == "/marked" || seen.method == "POST")
    {
        assert!(!seen.headers.contains_key("impersonate-user"));
        tokens.push(
            seen.headers.get("authorization").map(|value| value.to_str().unwrap().to_owned()),
        );
    }
    tokens.sort();
    tokens.dedup();
    assert_eq!(tokens, [None, Some(format!("Bearer {}", user.token))]);
    let log = kube.sidecar.log();
    assert!(log.contains("TRACE"));
    for secret in [&user.token[user.token.len() - 20..], plane.admin_token(), "private-value"] {
        assert!(!log.contains(secret));
    }
}

#[tokio::test]
async fn informerds_client_certificate_is_lent_only_to_the_token_of_its_own_kubeconfig() {
    let dir = Scratch::new();
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, "informerd");
    params.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = dir.write("client.crt", params.self_signed(&key).unwrap().pem());
    let trust = format!("--client-ca-file={}", certificate.display());
    let plane = ControlPlane::start_with(Etcd::Current, &[&trust]).await;
    let user = json!({"client-certificate": certificate, "client-key": dir.write("client.key", key.serialize_pem())});
    let written = dir.path().join("kubeconfig");
    let flags = ["--cache", "namespaces", "--write-kubeconfig", written.to_str().unwrap()];
    let mut kube =
        KubeSidecar::start_with(&plane, &plane.kubeconfig_for(&plane.url(), user), &flags).await;
    let token = std::fs::read_to_string(kube.dir.path().join("private/token")).unwrap();

    let whoami = async |client: HttpClient| {
        let request = Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let reply = client
            .send(request.header("content-type", "application/json"), Bytes::from("{}"))
            .await;
        (reply.status, reply.json()["status"]["userInfo"]["username"].clone())
    };
    let user = plane.api().user().await;
    let anonymous = HttpClient { authorization: None, ..kube.client.clone() };
    assert_eq!(whoami(kube.client.with_token(&token)).await, (201, json!("informerd")));
    assert_eq!(whoami(kube.client.with_token(&user.token)).await, (201, json!(user.username())));
    assert_eq!(whoami(kube.client.with_token(&token[1..])).await.0, 401);
    assert_eq!(whoami(anonymous.clone()).await.0, 403);
    let list = "/api/v1/namespaces?resourceVersion=0";
    kube.sidecar.list(crate::fixture::list("namespaces", "")).await.unwrap();
    assert_eq!(served(&kube.client.with_token(&token), list).await.status, 200);
    assert_eq!(anonymous.get(list).await.status, 403);

    // The token stays in the folder, and means nothing without the flag.
    kube.sidecar.kill();
    let address = kube.client.address.to_string();
    let flags = ["--kube-listen", &address, "--kube-dir", kube.dir.path().to_str().unwrap()];
    let _plain = informerd_tests::Sidecar::start(&plane.kubeconfig(), &flags).await;
    assert_eq!(whoami(kube.client.with_token(&token)).await.0, 401);
}
