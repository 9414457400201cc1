//! Tokens that move between two stores of the same objects.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;

/// An event at the apiserver: the object's text, and whether it was deleted.
type Upstream = (String, bool);

/// A store that has applied the first `applied` events of a history. Event `n` has version `n + 2`.
struct Replica {
    fixture: Fixture,
    applied: usize,
}

impl Replica {
    fn new(log_bytes: usize) -> Self {
        Self { fixture: Fixture::new(log_bytes), applied: 0 }
    }

    fn follow(&mut self, history: &[Upstream]) {
        for (text, deleted) in &history[self.applied..] {
            self.fixture.writer.apply(&ParsedMeta::parse(text).unwrap(), *deleted);
        }
        self.applied = history.len();
    }

    fn relist(&mut self, history: &[Upstream]) {
        let mut list = List::default();
        for text in objects(history).values() {
            self.fixture.writer.stage(&ParsedMeta::parse(text).unwrap(), &mut list);
        }
        self.fixture.writer.replace(list, (history.len() as u64 + 1).into());
        self.applied = history.len();
    }

    fn watch(&self, options: Options) -> StoreWatch {
        let filter = Filter { namespace: "ns".into(), ..Filter::default() };
        StoreWatch::new(self.fixture.store.clone(), filter.into(), options)
    }
}

fn objects(history: &[Upstream]) -> BTreeMap<String, String> {
    let mut objects = BTreeMap::new();
    for (text, deleted) in history {
        let name = ParsedMeta::parse(text).unwrap().metadata.name;
        if *deleted {
            objects.remove(&name)
        } else {
            objects.insert(name, text.clone())
        };
    }
    objects
}

/// Events that put the objects of these names, and delete those with a `-`.
fn history(names: &[&str]) -> Vec<Upstream> {
    let mut texts = Fixture::new(TINY_LOG);
    let event =
        |name: &&str| (texts.text("ns", name.trim_matches('-'), "red", ""), name.contains('-'));
    names.iter().map(event).collect()
}

#[tokio::test(start_paused = true)]
async fn another_store_resumes_a_token_only_if_it_has_every_event_since() {
    let history = history(&["a", "b", "-a", "b"]);
    let mut first = Replica::new(LARGE_LOG);
    first.follow(&history[..1]);
    let token = first.watch(Options::default()).next().await.token;
    let replay = async |replica: &Replica| drain(&mut replica.watch(resume(token))).await;

    let mut second = Replica::new(LARGE_LOG);
    assert_eq!(replay(&second).await, "RESET SYNCED", "it is behind the token");
    second.follow(&history);
    assert_eq!(replay(&second).await, "+b -a(Observed) ~b SYNCED");

    let mut forgetful = Replica::new(TINY_LOG);
    forgetful.follow(&history);
    assert_eq!(replay(&forgetful).await, "RESET +b SYNCED");

    let mut late = Replica::new(LARGE_LOG);
    late.relist(&history[..2]);
    late.follow(&history);
    assert_eq!(replay(&late).await, "RESET +b SYNCED");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_saw_etcd_restored_refuses_the_versions_that_were_lost() {
    let lost = history(&["a", "b", "c"]);
    let mut first = Replica::new(LARGE_LOG);
    first.follow(&lost[..2]);
    let token = first.watch(Options::default()).next().await.token;

    let rewritten = history(&["a", "x", "y", "z"]);
    let mut second = Replica::new(LARGE_LOG);
    second.follow(&lost);
    second.relist(&rewritten[..1]);
    second.follow(&rewritten);
    assert_eq!(drain(&mut second.watch(resume(token))).await, "RESET +a +x +y +z SYNCED");
}

#[tokio::test(start_paused = true)]
async fn a_version_that_several_events_share_is_no_place_to_resume() {
    let mut history = history(&["a", "b", "-a", "-b"]);
    history[3].0 = history[3].0.replace(r#""5""#, r#""4""#);
    let mut first = Replica::new(LARGE_LOG);
    first.follow(&history[..3]);
    let token = first.watch(Options::default()).next().await.token;
    let mut second = Replica::new(LARGE_LOG);
    second.follow(&history);
    assert_eq!(drain(&mut second.watch(resume(token))).await, "RESET SYNCED");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_moves_at_random_always_ends_up_with_the_stores_objects() {
    let mut exact_moves = 0;
    for seed in 0..60 {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut texts = Fixture::new(TINY_LOG);
        let mut history: Vec<Upstream> = Vec::new();
        let mut replicas = [Replica::new(LARGE_LOG), Replica::new(4 << 10)];
        let mut known = BTreeMap::new();
        let mut token: Option<Token> = None;
        for _ in 0..60 {
            let replica = &mut replicas[random.random_range(0..2)];
            match random.random_range(0..12) {
                0 => replica.relist(&history),
                1..4 => replica.follow(&history),
                4..8 => {
                    let name = ["a", "b", "c"][random.random_range(0..3)];
                    let deleted = random.random() && objects(&history).contains_key(name);
                    // Two events fill a batch, so that a reader can leave in the middle of the log.
                    history.push((texts.text("ns", name, "red", &large("x")), deleted));
                }
                _ => {
                    let moves =
                        token.is_some_and(|token| token.epoch != replica.fixture.store.epoch);
                    let mut watch = replica.watch(Options { token, ..Options::default() });
                    let mut is_exact = moves;
                    loop {
                        let batch = watch.next().await;
                        for event in &batch.events {
                            is_exact &= !matches!(event, Event::Reset);
                            apply(event, &mut known);
                        }
                        token = batch.token;
                        if let Some(version) = token.and_then(|token| token.version) {
                            assert!(
                                known == objects(&history[..version as usize - 1]),
                                "seed {seed}"
                            );
                        }
                        if matches!(batch.events.last(), Some(Event::Synced)) {
                            assert!(known == objects(&history[..replica.applied]), "seed {seed}");
                            break;
                        }
                        if token.is_some() && random.random() {
                            break;
                        }
                    }
                    exact_moves += usize::from(is_exact);
                }
            }
        }
    }
    assert!(exact_moves > 100, "{exact_moves}");
}

/// Applies an event, which must follow from what the reader knows.
fn apply(event: &Event, known: &mut BTreeMap<String, String>) {
    let (before, after) = match event {
        Event::Added(new) => (None, Some(new)),
        Event::Modified { old, new } => (Some(old), Some(new)),
        Event::Deleted { old, .. } => (Some(old), None),
        Event::Reset => return known.clear(),
        Event::Synced | Event::Resync(_) => return,
    };
    let name = before.or(after).unwrap().key().name();
    assert!(known.remove(name) == before.map(|old| old.json()));
    known.extend(after.map(|new| (name.to_owned(), new.json())));
}
