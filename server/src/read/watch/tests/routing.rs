//! A change reaches every watcher that it concerns, and costs the others nothing.

use std::collections::BTreeMap;

use informerd_syntax::selector::FieldSelector;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

fn filter(namespace: &str, labels: &str, fields: &str) -> Arc<Filter> {
    Arc::new(Filter {
        namespace: namespace.into(),
        labels: LabelSelector::parse(labels).unwrap(),
        fields: FieldSelector::parse(fields).unwrap().bind("", "configmaps", true).unwrap(),
        ..Filter::default()
    })
}

#[tokio::test(start_paused = true)]
async fn a_watcher_is_neither_woken_nor_reset_by_changes_outside_its_route() {
    let mut fixture = Fixture::new(TINY_LOG);
    let filters = [
        filter("other", "", ""),
        filter("", "color=blue", ""),
        filter("", "", ".data=wanted"),
        filter("", "", "metadata.name=b"),
        filter("other", "color=red", ""),
    ];
    let mut watches =
        filters.map(|it| StoreWatch::new(fixture.store.clone(), it, Options::default()));
    for watch in &mut watches {
        assert_eq!(drain(watch).await, "SYNCED");
    }
    (0..10).for_each(|round| fixture.put("a", "red", &round.to_string()));
    assert!(watches.iter().all(|watch| watch.cursor.woken().now_or_never().is_none()));
    assert_eq!(fixture.store.read().log.lag(), 0);

    fixture.put("b", "blue", "wanted");
    for (watch, expected) in watches.iter_mut().zip(["", "+b", "+b", "+b", ""]) {
        assert_eq!(drain(watch).await, expected);
    }
}

/// Applies the batches that are ready to `held`, which has each object's version by its key.
async fn follow(watch: &mut StoreWatch, held: &mut BTreeMap<String, String>) {
    while let Ok(batch) = timeout(Duration::from_millis(1), watch.next()).await {
        for event in batch.events {
            let (old, new) = match event {
                Event::Added(new) => (None, Some(new)),
                Event::Modified { old, new } => (Some(old), Some(new)),
                Event::Deleted { old, .. } => (Some(old), None),
                Event::Synced => continue,
                Event::Reset | Event::Resync(_) => panic!("the log is large enough"),
            };
            let key = old.iter().chain(&new).next().unwrap().key().to_string();
            assert_eq!(held.remove(&key), old.map(|old| old.version().to_owned()), "a gap");
            held.extend(new.map(|new| (key, new.version().to_owned())));
        }
    }
}

/// There are more distinct terms than the store routes by. Watchers read, and resume, at random.
#[tokio::test(start_paused = true)]
async fn routed_watchers_miss_no_change() {
    let mut filters = vec![
        filter("", "", ""),
        filter("a", "", ""),
        filter("", "", "metadata.namespace=b"),
        filter("", "color in (red,blue)", ""),
        filter("b", "color=red", ".data=1"),
        filter("", "color!=red", ".data=0"),
        filter("", "", "metadata.name=x"),
    ];
    filters.extend((0..20).map(|n| filter("", &format!("absent-{n}=x"), "")));
    filters.push(filter("", "", ".metadata.uid=y"));
    for seed in 0..5 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut fixture = Fixture::new(LARGE_LOG);
        let writer = fixture.store.writer("");
        let store = fixture.store.clone();
        let open = |filter: &Arc<Filter>, token| {
            StoreWatch::new(store.clone(), filter.clone(), Options { token, ..Options::default() })
        };
        let mut watchers: Vec<_> =
            filters.iter().map(|it| (open(it, None), BTreeMap::new())).collect();
        for _ in 0..300 {
            let mut pick = |choices: &[&'static str]| *choices.choose(&mut rng).unwrap();
            let text = fixture.text(
                pick(&["a", "b"]),
                pick(&["x", "y", "z"]),
                pick(&["red", "blue", "green"]),
                pick(&["0", "1", "2"]),
            );
            writer.apply(&ParsedMeta::parse(&text).unwrap(), rng.random_bool(0.2));
            for (watch, held) in &mut watchers {
                match rng.random_range(0..10) {
                    0 => follow(watch, held).await,
                    1 => *watch = open(&watch.sieve.filter, watch.token()),
                    _ => {}
                }
            }
        }
        for (watch, held) in &mut watchers {
            follow(watch, held).await;
            let mut expected = BTreeMap::new();
            follow(&mut open(&watch.sieve.filter, None), &mut expected).await;
            assert_eq!(*held, expected, "seed {seed}, {:?}", watch.sieve.filter);
        }
    }
}
