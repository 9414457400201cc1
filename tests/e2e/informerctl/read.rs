//! get, list, index, watch and status.

use informerd_tests::{Api, Relay, Scratch, Sidecar, eventually, unique, within};
use serde_json::{Value, json};

use super::{Running, assert_fails, command, finish, output};
use crate::{
    fixture::{Space, assert_mentions, version},
    shared,
};

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn column(table: &str, index: usize) -> Vec<&str> {
    table.lines().map(|line| line.split_whitespace().nth(index).unwrap()).collect()
}

#[tokio::test]
async fn reads_follow_the_habits_of_kubectl() {
    let (plane, space) = Space::shared().await;
    let (a, b) = (space.put("a", "1").await, space.put("b", "2").await);
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (at, ns) = (sidecar.address(), &space.name);
    let read = async |line: &str| output(at, &format!("{line} -n {ns}")).await;

    assert_eq!(parse(&read("get cm a -o json").await), a);
    assert_eq!(parse(&read("list cm -o json").await)["items"], json!([a, b]));
    assert_mentions(read("get cm b -o yaml").await, &["kind: ConfigMap\n", "value: \"2\"\n"]);
    assert_eq!(column(&read("get cm").await, 0), ["NAME", "a", "b"]);
    assert_eq!(column(&read("list cm --no-headers").await, 1), [version(&a), version(&b)]);
    assert_eq!(read("list cm -l name!=a -o name").await, "configmap/b\n");
    assert_eq!(read("list cm --field-selector .data.value=1 -o name").await, "configmap/a\n");
    assert_eq!(read("index cm label:name b c -o name").await, "configmap/b\n");
    assert_eq!(read("list cm --keys-only -o name").await, "a\nb\n");
    let projected = parse(&read("get cm a --fields data -o json").await);
    assert!(projected["data"] == a["data"] && projected["metadata"]["labels"].is_null());

    let everywhere = format!("list cm -A --field-selector metadata.namespace={ns}");
    assert_eq!(column(&output(at, &everywhere).await, 0), ["NAMESPACE", ns, ns]);
    assert_eq!(output(at, &format!("get ns {ns} -o name")).await, format!("namespace/{ns}\n"));
    assert_fails(at, "get cm a", 1, &["\"a\" not found in namespace default"]).await;

    let c = space.put("c", "3").await;
    let fresh = format!("get cm c -o json --min-resource-version {}", version(&c));
    assert_eq!(parse(&read(&format!("{fresh} --request-timeout 2m")).await), c);

    space.delete("c").await;
    let uid = c["metadata"]["uid"].as_str().unwrap();
    let after_delete = format!("list cm -o name --gone-uid {uid} --request-timeout 2m");
    assert_eq!(read(&after_delete).await, "configmap/a\nconfigmap/b\n");

    let d = space.put("d", "4").await;
    assert_eq!(parse(&read("get cm d -o json --consistent --request-timeout 2m").await), d);

    let line = format!("watch cm -n {ns} -l name=a -o json --skip-initial --resync-period 1s");
    let mut watch = Running::start(&mut command(at, &line));
    assert_eq!(parse(&watch.line().await), json!({"type": "SYNCED"}));
    assert_eq!(parse(&watch.line().await), json!({"type": "RESYNC", "object": a}));

    let status = parse(&output(at, "status -o json").await);
    let caches = status["caches"].as_array().unwrap();
    assert!(caches.iter().any(|c| c["resource"] == "v1/configmaps" && c["phase"] == "LIVE"));
    assert_mentions(output(at, "status").await, &["RESOURCE", "v1/namespaces", "LIVE"]);
}

#[tokio::test]
async fn whatever_limits_an_answer_goes_to_standard_error() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    space.put("b", "2").await;
    let (relay, ns) = (Relay::start(plane.address()).await, &space.name);
    let config = format!("caches: [{{resource: configmaps, namespaces: [{ns}]}}]");
    let sidecar = Sidecar::with_config(&plane.kubeconfig_via(&relay.url()), &config, &[]).await;
    let at = sidecar.address();

    let cut = finish(&mut command(at, "list cm -A --cached-scope --limit 1 -o name")).await;
    assert_eq!((cut.code, cut.stdout.as_str()), (Some(0), "configmap/a\n"));
    assert_mentions(cut.stderr, &["more than 1"]);
    assert_fails(at, &format!("list cm -n {ns} -l name=c"), 0, &["No resources found"]).await;
    assert_fails(at, &format!("list cm -n {ns} -l =="), 2, &["selector"]).await;
    assert_fails(at, "list cm -A", 4, &["error"]).await;

    relay.cut();
    eventually("a warning", async || {
        let done = finish(&mut command(at, &format!("get cm a -n {ns} -o name"))).await;
        assert_eq!(done.stdout, "configmap/a\n");
        done.stderr.contains("stale").then_some(())
    })
    .await;
    assert_fails(at, &format!("get cm a -n {ns} --max-staleness 1ms"), 3, &["error"]).await;
    let consistent = format!("get cm a -n {ns} --consistent --request-timeout 300ms");
    assert_fails(at, &consistent, 3, &["error"]).await;
}

#[tokio::test]
async fn large_integers_and_deep_objects_are_printed_intact() {
    let (plane, space) = Space::shared().await;
    let group = format!("{}.example.com", unique("deep"));
    space.api.install_crd(&Api::crd(&group, "Well")).await;
    let deep = (0..200).fold(json!("bottom"), |inner, _| json!({"down": inner}));
    let spec = json!({"deep": deep, "high": i64::MAX, "low": i64::MIN + 1});
    let metadata = json!({"namespace": space.name, "name": "w"});
    let version = format!("{group}/v1");
    let well = json!({"apiVersion": version, "kind": "Well", "metadata": metadata, "spec": spec});
    space.api.create(&well).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let get = format!("get wells.{group} w -n {} --fields spec -o", space.name);

    let json = output(sidecar.address(), &format!("{get} json")).await;
    assert_mentions(json.replace([' ', '\n'], ""), &[&spec.to_string()]);
    let yaml = output(sidecar.address(), &format!("{get} yaml")).await;
    assert_mentions(&yaml, &["high: 9223372036854775807\n", "low: -9223372036854775807\n"]);
    assert_mentions(&yaml, &[&format!("\n{}down: bottom\n", "  ".repeat(201))]);
}

#[tokio::test]
async fn a_watch_outlives_the_sidecar_and_ends_quietly_with_its_reader() {
    let (plane, space) = Space::shared().await;
    let first = space.put("a", "1").await;
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let line = format!("watch cm -n {} -o json --with-old --changed data", space.name);
    let mut watch = Running::start(&mut command(sidecar.address(), &line));
    assert_eq!(parse(&watch.line().await), json!({"type": "ADDED", "object": first}));
    assert_eq!(parse(&watch.line().await), json!({"type": "SYNCED"}));

    let old = space.api.patch(&first, &json!({"metadata": {"labels": {"x": "y"}}})).await;
    let new = space.put("a", "2").await;
    let modified = json!({"type": "MODIFIED", "object": new, "oldObject": old});
    assert_eq!(parse(&watch.line().await), modified);

    sidecar.kill();
    space.delete("a").await;
    sidecar.restart().await;
    let deleted = parse(&watch.line().await);
    assert!(deleted["deleteReason"] == "INFERRED" && deleted["object"]["metadata"]["name"] == "a");

    drop(watch.lines);
    space.put("b", "1").await;
    assert!(within("the watch to end", watch.child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_shared_service_is_read_with_a_ca_file_and_a_token_file() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let service = shared::service(&plane.kubeconfig(), "", &["--on-demand"]).await;
    let (user, folder) = (space.api.user().await, Scratch::new());
    space.api.grant(&user, &space.name, &shared::may(&["get"])).await;
    let token = space.api.token("default", &user.name, &json!({"audiences": ["informerd"]})).await;
    let (ca, token) = (plane.ca_file(), folder.write("token", &token));
    let get = format!("get cm a -n {} -o name --ca-file {}", space.name, ca.display());
    let line = format!("{get} --token-file {}", token.display());
    assert_eq!(output(service.address(), &line).await, "configmap/a\n");

    // As through a port-forward, the address is not one that the certificate has.
    let port = service.address().rsplit_once(':').unwrap().1;
    let forwarded = format!("127.1:{port}");
    assert_fails(&forwarded, &line, 2, &["127.1"]).await;
    let named = format!("{line} --tls-server-name localhost");
    assert_eq!(output(&forwarded, &named).await, "configmap/a\n");
    let mut misnamed = command(service.address(), &format!("{line} --wait 0"));
    let misnamed = finish(misnamed.env("INFORMERD_TLS_SERVER_NAME", "other.example")).await;
    assert_mentions(misnamed.stderr, &["certificate", "other.example"]);
}
