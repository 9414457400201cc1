//! Parses the fields that all reads share, and opens the view that they describe.

use std::{mem::take, time::Duration};

use informerd_proto::v1 as pb;
use tonic::metadata::MetadataMap;

use super::encode::Format;
use crate::{
    auth::Caller,
    error::{Error, Reason},
    path::Path,
    patience::Patience,
    query::{Barrier, Projection, View},
    registry::{Need, Registry},
    scope::Scope,
    selector::{FieldSelector, LabelSelector},
};

const MAX_PATHS: usize = 64;
const MIN_RESYNC: Duration = Duration::from_secs(1);

/// Requests are flat, so each has these fields and no type has them alone.
pub struct Common {
    resource: String,
    namespace: String,
    label_selector: String,
    field_selector: String,
    cached_scope: bool,
    fields: Vec<String>,
    keys_only: bool,
    as_struct: bool,
    min_resource_version: String,
    gone_uid: String,
    max_staleness: Option<prost_types::Duration>,
}

macro_rules! has_common {
    ($($request:ty),*) => {$(
        impl From<&mut $request> for Common {
            fn from(request: &mut $request) -> Self {
                Self {
                    resource: take(&mut request.resource),
                    namespace: take(&mut request.namespace),
                    label_selector: take(&mut request.label_selector),
                    field_selector: take(&mut request.field_selector),
                    cached_scope: request.cached_scope,
                    fields: take(&mut request.fields),
                    keys_only: request.keys_only,
                    as_struct: request.as_struct,
                    min_resource_version: take(&mut request.min_resource_version),
                    gone_uid: take(&mut request.gone_uid),
                    max_staleness: request.max_staleness,
                }
            }
        }
    )*};
}
has_common!(pb::GetRequest, pb::ListRequest, pb::GetByIndexRequest, pb::WatchRequest);

/// What a read is for, which decides the right that it takes.
pub enum Action<'a> {
    Get(&'a str),
    List,
    Lookup,
    Watch,
}

/// A well-formed read. No cache has been started for it yet.
pub struct Read {
    pub need: Need,
    pub barrier: Option<Barrier>,
    pub patience: Patience,
    max_staleness: Option<Duration>,
    format: Format,
}

impl Read {
    pub async fn parse(
        registry: &Registry,
        headers: &MetadataMap,
        request: Common,
    ) -> Result<Self, Error> {
        let patience = patience(headers);
        let projection = match (request.keys_only, paths("fields", &request.fields)?) {
            (false, paths) if paths.is_empty() => Projection::Whole,
            (false, paths) => Projection::fields(paths),
            (true, paths) if paths.is_empty() && !request.as_struct => Projection::Keys,
            (true, _) => {
                let message = "`keys_only` returns no body: drop it, or `fields` and `as_struct`";
                return Err(Reason::InvalidRequest.because(message));
            }
        };
        Ok(Self {
            barrier: Barrier::parse(&request.min_resource_version, &request.gone_uid)?,
            max_staleness: duration("max_staleness", request.max_staleness)?,
            need: Need {
                labels: LabelSelector::parse(&request.label_selector)?,
                fields: FieldSelector::parse(&request.field_selector)?,
                resource: registry.resolve(&request.resource, patience).await?,
                namespace: request.namespace,
                bodies: projection.needs_bodies(),
                paths: Vec::new(),
                cached_scope: request.cached_scope,
                namespaces: None,
            },
            patience,
            format: Format { projection, as_struct: request.as_struct, partial: false },
        })
    }

    /// A view that is as fresh as was asked. A caller is checked before any cache starts.
    pub async fn open(
        mut self,
        registry: &Registry,
        caller: Option<&Caller>,
        action: Action<'_>,
    ) -> Result<(View, Format), Error> {
        if let Some(caller) = caller {
            // The apiserver lets a right to one name cover a list or a watch of that name. A
            // wait for a UID there could be about any object.
            let fields = self.need.field_filter(&Scope::default())?;
            let about_others = self.barrier.as_ref().is_some_and(Barrier::awaits_uid);
            let selected = fields.name().filter(|_| !about_others).unwrap_or_default();
            let (verb, name) = match action {
                Action::Get(name) => ("get", name),
                Action::List => ("list", selected),
                Action::Lookup => ("list", ""),
                Action::Watch => ("watch", selected),
            };
            caller.require_read(registry, &mut self.need, &[verb], name).await?;
        }
        let view = View::open(registry, &self.need, self.patience).await?;
        if let Some(barrier) = self.barrier {
            view.catch_up(barrier, self.patience).await?;
        }
        if let Some(most) = self.max_staleness {
            view.check_staleness(most)?;
        }
        let format = Format { partial: view.entry.is_partial(), ..self.format };
        Ok((view, format))
    }
}

/// From the call's `grpc-timeout`, if it has one.
pub fn patience(headers: &MetadataMap) -> Patience {
    let timeout = || {
        let text = headers.get("grpc-timeout")?.to_str().ok()?;
        let (amount, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let unit = match unit {
            "H" => Duration::from_secs(3600),
            "M" => Duration::from_secs(60),
            "S" => Duration::from_secs(1),
            "m" => Duration::from_millis(1),
            "u" => Duration::from_micros(1),
            "n" => Duration::from_nanos(1),
            _ => return None,
        };
        unit.checked_mul(amount.parse().ok()?)
    };
    Patience::new(timeout())
}

pub fn paths(field: &str, texts: &[String]) -> Result<Vec<Path>, Error> {
    if texts.len() > MAX_PATHS {
        return Err(
            Reason::TooLarge.because(format!("`{field}` may have at most {MAX_PATHS} paths"))
        );
    }
    Ok(texts.iter().map(|text| Path::parse(text)).collect::<Result<_, _>>()?)
}

pub fn duration(
    field: &str,
    value: Option<prost_types::Duration>,
) -> Result<Option<Duration>, Error> {
    /// The range that protobuf gives a Duration.
    const MOST: Duration = Duration::from_secs(315_576_000_000);
    let parse = |value: prost_types::Duration| {
        let (seconds, nanos) = (value.seconds.try_into().ok()?, value.nanos.try_into().ok()?);
        Some(Duration::new(seconds, nanos)).filter(|duration| *duration <= MOST)
    };
    let invalid =
        || Reason::InvalidRequest.because(format!("`{field}` is negative or out of range"));
    value.map(|value| parse(value).ok_or_else(invalid)).transpose()
}

pub fn resync_period(value: Option<prost_types::Duration>) -> Result<Option<Duration>, Error> {
    match duration("resync_period", value)?.filter(|period| !period.is_zero()) {
        Some(period) if period < MIN_RESYNC => {
            Err(Reason::InvalidRequest.because("`resync_period` must be at least 1 s, or unset"))
        }
        period => Ok(period),
    }
}
