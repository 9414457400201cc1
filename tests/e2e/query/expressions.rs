//! CEL as a filter, a change predicate and an index.

use informerd_proto::v1::{ExpressionReport, State};
use informerd_tests::{summary, within};
use prost::Message;
use tonic::Code;
use tonic_types::pb;

use super::*;
use crate::fixture::assert_refused;

impl Setup {
    async fn with_sizes(config: &str) -> Self {
        let s = Self::start("configmaps", config).await;
        s.create(labelled("big", json!({}), json!({"size": "2Gi", "tags": "a,b"}))).await;
        s.create(labelled("none", json!({}), json!({}))).await;
        s.create(labelled("odd", json!({}), json!({"size": "s3cr3t"}))).await;
        s.create(labelled("small", json!({}), json!({"size": "900Mi", "tags": "b"}))).await;
        s
    }

    /// The names that a filter lists, and the report on the last message.
    async fn filtered(&self, filter: &str) -> Result<(String, Option<ExpressionReport>), Status> {
        let request = ListRequest { filter: filter.into(), ..self.list() };
        let mut stream = within("List", self.sidecar.cache().list(request)).await?.into_inner();
        let (mut objects, mut report) = (Vec::new(), None);
        while let Some(message) = within("List", stream.message()).await? {
            objects.extend(message.objects);
            report = message.state.unwrap().expressions;
        }
        Ok((joined(Ok(objects)), report))
    }
}

const LARGE: &str = "quantity(object.data.size).isGreaterThan(quantity('1Gi'))";

#[tokio::test]
async fn an_object_on_which_a_filter_fails_is_left_out_counted_and_reported() {
    let s = Setup::with_sizes("").await;
    assert_eq!(s.filtered("").await.unwrap(), ("big none odd small".into(), None));
    let guarded = s.filtered("object.?data.size.orValue('').endsWith('i')").await.unwrap();
    assert_eq!(guarded, ("big small".into(), Some(ExpressionReport::default())));

    let (names, report) = s.filtered(LARGE).await.unwrap();
    let ExpressionReport { errors, first_error } = report.unwrap();
    assert_eq!((&*names, errors), ("big", 2));
    assert!(first_error.contains(r#"/none": no such key "data""#), "{first_error}");

    let get = |name| s.sidecar.get(GetRequest { filter: LARGE.into(), ..s.get(name) });
    assert!(get("big").await.unwrap().state.unwrap().expressions.is_some());
    assert_eq!(get("small").await.unwrap_err().code(), Code::NotFound);
    let failed = get("odd").await.unwrap_err();
    let details = pb::Status::decode(failed.details()).unwrap().details;
    let report = State::decode(&*details[1].value).unwrap().expressions.unwrap();
    assert_eq!((failed.code(), report.errors), (Code::NotFound, 1));
    assert!(!format!("{failed} {report:?} {}", s.sidecar.log()).contains("s3cr3t"));

    let lookup = GetByIndexRequest { filter: LARGE.into(), ..s.index(".data.tags", &["a,b", "b"]) };
    assert_eq!(joined(s.sidecar.get_by_index(lookup).await), "big");
    let limited = ListRequest { filter: "has(object.data)".into(), limit: 2, ..s.list() };
    assert_eq!(joined(s.sidecar.list(limited).await), "big odd");
}

#[tokio::test]
async fn an_expression_that_is_wrong_or_reads_a_dropped_path_is_refused() {
    let s = Setup::with_sizes("  drop: [.data.tags]\n").await;
    let syntax = s.filtered("object.data.size ==\n  = 1").await.unwrap_err();
    assert_eq!(syntax.code(), Code::InvalidArgument);
    assert!(syntax.message().starts_with("`filter`: line 2, column 3: "), "{syntax}");

    for reads_it in [
        "object.data.tags == ''",
        "has(object.data.tags)",
        "size(object.data) > 0",
        "object != null",
    ] {
        assert_refused(s.filtered(reads_it).await, Code::FailedPrecondition, &["does not keep"]);
        let index = s.sidecar.get_by_index(s.index(&format!("cel({reads_it})"), &["true"])).await;
        assert_refused(index, Code::FailedPrecondition, &["does not keep"]);
        let watch =
            WatchRequest { changed_when: reads_it.replace("object", "oldObject"), ..s.watch() };
        assert_refused(
            s.sidecar.watch(watch).await.map(drop),
            Code::FailedPrecondition,
            &["does not keep"],
        );
    }
    let beside_it = s.filtered("has(object.data) && 'size' in object.data").await.unwrap();
    assert_eq!(beside_it.0, "big odd small");
}

#[tokio::test]
async fn a_watch_sees_objects_enter_and_leave_a_filter_and_a_failure_is_leaving() {
    let s = Setup::start("configmaps", "").await;
    let request = WatchRequest { filter: LARGE.into(), ..s.watch() };
    let mut watcher = synced(&s.sidecar, request).await;
    let x = s.create(labelled("x", json!({}), json!({"size": "1"}))).await;
    for size in ["2Gi", "3Gi", "1Mi", "4Gi", "much", "5Gi"] {
        s.api.patch(&x, &json!({"data": {"size": size}})).await;
    }
    s.api.delete(&x).await;
    let left = "DELETED x LEFT_SELECTOR";
    let expected =
        ["ADDED x", "MODIFIED x", left, "ADDED x", left, "ADDED x", "DELETED x OBSERVED"];
    assert_eq!(summary(&watcher.take(7).await), expected);
    assert_eq!(watcher.state.expressions.as_ref().unwrap().errors, 1);

    let resume_token = watcher.token.clone();
    let other = WatchRequest { filter: "true".into(), resume_token, ..s.watch() };
    assert_eq!(summary(&s.sidecar.watch(other).await.unwrap().take(1).await), ["RESET"]);
}

#[tokio::test]
async fn a_predicate_withholds_updates_unless_it_holds_or_fails() {
    let s = Setup::start("configmaps", "").await;
    let changed_when = "int(object.data.n) > int(oldObject.data.n)".into();
    let mut watcher = synced(&s.sidecar, WatchRequest { changed_when, ..s.watch() }).await;
    let x = s.create(labelled("x", json!({}), json!({"n": "5"}))).await;
    for n in ["4", "6", "1", "none"] {
        s.api.patch(&x, &json!({"data": {"n": n}})).await;
    }
    let events = watcher.take(3).await;
    let n = |event: &informerd_proto::v1::Event| {
        informerd_tests::parse(event.object.as_ref().unwrap())["data"]["n"].clone()
    };
    assert_eq!(events.iter().map(n).collect::<Vec<_>>(), ["5", "6", "none"]);
    assert_eq!(watcher.state.expressions.as_ref().unwrap().errors, 1);
}

#[tokio::test]
async fn an_index_of_computed_values_follows_changes_and_reports_its_failures() {
    const TAGS: &str = "cel(object.data.tags.split(','))";
    let s = Setup::with_sizes(&format!("  indexes: {{tags: \"{TAGS}\"}}\n")).await;
    assert_eq!(s.lookup("tags", &["b"]).await, "big small");
    let big = s.create(labelled("new", json!({}), json!({"tags": "a,c"}))).await;
    assert_eq!(s.lookup(TAGS, &["a"]).await, "big new");
    s.patch(&big, json!({"data": {"tags": "c"}})).await;
    assert_eq!(s.lookup(TAGS, &["a"]).await, "big");

    let indexes = s.sidecar.cache_status("configmaps").await.indexes;
    assert_eq!((indexes.len(), indexes[0].entries, indexes[0].failures), (1, 4, 2));
    let mut reply =
        s.sidecar.cache().get_by_index(s.index(TAGS, &["z"])).await.unwrap().into_inner();
    let state = reply.message().await.unwrap().unwrap().state.unwrap();
    assert_eq!(state.expressions.unwrap().errors, 2);
}
