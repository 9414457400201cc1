//! Chosen and random requests, valid or not, on objects that do not change.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::json;

use super::{Case, Lab, METADATA, METADATA_LIST};
use crate::kube_api::number;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

/// A query for a collection, and what must become of it for the admin.
const QUERIES: &[(&str, &str)] = &[
    ("resourceVersion=0", "served"),
    ("resourceVersion=0&limit=1", "served"),
    ("resourceVersion=0&resourceVersionMatch=NotOlderThan&limit=1", "served"),
    ("resourceVersion=0&watch=false&timeout=32s&timeoutSeconds=30&continue=", "served"),
    ("resourceVersion=0&labelSelector=tier+in+(web,db),!absent", "served"),
    ("resourceVersion=0&labelSelector=tier%3Dnone", "served"),
    ("resourceVersion=0&fieldSelector=metadata.name%3Da", "served"),
    ("resourceVersion=0&fieldSelector=metadata.name!%3Da,metadata.namespace!%3Dx", "served"),
    ("resourceVersion=FIRST", "served"),
    ("resourceVersion=FIRST&resourceVersionMatch=NotOlderThan", "served"),
    ("watch=1&timeoutSeconds=2&resourceVersion=0", "served"),
    ("watch=True&timeoutSeconds=2&resourceVersion=0&allowWatchBookmarks=true", "served"),
    ("watch=1&timeoutSeconds=2&resourceVersion=FIRST&limit=1", "served"),
    ("watch=1&timeoutSeconds=2&resourceVersion=9999999999", "served"),
    ("watch=1&timeoutSeconds=2&labelSelector=tier%3Dweb", "served"),
    ("watch=1&timeoutSeconds=2&sendInitialEvents=true&resourceVersionMatch=NotOlderThan", "served"),
    (
        "watch=1&timeoutSeconds=2&sendInitialEvents=true&resourceVersionMatch=NotOlderThan\
         &allowWatchBookmarks=true&resourceVersion=FIRST",
        "served",
    ),
    ("", "small-list"),
    ("limit=2", "small-list"),
    ("resourceVersion=FIRST&limit=5", "exact-version"),
    ("resourceVersion=FIRST&resourceVersionMatch=Exact", "exact-version"),
    ("continue=abc", "foreign-continue"),
    ("continue=informerd.1.1&resourceVersion=FIRST", "foreign-continue"),
    ("resourceVersionMatch=NotOlderThan", "parameters"),
    ("resourceVersion=0&resourceVersionMatch=Other", "parameters"),
    ("resourceVersion=abc", "parameters"),
    ("resourceVersion=00", "parameters"),
    ("resourceVersion=0&resourceVersion=abc", "parameters"),
    ("resourceVersion=0&limit=-1", "parameters"),
    ("resourceVersion=0&limit=", "parameters"),
    ("resourceVersion=0&timeout=soon", "parameters"),
    ("resourceVersion=0&pretty=true", "parameters"),
    ("resourceVersion=0&shardSelector=x", "parameters"),
    ("resourceVersion=0&sendInitialEvents=true", "parameters"),
    ("resourceVersion=0&labelSelector=tier;a=b", "parameters"),
    ("resourceVersion=0&fieldSelector=metadata.name%3D%zz", "parameters"),
    ("resourceVersion=0&fieldSelector=metadata.name%3D%ff", "parameters"),
    ("watch=1&sendInitialEvents=true", "parameters"),
    ("watch=1&resourceVersion=0&resourceVersionMatch=NotOlderThan", "parameters"),
    ("watch=yes&timeoutSeconds=2&resourceVersion=FIRST", "parameters"),
    ("resourceVersion=0&labelSelector=a%3D%3D%3D", "selector"),
    ("resourceVersion=0&fieldSelector=nothing%3D1", "selector"),
    ("resourceVersion=0&fieldSelector=.metadata.name%3Da", "selector"),
    ("resourceVersion=0&fieldSelector=metadata.name%3Da/b", "selector"),
    ("resourceVersion=0&fieldSelector=metadata.name%3Da,metadata.name%3Db", "selector"),
];

const SELECTORS: &[&str] = &[
    "",
    "labelSelector=tier",
    "labelSelector=tier!%3Dweb",
    "labelSelector=tier+notin+(db)",
    "labelSelector=tier%3Dweb&fieldSelector=metadata.name%3Da",
    "labelSelector=tier%3E1",
    "fieldSelector=spec.nodeName%3Dn1",
    "fieldSelector=spec.nodeName!%3Dn1,metadata.name!%3Dc",
    "fieldSelector=metadata.name%3D%3Da",
    "fieldSelector=metadata.name%3Db",
    "fieldSelector=metadata.namespace%3Dother",
    "fieldSelector=metadata.name%3Da,metadata.name!%3Da",
    "fieldSelector=status.phase%3DPending",
];

/// The lab, the version of each collection's first object, and each kind of caller, the admin first.
async fn populated() -> (Lab, Vec<u64>, Vec<Option<String>>) {
    let lab = Lab::start().await;
    let api = &lab.space.api;
    let mut firsts = Vec::new();
    for index in 0..3 {
        firsts.push(number(&api.create(&lab.object(index, "a", json!({"tier": "web"}))).await));
        api.create(&lab.object(index, "b", json!({"tier": "db"}))).await;
        let last = api.create(&lab.object(index, "c", json!({}))).await;
        lab.settle(index, &last).await;
    }
    let mut callers = vec![lab.direct.authorization.clone(), None];
    callers.push(Some(lab.direct.authorization.clone().unwrap().replace("Bearer", "bearer")));
    callers.extend(["Bearer wrong", "Basic YTpi", "Bearer "].map(|text| Some(text.to_owned())));
    let rule = |verbs, names| json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs, "resourceNames": names}]);
    for (namespace, rules) in [
        (&*lab.space.name, rule(json!(["list"]), json!([]))),
        (&*lab.space.name, rule(json!(["watch", "get"]), json!([]))),
        (&*lab.space.name, rule(json!(["list", "watch"]), json!(["a"]))),
        (&api.namespace("other").await, rule(json!(["list", "watch"]), json!([]))),
    ] {
        let user = api.user().await;
        api.grant(&user, namespace, &rules).await;
        callers.push(Some(format!("Bearer {}", user.token)));
    }
    (lab, firsts, callers)
}

/// Compares the cases side by side, since each watch lasts until its timeout.
async fn outcomes(lab: &Lab, cases: &[Case]) -> Vec<String> {
    stream::iter(cases).map(|case| lab.compare(case)).buffered(40).collect().await
}

#[tokio::test]
async fn chosen_requests_get_the_apiservers_answer_and_the_expected_ones_are_served() {
    let (lab, firsts, callers) = populated().await;
    let admin = Case { authorization: callers[0].clone(), http2: true, ..Case::default() };
    let mut expected = Vec::new();
    for (collection, first) in lab.collections.iter().zip(firsts) {
        let case = |query: &str| Case {
            path: format!("{collection}?{}", query.replace("FIRST", &first.to_string())),
            ..admin.clone()
        };
        expected.extend(QUERIES.iter().map(|(query, outcome)| (case(query), *outcome)));
        let list = case("resourceVersion=0");
        let watch = case("watch=1&timeoutSeconds=2&resourceVersion=0&allowWatchBookmarks=true");
        let nothing = case("resourceVersion=0&labelSelector=absent");
        for (case, name, value, outcome) in [
            (&list, "accept", "*/*", "served"),
            (&list, "accept", METADATA_LIST, "served"),
            (&nothing, "accept", METADATA_LIST, "served"),
            (&watch, "accept", METADATA, "served"),
            (&list, "accept", METADATA, "format"),
            (&list, "accept", TABLE, "format"),
            (&list, "accept", PROTOBUF, "format"),
            (&list, "accept", "application/yaml", "format"),
            (&list, "accept", "text/html", "format"),
            (&list, "impersonate-user", "nobody", "headers"),
            (&list, "impersonate-group", "system:masters", "headers"),
        ] {
            expected.push((Case { headers: vec![(name, value.into())], ..case.clone() }, outcome));
        }
        for suffix in ["/", "/a", "/a/status", "/absent"] {
            expected
                .push((Case { path: format!("{collection}{suffix}"), ..admin.clone() }, "path"));
        }
    }
    let namespace = &lab.space.name;
    for (path, outcome) in [
        (
            format!(
                "/api/v1/pods?resourceVersion=0&fieldSelector=metadata.namespace%3D{namespace}"
            ),
            "served",
        ),
        (
            format!(
                "/api/v1/namespaces?resourceVersion=0&fieldSelector=metadata.name%3D{namespace}"
            ),
            "served",
        ),
        ("/api/v1/namespaces/absent/pods?resourceVersion=0".into(), "served"),
        (format!("/api/v1/namespaces/{namespace}/secrets?resourceVersion=0"), "not-cached"),
        (format!("/api/v1/namespaces/{namespace}/po?resourceVersion=0"), "path"),
        (format!("/api/v1/namespaces/{namespace}/pod?resourceVersion=0"), "path"),
        (format!("/api/v1/namespaces/{namespace}/status"), "path"),
        (format!("/api/v1/namespaces/{namespace}/namespaces?resourceVersion=0"), "path"),
        (format!("/api/v1/watch/namespaces/{namespace}/pods?timeoutSeconds=1"), "path"),
        ("/api/v2/pods?resourceVersion=0".into(), "not-cached"),
        ("/api/v1".into(), "path"),
        ("/version".into(), "path"),
    ] {
        expected.push((Case { path, ..admin.clone() }, outcome));
    }
    let cases: Vec<_> = expected.iter().map(|(case, _)| case.clone()).collect();
    let found = outcomes(&lab, &cases).await;
    let wrong: Vec<_> = expected.iter().zip(found).filter(|((_, want), got)| want != got).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn random_requests_from_every_kind_of_caller_get_the_apiservers_answer() {
    let (lab, firsts, callers) = populated().await;
    let mut random = SmallRng::seed_from_u64(1);
    let mut cases = Vec::new();
    for authorization in callers.iter().cycle().take(300) {
        let index = random.random_range(0..3);
        // The first queries are the valid lists, and the next are the valid watches.
        let pool = &QUERIES[..*[4, 10, 15, 17, QUERIES.len()].choose(&mut random).unwrap()];
        let query =
            pool.choose(&mut random).unwrap().0.replace("FIRST", &firsts[index].to_string());
        let selector = SELECTORS.choose(&mut random).unwrap();
        let metadata = if query.contains("watch=") && !query.contains("watch=false") {
            METADATA
        } else {
            METADATA_LIST
        };
        let accept = ["application/json", "application/json, */*", metadata]
            .choose(&mut random)
            .unwrap()
            .to_string();
        cases.push(Case {
            path: format!("{}?{query}&{selector}", lab.collections[index]),
            headers: vec![("accept", accept)],
            authorization: authorization.clone(),
            http2: random.random(),
        });
    }
    for authorization in &callers {
        for query in ["resourceVersion=0", "watch=1&timeoutSeconds=2&resourceVersion=0"] {
            let path = format!("{}?{query}&fieldSelector=metadata.name%3Da", lab.collections[0]);
            cases.push(Case { path, authorization: authorization.clone(), ..Case::default() });
        }
    }
    let mut served = BTreeMap::new();
    for (case, outcome) in cases.iter().zip(outcomes(&lab, &cases).await) {
        *served.entry(&case.authorization).or_insert(false) |= outcome == "served";
    }
    let served: Vec<_> = callers.iter().map(|caller| served[caller]).collect();
    assert_eq!(served, [true, false, true, false, false, false, true, true, true, false]);
}
