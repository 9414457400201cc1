//! Sorts the errors that clients get, and records those that only some faults may cause.

use std::error::Error;

use informerd_proto::v1::State;
use tokio::sync::mpsc::UnboundedSender;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::history::{CacheStep, Sign, Upset};

/// Adds to one cache's recording of upsets and signs.
#[derive(Clone)]
pub(super) struct Signs(pub(super) UnboundedSender<CacheStep>);

/// How a client reaches its sidecar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    Direct,
    /// Through the relay that local faults cut, so a broken connection is no sign.
    Relayed,
}

impl Signs {
    pub(super) fn begin(&self, upset: Upset) {
        _ = self.0.send(CacheStep::Began(upset));
    }

    pub(super) fn see(&self, sign: Sign, detail: impl ToString) {
        _ = self.0.send(CacheStep::Saw(sign, detail.to_string()));
    }

    /// Records the sign that an error is, if any. Returns false if no fault can explain the error.
    pub(super) fn note(&self, status: &Status, link: Link) -> bool {
        let sign = match (status.code(), &*reason(status)) {
            (Code::FailedPrecondition, "NOT_SERVED") => Sign::NotServed,
            (Code::FailedPrecondition, "NOT_CACHED") => Sign::NotCached,
            (Code::Unavailable, "QUEUE_STOPPED") => Sign::QueueStopped,
            (Code::Unavailable, "REVIEW_FAILED") => Sign::ReviewFailed,
            _ if !is_transient(status) => return false,
            _ if link == Link::Relayed => return true,
            _ => Sign::Unavailable,
        };
        self.see(sign, status);
        true
    }
}

/// Turns an answer that leaves out a namespace into an error, so that the client drops the answer.
pub(super) fn require_every_namespace(state: Option<&State>) -> Result<(), Status> {
    match state.filter(|state| !state.missing_namespaces.is_empty()) {
        Some(state) => Err(Status::unavailable(format!("a namespace is missing: {state:?}"))),
        None => Ok(()),
    }
}

/// The reason in the error's `ErrorInfo`, or "" if it has none.
pub(super) fn reason(status: &Status) -> String {
    status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
}

/// Whether the sidecar is not ready, or the connection broke. No fault may make a stream lose its
/// token, or a caller exceed its share.
pub(super) fn is_transient(status: &Status) -> bool {
    if matches!(&*reason(status), "TOKEN_LAPSED" | "OVER_SHARE") {
        return false;
    }
    let cut_short = matches!(status.code(), Code::Unknown | Code::Internal | Code::Cancelled);
    status.code() == Code::Unavailable
        || status.source().is_some()
        || (cut_short && status.details().is_empty())
}
