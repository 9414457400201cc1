use informerd_syntax::{meta::ParsedMeta, selector::LabelSelector};
use serde_json::json;

use super::*;
use crate::store::{LogBudget, Store, Transform};

/// Objects named by their number, each with the label `color` and that many bytes of data.
fn objects(specs: impl IntoIterator<Item = (&'static str, usize)>) -> Vec<Arc<Object>> {
    let store = Store::new(Transform::default(), LogBudget::new(0));
    let writer = store.writer("");
    for (number, (color, bytes)) in specs.into_iter().enumerate() {
        let name = format!("{number:05}");
        let metadata = json!({"name": name, "resourceVersion": "1", "labels": {"color": color}});
        let text =
            json!({"kind": "K", "metadata": metadata, "data": "x".repeat(bytes)}).to_string();
        writer.apply(&ParsedMeta::parse(&text).unwrap(), false);
    }
    store.read().objects("").cloned().collect()
}

fn red() -> Filter {
    Filter { labels: LabelSelector::parse("color=red").unwrap(), ..Filter::default() }
}

/// The numbers of the red objects on each page, and whether the list was truncated.
async fn pages(
    objects: &[Arc<Object>],
    limit: Option<usize>,
    projection: Projection,
) -> (Vec<Vec<usize>>, bool) {
    let mut listing =
        Listing::new(Scan::new(objects.to_vec()), red().into(), limit, Freshness::default(), false);
    let mut pages = Vec::new();
    loop {
        let page = listing.next(&projection).await;
        pages.push(page.objects.iter().map(|it| it.key().name().parse().unwrap()).collect());
        if page.last {
            return (pages, page.truncated);
        }
        assert!(!page.truncated);
    }
}

/// One red object, so many blue ones that a step can't read them all, and another red one.
fn sparse() -> Vec<Arc<Object>> {
    let blue = std::iter::repeat_n(("blue", 0), 7000);
    objects([("red", 0)].into_iter().chain(blue).chain([("red", 0)]))
}

#[tokio::test]
async fn matches_come_in_key_order_and_once_each_whatever_the_order_of_the_candidates() {
    let all = objects([("red", 0), ("blue", 0), ("red", 0), ("red", 0)]);
    let candidates = [3, 0, 1, 3, 2, 0].map(|number| all[number].clone());
    assert_eq!(pages(&candidates, None, Projection::Whole).await, (vec![vec![0, 2, 3]], false));
}

#[tokio::test]
async fn a_list_with_no_match_is_one_empty_page() {
    assert_eq!(pages(&[], None, Projection::Whole).await, (vec![vec![]], false));
    let blue = objects([("blue", 0)]);
    assert_eq!(pages(&blue, Some(1), Projection::Whole).await, (vec![vec![]], false));
}

#[tokio::test]
async fn a_page_holds_48_kib_of_what_is_sent_or_one_larger_object() {
    let all = objects([24_000, 24_000, 1000, 100_000, 0].map(|bytes| ("red", bytes)));
    let (whole, _) = pages(&all, None, Projection::Whole).await;
    assert_eq!(whole, [vec![0, 1], vec![2], vec![3], vec![4]]);
    let (keys, _) = pages(&all, None, Projection::Keys).await;
    assert_eq!(keys, [[0, 1, 2, 3, 4]]);
    let (projected, _) = pages(&all, None, Projection::fields(Vec::new())).await;
    assert_eq!(projected, keys);
}

#[tokio::test]
async fn a_list_is_truncated_only_if_its_limit_leaves_out_a_match() {
    let all = objects([("red", 30_000), ("red", 30_000), ("red", 0), ("blue", 0)]);
    assert_eq!(pages(&all, Some(2), Projection::Whole).await, (vec![vec![0], vec![1]], true));
    assert_eq!(pages(&all, Some(3), Projection::Whole).await, (vec![vec![0], vec![1, 2]], false));
}

#[tokio::test]
async fn a_long_run_of_other_objects_takes_several_steps_but_makes_no_empty_page() {
    let all = sparse();
    let mut scan = Scan::new(all.clone());
    let mut counts = Vec::new();
    while !scan.is_done() {
        counts.push(scan.step(&red(), &Projection::Whole, usize::MAX).len());
    }
    assert_eq!(counts, [1, 0, 1]);
    assert_eq!(pages(&all, None, Projection::Whole).await, (vec![vec![0], vec![7001]], false));
    assert_eq!(pages(&all, Some(1), Projection::Whole).await, (vec![vec![0], vec![]], true));
}

#[test]
fn a_scan_frees_each_object_that_it_has_passed() {
    let all = objects([("red", 40_000); 3]);
    let references: Vec<_> = all.iter().map(Arc::downgrade).collect();
    let mut scan = Scan::new(all);
    scan.step(&red(), &Projection::Whole, usize::MAX);
    let alive: Vec<_> = references.iter().map(|object| object.upgrade().is_some()).collect();
    assert_eq!(alive, [false, true, true]);
}
