//! Credentials and authorities that change while informerd runs.

use std::{fs, path::Path, time::Duration};

use informerd_proto::v1::{
    Join, Lease, Source, WorkRequest, WorkResponse, cache_client::CacheClient, state::Reason,
    work_request::Message,
};
use informerd_tests::{Proxy, Relay, Scratch, Sidecar, eventually, unique, within};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio_stream::StreamExt;
use tonic::{
    Code, Request, Streaming,
    transport::{Certificate, ClientTlsConfig, Endpoint},
};

use super::{
    Lab, SECRET,
    lab::{ADMIN, text},
    plugins::{credential, running},
    servers::Server,
};
use crate::{
    fixture::{Space, assert_mentions, assert_refused},
    shared,
};

/// Joins a queue of the namespace's ConfigMaps that needs the Lease `lock`.
async fn join_with_lease(sidecar: &Sidecar, space: &Space) -> Streaming<WorkResponse> {
    let namespace = space.name.clone();
    let lease = Some(Lease { namespace: namespace.clone(), name: "lock".into() });
    let primary = Some(Source { resource: "configmaps".into(), namespace, ..Source::default() });
    let join = Join { queue: "test".into(), primary, lease, ..Join::default() };
    let request = WorkRequest { message: Some(Message::Join(join)) };
    let requests = tokio_stream::once(request).chain(tokio_stream::pending());
    let mut stream = within("Work", sidecar.queue().work(requests)).await.unwrap().into_inner();
    within("the join's answer", stream.message()).await.unwrap();
    stream
}

/// Waits until the Lease has been renewed after `time`, and returns its spec.
async fn renewed_after(space: &Space, time: Timestamp) -> Value {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/lock", space.name);
    eventually("a renewal", async || {
        let (_, body) = space.api.try_request("GET", &path, &Value::Null).await.unwrap();
        let spec = serde_json::from_str::<Value>(&body).unwrap()["spec"].take();
        let renewed: Timestamp = spec["renewTime"].as_str()?.parse().unwrap();
        (renewed > time).then_some(spec)
    })
    .await
}

/// Waits until a Get says that the cache is live, or stale for the reason `wanted`.
async fn state_becomes(sidecar: &Sidecar, space: &Space, wanted: Option<Reason>) -> String {
    eventually("the cache's state", async || {
        let state = sidecar.get(space.get("a")).await.ok()?.state?;
        (state.stale.then(|| state.reason()) == wanted).then_some(state.message)
    })
    .await
}

#[tokio::test]
async fn a_plugin_that_fails_on_a_renewal_is_never_quoted_and_is_tried_again() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let folder = Scratch::new();
    let token = plane.admin_token();
    let status = json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let output = folder.write("output", credential(status).to_string());
    let broken = folder.path().join("broken");
    let user = running(&format!("cat {output:?}; echo {SECRET} >&2; test ! -e {broken:?}"));
    let relay = Relay::start(plane.address()).await;
    let kubeconfig = plane.kubeconfig_for(&relay.url(), user);
    let sidecar = Sidecar::start(&kubeconfig, &[]).await;
    let service = shared::service(&kubeconfig, "", &["--on-demand"]).await;
    let _worker = join_with_lease(&sidecar, &space).await;
    state_becomes(&sidecar, &space, None).await;

    fs::write(&broken, "").unwrap();
    eventually("the Lease to fail", async || sidecar.log().contains("exec plugin").then_some(()))
        .await;
    relay.cut();
    relay.heal();
    let state = state_becomes(&sidecar, &space, Some(Reason::Unauthorized)).await;
    assert_mentions(&state, &["exec plugin", "exit status: 1"]);
    let uncached = sidecar.get(crate::fixture::get("pods", &space.name, "a")).await;
    let refusal = assert_refused(uncached, Code::Unavailable, &["exec plugin"]);
    let to_a_stranger = ask_as_a_stranger(&service, &plane.ca_file(), &space).await;
    assert_mentions(&to_a_stranger, &["cannot get its own credentials"]);

    let status = format!("{:?}", sidecar.status().await);
    for printed in [state, refusal.to_string(), to_a_stranger, status, sidecar.log(), service.log()]
    {
        assert!(!printed.contains(token) && !printed.contains(SECRET), "{printed}");
    }
    fs::remove_file(broken).unwrap();
    state_becomes(&sidecar, &space, None).await;
}

/// The message of the UNAVAILABLE that a caller with a made-up token gets.
async fn ask_as_a_stranger(service: &Sidecar, authority: &Path, space: &Space) -> String {
    let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(text(authority.into())));
    let endpoint = Endpoint::from_shared(format!("https://{}", service.address())).unwrap();
    let mut client = CacheClient::new(endpoint.tls_config(tls).unwrap().connect_lazy());
    let mut request = Request::new(space.get("a"));
    request.metadata_mut().insert("authorization", "Bearer made-up".parse().unwrap());
    assert_refused(within("Get", client.get(request)).await, Code::Unavailable, &[]).to_string()
}

#[tokio::test]
async fn a_lease_outlives_a_plugins_certificate() {
    let lab = Lab::shared().await;
    outlive_a_certificate(lab, lab.plane.url(), true).await;
}

#[tokio::test]
async fn a_lease_outlives_a_plugins_certificate_that_a_front_end_refuses_in_the_handshake() {
    let lab = Lab::shared().await;
    let plain = Proxy::start(&lab.plane).await;
    let front = Server::front(&lab.pki, plain.address(), true).await;
    let told = outlive_a_certificate(lab, front.front_url(), true);
    tokio::join!(told, outlive_a_certificate(lab, front.front_url(), false));
}

/// The plugin's first certificate lasts a few seconds, which it may tell in `expirationTimestamp`.
async fn outlive_a_certificate(lab: &Lab, server: String, tells: bool) {
    let space = Space::new(&lab.plane).await;
    let expiry = Timestamp::from_second(Timestamp::now().as_second() + 5).unwrap();
    let name = unique("brief");
    let not_after = expiry.strftime("%Y%m%d%H%M%SZ");
    lab.pki.issue(&name, "P-256", "ca", &format!("{ADMIN} -not_after {not_after}"));
    let mut statuses = [lab.pki.status(&name), lab.pki.status("admin")];
    if tells {
        statuses[0]["expirationTimestamp"] = expiry.to_string().into();
    }
    if server != lab.plane.url() {
        // The front end checks the certificate, and the apiserver behind it the token.
        statuses.iter_mut().for_each(|status| status["token"] = lab.plane.admin_token().into());
    }
    let [brief, lasting] = statuses.map(credential);
    let case = lab
        .case("")
        .cluster(json!({"server": server, "certificate-authority": "both"}))
        .user(running("cd $DIR; echo run >> runs; cat output; cp next output"))
        .file("both", text(lab.plane.ca_file()) + &text(lab.pki.certificate("ca")))
        .file("output", brief)
        .file("next", lasting);
    let folder = case.write();
    let sidecar = Sidecar::start(&folder.path().join("config"), &[]).await;
    let mut worker = join_with_lease(&sidecar, &space).await;
    let before = renewed_after(&space, Timestamp::UNIX_EPOCH).await;

    let after = renewed_after(&space, expiry + Duration::from_secs(3)).await;
    assert_eq!(after["acquireTime"], before["acquireTime"]);
    assert_eq!(text(folder.path().join("runs")), "run\nrun\n");
    // A new cache opens a new connection to the front end.
    sidecar.list(crate::fixture::list("pods", &space.name)).await.unwrap();
    space.put("a", "1").await;
    let response = within("an item", worker.message()).await.unwrap().unwrap();
    assert_eq!(response.items[0].name, "a");
}

#[tokio::test]
async fn a_401_runs_the_plugin_again() {
    let lab = Lab::shared().await;
    let space = Space::new(&lab.plane).await;
    let case = lab
        .case("")
        .user(running("cd $DIR; cat output; cp next output"))
        .file("output", credential(json!({"token": SECRET})))
        .file("next", credential(json!({"token": lab.plane.admin_token()})));
    let folder = case.write();
    let sidecar = Sidecar::start(&folder.path().join("config"), &[]).await;
    sidecar.list(space.list()).await.unwrap();
}

#[tokio::test]
async fn a_rotated_authority_is_read_again_and_half_a_file_changes_nothing() {
    let lab = Lab::shared().await;
    let space = Space::new(&lab.plane).await;
    space.put("a", "1").await;
    let relay = Relay::start(lab.plane.address()).await;
    let server = format!("https://localhost:{}", relay.address().port());
    let case = lab.case("").cluster(json!({"server": server, "certificate-authority": "ca"}));
    let folder = case.file("ca", text(lab.plane.ca_file())).write();
    let sidecar = Sidecar::start(&folder.path().join("config"), &[]).await;
    state_becomes(&sidecar, &space, None).await;

    folder.write("ca", "-----BEGIN CERT");
    relay.cut();
    state_becomes(&sidecar, &space, Some(Reason::Unreachable)).await;
    relay.heal();
    state_becomes(&sidecar, &space, None).await;

    let plain = Proxy::start(&lab.plane).await;
    let rotated = Server::front(&lab.pki, plain.address(), false).await;
    relay.redirect(rotated.address);
    state_becomes(&sidecar, &space, Some(Reason::Unreachable)).await;
    folder.write("ca", text(lab.pki.certificate("ca")));
    state_becomes(&sidecar, &space, None).await;
}

#[tokio::test]
async fn a_rotated_client_certificate_is_used_with_no_401_to_ask_for_it() {
    let lab = Lab::shared().await;
    let space = Space::new(&lab.plane).await;
    let case = lab.case("").user(json!({"client-certificate": "crt", "client-key": "key"}));
    let folder = case.write();
    let install = |name| {
        folder.write("crt", text(lab.pki.certificate(name)));
        folder.write("key", text(lab.pki.key(name)));
    };
    install("leaf");
    let sidecar = Sidecar::start(&folder.path().join("config"), &[]).await;
    assert_refused(sidecar.list(space.list()).await, Code::PermissionDenied, &["leaf"]);
    install("admin");
    eventually("the new user's rights", async || sidecar.list(space.list()).await.ok()).await;
}
