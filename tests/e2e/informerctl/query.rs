//! --where, --sort-by and count.

use informerd_tests::eventually;
use serde_json::{Value, json};

use super::{Running, finish, kubectl::Pair, output};
use crate::fixture::assert_mentions;

/// ConfigMaps whose values sort otherwise as numbers than as text, and `e`, which has none.
async fn numbers() -> Pair {
    let pair = Pair::start().await;
    for (name, value) in [("a", "10"), ("b", "9"), ("c", "100"), ("d", "9")] {
        pair.space.put(name, value).await;
    }
    pair.create("v1", "ConfigMap", "e", json!({})).await;
    pair
}

async fn quiet(pair: &Pair, line: &str) -> String {
    let done = finish(&mut pair.informerctl(line)).await;
    assert!(done.code == Some(0) && done.stderr.is_empty(), "{line}: {done:?}");
    done.stdout
}

async fn words(running: &mut Running) -> String {
    running.line().await.split_whitespace().collect::<Vec<_>>().join(" ")
}

const NAMES: &str = "-o jsonpath={.items[*].metadata.name}";

#[tokio::test]
async fn informerd_sorts_as_kubectl_does_and_then_cuts() {
    let pair = Pair::start().await;
    for (name, day, count) in [("a", 3, 10), ("b", 1, 100), ("c", 4, 2), ("d", 2, 9)] {
        let about = json!({"kind": "Pod", "name": "p", "namespace": pair.space.name});
        let time = format!("2024-01-0{day}T00:00:00Z");
        let event = json!({"involvedObject": about, "lastTimestamp": time, "count": count});
        pair.create("v1", "Event", name, event).await;
    }
    pair.assert_same(&[
        "get ev --sort-by .lastTimestamp -o name",
        "get ev --sort-by={.count} -o name",
    ])
    .await;
    for (flags, expected) in [
        ("--sort-by .lastTimestamp --reverse --limit 2", "c a"),
        ("--sort-by cel(-object.count) --limit 3", "b a d"),
        ("--reverse", "d c b a"),
    ] {
        assert_eq!(quiet(&pair, &format!("get events {flags} {NAMES}")).await, expected);
    }
    // The table's fields do not include the one that it is sorted by.
    let table = quiet(&pair, "list ev --sort-by .count --limit 1 --no-headers").await;
    assert!(table.starts_with("c ") && table.lines().count() == 1, "{table}");
    let cut = finish(&mut pair.informerctl(&format!("get ev --limit 1 {NAMES}"))).await;
    assert_eq!(cut.stdout, "a");
    assert_mentions(cut.stderr, &["more than 1"]);
}

#[tokio::test]
async fn an_expression_filters_and_its_failures_are_reported() {
    let pair = numbers().await;
    let guarded = "--where has(object.data)&&int(object.data.value)>9";
    assert_eq!(quiet(&pair, &format!("get cm {guarded} {NAMES}")).await, "a c");
    assert_eq!(quiet(&pair, &format!("index cm label:name a b {guarded} {NAMES}")).await, "a");
    assert_eq!(finish(&mut pair.informerctl(&format!("get cm b {guarded}"))).await.code, Some(1));

    let bare = "--where int(object.data.value)>9";
    for (line, expected) in
        [(format!("get cm {bare} {NAMES}"), "a c"), (format!("count cm {bare}"), "2\n")]
    {
        let done = finish(&mut pair.informerctl(&line)).await;
        assert_eq!((done.code, &*done.stdout), (Some(0), expected));
        assert_eq!(done.stderr.lines().count(), 1, "{done:?}");
        assert_mentions(done.stderr, &["failed once", &format!("{}/e", pair.space.name)]);
    }
    let broken = finish(&mut pair.informerctl("get cm --where object.(")).await;
    assert_eq!(broken.code, Some(2), "{broken:?}");

    let when = "--changed-when int(object.data.value)>int(oldObject.data.value)";
    let template = r#"-o jsonpath={.type}␣{.object.data.value}{"\n"}"#;
    let mut watch =
        Running::start(&mut pair.informerctl(&format!("watch cm {guarded} {when} {template}")));
    assert_eq!([watch.line().await, watch.line().await], ["ADDED 10", "ADDED 100"]);
    for (name, value) in [("c", "50"), ("a", "11"), ("c", "1")] {
        pair.space.put(name, value).await;
    }
    assert_eq!([watch.line().await, watch.line().await], ["MODIFIED 11", "DELETED 1"]);
}

#[tokio::test]
async fn a_count_is_a_number_or_each_value_and_then_its_count() {
    let pair = numbers().await;
    assert_eq!(quiet(&pair, "count cm").await, "5\n");
    let table = "VALUE    COUNT\n9        2\n10       1\n100      1\n<none>   1\n";
    assert_eq!(quiet(&pair, "count cm --by .data.value").await, table);
    let line = "count cm -l name --by cel(size(object.data.value)>1) -o json";
    let groups = json!([{"value": "false", "count": 2}, {"value": "true", "count": 2}]);
    assert_eq!(
        serde_json::from_str::<Value>(&quiet(&pair, line).await).unwrap(),
        json!({"total": 4, "groups": groups, "ungrouped": 0})
    );

    let mut total = Running::start(&mut pair.informerctl("count cm -w"));
    let mut by = Running::start(&mut pair.informerctl("count cm --by .data.value --watch"));
    assert_eq!(total.line().await, "5");
    for expected in table.lines() {
        assert_eq!(by.line().await, expected);
    }
    pair.space.put("a", "9").await;
    assert_eq!([words(&mut by).await, words(&mut by).await], ["10 0", "9 3"]);
    pair.space.delete("e").await;
    assert_eq!([words(&mut by).await, total.line().await], ["<none> 0", "4"]);
}

#[tokio::test]
async fn a_controller_takes_expressions_and_status_shows_them() {
    let pair = numbers().await;
    let owns = "cm;where=object.metadata.name!=';';changed-when=false";
    let when = "object.data!=oldObject.data";
    let line = format!(
        "run q cm --where object.data.value=='10' --changed-when {when} --owns {owns} \
         -- sh -c echo␣$INFORMERD_NAME"
    );
    let mut run = Running::start(&mut pair.informerctl(&line));
    assert_eq!(run.line().await, "a");
    pair.space.put("b", "10").await;
    assert_eq!(run.line().await, "b");

    let status =
        async |flags| output(pair.sidecar.address(), &format!("status --queue q {flags}")).await;
    let queue = eventually("the failure to be counted", async || {
        let queue: Value = serde_json::from_str(&status("-o json").await).unwrap();
        (queue["sources"][0]["expressions"]["errors"].as_u64() > Some(0)).then_some(queue)
    })
    .await;
    let primary = &queue["definition"]["primary"];
    assert_eq!([&primary["filter"], &primary["changedWhen"]], ["object.data.value=='10'", when]);
    let failed_on = format!("{}/e", pair.space.name);
    assert_mentions(status("").await, &[&owns[2..], "FAILING-EXPRESSION", &failed_on]);
}
