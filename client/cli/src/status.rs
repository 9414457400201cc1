//! Renders `Status`. JSON and YAML have the contract's field names, and numbers as numbers.

mod definition;
pub mod queue;

use std::io::{IsTerminal, stdout};

use anyhow::Result;
use informerd_client::{CacheStatus, QueueStatus, Scope, StatusResponse};
use serde_json::{Value, json};

use crate::{
    flags::Format,
    output::{self, Table, key, row},
};

const QUEUE_HEADER: &str = "QUEUE PHASE WORKERS DEPTH IN-FLIGHT DELAYED AWAITING-WRITES RETRIES";

pub fn render(status: &StatusResponse, format: Option<Format>) -> Result<String> {
    let document = || {
        let caches: Vec<_> = status.caches.iter().map(cache_document).collect();
        let queues: Vec<_> = status.queues.iter().map(queue_document).collect();
        let mut document = json!({ "caches": caches, "queues": queues });
        if let Some(cluster) = &status.cluster {
            document["cluster"] = json!({ "server": cluster.server, "context": cluster.context });
        }
        if !status.config_error.is_empty() {
            document["configError"] = status.config_error.as_str().into();
        }
        document
    };
    match format {
        Some(Format::Json) => output::json(&document()),
        Some(Format::Yaml) => output::yaml(&document()),
        Some(Format::Name) => Ok(status.caches.iter().map(|c| c.resource.clone() + "\n").collect()),
        None => Ok(tables(status, stdout().is_terminal())),
    }
}

fn tables(status: &StatusResponse, at_terminal: bool) -> String {
    let caches = status.caches.iter().map(cache_row).collect();
    let mut tables =
        vec![table("RESOURCE SCOPE PHASE OBJECTS SIZE WATCHERS INDEXES ERROR", caches)];
    if !status.queues.is_empty() {
        tables.push(table(QUEUE_HEADER, status.queues.iter().map(queue_row).collect()));
    }
    let errors = status.queues.iter().flat_map(|queue| {
        let errors = queue.last_errors.iter();
        errors.map(|e| row([&queue.name, &key(&e.namespace, &e.name), &e.failures, &e.error]))
    });
    let errors: Vec<_> = errors.collect();
    if !errors.is_empty() {
        tables.push(table("QUEUE KEY FAILURES ERROR", errors));
    }
    if !status.config_error.is_empty() {
        tables.push(table("CONFIG-ERROR", vec![row([&status.config_error])]));
    }
    // A script may take every line after the first for a cache, so only a person gets this table.
    if let Some(cluster) = status.cluster.as_ref().filter(|_| at_terminal) {
        let context = if cluster.context.is_empty() { "<in-cluster>" } else { &cluster.context };
        tables.push(table("CLUSTER CONTEXT", vec![row([&cluster.server, &context])]));
    }
    tables.join("\n")
}

fn table(header: &str, rows: Vec<Vec<String>>) -> String {
    let header = header.split(' ').map(String::from).collect();
    Table::default().render(&[vec![header], rows].concat())
}

/// Of an index over several paths, the table has room for the first.
fn index_cell(name: &str) -> String {
    match name.split_once(",.").filter(|_| !name.starts_with("cel(")) {
        Some((first, rest)) => format!("{first}(+{})", rest.split(",.").count()),
        None => name.into(),
    }
}

fn cache_row(cache: &CacheStatus) -> Vec<String> {
    let indexes: Vec<_> = cache.indexes.iter().map(|index| index_cell(&index.name)).collect();
    row([
        &cache.resource,
        &describe(&cache.scope.clone().unwrap_or_default()),
        &cache.phase().as_str_name(),
        &cache.objects,
        &size(cache.bytes),
        &cache.watchers,
        &if indexes.is_empty() { "<none>".into() } else { indexes.join(",") },
        &cache.last_error,
    ])
}

fn queue_row(queue: &QueueStatus) -> Vec<String> {
    let phase = match (queue.synced, queue.standby) {
        (false, _) => "SYNCING",
        (true, _) if queue.workers == 0 => "NO-WORKERS",
        (true, true) => "STANDBY",
        (true, false) => "ACTIVE",
    };
    let QueueStatus { name, workers, depth, in_flight, delayed, awaiting_writes, retries, .. } =
        queue;
    row([name, &phase, workers, depth, in_flight, delayed, awaiting_writes, retries])
}

fn describe(scope: &Scope) -> String {
    let mut text = match (scope.namespace_selector.as_str(), scope.namespaces.as_slice()) {
        ("", []) => "all".into(),
        ("", namespaces) => namespaces.join(","),
        (selector, _) => format!("namespaces({selector})"),
    };
    for (name, selector) in [("labels", &scope.label_selector), ("fields", &scope.field_selector)] {
        if !selector.is_empty() {
            text += &format!(";{name}({selector})");
        }
    }
    if scope.metadata_only { text + ";metadata" } else { text }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..10_240 => format!("{bytes}B"),
        10_240..10_485_760 => format!("{}Ki", bytes >> 10),
        _ => format!("{}Mi", bytes >> 20),
    }
}

fn cache_document(cache: &CacheStatus) -> Value {
    let scope = cache.scope.clone().unwrap_or_default();
    let state = cache.state.clone().unwrap_or_default();
    let indexes = cache.indexes.iter().map(|index| {
        json!({
            "name": index.name,
            "entries": index.entries,
            "failures": index.failures,
            "automatic": index.automatic,
        })
    });
    json!({
        "resource": cache.resource,
        "scope": {
            "namespaces": scope.namespaces,
            "namespaceSelector": scope.namespace_selector,
            "labelSelector": scope.label_selector,
            "fieldSelector": scope.field_selector,
            "metadataOnly": scope.metadata_only,
            "drop": scope.drop,
        },
        "phase": cache.phase().as_str_name(),
        "lastError": cache.last_error,
        "objects": cache.objects,
        "bytes": cache.bytes,
        "indexes": indexes.collect::<Vec<_>>(),
        "watchers": cache.watchers,
        "state": {
            "resourceVersion": state.resource_version,
            "stale": state.stale,
            "lastContact": state.last_contact.map(|time| time.to_string()),
            "reason": state.stale.then(|| state.reason().as_str_name()),
            "message": state.message,
            "missingNamespaces": state.missing_namespaces,
        },
        "onDemand": cache.on_demand,
        "relists": cache.relists,
        "logBytes": cache.log_bytes,
        "indexBytes": cache.index_bytes,
    })
}

fn queue_document(queue: &QueueStatus) -> Value {
    let errors = queue.last_errors.iter().map(|e| {
        json!({
            "namespace": e.namespace,
            "name": e.name,
            "error": e.error,
            "failures": e.failures,
            "losses": e.losses,
            "terminal": e.terminal,
        })
    });
    json!({
        "name": queue.name,
        "workers": queue.workers,
        "depth": queue.depth,
        "inFlight": queue.in_flight,
        "delayed": queue.delayed,
        "awaitingWrites": queue.awaiting_writes,
        "retries": queue.retries,
        "lastErrors": errors.collect::<Vec<_>>(),
        "synced": queue.synced,
        "standby": queue.standby,
        "bytes": queue.bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_the_cluster_and_everyone_a_config_error() {
        let mut status = StatusResponse::default();
        let released = tables(&status, true);
        status.cluster.get_or_insert_default().server = "https://k8s.example".into();
        assert_eq!(tables(&status, false), released);
        let shown = tables(&status, true);
        assert!(shown.contains("https://k8s.example") && shown.contains("<in-cluster>"), "{shown}");

        assert!(!render(&status, Some(Format::Json)).unwrap().contains("configError"));
        status.config_error = "config.yaml:3:1: unknown key".into();
        for format in [None, Some(Format::Json), Some(Format::Yaml)] {
            assert!(render(&status, format).unwrap().contains(&status.config_error));
        }
    }

    #[test]
    fn an_index_over_several_paths_shows_its_first() {
        let cells = ["owner", ".spec.a", ".spec.a,.spec.b[*],.c"].map(super::index_cell);
        assert_eq!(cells, ["owner", ".spec.a", ".spec.a(+2)"]);
    }
}
