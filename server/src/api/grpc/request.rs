//! Parses the fields that all reads share.

use std::{mem::take, time::Duration};

use informerd_proto::v1 as pb;
use informerd_syntax::{
    path::Path,
    selector::{FieldSelector, LabelSelector},
    token::Token,
};
use tonic::metadata::MetadataMap;

use super::encode::Format;
use crate::{
    model::{Deadline, Error, Reason},
    read::{Barrier, Projection, Query},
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
    cache_selected: bool,
    consistent: bool,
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
                    cache_selected: request.cache_selected,
                    consistent: request.consistent,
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

impl Common {
    /// The query, and how its objects are to be encoded.
    pub fn parse(self) -> Result<(Query, Format), Error> {
        let projection = match (self.keys_only, paths("fields", &self.fields)?) {
            (false, paths) if paths.is_empty() => Projection::Whole,
            (false, paths) => Projection::fields(paths),
            (true, paths) if paths.is_empty() && !self.as_struct => Projection::Keys,
            (true, _) => {
                let message = "`keys_only` returns no body: drop it, or `fields` and `as_struct`";
                return Err(Reason::InvalidRequest.because(message));
            }
        };
        let query = Query {
            barrier: Barrier::parse(&self.min_resource_version, &self.gone_uid)?,
            max_staleness: duration("max_staleness", self.max_staleness)?,
            labels: LabelSelector::parse(&self.label_selector)?,
            fields: FieldSelector::parse(&self.field_selector)?,
            resource: self.resource,
            namespace: self.namespace,
            projection: projection.clone(),
            cached_scope: self.cached_scope,
            cache_selected: self.cache_selected,
            consistent: self.consistent,
        };
        Ok((query, Format { projection, as_struct: self.as_struct, partial: false }))
    }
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
