//! `Status` and the log say why a reconcile was not called.

use informerd_proto::v1::Write;

use super::*;
use crate::fixture::assert_mentions;

#[tokio::test]
async fn status_shows_the_definition_the_workers_and_what_each_source_did() {
    let world = World::new().await;
    let primary = Some(Source { changed: vec!["data".into()], ..world.source("cm") });
    let join = Join { primary, owns: vec![world.source("sa")], ..world.process("me") };
    let mut worker = world.join(join).await;
    world.status_is(|queue| queue.synced).await;
    let a = world.put("a", "1").await;
    worker.expect("a").await;
    world.api.patch(&a, &json!({"metadata": {"labels": {"noise": "1"}}})).await;
    world.put_child("orphan", json!({})).await;
    world.put_child("child", controlled_by(&a)).await;

    let counts = |queue: &QueueStatus| -> Vec<_> {
        queue.sources.iter().map(|s| [s.changes_seen, s.changes_dropped, s.keys_made]).collect()
    };
    let status = world.status_is(|queue| counts(queue) == [[2, 1, 1], [2, 0, 1]]).await;
    assert!(status.hints.is_empty() && status.sources.iter().all(|s| s.hints.is_empty()));
    let [key] = &status.keys_in_flight[..] else { panic!("{status:?}") };
    assert_eq!((&*key.name, &*key.worker_id, key.attempt), ("a", "me", 1));
    assert_eq!(
        (&*status.worker_details[0].worker_id, status.worker_details[0].in_flight),
        ("me", 1)
    );
    let definition = status.definition.unwrap();
    assert_eq!(definition.owns[0].resource, "v1/serviceaccounts");
    world.join(definition).await.leave().await;

    worker.leave().await;
    assert_mentions(world.status_is(|_| true).await.hints.concat(), &["no workers"]);
}

#[tokio::test]
async fn status_points_at_each_mistake_in_a_source() {
    let world = World::new().await;
    let volumes = json!([{"name": "v", "configMap": {"name": "settings"}}]);
    let spec =
        json!({"containers": [{"name": "c", "image": "i", "args": ["x"]}], "volumes": volumes});
    let template = world
        .api
        .create(&json!({
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"namespace": world.ns, "name": "a"},
            "template": {"spec": spec},
        }))
        .await;
    world.put("settings", "1").await;
    let mut metadata = controlled_by(&template);
    metadata["ownerReferences"][0]["controller"] = Value::Null;
    world.put_child("stray", metadata).await;

    let changed = |path: &str| Source { changed: vec![path.into()], ..world.source("cm") };
    let index = |paths: &str| by_index(world.source("cm"), &paths.replace('^', ".template.spec"));
    let right = ".template.spec.volumes[*].configMap.name";
    let cases = [
        (by_index(changed("dat"), right), "did you mean .data?"),
        (by_index(changed("metadata.generation"), right), "keeps no generation"),
        (by_index(changed("spec.replicas"), right), "selects nothing"),
        (index("^.volumes[*].configmap.name"), "did you mean .template.spec.volumes[*].configMap"),
        (index("^.volumes.configMap.name"), "did you mean .template.spec.volumes[*].configMap"),
        (index("^.volumes[*].configMap"), "selects objects"),
        (index("^.volumes[*].configMap.name,^.containers.name"), "containers[*].name?"),
        (by_path(world.source("podtemplates"), "template.spec.containers[*].args", ""), "args[*]?"),
        (
            index("^.volumes[*].configMap.name,^.initContainers[*].envFrom[*].configMapRef.name"),
            "only if no object uses them: .template.spec.initContainers",
        ),
        (by_index(changed("data"), right), ""),
    ];
    let (watches, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let (primary, owns) = (Some(world.source("podtemplates")), vec![world.source("sa")]);
    let _worker = world.join(Join { primary, owns, watches, ..world.definition() }).await;
    let sources = world.status_is(|queue| queue.synced).await.sources;
    assert_mentions(sources[1].hints.concat(), &["stray", "`controller: true`"]);
    for (source, words) in sources[2..].iter().zip(expected) {
        assert_eq!(source.hints.len(), usize::from(!words.is_empty()), "{source:?}");
        assert_mentions(source.hints.concat(), &[words]);
    }

    world.put_child("stray", controlled_by(&template)).await;
    world.status_is(|queue| queue.sources[1].hints.is_empty()).await;
}

#[tokio::test]
async fn a_write_that_makes_no_sense_is_skipped_logged_once_and_shown() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut worker = world.join(world.definition()).await;
    let write = |resource: &str, version: &str| Write {
        resource: resource.into(),
        resource_version: version.into(),
        ..Write::default()
    };
    for _ in 0..3 {
        let item = worker.expect("a").await;
        let wrote = vec![write("services", "12/34"), write("configmap/v1", "1"), write("cm", "")];
        worker.finish(&item, Done { wrote, ..requeue_after(Duration::ZERO) });
    }
    worker.expect("a").await;
    let hints = world.status_is(|queue| queue.hints.len() == 3).await.hints.concat();
    assert_mentions(hints, &["12/34", "does not serve \"configmap/v1\"", "`gone_uid`"]);
    assert_eq!(world.sidecar.log().matches("is not waited for").count(), 3);
}

#[tokio::test]
async fn keys_that_name_no_primary_are_capped_and_existing_ones_still_come() {
    let world = World::new().await;
    // Each object pairs 100 names with 99 namespaces and its own.
    for n in 0..11 {
        let labels: serde_json::Map<_, _> =
            (0..99).map(|m| (format!("s{m}"), format!("space-{m}").into())).collect();
        let annotations: serde_json::Map<_, _> =
            (0..100).map(|m| (format!("n{m}"), format!("{n}-{m}").into())).collect();
        world
            .put_child(&format!("c{n}"), json!({"labels": labels, "annotations": annotations}))
            .await;
    }
    world.put("a", "1").await;
    let watches = vec![by_path(world.source("sa"), "metadata.annotations.*", "metadata.labels.*")];
    let mut worker = world.join(Join { watches, ..world.definition() }).await;
    let first = worker.next().await;
    let status = world.status_is(|_| true).await;
    assert_eq!(status.depth + status.in_flight, 100_001);
    assert_mentions(status.sources[1].hints.concat(), &["limit of 100000"]);

    world.put_child("late", json!({"annotations": {"1": "a", "2": "nothing"}})).await;
    world.status_is(|queue| queue.sources[1].keys_made == 1).await;
    worker.succeed(&first);
    loop {
        let item = worker.next().await;
        if item.name == "a" {
            break assert!(triggers(&item).contains(&"ADDED watches[0] late".into()));
        }
        worker.succeed(&item);
    }
}

#[tokio::test]
async fn the_debug_log_follows_a_key_whose_control_characters_stay_text() {
    let mut world = World::new().await;
    world.sidecar.restart_with_log_level("info,informerd::queue=debug").await;
    let watches = vec![by_path(world.source("sa"), "metadata.annotations.*", "")];
    let mut worker = world.join(Join { watches, ..world.definition() }).await;
    world.status_is(|queue| queue.synced).await;
    let name = "x\nFORGED \u{1b}[2J";
    world.put_child("child", json!({"annotations": {"1": "\0nul", "2": name}})).await;
    let item = worker.expect(name).await;
    worker.finish(&item, Done { terminal: true, ..failure("quotes a body") });
    worker.leave().await;

    let log = world.sidecar.log();
    let about_key = log.lines().filter(|line| line.contains(r"/x\nFORGED \u{1b}[2J"));
    let steps: Vec<_> = about_key.filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(steps, ["enqueued", "sent", "done"], "{log}");
    assert!(!log.contains(['\u{1b}', '\0']) && !log.contains("quotes a body"));
}
