//! CEL in a queue's sources and mappings.

use informerd_proto::v1::item::Absence;

use super::*;

#[tokio::test]
async fn a_filter_and_a_predicate_decide_what_wakes_a_key() {
    let world = World::new().await;
    let primary = Source {
        filter: "int(object.data.value) < 100".into(),
        changed_when: "int(object.data.value) > int(oldObject.data.value)".into(),
        ..world.source("cm")
    };
    let join = Join { primary: Some(primary.clone()), ..world.definition() };
    let mut worker = world.join(join).await;
    assert!(worker.accepted.unwrap().expressions);
    world.put("a", "5").await;
    worker.reconcile(&["a"]).await;

    world.put("hidden", "100").await;
    world.put("a", "4").await;
    world.put("later", "1").await;
    worker.reconcile(&["later"]).await;
    world.put("a", "6").await;
    worker.reconcile(&["a"]).await;
    world.put("a", "200").await;
    assert_eq!(value(&worker.reconcile(&["a"]).await[0]), Err(Absence::NotSelected));

    world.put("odd", "many").await;
    let told = worker.message().await.expression_error;
    assert!(told.starts_with("primary: ") && told.contains("/odd"), "{told}");
    let status = world.status_is(|_| true).await;
    assert_eq!(status.sources[0].expressions.as_ref().unwrap().errors, 1);
    assert_eq!(status.definition.unwrap().primary.unwrap().changed_when, primary.changed_when);

    let other =
        Join { primary: Some(Source { filter: "true".into(), ..primary }), ..world.definition() };
    let refused = Worker::join(world.sidecar.queue(), other).await.err().unwrap();
    assert_status(&refused, Code::FailedPrecondition, "primary");
}

#[tokio::test]
async fn expressions_compute_the_keys_of_a_mapping_and_the_values_of_its_index() {
    let world = World::new().await;
    let accounts = world.source("serviceaccounts");
    let named = by_path(
        accounts.clone(),
        "cel(object.metadata.?annotations.uses.optMap(u, u.split(',')))",
        "",
    );
    let indexed = ByIndex {
        index: "cel(object.data.value.lowerAscii())".into(),
        value: "cel(object.metadata.name.replace('for-', ''))".into(),
        ..ByIndex::default()
    };
    let watches = vec![named, watching(accounts, To::ByIndex(indexed))];
    world.put("c", "TEAM").await;
    let mut worker = world.join(Join { watches, ..world.definition() }).await;
    worker.reconcile(&["c"]).await;

    world.put_child("user", json!({"annotations": {"uses": "a,b"}})).await;
    worker.reconcile(&["a", "b"]).await;
    world.put_child("user", json!({"annotations": {"uses": "d"}})).await;
    worker.reconcile(&["a", "b", "d"]).await;
    world.put_child("for-team", json!({})).await;
    worker.reconcile(&["c"]).await;

    let wrong =
        Join { watches: vec![by_path(world.source("sa"), "cel(name)", "")], ..world.definition() };
    let refused = Worker::join(world.sidecar.queue(), wrong).await.err().unwrap();
    assert_status(&refused, Code::InvalidArgument, "watches[0]: `cel(...)`: line 1, column 1");
}
