//! Parses what workers send. Every field is bounded, and an error says where in the join it is.

use std::time::Duration;

use informerd_proto::v1::{self as pb, mapping::To};
use informerd_syntax::{
    path::Path,
    selector::{FieldSelector, LabelSelector},
};

use super::super::request;
use crate::{
    model::{Deadline, Error, Key, Reason, Resource},
    queue,
    queue::{Definition, Mapping, Outcome, QueueId, Source, Write},
    read,
    read::Barrier,
    registry::{CacheRequest, Registry, ResolvedName},
};

const MAX_NAME_BYTES: usize = 253;
const MAX_NAMESPACE_BYTES: usize = 63;
const MAX_SOURCES: usize = 32;
const MAX_CONCURRENCY: usize = 1024;
const MAX_WRITES: usize = 4096;
/// Ten years: as good as never, and safe to add to an instant.
const MAX_REQUEUE_SECONDS: f64 = 315_576_000.0;

fn invalid(message: impl std::fmt::Display) -> Error {
    Reason::InvalidRequest.because(message)
}

fn at_most(most: usize, what: &str, count: usize) -> Result<(), Error> {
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

pub fn concurrency(asked: u32) -> Result<usize, Error> {
    at_most(MAX_CONCURRENCY, "as `concurrency`", asked as usize)?;
    Ok(asked.max(1) as usize)
}

/// The names of the join's resources, as it spells them.
pub fn resources(join: &pb::Join) -> Result<Vec<&str>, Error> {
    at_most(MAX_SOURCES, "sources", 1 + join.owns.len() + join.watches.len())?;
    let watches = join.watches.iter().flat_map(|watch| &watch.source);
    let sources = join.primary.iter().chain(&join.owns).chain(watches);
    Ok(sources.map(|source| source.resource.as_str()).collect())
}

/// Parses a join that [`resources`] has accepted. It starts no cache.
pub async fn definition(
    registry: &Registry,
    join: &pb::Join,
    deadline: Deadline,
) -> Result<Definition, Error> {
    let join = join.clone();
    let resync_period = request::resync_period(join.resync_period)?;
    let lease = join.lease.map(lease).transpose()?;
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
        let mapping = mapping(registry, primary.resource(), given.to);
        watches.push(parse(format!("watches[{n}]"), given.source, mapping).await?);
    }
    Ok(Definition { primary, owns, watches, resync_period, lease, permissions: Vec::new() })
}

async fn source(
    registry: &Registry,
    source: Option<pb::Source>,
    mapping: Mapping,
    deadline: Deadline,
) -> Result<Source, Error> {
    let source = source.ok_or_else(|| invalid("a source with a `resource` is required"))?;
    let changed = request::paths("changed", &source.changed)?;
    let labels = LabelSelector::parse(&source.label_selector)?;
    let fields = FieldSelector::parse(&source.field_selector)?;
    let ResolvedName { resource, versioned } = registry.resolve(&source.resource, deadline).await?;
    let request = CacheRequest {
        resource,
        versioned,
        labels,
        fields,
        namespace: source.namespace,
        bodies: false,
        paths: Vec::new(),
        shown: Vec::new(),
        cached_scope: source.cached_scope,
        namespaces: None,
    };
    Ok(Source { request, changed, mapping })
}

fn mapping(registry: &Registry, primary: &Resource, to: Option<To>) -> Result<Mapping, Error> {
    let optional = |text: &str| (!text.is_empty()).then(|| Path::parse(text)).transpose();
    Ok(match to.ok_or_else(|| invalid("one of `by_path`, `by_index` and `key` is required"))? {
        To::ByPath(by) => Mapping::Path {
            name: optional(&by.name)?.ok_or_else(|| invalid("`by_path` needs a path as `name`"))?,
            namespace: optional(&by.namespace)?,
        },
        To::ByIndex(by) => Mapping::Index {
            index: read::index_by(registry, primary, &by.index)?,
            value: optional(&by.value)?.unwrap_or_else(|| Path::of(&["metadata", "name"])),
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

pub fn done(done: pb::Done) -> Result<(Outcome, Vec<Write>), Error> {
    at_most(MAX_WRITES, "entries in `wrote`", done.wrote.len())?;
    let wrote = done.wrote.into_iter().enumerate();
    let wrote = wrote.map(|(n, given)| write(given).map_err(|e| e.within(&format!("wrote[{n}]"))));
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
    Ok((outcome, wrote.collect::<Result<_, _>>()?))
}

fn write(write: pb::Write) -> Result<Write, Error> {
    at_most(MAX_NAMESPACE_BYTES, "bytes of `namespace`", write.namespace.len())?;
    match Barrier::parse(&write.resource_version, &write.gone_uid)? {
        Some(barrier) if !write.resource.is_empty() => {
            Ok(Write { resource: write.resource, namespace: write.namespace, barrier })
        }
        _ => Err(invalid("a write needs its `resource`, and a `resource_version` or a `gone_uid`")),
    }
}
