//! Less on the wire: `fields`, `keys_only`, `as_struct` and `limit`.

use futures::TryStreamExt;
use informerd_proto::v1::{GetByIndexRequest, GetRequest, ListRequest, Object, WatchRequest};
use informerd_tests::{names, parse};
use prost_types::value::Kind;
use serde_json::{Value, json};
use tonic::Code;

use super::{Setup, labelled, meta, strings, synced};
use crate::fixture::assert_refused;

async fn with_a_service() -> (Setup, Value) {
    let s = Setup::start("services", "").await;
    let ports = json!([{"name": "http", "port": 80}, {"name": "https", "port": 443}]);
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", "labels": {"a.io/b": "c", "other": "d"}},
        "spec": {"clusterIP": "None", "ports": ports, "publishNotReadyAddresses": true},
    });
    let service = s.create(service).await;
    (s, service)
}

/// The one object, which Get, List, GetByIndex and Watch must all return alike.
async fn read(s: &Setup, fields: &[&str], keys_only: bool, as_struct: bool) -> Object {
    macro_rules! with {
        ($type:ident, $base:expr) => {{
            // It reads what no projection here keeps.
            let field_selector = ".spec.clusterIP=None".into();
            $type { fields: strings(fields), keys_only, as_struct, field_selector, ..$base }
        }};
    }
    let got = [s.sidecar.get(with!(GetRequest, s.get("web"))).await.unwrap().object.unwrap()];
    assert_eq!(s.sidecar.list(with!(ListRequest, s.list())).await.unwrap(), got);
    let lookup = with!(GetByIndexRequest, s.index("label:other", &["d"]));
    assert_eq!(s.sidecar.get_by_index(lookup).await.unwrap(), got);
    let watcher = synced(&s.sidecar, with!(WatchRequest, s.watch())).await;
    assert_eq!(Vec::from_iter(watcher.objects.into_values()), got);
    let [object] = got;
    object
}

fn to_json(kind: Option<Kind>) -> Value {
    match kind.unwrap() {
        Kind::NullValue(_) => Value::Null,
        Kind::NumberValue(number) => (number as i64).into(),
        Kind::StringValue(text) => text.into(),
        Kind::BoolValue(truth) => truth.into(),
        Kind::StructValue(map) => {
            map.fields.into_iter().map(|(k, v)| (k, to_json(v.kind))).collect()
        }
        Kind::ListValue(list) => list.values.into_iter().map(|v| to_json(v.kind)).collect(),
    }
}

#[tokio::test]
async fn fields_return_those_paths_and_the_identity() {
    let (s, service) = with_a_service().await;
    let fields = [".spec.ports[*].port", "metadata.labels['a.io/b']", ".spec.absent"];
    let expected = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "namespace": s.namespace,
            "name": "web",
            "uid": meta(&service, "uid"),
            "resourceVersion": meta(&service, "resourceVersion"),
            "labels": {"a.io/b": "c"},
        },
        "spec": {"ports": [{"port": 80}, {"port": 443}]},
    });
    let object = read(&s, &fields, false, false).await;
    assert_eq!((parse(&object), object.partial), (expected.clone(), true));
    let object = read(&s, &fields, false, true).await;
    assert_eq!((to_json(object.value.map(Kind::StructValue)), object.partial), (expected, true));
}

#[tokio::test]
async fn the_body_comes_as_text_as_a_struct_or_not_at_all() {
    let (s, service) = with_a_service().await;
    let whole = read(&s, &[], false, false).await;
    assert_eq!((parse(&whole), whole.partial, &whole.value), (service.clone(), false, &None));

    let bare = Object { json: String::new(), ..whole };
    assert_eq!(read(&s, &[], true, false).await, Object { partial: true, ..bare.clone() });

    let mut object = read(&s, &[], false, true).await;
    assert_eq!(to_json(object.value.take().map(Kind::StructValue)), service);
    assert_eq!(object, bare);
}

#[tokio::test]
async fn contradictory_or_malformed_projections_are_refused() {
    let s = Setup::start("configmaps", "").await;
    for (fields, keys_only, as_struct, cause) in [
        (&[".data"][..], true, false, "keys_only"),
        (&[], true, true, "keys_only"),
        (&[".data[::0]"], false, false, "slice"),
        (&[""], false, false, "path"),
    ] {
        let request = ListRequest { fields: strings(fields), keys_only, as_struct, ..s.list() };
        assert_refused(s.sidecar.list(request).await, Code::InvalidArgument, &[cause]);
    }
}

#[tokio::test]
async fn limit_counts_matches_in_order_and_says_when_it_cut() {
    let s = Setup::start("configmaps", "").await;
    for (name, size) in [("d", "1"), ("a", "0"), ("c", "2"), ("b", "3"), ("e", "0")] {
        s.create(labelled(name, json!({"size": size}), json!({"size": size}))).await;
    }
    for (limit, expected, truncated) in [(2, "b c", true), (3, "b c d", false), (0, "b c d", false)]
    {
        let request = ListRequest { limit, field_selector: ".data.size!=0".into(), ..s.list() };
        let stream = s.sidecar.cache().list(request).await.unwrap().into_inner();
        let listed: Vec<_> =
            stream.map_ok(|m| (m.objects, m.truncated)).try_collect().await.unwrap();

        let request = GetByIndexRequest { limit, ..s.index("label:size", &["1", "2", "3"]) };
        let stream = s.sidecar.cache().get_by_index(request).await.unwrap().into_inner();
        let found = stream.map_ok(|m| (m.objects, m.truncated)).try_collect().await.unwrap();

        for messages in [listed, found] {
            let all: Vec<_> = messages.iter().flat_map(|(objects, _)| names(objects)).collect();
            assert_eq!((&*all.join(" "), messages.last().unwrap().1), (expected, truncated));
        }
    }
}
