//! Watches of a bare store, on a paused clock.

mod replicas;
mod routing;

use futures::FutureExt;
use informerd_syntax::{meta::ParsedMeta, selector::LabelSelector, version::ResourceVersion};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::*;
use crate::{
    model::{Fault, FaultReason},
    store::{List, LogBudget, Transform, Writer},
};

const SECOND: Duration = Duration::from_secs(1);
/// A log of this many bytes keeps only its newest entry.
const TINY_LOG: usize = 1;
const LARGE_LOG: usize = 1 << 20;

/// A synced store of the namespace `ns`, and its writer.
struct Fixture {
    store: Arc<Store>,
    budget: Arc<LogBudget>,
    writer: Writer,
    version: u32,
}

impl Fixture {
    fn new(log_bytes: usize) -> Self {
        let budget = LogBudget::new(log_bytes);
        let store = Store::new(Transform::default(), budget.clone());
        let writer = store.writer("ns");
        writer.replace(List::default(), ResourceVersion::new("1"));
        Self { store, budget, writer, version: 1 }
    }

    /// A store of six objects, `a` to `f`, of which two fit in a batch.
    fn with_large_objects(log_bytes: usize) -> Self {
        let mut fixture = Self::new(log_bytes);
        for name in ["a", "b", "c", "d", "e", "f"] {
            fixture.put(name, "red", &large("x"));
        }
        fixture
    }

    /// The text of an object at the next version.
    fn text(&mut self, namespace: &str, name: &str, color: &str, data: &str) -> String {
        self.version += 1;
        let metadata = json!({
            "namespace": namespace,
            "name": name,
            "uid": name,
            "resourceVersion": self.version.to_string(),
            "labels": {"color": color},
        });
        json!({"kind": "K", "apiVersion": "v1", "metadata": metadata, "data": data}).to_string()
    }

    fn put(&mut self, name: &str, color: &str, data: &str) {
        let text = self.text("ns", name, color, data);
        self.writer.apply(&ParsedMeta::parse(&text).unwrap(), false);
    }

    fn delete(&mut self, name: &str) {
        let text = self.text("ns", name, "red", "");
        self.writer.apply(&ParsedMeta::parse(&text).unwrap(), true);
    }

    fn watch(&self, options: Options) -> StoreWatch {
        self.watch_labels("", options)
    }

    fn watch_labels(&self, selector: &str, options: Options) -> StoreWatch {
        let labels = LabelSelector::parse(selector).unwrap();
        let filter = Filter { labels, ..Filter::default() };
        StoreWatch::new(self.store.clone(), filter.into(), options)
    }

    /// A watch that has read its snapshot and caught up.
    async fn live_watch(&self, options: Options) -> StoreWatch {
        let mut watch = self.watch(options);
        assert!(drain(&mut watch).await.ends_with("SYNCED"));
        watch
    }
}

fn large(letter: &str) -> String {
    letter.repeat(20_000)
}

fn data_changed() -> Changed {
    Changed { paths: vec![informerd_syntax::path::Path::of(&["data"])], when: None }
}

fn resume(token: Option<Token>) -> Options {
    assert!(token.is_some());
    Options { token, ..Options::default() }
}

/// The events of a batch: `+` is ADDED, `~` MODIFIED, `-` DELETED and `=` RESYNC.
fn show(batch: &Batch) -> String {
    let show = |event: &Event| match event {
        Event::Added(new) => format!("+{}", new.key().name()),
        Event::Modified { new, .. } => format!("~{}", new.key().name()),
        Event::Deleted { last, reason, .. } => format!("-{}({reason:?})", last.key().name()),
        Event::Resync(object) => format!("={}", object.key().name()),
        Event::Synced => "SYNCED".to_owned(),
        Event::Reset => "RESET".to_owned(),
    };
    batch.events.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// Every batch that is ready, with a `|` between batches.
async fn drain(watch: &mut StoreWatch) -> String {
    let mut batches = Vec::new();
    while let Ok(batch) = timeout(Duration::from_millis(1), watch.next()).await {
        batches.push(show(&batch));
    }
    batches.join(" | ")
}

fn version(batch: &Batch) -> &str {
    batch.state.version.as_ref().unwrap().as_str()
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_in_key_order_is_followed_by_synced_and_then_by_each_change() {
    let mut fixture = Fixture::new(LARGE_LOG);
    fixture.put("b", "red", "1");
    fixture.put("a", "red", "1");
    let mut watch = fixture.watch(Options::default());
    assert_eq!(drain(&mut watch).await, "+a +b SYNCED");

    fixture.put("c", "red", "1");
    fixture.put("a", "red", "2");
    fixture.delete("b");
    assert_eq!(drain(&mut watch).await, "+c ~a -b(Observed)");
}

#[tokio::test(start_paused = true)]
async fn skip_initial_sends_synced_and_then_only_later_changes() {
    let mut fixture = Fixture::new(LARGE_LOG);
    fixture.put("a", "red", "1");
    let mut watch = fixture.watch(Options { skip_initial: true, ..Options::default() });
    fixture.put("b", "red", "1");
    assert_eq!(drain(&mut watch).await, "SYNCED | +b");
}

#[tokio::test(start_paused = true)]
async fn a_change_wakes_a_waiting_reader_at_once() {
    let mut fixture = Fixture::new(LARGE_LOG);
    let mut watch = fixture.live_watch(Options::default()).await;
    let start = Instant::now();
    let write = async {
        sleep(SECOND).await;
        fixture.put("a", "red", "1");
    };
    let (batch, ()) = tokio::join!(watch.next(), write);
    assert_eq!(show(&batch), "+a");
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn only_the_last_batch_of_a_snapshot_has_a_token() {
    let fixture = Fixture::with_large_objects(LARGE_LOG);
    let mut watch = fixture.watch(Options::default());
    for (events, has_token) in [("+a +b", false), ("+c +d", false), ("+e +f SYNCED", true)] {
        let batch = watch.next().await;
        assert_eq!(show(&batch), events);
        assert_eq!(batch.token.is_some(), has_token);
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_resumes_with_the_missed_changes_and_then_synced() {
    let mut fixture = Fixture::new(LARGE_LOG);
    fixture.put("a", "red", "1");
    let token = fixture.watch(Options::default()).next().await.token;
    fixture.put("b", "red", "1");
    fixture.delete("a");
    let mut resumed = fixture.watch(resume(token));
    fixture.put("c", "red", "1");
    assert_eq!(drain(&mut resumed).await, "+b -a(Observed) SYNCED | +c");
    assert_eq!(fixture.store.counters.resets.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_token_of_another_store_filter_or_future_gives_reset_and_a_snapshot() {
    let mut fixture = Fixture::new(LARGE_LOG);
    fixture.put("a", "red", "1");
    let token = fixture.watch(Options::default()).next().await.token.unwrap();
    let foreign = Fixture::new(LARGE_LOG).watch(Options::default()).next().await.token;
    let future = Token { position: token.position + 1, ..token };
    let watches = [
        fixture.watch(resume(foreign)),
        fixture.watch(Options { skip_initial: true, ..resume(foreign) }),
        fixture.watch(resume(Some(future))),
        fixture.watch_labels("color=red", resume(Some(token))),
        fixture.watch(Options { changed: data_changed(), ..resume(Some(token)) }),
    ];
    for mut watch in watches {
        assert_eq!(drain(&mut watch).await, "RESET +a SYNCED");
    }
    assert_eq!(drain(&mut fixture.watch(resume(Some(token)))).await, "SYNCED");
}

#[tokio::test(start_paused = true)]
async fn a_reader_or_a_token_that_falls_off_the_log_gives_reset_and_a_snapshot() {
    let mut fixture = Fixture::with_large_objects(TINY_LOG);
    let mut watch = fixture.live_watch(Options::default()).await;
    let token = watch.token();
    fixture.delete("a");
    fixture.put("g", "red", "1");
    let expected = "RESET +b +c | +d +e | +f +g SYNCED";
    assert_eq!(drain(&mut watch).await, expected);
    assert_eq!(drain(&mut fixture.watch(resume(token))).await, expected);
    assert_eq!(fixture.store.counters.resets.get(), 2);
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_snapshot_follow_it_even_if_they_exceed_the_logs_budget() {
    let mut fixture = Fixture::with_large_objects(TINY_LOG);
    let mut watch = fixture.watch(Options::default());
    assert_eq!(show(&watch.next().await), "+a +b");
    fixture.delete("f");
    fixture.put("g", "red", "1");
    assert_eq!(drain(&mut watch).await, "+c +d | +e +f SYNCED | -f(Observed) +g");
}

#[tokio::test(start_paused = true)]
async fn a_release_in_a_snapshot_frees_the_log_and_the_reader_starts_over() {
    let mut fixture = Fixture::with_large_objects(TINY_LOG);
    let mut watch = fixture.watch(Options::default());
    watch.next().await;
    fixture.delete("f");
    fixture.put("g", "red", "1");
    fixture.budget.enforce();
    assert!(fixture.store.read().log.since(watch.cursor.position()).is_some());

    watch.release();
    fixture.budget.enforce();
    assert!(fixture.store.read().log.since(watch.cursor.position()).is_none());
    assert_eq!(drain(&mut watch).await, "RESET +a +b | +c +d | +e +g SYNCED");
}

#[tokio::test(start_paused = true)]
async fn a_release_of_a_live_watch_loses_nothing() {
    let mut fixture = Fixture::new(LARGE_LOG);
    let mut watch = fixture.live_watch(Options::default()).await;
    fixture.put("a", "red", "1");
    watch.release();
    assert_eq!(drain(&mut watch).await, "+a");
}

#[tokio::test(start_paused = true)]
async fn a_call_of_next_that_is_dropped_loses_no_event() {
    let fixture = Fixture::with_large_objects(LARGE_LOG);
    let mut watch = fixture.watch(Options::default());
    assert_eq!(show(&watch.next().await), "+a +b");
    assert!(watch.next().now_or_never().is_none(), "the watch yields between batches");
    assert_eq!(drain(&mut watch).await, "+c +d | +e +f SYNCED");
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_comes_every_10_s_with_a_token_and_a_version_past_the_hidden_changes() {
    let mut fixture = Fixture::new(LARGE_LOG);
    let mut watch = fixture.watch_labels("color=red", Options::default());
    let first = watch.next().await.token.unwrap();
    let start = Instant::now();
    fixture.put("a", "blue", "1");
    fixture.writer.bookmark(ResourceVersion::new("50"));
    for seconds in [10, 20] {
        let heartbeat = watch.next().await;
        assert_eq!(start.elapsed(), seconds * SECOND);
        assert_eq!(show(&heartbeat), "");
        assert_eq!(version(&heartbeat), "50");
        assert_eq!(heartbeat.token.unwrap().position, first.position + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resync_sends_each_object_again_once_a_period() {
    let mut fixture = Fixture::new(LARGE_LOG);
    fixture.put("a", "red", "1");
    fixture.put("b", "red", "1");
    let period = 4 * SECOND;
    let mut watch = fixture.watch(Options { resync_period: Some(period), ..Options::default() });
    watch.next().await;
    for _ in 0..2 {
        let start = Instant::now();
        let batch = watch.next().await;
        assert_eq!(show(&batch), "=a =b");
        assert!(batch.token.is_some());
        assert!((period..period.mul_f64(1.11)).contains(&start.elapsed()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_in_a_resync_drops_the_rest_of_it_with_no_reset() {
    let mut fixture = Fixture::with_large_objects(LARGE_LOG);
    let options = Options { resync_period: Some(SECOND), ..Options::default() };
    let mut watch = fixture.live_watch(options).await;
    assert_eq!(show(&watch.next().await), "=a =b");
    fixture.put("g", "red", "1");
    watch.release();
    assert_eq!(drain(&mut watch).await, "+g");
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_changes_holds_as_many_as_fit_in_the_form_that_they_are_sent_in() {
    let mut fixture = Fixture::with_large_objects(LARGE_LOG);
    let mut whole = fixture.live_watch(Options::default()).await;
    let mut with_old = fixture.live_watch(Options { with_old: true, ..Options::default() }).await;
    let keys_only = Options { projection: Projection::Keys, ..Options::default() };
    let mut keys_only = fixture.live_watch(keys_only).await;
    for name in ["a", "b", "c"] {
        fixture.put(name, "red", &large("y"));
    }
    fixture.put("oversized", "red", &large("four"));
    assert_eq!(drain(&mut whole).await, "~a ~b | ~c | +oversized");
    assert_eq!(drain(&mut with_old).await, "~a | ~b | ~c | +oversized");
    assert_eq!(drain(&mut keys_only).await, "~a ~b ~c +oversized");
}

#[tokio::test(start_paused = true)]
async fn the_version_does_not_run_ahead_of_the_events() {
    let mut fixture = Fixture::new(LARGE_LOG);
    let mut watch = fixture.live_watch(Options::default()).await;
    for name in ["a", "b", "c"] {
        fixture.put(name, "red", &large("x"));
    }
    assert_eq!(version(&watch.next().await), "1");
    assert_eq!(version(&watch.next().await), "4");
}

#[tokio::test(start_paused = true)]
async fn changed_hides_other_updates_but_no_add_or_delete() {
    let mut fixture = Fixture::new(LARGE_LOG);
    let options = Options { changed: data_changed(), ..Options::default() };
    let mut watch = fixture.live_watch(options).await;
    fixture.put("a", "red", "1");
    fixture.put("a", "blue", "1");
    assert_eq!(drain(&mut watch).await, "+a");
    fixture.put("a", "blue", "");
    fixture.delete("a");
    assert_eq!(drain(&mut watch).await, "~a -a(Observed)");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_enters_or_leaves_the_selector_is_added_or_deleted() {
    let mut fixture = Fixture::new(LARGE_LOG);
    fixture.put("a", "blue", "1");
    let mut watch = fixture.watch_labels("color=red", Options::default());
    assert_eq!(drain(&mut watch).await, "SYNCED");
    fixture.put("a", "red", "1");
    fixture.put("a", "blue", "1");
    fixture.delete("a");
    assert_eq!(drain(&mut watch).await, "+a -a(LeftSelector)");
}

#[tokio::test(start_paused = true)]
async fn the_start_and_the_end_of_a_fault_are_each_sent_at_once() {
    let fixture = Fixture::new(LARGE_LOG);
    let mut watch = fixture.live_watch(Options::default()).await;
    let start = Instant::now();
    let fault = Fault::new(FaultReason::Unreachable, "down");
    fixture.writer.set_fault(fault.clone(), start);
    assert_eq!(watch.next().await.state.fault, Some(fault));
    fixture.writer.set_live();
    assert_eq!(watch.next().await.state.fault, None);
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_missing_until_all_of_its_objects_have_been_sent() {
    let mut fixture = Fixture::new(LARGE_LOG);
    let mut watch = fixture.live_watch(Options::default()).await;
    let late = fixture.store.writer("late");
    assert_eq!(watch.next().await.state.missing, ["late"]);

    let mut list = List::default();
    for name in ["a", "b", "c"] {
        let text = fixture.text("late", name, "red", &large("x"));
        late.stage(&ParsedMeta::parse(&text).unwrap(), &mut list);
    }
    late.replace(list, ResourceVersion::new("9"));
    let first = watch.next().await;
    assert_eq!(show(&first), "+a +b");
    assert_eq!(first.state.missing, ["late"]);
    let second = watch.next().await;
    assert_eq!(show(&second), "+c");
    assert!(second.state.missing.is_empty());
}
