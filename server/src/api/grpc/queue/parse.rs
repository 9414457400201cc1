//! Parses what workers send. Every field is bounded, and an error says where in the join it is.

use std::time::Duration;

use informerd_proto::v1::{self as pb, mapping::To};
use informerd_syntax::{
    path::Path,
    selector::{FieldSelector, LabelSelector},
};

use super::super::request;
use crate::{
    model::{Deadline, Error, Extractor, Key, Reason, Resource},
    queue,
    queue::{
        Backoff, Definition, Mapping, Outcome, QueueId, ReportedWrite, SelectorIn, Source,
        WorkerOptions,
    },
    read,
    registry::{CacheRequest, Registry, ResolvedName},
};

const MAX_NAME_BYTES: usize = 253;
const MAX_NAMESPACE_BYTES: usize = 63;
const MAX_CONCURRENCY: usize = 1024;
/// Ten years: as good as never, and safe to add to an instant.
const MAX_REQUEUE_SECONDS: f64 = 315_576_000.0;

fn invalid(message: impl std::fmt::Display) -> Error {
    Reason::InvalidRequest.because(message)
}

pub fn at_most(most: usize, what: &str, count: usize) -> Result<(), Error> {
    if count > most {
        return Err(Reason::TooLarge.because(format!("{count} {what} is past the limit of {most}")));
    }
    Ok(())
}

pub fn queue_id(identity: String, name: &str) -> Result<QueueId, Error> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(invalid(format!(
            "`queue` must be a name of 1 to {MAX_NAME_BYTES} printable bytes"
        )));
    }
    Ok(QueueId { identity, name: name.to_owned() })
}

pub fn worker_options(join: &pb::Join) -> Result<WorkerOptions, Error> {
    at_most(MAX_CONCURRENCY, "as `concurrency`", join.concurrency as usize)?;
    at_most(MAX_NAME_BYTES, "bytes of `worker_id`", join.worker_id.len())?;
    Ok(WorkerOptions {
        process: join.worker_id.clone(),
        concurrency: join.concurrency.max(1) as usize,
        item_timeout: positive("item_timeout", join.item_timeout)?,
    })
}

/// A duration of 0 means the same as none.
fn positive(field: &str, value: Option<prost_types::Duration>) -> Result<Option<Duration>, Error> {
    Ok(request::duration(field, value)?.filter(|duration| !duration.is_zero()))
}

fn backoff(given: pb::Backoff) -> Result<Backoff, Error> {
    let default = Backoff::default();
    let max = positive("backoff.max", given.max)?.unwrap_or(default.max);
    let initial = positive("backoff.initial", given.initial)?.unwrap_or(default.initial.min(max));
    if initial > max {
        return Err(invalid(format!("`backoff.initial` is longer than `backoff.max`, {max:?}")));
    }
    Ok(Backoff { initial, max })
}

/// The names of the join's resources, as it spells them.
pub fn resources(join: &pb::Join) -> Vec<&str> {
    sources(join).map(|source| source.resource.as_str()).collect()
}

pub fn sources(join: &pb::Join) -> impl Iterator<Item = &pb::Source> {
    let watches = join.watches.iter().flat_map(|watch| &watch.source);
    join.primary.iter().chain(&join.owns).chain(watches)
}

/// Parses a join. It starts no cache.
pub async fn definition(
    registry: &Registry,
    join: &pb::Join,
    deadline: Deadline,
) -> Result<Definition, Error> {
    let join = join.clone();
    let resync_period = request::resync_period(join.resync_period)?;
    let lease = join.lease.map(lease).transpose()?;
    let debounce = positive("debounce", join.debounce)?;
    let backoff = backoff(join.backoff.unwrap_or_default())?;
    let parse = async |place: String, given, mapping: Result<_, _>| {
        let parsed = async { source(registry, given, mapping?, deadline).await };
        parsed.await.map_err(|error| error.within(&place))
    };
    let primary = parse("primary".into(), join.primary, Ok(Mapping::Itself)).await?;
    let (mut owns, mut watches) = (Vec::new(), Vec::new());
    for (n, given) in join.owns.into_iter().enumerate() {
        owns.push(parse(format!("owns[{n}]"), Some(given), Ok(Mapping::Owner)).await?);
    }
    for (n, given) in join.watches.into_iter().enumerate() {
        let mapping = match (given.to, given.by_selector) {
            (Some(to), None) => mapping(registry, &primary, to),
            (None, Some(by)) => by_selector(by),
            _ => Err(invalid("give one of `by_path`, `by_index`, `by_selector` and `key`")),
        };
        watches.push(parse(format!("watches[{n}]"), given.source, mapping).await?);
    }
    Ok(Definition {
        primary,
        owns,
        watches,
        resync_period,
        lease,
        single_active: join.single_active,
        debounce,
        backoff,
        permissions: Vec::new(),
    })
}

async fn source(
    registry: &Registry,
    source: Option<pb::Source>,
    mapping: Mapping,
    deadline: Deadline,
) -> Result<Source, Error> {
    let source = source.ok_or_else(|| invalid("a source with a `resource` is required"))?;
    let changed = request::changed(&source.changed, &source.changed_when)?;
    let filter = request::filter(&source.filter)?;
    let labels = LabelSelector::parse(&source.label_selector)?;
    let fields = FieldSelector::parse(&source.field_selector)?;
    let resolved = match registry.resolve(&source.resource, deadline).await {
        // NotSynced is the answer while discovery fails for a group that might have the resource.
        Err(error)
            if source.optional && matches!(error.reason, Reason::NotServed | Reason::NotSynced) =>
        {
            None
        }
        resolved => Some(resolved?),
    };
    let is_resolved = resolved.is_some();
    let ResolvedName { resource, versioned } = resolved.unwrap_or_else(|| guess(&source.resource));
    let request = CacheRequest {
        resource,
        versioned,
        labels,
        fields,
        namespace: source.namespace,
        filter,
        cached_scope: source.cached_scope,
        ..CacheRequest::default()
    };
    let (spelling, optional) = (source.resource, source.optional);
    Ok(Source { spelling, optional, is_resolved, request, changed, mapping })
}

/// The resource that `PLURAL.GROUP` or `GROUP/VERSION/PLURAL` would be if the cluster served it.
fn guess(spelling: &str) -> ResolvedName {
    let spelling = spelling.to_lowercase();
    let (plural, group) = match spelling.split('/').collect::<Vec<_>>()[..] {
        [group, _, plural] => (plural, group),
        _ => spelling.split_once('.').unwrap_or((&spelling, "")),
    };
    let resource = Resource {
        group: group.into(),
        version: "*".into(),
        plural: plural.into(),
        namespaced: true,
        watchable: true,
        ..Resource::default()
    };
    ResolvedName { resource: resource.into(), versioned: false }
}

fn by_selector(by: pb::BySelector) -> Result<Mapping, Error> {
    let (path, side) = match (&*by.in_primary, &*by.in_source) {
        (path, "") if !path.is_empty() => (path, SelectorIn::Primary),
        ("", path) if !path.is_empty() => (path, SelectorIn::Source),
        _ => {
            return Err(invalid(
                "`by_selector` needs a path as one of `in_primary` and `in_source`",
            ));
        }
    };
    Ok(Mapping::Selector { path: Path::parse(path)?, side, all_namespaces: by.all_namespaces })
}

fn mapping(registry: &Registry, primary: &Source, to: To) -> Result<Mapping, Error> {
    let optional = |text: &str| (!text.is_empty()).then(|| Extractor::parse(text)).transpose();
    Ok(match to {
        To::ByPath(by) => Mapping::Path {
            name: optional(&by.name)?.ok_or_else(|| invalid("`by_path` needs a path as `name`"))?,
            namespace: optional(&by.namespace)?,
        },
        To::ByIndex(by) => Mapping::Index {
            index: match read::index_by(registry, primary.resource(), &by.index) {
                // A configured index is not known until its resource is.
                Err(error) if error.reason == Reason::UnknownIndex && !primary.is_resolved => None,
                index => index?,
            },
            value: optional(&by.value)?
                .unwrap_or_else(|| Extractor::Path(Path::of(&["metadata", "name"]))),
            all_namespaces: by.all_namespaces,
        },
        To::Key(key) => Mapping::Fixed(queue::key(&key.namespace, &key.name)?),
    })
}

/// Both parts go into a URL.
fn lease(pb::Lease { namespace, name }: pb::Lease) -> Result<Key, Error> {
    let legal = |text: &str, most: usize| {
        let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        text.len() <= most
            && text.starts_with(edge)
            && text.chars().all(|c| edge(c) || c == '-' || c == '.')
    };
    if !legal(&namespace, MAX_NAMESPACE_BYTES) || !legal(&name, MAX_NAME_BYTES) {
        return Err(invalid(
            "`lease` needs a `namespace` and a `name` of lower-case letters, digits, dashes and dots",
        ));
    }
    Ok(Key::new(&namespace, &name))
}

pub fn done(done: pb::Done) -> (Outcome, Vec<ReportedWrite>) {
    let write = |pb::Write { resource, namespace, resource_version, gone_uid }| ReportedWrite {
        resource,
        namespace,
        resource_version,
        gone_uid,
    };
    let outcome = match (done.error, done.requeue_after) {
        (Some(error), _) if done.terminal => Outcome::Terminal(error),
        (Some(error), _) => Outcome::Retry(error),
        // A wait that was computed from a deadline is negative once that has passed.
        (None, Some(wait)) => {
            let seconds = wait.seconds as f64 + f64::from(wait.nanos) / 1e9;
            Outcome::RequeueAfter(Duration::from_secs_f64(seconds.clamp(0.0, MAX_REQUEUE_SECONDS)))
        }
        (None, None) => Outcome::Success,
    };
    (outcome, done.wrote.into_iter().map(write).collect())
}
