//! The differential test compares answers. These check which requests get as far as a cache.

use http_body_util::Empty;

use super::*;

const PODS: &str = "/api/v1/namespaces/a/pods";

fn parse(uri: &str, accept: &str) -> Result<Read, Bypass> {
    let request = Request::get(uri).header(header::ACCEPT, accept);
    Read::parse(&request.body(Empty::<bytes::Bytes>::new()).unwrap())
}

#[test]
fn only_the_exact_path_of_a_collection_is_read() {
    let found = |path| {
        parse(path, "").map(|Read { query, .. }| [query.api_version, query.namespace, query.plural])
    };
    assert_eq!(found(PODS).unwrap(), ["v1", "a", "pods"]);
    assert_eq!(found("/api/v1/namespaces").unwrap(), ["v1", "", "namespaces"]);
    assert_eq!(found("/apis/a.b/v2/things").unwrap(), ["a.b/v2", "", "things"]);
    for path in [
        "/api/v1",
        "/api/v1/pods/",
        "/api/v1/Pods",
        "/api/v1/p%6fds",
        "//api/v1/pods",
        "/api/v1/watch/pods",
        "/api/v1/namespaces/a",
        "/api/v1/namespaces//pods",
        "/apis/a.b/v2/namespaces/a/status",
        "/api/v1/namespaces/a/pods/web",
    ] {
        assert_eq!(found(path), Err(Bypass::Path), "{path}");
    }
}

#[test]
fn the_requests_of_real_clients_are_recognised() {
    let watch = |start, bookmarks| Verb::Watch(Watch { start, bookmarks, websocket_key: None });
    let snapshot =
        |is_streaming_list| Start::Snapshot { at: Recency::Consistent, is_streaming_list };
    for (query, verb) in [
        ("limit=500&resourceVersion=0", Verb::List { at: Recency::Any, limit: Some(500) }),
        ("&limit=0&timeout=32s", Verb::List { at: Recency::Consistent, limit: None }),
        ("resourceVersion=7", Verb::List { at: Recency::NotOlderThan(7), limit: None }),
        ("watch=True", watch(snapshot(false), false)),
        (
            "allowWatchBookmarks=true&resourceVersion=7&timeout=5m30s&timeoutSeconds=330&watch=true",
            watch(Start::After(7), true),
        ),
        (
            "allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&sendInitialEvents=true&watch=1",
            watch(snapshot(true), true),
        ),
    ] {
        assert_eq!(parse(&format!("{PODS}?{query}"), "").unwrap().verb, verb, "{query}");
    }
}

#[test]
fn json_is_sent_only_in_the_form_that_the_apiserver_would_choose() {
    const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
    const METADATA: &str = "as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    for (accept, form) in [
        (format!("{PROTOBUF}, */*"), Ok(Form::Whole)),
        (
            format!("{PROTOBUF};{METADATA},application/json;{METADATA},application/json"),
            Ok(Form::Metadata),
        ),
        (format!("*/*,application/json;{METADATA}"), Ok(Form::Metadata)),
        (format!("{PROTOBUF};{METADATA},application/json"), Err(Bypass::Format)),
        (PROTOBUF.to_owned(), Err(Bypass::Format)),
        ("*/*,application/yaml".to_owned(), Err(Bypass::Format)),
        ("application/json;q=0".to_owned(), Err(Bypass::Format)),
    ] {
        assert_eq!(parse(PODS, &accept).map(|read| read.query.form), form, "{accept}");
    }
}
