//! The library's error type. NOT_FOUND is not an error here: it is an answer, in [`crate::Lookup`].

use std::{error::Error as StdError, fmt, io, iter};

use informerd_proto::ERROR_DOMAIN;
use tonic::{Code, Status, TimeoutExpired};
use tonic_types::StatusExt;

/// Why a call failed. An error never means that an object is absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    reason: Option<String>,
    message: String,
    /// The server does not have the method that was called.
    unimplemented: bool,
}

/// What a caller can tell apart without reading an error's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The address, the CA file or the token file can't be used.
    Config,
    /// informerd does not answer, or the connection broke.
    Unreachable,
    /// The cache has not synced or caught up in time, is too stale, or is shutting down.
    Unavailable,
    /// A malformed selector, path, expression, version or token; an unknown index; input past a limit.
    InvalidArgument,
    /// The resource is not served or not cached, the request is wider than the cache, or informerd
    /// is too old for an option.
    FailedPrecondition,
    /// No token, or a bad one.
    Unauthenticated,
    /// The apiserver forbids informerd or the caller, or this process may not open the socket.
    PermissionDenied,
    /// A cap on caches, indexes, queues or streams.
    ResourceExhausted,
    /// The queue's lease was lost, a handler did not end after its item timed out, or a page's
    /// snapshot is gone.
    Aborted,
    /// An object does not fit the type asked for.
    Decode,
    /// An answer that the contract does not have, such as that of another gRPC server.
    Other,
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The reason in informerd's `google.rpc.ErrorInfo`, which is finer than the kind.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Whether the same call may succeed later, with no change to it or to any configuration.
    /// Informers and controllers wait such an error out.
    pub fn is_transient(&self) -> bool {
        use ErrorKind::{Aborted, ResourceExhausted, Unavailable, Unreachable};
        matches!(self.kind, Unreachable | Unavailable | Aborted | ResourceExhausted)
            && self.reason() != Some("PAGE_EXPIRED")
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, reason: None, message: message.into(), unimplemented: false }
    }

    pub(crate) fn with_reason(self, reason: &str) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// For an informerd that did not confirm `options`, and so has ignored them.
    pub(crate) fn server_too_old(address: &str, options: &str) -> Self {
        let message = format!("informerd at {address} is too old for {options}: upgrade it");
        Self::new(ErrorKind::FailedPrecondition, message).with_reason("SERVER_TOO_OLD")
    }

    /// Takes a missing method for an informerd that is too old for `feature`.
    pub(crate) fn or_too_old(self, address: &str, feature: &str) -> Self {
        if self.unimplemented { Self::server_too_old(address, feature) } else { self }
    }

    fn socket_denied(path: &str) -> Self {
        let message = format!(
            "permission denied on the socket {path}: run this process as informerd's user or in \
             the socket's group (in a pod, set supplementalGroups)"
        );
        Self::new(ErrorKind::PermissionDenied, message)
    }

    pub(crate) fn unreachable(address: &str, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unreachable, format!("no answer from informerd at {address}: {cause}"))
    }

    pub(crate) fn from_status(status: &Status, address: &str) -> Self {
        // A status without informerd's ErrorInfo comes from a proxy, or from tonic.
        let info = status.get_details_error_info();
        let reason = info.filter(|info| info.domain == ERROR_DOMAIN).map(|info| info.reason);
        // tonic reports a deadline as CANCELLED, on either side.
        let late = status.code() == Code::DeadlineExceeded
            || (status.code() == Code::Cancelled
                && status.message() == TimeoutExpired(()).to_string());
        if late && reason.is_none() {
            return Self::new(
                ErrorKind::Unavailable,
                "informerd did not answer within the timeout",
            );
        }
        // Only a status made on this side, from a transport error, has a source.
        if let Some(cause) = iter::successors(status.source(), |&error| error.source()).last() {
            let io_kind = cause.downcast_ref().map(io::Error::kind);
            return match (address.strip_prefix("unix://"), io_kind) {
                (Some(path), Some(io::ErrorKind::PermissionDenied)) => Self::socket_denied(path),
                _ => Self::unreachable(address, cause),
            };
        }
        let kind = match status.code() {
            Code::Unavailable => ErrorKind::Unavailable,
            Code::InvalidArgument => ErrorKind::InvalidArgument,
            Code::FailedPrecondition => ErrorKind::FailedPrecondition,
            Code::Unauthenticated => ErrorKind::Unauthenticated,
            Code::PermissionDenied => ErrorKind::PermissionDenied,
            Code::ResourceExhausted => ErrorKind::ResourceExhausted,
            Code::Aborted => ErrorKind::Aborted,
            // These are what tonic reports for a stream that was cut inside a message, or before
            // its trailers.
            Code::Unknown | Code::Internal | Code::Cancelled if reason.is_none() => {
                return Self::unreachable(address, status.message());
            }
            code => {
                let message = format!("{address} answered {code:?}: {}", status.message());
                let unimplemented = code == Code::Unimplemented;
                return Self { kind: ErrorKind::Other, reason, message, unimplemented };
            }
        };
        Self { reason, ..Self::new(kind, status.message()) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {}
