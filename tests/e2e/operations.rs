//! Probes, metrics, logs, shutdown, and checking a config file.

use std::{fs::File, net::SocketAddr, process::Command, time::Duration};

use informerd_proto::v1::{Done, Join, Source, WorkRequest, work_request::Message};
use informerd_tests::{
    Api, Proxy, Relay, Scratch, Sidecar, eventually, free_address, repo_root, tool, unique, within,
};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Code;

use crate::fixture::{Space, assert_mentions, assert_refused};

/// The status and the body.
pub async fn fetch(admin: SocketAddr, path: &str) -> (u16, String) {
    let exchange = async {
        let mut stream = TcpStream::connect(admin).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.map(|_| reply)
    };
    let reply = within(path, exchange).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

/// The value of the first series that starts so.
pub fn sample(page: &str, series: &str) -> Option<f64> {
    page.lines().find(|line| line.starts_with(series))?.rsplit_once(' ')?.1.parse().ok()
}

#[tokio::test]
async fn ready_names_what_has_not_synced_and_then_outlasts_an_outage() {
    let (plane, space) = Space::shared().await;
    let (relay, admin) = (Relay::start(plane.address()).await, free_address());
    let group = format!("{}.example.com", unique("ready"));
    let config = format!("caches: [{{resource: limitranges}}, {{resource: probes.{group}}}]");
    let flags = ["--admin-listen", &admin.to_string()];
    let _sidecar = Sidecar::with_config(&plane.kubeconfig_via(&relay.url()), &config, &flags).await;

    let (code, body) = eventually("only the missing CRD to be named", async || {
        Some(fetch(admin, "/readyz").await).filter(|(_, body)| !body.contains("limitranges has"))
    })
    .await;
    assert_eq!(code, 503);
    assert_mentions(body, &[&format!("probes.{group} has not synced")]);
    assert_eq!(fetch(admin, "/livez").await.0, 200);
    assert_eq!(sample(&fetch(admin, "/metrics").await.1, "informerd_cache_synced"), Some(0.0));

    space.api.install_crd(&Api::crd(&group, "Probe")).await;
    eventually("readiness", async || (fetch(admin, "/readyz").await.0 == 200).then_some(())).await;

    relay.cut();
    eventually("the metrics to show the outage", async || {
        let page = fetch(admin, "/metrics").await.1;
        let grown = |series| sample(&page, series) > Some(0.0);
        (grown("informerd_cache_staleness_seconds") && grown("informerd_cache_errors_total"))
            .then_some(())
    })
    .await;
    assert_eq!((fetch(admin, "/readyz").await.0, fetch(admin, "/livez").await.0), (200, 200));
    assert_eq!(fetch(admin, "/").await.0, 404);
}

#[tokio::test]
async fn metrics_count_what_happened_pass_promtool_and_feed_every_alert() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let admin = free_address();
    let sidecar =
        Sidecar::start(&plane.kubeconfig(), &["--admin-listen", &admin.to_string()]).await;
    sidecar.get(space.get("a")).await.unwrap();
    sidecar.get(space.get("absent")).await.unwrap_err();

    let (requests, receiver) = mpsc::unbounded_channel();
    let send = |message| requests.send(WorkRequest { message: Some(message) }).unwrap();
    let (resource, namespace) = ("configmaps".into(), space.name.clone());
    let primary = Some(Source { resource, namespace, ..Default::default() });
    send(Message::Join(Join { queue: r#"a "q"\"#.into(), primary, ..Default::default() }));
    let work = sidecar.queue().work(UnboundedReceiverStream::new(receiver)).await;
    let mut replies = work.unwrap().into_inner();
    loop {
        match within("an item", replies.message()).await.unwrap().unwrap().items.pop() {
            Some(item) if item.attempt > 1 => break,
            Some(item) => {
                send(Message::Done(Done {
                    id: item.id,
                    error: Some("no".into()),
                    ..Done::default()
                }));
            }
            None => {}
        }
    }

    let (_, page) = fetch(admin, "/metrics").await;
    for series in [
        &format!(
            r#"cache_objects{{resource="v1/configmaps",scope="in {}; on demand"}}"#,
            space.name
        ),
        "cache_watchers",
        r#"rpc_duration_seconds_count{method="Get",code="Ok"}"#,
        r#"rpc_duration_seconds_count{method="Get",code="NotFound"}"#,
        r#"reconcile_total{name="a \"q\"\\",identity="",result="error"}"#,
        "workqueue_retries_total",
        "workqueue_work_duration_seconds_count",
        "active_workers",
    ] {
        assert_eq!(sample(&page, &format!("informerd_{series}")), Some(1.0), "{series} in {page}");
    }

    assert!(sample(&page, "informerd_workqueue_bytes") > Some(0.0), "{page}");

    let dir = Scratch::new();
    let input = File::open(dir.write("metrics", &page)).unwrap();
    let lint = Command::new(tool("promtool")).args(["check", "metrics"]).stdin(input).output();
    assert!(lint.as_ref().unwrap().status.success(), "{lint:?}");

    let alerts = std::fs::read_to_string(repo_root().join("deploy/alerts.yaml")).unwrap();
    let words = alerts.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("informerd_")).collect();
    assert!(!used.is_empty());
    for name in used {
        let has_series = |after| sample(&page, &format!("{name}{after}")).is_some();
        assert!(has_series('{') || has_series(' '), "no series for {name}");
    }
}

#[tokio::test]
async fn sigterm_ends_streams_with_unavailable_and_exits_cleanly() {
    let (plane, space) = Space::shared().await;
    let (dir, admin) = (Scratch::new(), free_address());
    let socket = dir.path().join("socket");
    let listen = format!("unix://{}", socket.display());
    let flags = ["--listen", &listen, "--admin-listen", &admin.to_string()];
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &flags).await;
    sidecar.kill();
    assert!(socket.exists(), "a killed process leaves its socket");
    sidecar.restart().await;

    let mut watcher = space.watcher(&sidecar).await;
    let _idle = TcpStream::connect(admin).await.unwrap();
    assert_eq!(sidecar.terminate().await.code(), Some(0));
    let end = loop {
        if let Err(status) = watcher.message().await {
            break status;
        }
    };
    assert_refused(Err::<(), _>(end), Code::Unavailable, &["shutting down"]);
    assert!(!socket.exists());
}

#[tokio::test]
async fn a_json_log_has_one_object_a_line_with_progress_and_no_body() {
    let (plane, space) = Space::shared().await;
    space.put("a", "confidential").await;
    let proxy = Proxy::start(plane).await;
    proxy.hold("configmaps");
    let config = format!("caches: [{{resource: configmaps, namespaces: [{}]}}]", space.name);
    let kubeconfig = plane.kubeconfig_via(&proxy.url());
    let mut sidecar = Sidecar::with_config(&kubeconfig, &config, &["--log-format", "json"]).await;
    eventually("the list to begin", async || proxy.requests("configmaps").pop()).await;
    // Progress is reported only for a list that has been slow.
    tokio::time::sleep(Duration::from_secs(6)).await;
    proxy.release("configmaps");
    sidecar.get(space.get("a")).await.unwrap();
    sidecar.terminate().await;

    let log = sidecar.log();
    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|key| entry[key].is_string()));
    }
    assert_mentions(&log, &["listening on", "still listing", r#""objects":1"#, "shutting down"]);
    assert!(!log.contains("confidential"));
}

#[test]
fn check_config_says_what_a_file_means_or_where_it_is_wrong() {
    let dir = Scratch::new();
    let file = dir.write("config.yaml", "caches:\n- resource: pods\n  namespaces: [${NS}, b]\n");
    let mut command = Sidecar::command();
    let refused = command.arg("check-config").arg(&file).output().unwrap();
    assert_eq!(refused.status.code(), Some(1));
    let place = format!("{}:3:16:", file.display());
    assert_mentions(String::from_utf8(refused.stderr).unwrap(), &[&place, "NS is not set"]);

    let accepted = command.env("NS", "a").output().unwrap();
    assert!(accepted.status.success());
    assert_mentions(
        String::from_utf8(accepted.stdout).unwrap(),
        &["pods: in a,b\n", "maxCaches 64"],
    );
}
