//! The queues, as `Status` shows them.

use std::time::Duration;

use informerd_proto::v1::{self as pb, mapping::To};
use informerd_syntax::path::Path;
use tokio::task::yield_now;

use crate::{
    api::grpc::encode,
    auth::Caller,
    model::{Error, Key},
    queue::{
        Backoff, Definition, Diagnosis, Failure, KeyInFlight, Mapping, Queues, Report, SelectorIn,
        Source, SourceReport, WorkerReport,
    },
};

const MAX_WORKERS_SHOWN: usize = 100;

/// The queues that are the caller's own, and that it could still join.
pub async fn status(
    queues: &Queues,
    caller: Option<&Caller>,
) -> Result<Vec<pb::QueueStatus>, Error> {
    let mut shown = Vec::new();
    for report in queues.reports() {
        if let Some(caller) = caller
            && !(report.id.identity == caller.username()
                && caller.may_all(&report.permissions).await?)
        {
            continue;
        }
        shown.extend(queues.diagnose(&report).map(|diagnosis| queue(report, diagnosis)));
        yield_now().await;
    }
    Ok(shown)
}

fn queue(report: Report, diagnosis: Diagnosis) -> pb::QueueStatus {
    let Report { id, summary, bytes, synced, standby, .. } = report;
    pb::QueueStatus {
        definition: Some(join(&id.name, &diagnosis.definition)),
        name: id.name,
        workers: summary.workers.len() as u32,
        depth: summary.depth as u64,
        in_flight: summary.in_flight as u64,
        delayed: summary.delayed as u64,
        awaiting_writes: summary.awaiting_writes as u64,
        retries: summary.totals.retries,
        last_errors: summary.last_errors.into_iter().map(key_error).collect(),
        synced,
        standby,
        worker_details: summary.workers.into_iter().take(MAX_WORKERS_SHOWN).map(worker).collect(),
        keys_in_flight: summary.oldest_keys.into_iter().map(key_in_flight).collect(),
        sources: diagnosis.sources.into_iter().map(source_status).collect(),
        hints: diagnosis.hints,
        bytes: bytes as u64,
    }
}

fn duration(duration: Duration) -> Option<prost_types::Duration> {
    duration.try_into().ok()
}

fn parts(key: &Key) -> (String, String) {
    (key.namespace().to_owned(), key.name().to_owned())
}

fn key_error(Failure { key, error, in_a_row, losses, terminal }: Failure) -> pb::KeyError {
    let (namespace, name) = parts(&key);
    pb::KeyError { namespace, name, error, failures: in_a_row, losses, terminal }
}

fn worker(WorkerReport { options, in_flight, age, standing_by }: WorkerReport) -> pb::WorkerStatus {
    pb::WorkerStatus {
        worker_id: options.process,
        concurrency: options.concurrency as u32,
        in_flight: in_flight as u32,
        standing_by,
        age: duration(age),
        item_timeout: options.item_timeout.and_then(duration),
    }
}

fn key_in_flight(KeyInFlight { key, process, age, attempt }: KeyInFlight) -> pb::KeyInFlight {
    let (namespace, name) = parts(&key);
    pb::KeyInFlight { namespace, name, worker_id: process, age: duration(age), attempt }
}

fn source_status(report: SourceReport) -> pb::SourceStatus {
    pb::SourceStatus {
        source: report.place,
        resource: report.resource,
        changes_seen: report.observed.changes_seen,
        changes_dropped: report.observed.changes_dropped,
        keys_made: report.observed.keys_made,
        absent: report.absent,
        hints: report.hints,
        expressions: report.expressions.as_ref().map(encode::expression_report),
    }
}

/// A join that has this definition.
fn join(queue: &str, definition: &Definition) -> pb::Join {
    let Backoff { initial, max } = definition.backoff;
    pb::Join {
        queue: queue.to_owned(),
        primary: Some(source(&definition.primary)),
        owns: definition.owns.iter().map(source).collect(),
        watches: definition.watches.iter().map(mapping).collect(),
        resync_period: definition.resync_period.and_then(duration),
        lease: (definition.lease.as_ref().map(parts))
            .map(|(namespace, name)| pb::Lease { namespace, name }),
        single_active: definition.single_active,
        debounce: definition.debounce.and_then(duration),
        backoff: (definition.backoff != Backoff::default())
            .then(|| pb::Backoff { initial: duration(initial), max: duration(max) }),
        ..Default::default()
    }
}

fn source(source: &Source) -> pb::Source {
    pb::Source {
        resource: source.name(),
        namespace: source.request.namespace.clone(),
        label_selector: source.request.labels.to_string(),
        field_selector: source.request.fields.to_string(),
        changed: source.changed.paths.iter().map(Path::to_string).collect(),
        cached_scope: source.request.cached_scope,
        optional: source.optional,
        filter: text(source.request.filter.as_ref()),
        changed_when: text(source.changed.when.as_ref()),
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn mapping(watched: &Source) -> pb::Mapping {
    let mut mapping = pb::Mapping { source: Some(source(watched)), ..Default::default() };
    match &watched.mapping {
        Mapping::Path { name, namespace } => {
            let namespace = text(namespace.as_ref());
            mapping.to = Some(To::ByPath(pb::ByPath { name: name.to_string(), namespace }));
        }
        Mapping::Index { index, value, all_namespaces } => {
            mapping.to = Some(To::ByIndex(pb::ByIndex {
                index: index.as_ref().map_or_else(|| "namespace".into(), ToString::to_string),
                value: value.to_string(),
                all_namespaces: *all_namespaces,
            }));
        }
        Mapping::Selector { path, side, all_namespaces } => {
            let path_in = |holder| if *side == holder { path.to_string() } else { String::new() };
            mapping.by_selector = Some(pb::BySelector {
                in_primary: path_in(SelectorIn::Primary),
                in_source: path_in(SelectorIn::Source),
                all_namespaces: *all_namespaces,
            });
        }
        Mapping::Fixed(key) => {
            let (namespace, name) = parts(key);
            mapping.to = Some(To::Key(pb::Key { namespace, name }));
        }
        Mapping::Itself | Mapping::Owner => {}
    }
    mapping
}
