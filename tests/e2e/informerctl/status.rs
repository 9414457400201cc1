//! status --queue: why a reconcile was not called.

use informerd_tests::{Scratch, Sidecar, eventually, within};
use serde_json::{Value, json};

use super::{
    assert_fails, output,
    run::{controller, terminate},
};
use crate::fixture::{Space, assert_mentions};

/// The cells of the first row that starts with `first` in the table whose header starts with `header`.
#[track_caller]
fn cells<'a>(tables: &'a str, header: &str, first: &str) -> Vec<&'a str> {
    let table = tables.split("\n\n").find(|table| table.starts_with(header));
    let row = table.and_then(|table| table.lines().skip(1).find(|row| row.starts_with(first)));
    let row = row.unwrap_or_else(|| panic!("no {header} {first} in\n{tables}"));
    row.split_whitespace().collect()
}

async fn document(sidecar: &Sidecar) -> Value {
    serde_json::from_str(&output(sidecar.address(), "status --queue q -o json").await).unwrap()
}

#[tokio::test]
async fn a_queue_shows_its_definition_and_what_each_source_did() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (at, ns) = (sidecar.address(), &space.name);
    assert_fails(at, "status --queue q", 1, &[r#"queue "q" not found"#, "no queues"]).await;

    let flags = format!(
        "-n {ns} --changed .dtaa --owns unicorns.example.com;optional \
         --watches cm;by-selector-in-source=.data.selector;all-namespaces \
         --debounce 10ms --backoff-initial 250ms --backoff-max 90s --resync-period 1h"
    );
    let mut run = controller(&sidecar, &flags, "echo $INFORMERD_NAME");
    assert_eq!(run.line().await, "a");
    space.put("a", "2").await;
    space.put("a", "3").await;
    space.put("b", "1").await;
    assert_eq!(run.line().await, "b");

    let tables = output(at, "status --queue q").await;
    assert_eq!(cells(&tables, "QUEUE", "q")[1..3], ["ACTIVE", "1"]);
    for (setting, value) in [
        ("debounce", "10ms"),
        ("backoff-initial", "250ms"),
        ("backoff-max", "1m30s"),
        ("resync-period", "1h"),
    ] {
        assert_eq!(cells(&tables, "SETTING", setting), [setting, value]);
    }
    let setting = |name| cells(&tables, "SETTING", name)[1];
    assert_mentions(setting("primary"), &[&format!(";namespace={ns};changed="), "dtaa"]);
    assert_mentions(setting("owns[0]"), &["unicorns", ";optional"]);
    assert_mentions(setting("watches[0]"), &[";by-selector-in-source=", ";all-namespaces"]);
    assert_eq!(
        cells(&tables, "SOURCE", "primary")[1..],
        ["v1/configmaps", "FOLLOWED", "3", "2", "1"]
    );
    assert_eq!(cells(&tables, "SOURCE", "owns[0]")[2], "ABSENT");
    assert_mentions(cells(&tables, "HINT", "primary:").join(" "), &["dtaa"]);

    let queue = document(&sidecar).await;
    assert_eq!(queue["definition"]["backoff"], json!({"initial": "0.250s", "max": "90s"}));
    assert_eq!(queue["definition"]["watches"][0]["bySelector"]["allNamespaces"], true);
    assert_eq!(queue["sources"][0]["changesDropped"], 2);
    assert_fails(at, "status --queue other", 1, &[r#""other" not found"#, r#"are "q""#]).await;

    terminate(&run);
    within("the exit", run.child.wait()).await.unwrap();
    assert_eq!(cells(&output(at, "status").await, "QUEUE", "q")[1..3], ["NO-WORKERS", "0"]);
}

#[tokio::test]
async fn a_key_shows_with_its_worker_and_then_as_lost() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let folder = Scratch::new();
    let script =
        format!("echo started; while [ -d {} ]; do sleep 0.2; done", folder.path().display());
    let flags = format!("-n {} --concurrency 3 --item-timeout 10m", space.name);
    let mut run = controller(&sidecar, &flags, &script);
    assert_eq!(run.line().await, "started");

    let queue = document(&sidecar).await;
    let worker = queue["workerDetails"][0]["workerId"].as_str().unwrap();
    assert_eq!(queue["keysInFlight"][0]["workerId"], worker);
    let key = format!("{}/a", space.name);
    let tables = output(sidecar.address(), "status --queue q").await;
    assert_eq!(cells(&tables, "WORKER", worker)[1..5], ["WORKING", "3", "1", "10m"]);
    let in_flight = cells(&tables, "KEY-IN-FLIGHT", &key);
    assert_eq!(in_flight[1..3], [worker, "1"]);
    assert!(in_flight[3].trim_end_matches('s').parse::<u32>().is_ok(), "{in_flight:?}");

    run.child.kill().await.unwrap();
    eventually("the loss", async || sidecar.status().await.queues[0].last_errors.pop()).await;
    let tables = output(sidecar.address(), "status --queue q").await;
    assert_eq!(cells(&tables, "FAILING-KEY", &key)[1..4], ["1", "1", "false"]);
    assert_eq!(document(&sidecar).await["lastErrors"][0]["losses"], 1);
}
