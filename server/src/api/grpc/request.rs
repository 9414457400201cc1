//! Parses the fields that all reads share.

use std::{mem::take, sync::Arc, time::Duration};

use informerd_expression::Expression;
use informerd_proto::v1 as pb;
use informerd_syntax::{
    path::Path,
    selector::{FieldSelector, LabelSelector},
    token::Token,
};
use tonic::{Request, metadata::MetadataMap};

use super::encode::Format;
use crate::{
    model::{Deadline, Error, Reason, parse_expression},
    read::{Barrier, Changed, Projection, Query, Reader},
    registry::Registry,
};

const MAX_PATHS: usize = 64;
const MIN_RESYNC: Duration = Duration::from_secs(1);

/// Requests are flat, so each has the fields of a `ListRequest` and no type has them alone.
pub struct Common(pb::ListRequest);

/// Moves the fields that all requests have, and `$more`.
macro_rules! has_common {
    ($request:ty $(, $more:ident)*) => {
        impl From<&mut $request> for Common {
            fn from(request: &mut $request) -> Self {
                Self(pb::ListRequest {
                    resource: take(&mut request.resource),
                    namespace: take(&mut request.namespace),
                    label_selector: take(&mut request.label_selector),
                    field_selector: take(&mut request.field_selector),
                    filter: take(&mut request.filter),
                    cached_scope: request.cached_scope,
                    cache_selected: request.cache_selected,
                    consistent: request.consistent,
                    min_resource_version: take(&mut request.min_resource_version),
                    gone_uid: take(&mut request.gone_uid),
                    max_staleness: request.max_staleness,
                    $($more: take(&mut request.$more),)*
                    ..Default::default()
                })
            }
        }
    };
}
has_common!(pb::GetRequest, fields, keys_only, as_struct);
has_common!(pb::ListRequest, fields, keys_only, as_struct);
has_common!(pb::GetByIndexRequest, fields, keys_only, as_struct);
has_common!(pb::WatchRequest, fields, keys_only, as_struct);
has_common!(pb::PageRequest, fields, keys_only, as_struct);
has_common!(pb::CountRequest);
has_common!(pb::WatchCountRequest);

impl Common {
    /// The query, and how its objects are to be encoded.
    pub fn parse(self) -> Result<(Query, Format), Error> {
        let Self(request) = self;
        let projection = match (request.keys_only, paths("fields", &request.fields)?) {
            (false, paths) if paths.is_empty() => Projection::Whole,
            (false, paths) => Projection::fields(paths),
            (true, paths) if paths.is_empty() && !request.as_struct => Projection::Keys,
            (true, _) => {
                let message = "`keys_only` returns no body: drop it, or `fields` and `as_struct`";
                return Err(Reason::InvalidRequest.because(message));
            }
        };
        let query = Query {
            barrier: Barrier::parse(&request.min_resource_version, &request.gone_uid)?,
            max_staleness: duration("max_staleness", request.max_staleness)?,
            labels: LabelSelector::parse(&request.label_selector)?,
            fields: FieldSelector::parse(&request.field_selector)?,
            filter: filter(&request.filter)?,
            resource: request.resource,
            namespace: request.namespace,
            projection: projection.clone(),
            cached_scope: request.cached_scope,
            cache_selected: request.cache_selected,
            consistent: request.consistent,
        };
        Ok((query, Format { projection, as_struct: request.as_struct, partial: false }))
    }

    /// The query of a call that returns no objects.
    pub fn parse_keys_only(mut self) -> Result<Query, Error> {
        self.0.keys_only = true;
        Ok(self.parse()?.0)
    }
}

/// The reader for a call, and the call's message.
pub fn reader<T>(registry: &Arc<Registry>, request: Request<T>) -> (Reader, T) {
    let (headers, mut extensions, message) = request.into_parts();
    let caller = extensions.remove();
    (Reader { registry: registry.clone(), caller, deadline: deadline(&headers) }, message)
}

/// A limit of 0 means none.
pub fn limit(limit: u32) -> Option<usize> {
    (limit > 0).then_some(limit as usize)
}

pub fn filter(text: &str) -> Result<Option<Expression>, Error> {
    parse_expression("filter", text, Expression::parse)
}

pub fn changed(texts: &[String], when: &str) -> Result<Changed, Error> {
    let when = parse_expression("changed_when", when, Expression::parse_with_old)?;
    Ok(Changed { paths: paths("changed", texts)?, when })
}

/// Returns `None` for an empty token.
pub fn resume_token(text: &str) -> Result<Option<Token>, Error> {
    let invalid = || {
        Reason::InvalidToken.because(
            "`resume_token` is not one that a watch or a list sent: pass it unchanged, or none",
        )
    };
    (!text.is_empty()).then(|| Token::parse(text).ok_or_else(invalid)).transpose()
}

/// From the call's `grpc-timeout`, if it has one.
pub fn deadline(headers: &MetadataMap) -> Deadline {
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
    Deadline::new(timeout())
}

fn paths(field: &str, texts: &[String]) -> Result<Vec<Path>, Error> {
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
