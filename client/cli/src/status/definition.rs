//! Renders a queue's definition. A table spells each source as `run --watches` takes it.

use informerd_proto::v1::{Join, Mapping, Source, mapping::To};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::output::{key, row};

/// A row for each source, and for each setting that is not at its default.
pub fn rows(join: &Join) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    rows.extend(join.primary.iter().map(|primary| row([&"primary", &source_text(primary)])));
    for (place, owned) in join.owns.iter().enumerate() {
        rows.push(row([&format!("owns[{place}]"), &source_text(owned)]));
    }
    for (place, mapping) in join.watches.iter().enumerate() {
        rows.push(row([&format!("watches[{place}]"), &mapping_text(mapping)]));
    }
    let backoff = join.backoff.unwrap_or_default();
    let settings = [
        ("resync-period", duration(join.resync_period)),
        ("debounce", duration(join.debounce)),
        ("backoff-initial", duration(backoff.initial)),
        ("backoff-max", duration(backoff.max)),
        ("single-active", join.single_active.then(|| "true".into())),
        ("lease", join.lease.as_ref().map(|lease| key(&lease.namespace, &lease.name))),
    ];
    rows.extend(settings.into_iter().filter_map(|(name, value)| Some(row([&name, &value?]))));
    rows
}

/// As a flag takes it, such as `1m30s`. `None` if it is unset or zero.
pub fn duration(duration: Option<prost_types::Duration>) -> Option<String> {
    let duration = std::time::Duration::try_from(duration?).ok().filter(|it| !it.is_zero())?;
    Some(format!("{:#}", SignedDuration::try_from(duration).ok()?).replace(' ', ""))
}

fn source_text(source: &Source) -> String {
    let mut text = source.resource.clone();
    text += &option("namespace", &source.namespace);
    text += &option("selector", &source.label_selector);
    text += &option("field-selector", &source.field_selector);
    text.extend(source.changed.iter().map(|path| option("changed", path)));
    text += &option("where", &source.filter);
    text += &option("changed-when", &source.changed_when);
    text += &flag("cached-scope", source.cached_scope);
    text + &flag("optional", source.optional)
}

fn mapping_text(mapping: &Mapping) -> String {
    let mut text = mapping.source.as_ref().map(source_text).unwrap_or_default();
    match &mapping.to {
        Some(To::ByPath(by)) => {
            text += &option("by-path", &by.name);
            text += &option("namespace-path", &by.namespace);
        }
        Some(To::ByIndex(by)) => {
            text += &option("by-index", &by.index);
            text += &option("value-path", &by.value);
            text += &flag("all-namespaces", by.all_namespaces);
        }
        Some(To::Key(to)) => text += &option("key", &key(&to.namespace, &to.name)),
        None => {}
    }
    if let Some(by) = &mapping.by_selector {
        text += &option("by-selector-in-primary", &by.in_primary);
        text += &option("by-selector-in-source", &by.in_source);
        text += &flag("all-namespaces", by.all_namespaces);
    }
    text
}

fn option(name: &str, value: &str) -> String {
    if value.is_empty() { String::new() } else { format!(";{name}={value}") }
}

fn flag(name: &str, set: bool) -> String {
    if set { format!(";{name}") } else { String::new() }
}

pub fn document(join: &Join) -> Value {
    let lease = join.lease.as_ref().map(|it| json!({ "namespace": it.namespace, "name": it.name }));
    let backoff = join.backoff.unwrap_or_default();
    json!({
        "primary": join.primary.as_ref().map(source_document),
        "owns": join.owns.iter().map(source_document).collect::<Value>(),
        "watches": join.watches.iter().map(mapping_document).collect::<Value>(),
        "resyncPeriod": duration_value(join.resync_period),
        "debounce": duration_value(join.debounce),
        "backoff": { "initial": duration_value(backoff.initial), "max": duration_value(backoff.max) },
        "singleActive": join.single_active,
        "lease": lease,
    })
}

/// As in protobuf's JSON, such as `1.500s`.
pub fn duration_value(duration: Option<prost_types::Duration>) -> Value {
    duration.map(|duration| duration.to_string()).into()
}

fn source_document(source: &Source) -> Value {
    json!({
        "resource": source.resource,
        "namespace": source.namespace,
        "labelSelector": source.label_selector,
        "fieldSelector": source.field_selector,
        "filter": source.filter,
        "changed": source.changed,
        "changedWhen": source.changed_when,
        "cachedScope": source.cached_scope,
        "optional": source.optional,
    })
}

fn mapping_document(mapping: &Mapping) -> Value {
    let mut document = json!({ "source": mapping.source.as_ref().map(source_document) });
    match &mapping.to {
        Some(To::ByPath(by)) => {
            document["byPath"] = json!({ "name": by.name, "namespace": by.namespace });
        }
        Some(To::ByIndex(by)) => {
            document["byIndex"] =
                json!({ "index": by.index, "value": by.value, "allNamespaces": by.all_namespaces });
        }
        Some(To::Key(to)) => {
            document["key"] = json!({ "namespace": to.namespace, "name": to.name })
        }
        None => {}
    }
    if let Some(by) = &mapping.by_selector {
        document["bySelector"] = json!({
            "inPrimary": by.in_primary,
            "inSource": by.in_source,
            "allNamespaces": by.all_namespaces,
        });
    }
    document
}
