//! Requests, from JSON with the contract's field names to the library's builders.

use std::time::Duration;

use informerd_client::{
    Controller, Error, Mapping, PageOptions, Query, Source, WatchOptions, path_index, selector_text,
};
use serde_json::Value;

pub fn query(request: &Value) -> Result<Query, Error> {
    let query = Query::new(text(&request["resource"]))
        .namespace(text(&request["namespace"]))
        .label_selector(selector(&request["label_selector"])?)
        .field_selector(text(&request["field_selector"]))
        .filter(text(&request["filter"]))
        .cached_scope(request["cached_scope"] == true)
        .fields(texts(&request["fields"]))
        .keys_only(request["keys_only"] == true)
        .as_struct(request["as_struct"] == true)
        .min_resource_version(text(&request["min_resource_version"]))
        .gone_uid(text(&request["gone_uid"]))
        .consistent(request["consistent"] == true)
        .limit(count(&request["limit"]));
    Ok(seconds(&request["max_staleness"]).into_iter().fold(query, Query::max_staleness))
}

pub fn options(request: &Value) -> WatchOptions {
    WatchOptions::new()
        .resume_token(text(&request["resume_token"]))
        .skip_initial(request["skip_initial"] == true)
        .with_old(request["with_old"] == true)
        .changed(texts(&request["changed"]))
        .changed_when(text(&request["changed_when"]))
        .resync_period(seconds(&request["resync_period"]).unwrap_or_default())
}

pub fn page_options(request: &Value) -> PageOptions {
    PageOptions::new()
        .sort_by(text(&request["sort_by"]))
        .reverse(request["reverse"] == true)
        .page_size(count(&request["page_size"]))
        .page_token(text(&request["page_token"]))
}

pub fn controller(join: &Value) -> Result<Controller, Error> {
    let or_zero = |value| seconds(value).unwrap_or_default();
    let mut controller = Controller::new(text(&join["queue"]), source(&join["primary"])?)
        .concurrency(count(&join["concurrency"]))
        .resync_period(or_zero(&join["resync_period"]))
        .single_active(join["single_active"] == true)
        .item_timeout(or_zero(&join["item_timeout"]))
        .debounce(or_zero(&join["debounce"]))
        .backoff(or_zero(&join["backoff"]["initial"]), or_zero(&join["backoff"]["max"]));
    for owned in items(&join["owns"]) {
        controller = controller.owns(source(owned)?);
    }
    for watched in items(&join["watches"]) {
        controller = controller.watches(source(&watched["source"])?, mapping(watched));
    }
    Ok(match join.get("lease") {
        Some(lease) => controller.lease(text(&lease["namespace"]), text(&lease["name"])),
        None => controller,
    })
}

fn source(source: &Value) -> Result<Source, Error> {
    Ok(Source::new(text(&source["resource"]))
        .namespace(text(&source["namespace"]))
        .label_selector(selector(&source["label_selector"])?)
        .field_selector(text(&source["field_selector"]))
        .changed(texts(&source["changed"]))
        .filter(text(&source["filter"]))
        .changed_when(text(&source["changed_when"]))
        .cached_scope(source["cached_scope"] == true)
        .optional(source["optional"] == true))
}

fn mapping(watched: &Value) -> Mapping {
    let optional = |value: &Value| value.as_str().map(String::from);
    if let Some(by) = watched.get("by_path") {
        Mapping::ByPath { name: text(&by["name"]).into(), namespace: optional(&by["namespace"]) }
    } else if let Some(by) = watched.get("by_index") {
        let all_namespaces = by["all_namespaces"] == true;
        Mapping::ByIndex {
            index: index(&by["index"]),
            value: optional(&by["value"]),
            all_namespaces,
        }
    } else if let Some(by) = watched.get("by_selector") {
        let all_namespaces = by["all_namespaces"] == true;
        match optional(&by["in_primary"]) {
            Some(path) => Mapping::BySelectorInPrimary { path, all_namespaces },
            None => {
                Mapping::BySelectorInSource { path: text(&by["in_source"]).into(), all_namespaces }
            }
        }
    } else {
        let key = &watched["key"];
        Mapping::Key { namespace: text(&key["namespace"]).into(), name: text(&key["name"]).into() }
    }
}

fn selector(value: &Value) -> Result<String, Error> {
    if value.is_object() { selector_text(value) } else { Ok(text(value).into()) }
}

pub fn index(value: &Value) -> String {
    if value.is_array() { path_index(texts(value)) } else { text(value).into() }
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
