//! The encoding of bodies, and the counts of memory, under churn.

use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use super::*;

/// Families of objects. A family's members share 4 KB that does not compress by itself, as the pods
/// of one owner do, and all families share as much again.
struct Cluster {
    store: Arc<Store>,
    writer: Writer,
    rng: StdRng,
    common: String,
    families: Vec<String>,
    model: BTreeMap<String, String>,
    version: u32,
}

const FAMILIES: usize = 10;
const MEMBERS: usize = 20;

impl Cluster {
    fn new(seed: u64, budget: &Arc<LogBudget>) -> Self {
        let store = Store::new(Transform::default(), budget.clone());
        let mut rng = StdRng::seed_from_u64(seed);
        let common = Alphanumeric.sample_string(&mut rng, 4000);
        let families = (0..FAMILIES).map(|_| Alphanumeric.sample_string(&mut rng, 4000)).collect();
        let writer = store.writer("");
        Self { store, writer, rng, common, families, model: BTreeMap::new(), version: 0 }
    }

    fn write(&mut self, family: usize, member: usize, deleted: bool) {
        self.version += 1;
        let name = format!("f{family}-{member}");
        let own = Alphanumeric.sample_string(&mut self.rng, 64);
        let metadata = json!({
            "name": name,
            "uid": name,
            "resourceVersion": self.version.to_string(),
            "labels": {"revision": self.families[family][..8]},
        });
        let data = [&self.common, &self.families[family], &own];
        let text = json!({"kind": "K", "metadata": metadata, "data": data}).to_string();
        self.writer.apply(&ParsedMeta::parse(&text).unwrap(), deleted);
        drop(if deleted { self.model.remove(&name) } else { self.model.insert(name, text) });
    }

    fn write_all(&mut self, deleted: bool) {
        (0..FAMILIES * MEMBERS).for_each(|at| self.write(at % FAMILIES, at / FAMILIES, deleted));
        self.store.tidy();
    }

    /// Changes and deletes objects, anchors among them, and now and then rolls a family out anew.
    fn churn(&mut self, changes: usize) {
        for _ in 0..changes {
            let family = self.rng.random_range(0..FAMILIES);
            if self.rng.random_ratio(1, 300) {
                self.families[family] = Alphanumeric.sample_string(&mut self.rng, 4000);
                (0..MEMBERS).for_each(|member| self.write(family, member, false));
            }
            let member = self.rng.random_range(0..MEMBERS);
            let deleted = self.rng.random_bool(0.2);
            self.write(family, member, deleted);
        }
        self.store.tidy();
    }

    fn assert_reads_as_written(&self) {
        let stored: Vec<_> = self.store.read().objects("").map(|object| object.json()).collect();
        assert!(stored.iter().eq(self.model.values()));
    }
}

#[test]
fn a_family_is_stored_once_in_any_order_of_arrival() {
    let mut cluster = Cluster::new(0, &LogBudget::new(0));
    cluster.write_all(false);
    cluster.assert_reads_as_written();
    let json: usize = cluster.model.values().map(String::len).sum();
    let stored = cluster.store.read().bytes();
    assert!(stored < json / 10, "{stored} of {json}");
}

#[tokio::test]
async fn under_churn_objects_outlive_their_anchors_and_memory_is_flat() {
    const LOG_BYTES: usize = 64 << 10;
    for seed in 0..2 {
        let mut cluster = Cluster::new(seed, &LogBudget::new(LOG_BYTES));
        let _index = cluster.store.index(&IndexBy::Label("revision".into()), 1, None);
        let _cursor = follow(&cluster.store);
        cluster.write_all(false);
        let mut sizes = Vec::new();
        for _ in 0..10 {
            let before: Vec<_> = cluster.store.read().objects("").cloned().collect();
            let texts = cluster.model.clone();
            cluster.churn(500);
            cluster.assert_reads_as_written();
            assert!(before.iter().map(|object| object.json()).eq(texts.into_values()));
            assert!(cluster.store.read().log.bytes() <= LOG_BYTES);
            sizes.push(cluster.store.read().total_bytes());
        }
        assert!(sizes.iter().all(|size| *size < sizes[0] * 5 / 4), "seed {seed}: {sizes:?}");

        cluster.write_all(true);
        let contents = cluster.store.read();
        assert_eq!((contents.bytes(), contents.index_bytes()), (0, 0), "the counts drifted");
    }
}

#[test]
fn the_log_counts_the_labels_and_anchors_that_it_alone_keeps() {
    let store = Store::new(Transform::default(), LogBudget::new(usize::MAX));
    let (writer, _cursor) = (store.writer(""), follow(&store));
    let mut rng = StdRng::seed_from_u64(0);
    for version in 0..=10 {
        let labels = json!({"long": Alphanumeric.sample_string(&mut rng, 10_000)});
        let metadata =
            json!({"name": "a", "resourceVersion": version.to_string(), "labels": labels});
        put(&writer, &json!({"kind": "K", "metadata": metadata}).to_string());
    }
    // Each old version has the label once as it is, and once compressed to three quarters.
    let bytes = store.read().log.bytes();
    assert!((170_000..190_000).contains(&bytes), "{bytes}");
}

#[test]
fn logs_share_one_budget_and_a_busy_one_leaves_a_quiet_one_whole() {
    const BUDGET: usize = 100_000;
    let budget = LogBudget::new(BUDGET);
    let [mut early, mut quiet, mut busy] = [0, 1, 2].map(|seed| Cluster::new(seed, &budget));
    let cursors = [&early, &quiet, &busy].map(|cluster| follow(&cluster.store));
    let size = |cluster: &Cluster| cluster.store.read().log.bytes();
    early.churn(1000);
    assert!(size(&early) > BUDGET * 8 / 10);
    quiet.churn(20);
    busy.churn(1000);
    assert!(size(&early) + size(&quiet) + size(&busy) <= BUDGET);
    assert!(size(&early) > BUDGET / 3 && size(&busy) > BUDGET / 3);
    assert!(quiet.store.read().log.since(cursors[1].position()).is_some());

    drop((cursors, early, quiet));
    busy.churn(1000);
    assert!(size(&busy) > BUDGET * 8 / 10);
}
