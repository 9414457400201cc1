//! `status --queue`: all that informerd knows of one queue, to tell why a reconcile was not called.

use anyhow::Result;
use informerd_client::{KeyError, KeyInFlight, QueueStatus, SourceStatus, WorkerStatus};
use serde_json::{Value, json};

use super::{QUEUE_HEADER, definition, queue_document, queue_row, table};
use crate::{
    exit::Negative,
    flags::Format,
    output::{self, key, row},
};

pub fn render(queues: &[QueueStatus], name: &str, format: Option<Format>) -> Result<String> {
    let queue = queues.iter().find(|queue| queue.name == name);
    let queue = queue.ok_or_else(|| unknown(queues, name))?;
    if queue.definition.is_none() {
        output::note("warning: this informerd is too old to report the details of a queue");
    }
    match format {
        Some(Format::Json) => output::json(&document(queue)),
        Some(Format::Yaml) => output::yaml(&document(queue)),
        Some(Format::Name) => Ok(output::escape(name) + "\n"),
        None => Ok(tables(queue)),
    }
}

fn unknown(queues: &[QueueStatus], name: &str) -> Negative {
    let names: Vec<_> = queues.iter().map(|queue| format!("{:?}", queue.name)).collect();
    let known = if names.is_empty() {
        "informerd has no queues".into()
    } else {
        format!("the queues are {}", names.join(", "))
    };
    Negative(format!("queue {name:?} not found: {known}"))
}

fn tables(queue: &QueueStatus) -> String {
    let join = queue.definition.clone().unwrap_or_default();
    let source_hints = queue.sources.iter().flat_map(|source| {
        source.hints.iter().map(|hint| row([&format!("{}: {hint}", source.source)]))
    });
    let hints = queue.hints.iter().map(|hint| row([hint])).chain(source_hints);
    let sections: [(&str, Vec<_>); 8] = [
        (QUEUE_HEADER, vec![queue_row(queue)]),
        ("SETTING VALUE", definition::rows(&join)),
        (
            "SOURCE RESOURCE STATE CHANGES-SEEN CHANGES-DROPPED KEYS-MADE",
            queue.sources.iter().map(source_row).collect(),
        ),
        (
            "WORKER STATE CONCURRENCY IN-FLIGHT ITEM-TIMEOUT AGE",
            queue.worker_details.iter().map(worker_row).collect(),
        ),
        ("KEY-IN-FLIGHT WORKER ATTEMPT AGE", queue.keys_in_flight.iter().map(key_row).collect()),
        (
            "FAILING-KEY FAILURES LOSSES TERMINAL ERROR",
            queue.last_errors.iter().map(error_row).collect(),
        ),
        (
            "FAILING-EXPRESSION ERRORS FIRST-ERROR",
            queue.sources.iter().filter_map(expression_row).collect(),
        ),
        ("HINT", hints.collect()),
    ];
    let filled = sections.into_iter().filter(|(_, rows)| !rows.is_empty());
    filled.map(|(header, rows)| table(header, rows)).collect::<Vec<_>>().join("\n")
}

fn source_row(status: &SourceStatus) -> Vec<String> {
    let SourceStatus { source, resource, changes_seen, changes_dropped, keys_made, .. } = status;
    let state = if status.absent { "ABSENT" } else { "FOLLOWED" };
    row([source, resource, &state, changes_seen, changes_dropped, keys_made])
}

fn expression_row(status: &SourceStatus) -> Option<Vec<String>> {
    let report = status.expressions.as_ref().filter(|report| report.errors > 0)?;
    Some(row([&status.source, &report.errors, &report.first_error]))
}

fn worker_row(worker: &WorkerStatus) -> Vec<String> {
    row([
        &worker_name(&worker.worker_id),
        &if worker.standing_by { "STANDBY" } else { "WORKING" },
        &worker.concurrency,
        &worker.in_flight,
        &definition::duration(worker.item_timeout).unwrap_or_else(|| "<none>".into()),
        &age(worker.age),
    ])
}

fn key_row(held: &KeyInFlight) -> Vec<String> {
    let key = key(&held.namespace, &held.name);
    row([&key, &worker_name(&held.worker_id), &held.attempt, &age(held.age)])
}

fn error_row(failing: &KeyError) -> Vec<String> {
    let KeyError { namespace, name, failures, losses, terminal, error } = failing;
    row([&key(namespace, name), failures, losses, terminal, error])
}

fn worker_name(id: &str) -> &str {
    if id.is_empty() { "<no-id>" } else { id }
}

/// In whole seconds, as `1h2m3s`.
fn age(age: Option<prost_types::Duration>) -> String {
    let whole = age.map(|age| prost_types::Duration { nanos: 0, ..age });
    definition::duration(whole).unwrap_or_else(|| "0s".into())
}

fn document(queue: &QueueStatus) -> Value {
    let workers = queue.worker_details.iter().map(|worker| {
        json!({
            "workerId": worker.worker_id,
            "concurrency": worker.concurrency,
            "inFlight": worker.in_flight,
            "standingBy": worker.standing_by,
            "age": definition::duration_value(worker.age),
            "itemTimeout": definition::duration_value(worker.item_timeout),
        })
    });
    let keys = queue.keys_in_flight.iter().map(|held| {
        json!({
            "namespace": held.namespace,
            "name": held.name,
            "workerId": held.worker_id,
            "age": definition::duration_value(held.age),
            "attempt": held.attempt,
        })
    });
    let sources = queue.sources.iter().map(|source| {
        let expressions = (source.expressions.as_ref())
            .map(|report| json!({ "errors": report.errors, "firstError": report.first_error }));
        json!({
            "source": source.source,
            "resource": source.resource,
            "changesSeen": source.changes_seen,
            "changesDropped": source.changes_dropped,
            "keysMade": source.keys_made,
            "absent": source.absent,
            "hints": source.hints,
            "expressions": expressions,
        })
    });
    let mut document = queue_document(queue);
    document["definition"] = queue.definition.as_ref().map(definition::document).into();
    document["workerDetails"] = workers.collect();
    document["keysInFlight"] = keys.collect();
    document["sources"] = sources.collect();
    document["hints"] = json!(queue.hints);
    document
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_server_gets_the_tables_that_it_has_data_for() {
        let queue = QueueStatus { name: "q".into(), workers: 1, ..Default::default() };
        assert_eq!(tables(&queue), table(QUEUE_HEADER, vec![queue_row(&queue)]));
        assert_eq!(document(&queue)["definition"], Value::Null);
    }
}
