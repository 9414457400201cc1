//! Requests, from JSON with the contract's field names to the library's builders.

use std::time::Duration;

use informerd_client::{Controller, Mapping, Query, Source, WatchOptions};
use serde_json::Value;

pub fn query(request: &Value) -> Query {
    let query = Query::new(text(&request["resource"]))
        .namespace(text(&request["namespace"]))
        .label_selector(text(&request["label_selector"]))
        .field_selector(text(&request["field_selector"]))
        .cached_scope(request["cached_scope"] == true)
        .fields(texts(&request["fields"]))
        .keys_only(request["keys_only"] == true)
        .as_struct(request["as_struct"] == true)
        .min_resource_version(text(&request["min_resource_version"]))
        .gone_uid(text(&request["gone_uid"]))
        .limit(count(&request["limit"]));
    seconds(&request["max_staleness"]).into_iter().fold(query, Query::max_staleness)
}

pub fn options(request: &Value) -> WatchOptions {
    WatchOptions::new()
        .resume_token(text(&request["resume_token"]))
        .skip_initial(request["skip_initial"] == true)
        .with_old(request["with_old"] == true)
        .changed(texts(&request["changed"]))
        .resync_period(seconds(&request["resync_period"]).unwrap_or_default())
}

pub fn controller(join: &Value) -> Controller {
    let mut controller = Controller::new(text(&join["queue"]), source(&join["primary"]))
        .concurrency(count(&join["concurrency"]))
        .resync_period(seconds(&join["resync_period"]).unwrap_or_default());
    for owned in items(&join["owns"]) {
        controller = controller.owns(source(owned));
    }
    for watched in items(&join["watches"]) {
        controller = controller.watches(source(&watched["source"]), mapping(watched));
    }
    match join.get("lease") {
        Some(lease) => controller.lease(text(&lease["namespace"]), text(&lease["name"])),
        None => controller,
    }
}

fn source(source: &Value) -> Source {
    Source::new(text(&source["resource"]))
        .namespace(text(&source["namespace"]))
        .label_selector(text(&source["label_selector"]))
        .field_selector(text(&source["field_selector"]))
        .changed(texts(&source["changed"]))
        .cached_scope(source["cached_scope"] == true)
}

fn mapping(watched: &Value) -> Mapping {
    let optional = |value: &Value| value.as_str().map(String::from);
    if let Some(by) = watched.get("by_path") {
        Mapping::ByPath { name: text(&by["name"]).into(), namespace: optional(&by["namespace"]) }
    } else if let Some(by) = watched.get("by_index") {
        let (index, value) = (text(&by["index"]).into(), optional(&by["value"]));
        Mapping::ByIndex { index, value, all_namespaces: by["all_namespaces"] == true }
    } else {
        let key = &watched["key"];
        Mapping::Key { namespace: text(&key["namespace"]).into(), name: text(&key["name"]).into() }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn texts(value: &Value) -> Vec<&str> {
    items(value).map(text).collect()
}

pub fn seconds(value: &Value) -> Option<Duration> {
    value.as_f64().map(Duration::from_secs_f64)
}

fn count(value: &Value) -> u32 {
    value.as_u64().unwrap_or_default().try_into().expect("a count fits 32 bits")
}
