//! An index that a caller pays for, and that is too large to stay with the writers.

use std::time::Duration;

use tokio::{task::yield_now, time::sleep};

use super::*;
use crate::{
    config::{Config, Shares},
    quota::{Accounts, Share},
};

const OBJECTS: u32 = 30;
/// What the values of one object take, at the least.
const OBJECT_BYTES: usize = 20 * 4000;

/// An object with the value `node`, and long values that no other version has.
fn large(name: u32, version: u32, node: u32) -> String {
    let padding: String = (0..20).map(|n| format!(r#","{n:03990}-{version:09}""#)).collect();
    let metadata = format!(r#"{{"name":"o{name}","uid":"u","resourceVersion":"{version}"}}"#);
    format!(r#"{{"kind":"K","metadata":{metadata},"node":[{node}{padding}]}}"#)
}

fn limit_memory(accounts: &Accounts, memory: usize) {
    let mut config = Config::default();
    config.limits.per_caller = Shares { memory: Some(memory), ..Shares::default() };
    accounts.configure(&config);
}

/// Checks a lookup of each node against `model`, and returns how many objects are unindexed.
fn check(store: &Store, model: &BTreeMap<u32, (u32, String)>) -> usize {
    let name = |object: &Arc<Object>| object.key().name()[1..].parse::<u32>().unwrap();
    let mut unindexed = BTreeSet::new();
    for node in 0..3 {
        let found = store.read().lookup(&by_node(), &[node.to_string()], "", usize::MAX).unwrap();
        unindexed = found.unindexed.iter().map(name).collect();
        let on_node = model.iter().filter(|(_, (own, _))| *own == node).map(|(name, _)| *name);
        let expected: BTreeSet<_> = on_node.filter(|name| !unindexed.contains(name)).collect();
        assert_eq!(found.objects.iter().map(name).collect::<BTreeSet<_>>(), expected);
    }
    assert!(unindexed.is_empty() || store.read().count_by(&by_node(), "").is_none());
    unindexed.len()
}

#[tokio::test(start_paused = true)]
async fn a_heavy_index_stays_exact_and_within_its_payers_memory_and_catches_up_when_it_may() {
    const MEMORY: usize = 1300 << 10;
    let mut rng = StdRng::seed_from_u64(0);
    let accounts = Accounts::default();
    limit_memory(&accounts, MEMORY);
    let payer = accounts.of("payer");
    let store = Store::new(Transform::default(), LogBudget::new(0));
    let writer = store.writer("");
    let index = store.index(&by_node(), 1, payer.try_take(Share::Indexes, 1));
    let mut model = BTreeMap::new();
    for version in 1..200 {
        let (name, node) = (rng.random_range(0..OBJECTS), rng.random_range(0..3));
        let new = large(name, version, node);
        let deleted = rng.random_bool(0.1);
        drop(if deleted { model.remove(&name) } else { model.insert(name, (node, new.clone())) });
        if rng.random_bool(0.03) {
            relist(&writer, model.values().map(|(_, text)| text));
        } else {
            writer.apply(&ParsedMeta::parse(&new).unwrap(), deleted);
        }
        match rng.random_range(0..4) {
            0 => sleep(Duration::from_secs(2)).await,
            1 => yield_now().await,
            _ => {}
        }
        check(&store, &model);
        assert!(payer.held(Share::Memory) < MEMORY + 2 * OBJECT_BYTES);
    }
    sleep(Duration::from_secs(10)).await;
    assert!(check(&store, &model) > 0, "the share is too small for all objects");

    limit_memory(&accounts, 100 * MEMORY);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(check(&store, &model), 0);
    assert_eq!(store.read().indexes().next().unwrap().entries, 21 * model.len());
    assert_eq!(payer.held(Share::Memory), store.read().index_bytes());

    drop(index);
    store.retire_indexes(Duration::ZERO);
    sleep(Duration::from_secs(1)).await;
    assert_eq!((payer.held(Share::Memory), payer.held(Share::Indexes)), (0, 0));
}
