//! Objects and states as proto messages.

use std::time::SystemTime;

use informerd_proto::v1::{self as pb, state::Reason};
use informerd_syntax::json;

use super::structs::to_struct;
use crate::{
    model::{ExpressionReport, FaultReason, Freshness, block_in_place_if_large},
    read::{DecodedObject, Projection},
};

/// Past this an object is made as small as it can be. Two such fit a default client's 4 MiB.
const LARGE_BYTES: usize = 3 << 19;

/// How one request wants its objects.
#[derive(Clone, Default)]
pub struct Format {
    pub projection: Projection,
    pub as_struct: bool,
    /// The cache itself leaves out fields.
    pub partial: bool,
}

impl Format {
    pub fn object(&self, object: &DecodedObject) -> pb::Object {
        let (json, value) = block_in_place_if_large(self.projection.cost(object), || {
            let json = self.projection.json(object);
            match self.as_struct.then(|| to_struct(&json, LARGE_BYTES)).flatten() {
                Some(value) => (String::new(), Some(value)),
                None if json.len() > LARGE_BYTES => (json::unescape_needless(&json), None),
                None => (json, None),
            }
        });
        pb::Object {
            namespace: object.key().namespace().to_owned(),
            name: object.key().name().to_owned(),
            uid: object.uid().to_owned(),
            resource_version: object.version().to_owned(),
            json,
            value,
            partial: self.partial || !matches!(self.projection, Projection::Whole),
        }
    }
}

pub fn state(state: &Freshness) -> pb::State {
    let reason = match state.fault.as_ref().map(|fault| fault.reason) {
        None => Reason::Unspecified,
        Some(FaultReason::Syncing) => Reason::Syncing,
        Some(FaultReason::Throttled) => Reason::Throttled,
        Some(FaultReason::Upstream) => Reason::UpstreamError,
        Some(FaultReason::Unreachable) => Reason::Unreachable,
        Some(FaultReason::Unauthorized) => Reason::Unauthorized,
        Some(FaultReason::NotServed | FaultReason::Gone) => Reason::NotServed,
        Some(FaultReason::Forbidden) => Reason::Forbidden,
    };
    let silence = state.lost_at.map(|at| at.elapsed()).unwrap_or_default();
    let ever_heard = state.version.is_some() || state.fault.is_none() || state.lost_at.is_some();
    pb::State {
        resource_version: state.version.as_ref().map(ToString::to_string).unwrap_or_default(),
        stale: state.fault.is_some(),
        last_contact: ever_heard.then(|| (SystemTime::now() - silence).into()),
        reason: reason.into(),
        message: state.fault.as_ref().map(|t| t.message.to_string()).unwrap_or_default(),
        missing_namespaces: state.missing.clone(),
        consistent: state.consistent,
        expressions: state.expressions.as_ref().map(expression_report),
    }
}

pub fn expression_report(report: &ExpressionReport) -> pb::ExpressionReport {
    let first_error = report.first_error.as_deref().unwrap_or_default().to_owned();
    pb::ExpressionReport { errors: report.errors, first_error }
}
