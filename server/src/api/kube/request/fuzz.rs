//! What holds for any request. These tests compare what is read with the request's own text, and
//! the differential test compares the answers with the apiserver's.

use bytes::Bytes;
use http_body_util::Empty;
use proptest::prelude::*;

use super::*;
use crate::model::fuzzing::{damaged, seeded};

const URIS: &[&str] = &[
    "/api/v1/namespaces/a/pods?limit=500&resourceVersion=0&labelSelector=a+in+(b,c)",
    "/api/v1/pods?fieldSelector=metadata.name%3Da,spec.nodeName!=b&timeout=5m30s",
    "/api/v1/nodes?limit=2&continue=informerd.1f.2",
    "/apis/a.b/v2/things?resourceVersion=7&resourceVersionMatch=NotOlderThan",
    "/apis/a.b/v2/things?watch=true&resourceVersion=7&timeoutSeconds=330&allowWatchBookmarks=1",
    "/api/v1/pods?watch=1&sendInitialEvents=True&resourceVersionMatch=NotOlderThan",
];
const URI_PIECES: &[&str] = &[
    "/",
    "&",
    "=",
    ";",
    "%",
    "%2",
    "%2F",
    "%FF",
    "%C3%A9",
    "+",
    ",",
    ".",
    "..",
    "0",
    "07",
    "-1",
    "4294967296",
    "9223372036854775808",
    "watch",
    "false",
    "Exact",
    "namespaces",
    "&limit=1",
    ",metadata.name=b",
    "&resourceVersion=1",
];
const ACCEPTS: &[&str] = &[
    "application/json, */*",
    "application/vnd.kubernetes.protobuf,application/json",
    "application/cbor,application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,*/*",
    "application/*,application/json;v=v1;g=meta.k8s.io;as=PartialObjectMetadata",
];
const ACCEPT_PIECES: &[&str] = &[",", ";", " ", "\t", "*", ";q=0", "json", "cbor", "yaml", "Table"];

/// Returns `None` if the request is passed on, or if hyper would refuse it.
fn parse(uri: &str) -> Option<Read> {
    Read::parse(&Request::get(uri).body(Empty::<Bytes>::new()).ok()?).ok()
}

/// Checks each part of `read` against the parameter that it must have come from.
fn check_against(read: &Read, parameters: &[(String, String)]) {
    let given = |name: &str| {
        let mut values = parameters.iter().filter(|(key, _)| key == name);
        let value = values.next().map_or("", |(_, value)| value);
        assert!(values.next().is_none(), "{name} is repeated");
        value
    };
    let is_set = |name| matches!(given(name), "true" | "True" | "1");
    let number = |name| given(name).parse::<u64>().ok().filter(|number| *number > 0);
    assert_eq!(read.query.labels, LabelSelector::parse(given("labelSelector")).unwrap());
    assert_eq!(read.query.fields, FieldSelector::parse(given("fieldSelector")).unwrap());
    assert_eq!(read.timeout.map(|timeout| timeout.as_secs()), number("timeoutSeconds"));
    assert_eq!(read.kind() == "watch", is_set("watch"));
    let (at, continued) = match &read.verb {
        Verb::List { at, limit } => {
            assert_eq!(limit.map(|limit| limit as u64), number("limit"));
            (*at, "")
        }
        Verb::Continue { token, .. } => (Recency::Consistent, token.as_str()),
        Verb::Watch(Watch { start: Start::After(version), .. }) => {
            (Recency::NotOlderThan(*version), "")
        }
        Verb::Watch(Watch { start: Start::Snapshot { at, is_streaming_list }, .. }) => {
            assert_eq!(*is_streaming_list, is_set("sendInitialEvents"));
            (*at, "")
        }
    };
    let version = match at {
        Recency::Consistent => String::new(),
        Recency::Any => "0".into(),
        Recency::NotOlderThan(version) => version.to_string(),
    };
    assert_eq!((&*version, continued), (given("resourceVersion"), given("continue")));
    assert_ne!(given("resourceVersionMatch"), "Exact");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_request_is_passed_on_or_read_as_it_was_written(uri in damaged(URIS, URI_PIECES)) {
        let Some(read) = parse(&uri) else {
            prop_assert!(!URIS.contains(&&*uri));
            return Ok(());
        };
        let uri: http::Uri = uri.parse().unwrap();
        let Query { api_version, namespace, plural, fields, .. } = &read.query;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let within = if namespace.is_empty() { "" } else { &format!("/namespaces/{namespace}") };
        prop_assert_eq!(uri.path(), format!("/{root}/{api_version}{within}/{plural}"));

        let query = uri.query().unwrap_or_default().as_bytes();
        let parameters: Vec<_> = form_urlencoded::parse(query).into_owned().collect();
        check_against(&read, &parameters);

        // The name that is authorized is the name that is served.
        if let Ok(filter) = fields.bind("", "pods", true) {
            prop_assert_eq!(filter.name().unwrap_or_default(), read.query.name());
        }

        // Neither the order nor the escapes matter, and one unknown parameter does.
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(parameters.iter().rev()).finish();
        let respelled = format!("{}?{query}", uri.path());
        let again = parse(&respelled).unwrap();
        prop_assert_eq!((again.query, again.verb), (read.query, read.verb));
        prop_assert!(parse(&(respelled + "&unknown=1")).is_none());
    }

    #[test]
    fn json_is_sent_only_in_a_form_that_a_clause_names(
        header in damaged(ACCEPTS, ACCEPT_PIECES),
        is_watch: bool,
    ) {
        let Some(form) = accept::form(&header, is_watch) else { return Ok(()) };
        let names_it = |clause: &str| {
            let is_json = clause.contains("application/json") || clause.contains("/*");
            is_json && clause.contains("as=PartialObjectMetadata") == (form == Form::Metadata)
        };
        prop_assert!(header.is_empty() || header.split(',').any(names_it));
        prop_assert!(!header.contains("q=") && !header.contains("Table"));
    }
}
