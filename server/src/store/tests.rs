mod backlog;
mod memory;

use std::collections::{BTreeMap, BTreeSet};

use informerd_syntax::{meta::ParsedMeta, path::Path, version::ResourceVersion};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::model::IndexBy;

fn text(name: u32, uid: u32, version: u32, node: u32) -> String {
    let node = if node == 2 { "[1,2]".to_owned() } else { node.to_string() };
    format!(
        r#"{{"kind":"K","metadata":{{"name":"o{name}","uid":"u{uid}","resourceVersion":"{version}"}},"node":{node}}}"#
    )
}

fn nodes(text: &str) -> &str {
    text.rsplit(':').next().unwrap()
}

fn put(writer: &Writer, text: &str) {
    writer.apply(&ParsedMeta::parse(text).unwrap(), false);
}

fn relist<'a>(writer: &Writer, texts: impl IntoIterator<Item = &'a String>) {
    let mut list = List::default();
    texts.into_iter().for_each(|text| writer.stage(&ParsedMeta::parse(text).unwrap(), &mut list));
    writer.replace(list, ResourceVersion::new("1"));
}

/// A cursor at the end of the log, which every change concerns.
fn follow(store: &Arc<Store>) -> Cursor {
    store.cursor(Route::of_namespace(""), u64::MAX)
}

fn by_node() -> IndexBy {
    IndexBy::path(Path::of(&["node"]))
}

/// The index is added part-way, so that its build races with the writer.
#[tokio::test]
async fn store_index_and_log_agree_with_a_model() {
    for seed in 0..20 {
        let mut rng = StdRng::seed_from_u64(seed);
        let store = Store::new(Transform::default(), LogBudget::new(usize::MAX));
        let writer = store.writer("");
        let cursor = follow(&store);
        let mut model = BTreeMap::new();
        let mut index = None;
        for version in 1..400 {
            let name = rng.random_range(0..40);
            let new = text(
                name,
                rng.random_range(0..2),
                version,
                rng.random_range(0..2 + seed as u32 % 2),
            );
            let deleted = rng.random_bool(0.3);
            let in_a_gap = rng.random_bool(0.1);
            drop(if deleted { model.remove(&name) } else { model.insert(name, new.clone()) });
            if in_a_gap {
                relist(&writer, model.values());
            } else {
                writer.apply(&ParsedMeta::parse(&new).unwrap(), deleted);
            }
            if version == 200 {
                index = store.index(&by_node(), 1, None);
            }
        }
        index.unwrap().built().await;

        let contents = store.read();
        let expected: BTreeSet<_> = model.into_values().collect();
        assert_eq!(contents.objects("").map(|o| o.json()).collect::<BTreeSet<_>>(), expected);
        let log = || contents.log.since(cursor.position()).unwrap();
        assert!(log().filter_map(Change::before).all(|old| old.is_compressed()));
        for node in ["0", "1", "2"] {
            let found = contents.lookup(&by_node(), &[node], "", usize::MAX).unwrap().objects;
            let on_node = expected.iter().filter(|text| nodes(text).contains(node));
            assert!(found.iter().map(|o| o.json()).collect::<BTreeSet<_>>().iter().eq(on_node));
        }
        assert_eq!(
            contents.indexes().map(|index| index.entries).sum::<usize>(),
            expected.iter().map(|text| nodes(text).split(',').count()).sum::<usize>()
        );
        let mut replayed = BTreeMap::new();
        for change in log() {
            let key = change.object().key();
            assert_eq!(replayed.remove(key), change.before().map(|old| old.json()));
            replayed.extend(change.after().map(|new| (key.clone(), new.json())));
        }
        assert_eq!(replayed.into_values().collect::<BTreeSet<_>>(), expected);
    }
}

#[test]
fn a_relist_reuses_what_has_not_changed_and_sees_a_reused_version() {
    let store = Store::new(Transform::default(), LogBudget::new(usize::MAX));
    let writer = store.writer("");
    relist(&writer, &[text(1, 1, 1, 0), text(2, 2, 2, 0)]);
    let cursor = follow(&store);
    let before = store.read().objects("").next().cloned().unwrap();
    relist(&writer, &[text(1, 1, 1, 0), text(2, 2, 2, 9)]);

    let contents = store.read();
    assert!(Arc::ptr_eq(&before, contents.objects("").next().unwrap()));
    let changes = contents.log.since(cursor.position()).unwrap();
    assert_eq!(changes.map(|e| e.object().json()).collect::<Vec<_>>(), [text(2, 2, 2, 9)]);
}

#[tokio::test]
async fn an_object_that_is_listed_twice_is_indexed_once() {
    let store = Store::new(Transform::default(), LogBudget::new(usize::MAX));
    let _index = store.index(&by_node(), 1, None);
    relist(&store.writer(""), &[text(1, 1, 1, 0), text(1, 1, 2, 1)]);

    let on = |node| store.read().lookup(&by_node(), &[node], "", usize::MAX).unwrap().objects.len();
    assert_eq!((on("0"), on("1")), (1, 0));
}

#[test]
fn objects_from_events_are_compressed_together_and_read_the_same_throughout() {
    let store = Store::new(Transform::default(), LogBudget::new(usize::MAX));
    let writer = store.writer("");
    let mut texts = BTreeSet::new();
    while !store.has_a_batch() {
        let long = text(texts.len() as u32, 0, 1, 0).replace('K', &"K".repeat(10_000));
        put(&writer, &long);
        texts.insert(long);
    }
    let stored = || store.read().objects("").map(|o| o.json()).collect::<BTreeSet<_>>();
    assert!(stored() == texts && store.read().bytes() > texts.len() * 10_000);
    store.compress_recent();
    assert!(stored() == texts && store.read().bytes() < texts.len() * 1000);
    assert!(!store.has_a_batch());
}

#[test]
fn the_log_passes_its_budget_only_for_a_holder_and_only_so_far() {
    const BUDGET: usize = 2000;
    let budget = LogBudget::new(BUDGET);
    let store = Store::new(Transform::default(), budget.clone());
    let writer = store.writer("");
    let churn = |round| (0..100).for_each(|name| put(&writer, &text(name, 0, round, 0)));
    churn(1);
    assert!((1..=BUDGET).contains(&store.read().log.bytes()), "a watcher may come to resume");

    let cursor = follow(&store);
    let has_its_place = || store.read().log.since(cursor.position()).is_some();
    cursor.hold(true);
    churn(2);
    assert!(has_its_place() && store.read().log.bytes() > BUDGET);
    cursor.hold(false);
    budget.enforce();
    assert!(!has_its_place() && store.read().log.bytes() <= BUDGET);

    cursor.move_to_end(&store.read().log);
    cursor.hold(true);
    (3..7).for_each(churn);
    assert!(!has_its_place() && store.read().log.bytes() <= BUDGET);
}

#[tokio::test]
async fn automatic_indexes_have_their_own_limit_and_a_caller_can_take_one_over() {
    let store = Store::new(Transform::default(), LogBudget::new(0));
    let label = |number: usize| IndexBy::Label(number.to_string());
    assert_eq!((0..20).filter_map(|number| store.automatic_index(&label(number), None)).count(), 8);
    let own = || store.read().indexes().filter(|index| !index.automatic).count();
    assert!(store.index(&by_node(), 2, None).is_some() && own() == 1);
    assert!(store.index(&label(0), 2, None).is_some() && own() == 2);
    assert!(store.index(&label(1), 2, None).is_some() && own() == 2);
    assert!(store.index(&label(19), 2, None).is_none());
    assert!(store.automatic_index(&label(19), None).is_some());
}

#[test]
fn the_state_of_many_namespaces_is_that_of_the_earliest_and_the_worst() {
    let store = Store::new(Transform::default(), LogBudget::new(0));
    let [a, b, c] = ["a", "b", "c"].map(|namespace| store.writer(namespace));
    let state = |namespace| {
        let state = store.read().freshness(namespace);
        (state.version.map(|it| it.to_string()), state.fault.is_some(), state.missing)
    };
    a.replace(List::default(), ResourceVersion::new("10"));
    b.replace(List::default(), ResourceVersion::new("9"));
    assert_eq!(state(""), (Some("9".into()), true, vec!["c".into()]));
    assert_eq!(state("a"), (Some("10".into()), false, vec![]));
    c.leave();
    b.bookmark(ResourceVersion::new("11"));
    assert_eq!(state(""), (Some("10".into()), false, vec![]));
    store.set_overdue("", &ResourceVersion::new("11"), tokio::time::Instant::now());
    assert!(state("").1 && !state("b").1);
    a.bookmark(ResourceVersion::new("12"));
    assert_eq!(state(""), (Some("11".into()), false, vec![]));
}
