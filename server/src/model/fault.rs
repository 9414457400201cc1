//! Why a cache is out of touch with the apiserver, and how current an answer from it is.

use std::sync::Arc;

use informerd_syntax::version::ResourceVersion;
use tokio::time::Instant;

use super::ExpressionReport;

/// Why a reflector's watch is not live. A later variant is the graver one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultReason {
    Syncing,
    Throttled,
    Upstream,
    Unreachable,
    Unauthorized,
    /// An apiserver answers 404. That proves nothing about the objects: in a rolling upgrade
    /// another apiserver may still serve them.
    NotServed,
    /// A consistent read has shown that the resource's CRD is deleted, and so are its objects.
    Gone,
    Forbidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub reason: FaultReason,
    /// Names the cause and the remedy, for people.
    pub message: Arc<str>,
}

impl Fault {
    pub fn new(reason: FaultReason, message: impl Into<Arc<str>>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Whether the cluster has said no, so that waiting is of no use.
    pub fn is_refusal(&self) -> bool {
        matches!(self.reason, FaultReason::Forbidden | FaultReason::NotServed | FaultReason::Gone)
    }
}

/// How current an answer is. It sums up the reflectors behind the answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Freshness {
    /// The lowest resourceVersion among the reflectors.
    pub version: Option<ResourceVersion>,
    /// The gravest fault among the reflectors. The answer is stale if there is one.
    pub fault: Option<Fault>,
    /// When the first of the reflectors lost contact with the apiserver.
    pub lost_at: Option<Instant>,
    /// Namespaces asked for that are outside the cache, or have not synced.
    pub missing: Vec<String>,
    /// The answer reflects every write that the apiserver had made when the request came.
    pub consistent: bool,
    /// Set if the request has an expression, whose failures may leave objects out of the answer.
    pub expressions: Option<ExpressionReport>,
}

impl Freshness {
    /// The first failure of the request's expressions.
    pub fn first_error(&self) -> Option<&str> {
        self.expressions.as_ref()?.first_error.as_deref()
    }

    /// Takes one more reflector into account.
    pub fn add_fault(&mut self, fault: Option<&Fault>, lost_at: Option<Instant>) {
        if fault.map(|fault| fault.reason) > self.fault.as_ref().map(|fault| fault.reason) {
            self.fault = fault.cloned();
        }
        self.lost_at = self.lost_at.into_iter().chain(lost_at).min();
    }
}
