//! Errors as gRPC statuses, each with an `ErrorInfo`.

use informerd_proto::ERROR_DOMAIN;
use prost::Message;
use prost_types::Any;
use tonic::{Code, Status};
use tonic_types::pb;

use super::encode;
use crate::model::{Error, Reason};

/// A status travels in headers, of which clients take 8 KiB, and holds the message twice.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_MISSING: usize = 16;

fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        ObjectNotFound => Code::NotFound,
        InvalidRequest | InvalidSelector | InvalidPath | InvalidExpression | InvalidVersion
        | InvalidToken | UnknownIndex | ClusterScoped | TooLarge => Code::InvalidArgument,
        NotServed | NotWatchable | NotCached | OutOfScope | UnknownQueue | QueueConflict
        | LeaseRequired | LeaseRefused => Code::FailedPrecondition,
        Forbidden | SecretNotNamed | CallerForbidden => Code::PermissionDenied,
        Unauthenticated => Code::Unauthenticated,
        NotSynced | NotCaughtUp | TooStale | ReaderStalled | NotLeader | QueueStopped
        | ShuttingDown | ReviewFailed | TokenLapsed | OverShare => Code::Unavailable,
        LeaseLost | ItemOverdue | PageExpired => Code::Aborted,
        TooManyCaches | TooManyIndexes | TooManyStreams | TooManyQueues | TooManyKeys => {
            Code::ResourceExhausted
        }
    }
}

/// `OutOfScope` as `OUT_OF_SCOPE`.
fn name(reason: Reason) -> String {
    let mut name = String::new();
    for letter in format!("{reason:?}").chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn any(name: &str, message: &impl Message) -> Any {
    Any { type_url: format!("type.googleapis.com/{name}"), value: message.encode_to_vec() }
}

impl From<Error> for Status {
    fn from(Error { reason, mut message, state }: Error) -> Self {
        if message.len() > MAX_MESSAGE_BYTES {
            // What is long is a quotation, between the cause and the mend.
            let head = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
            let tail = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
            message.replace_range(head..tail, "...");
        }
        let info = pb::ErrorInfo {
            reason: name(reason),
            domain: ERROR_DOMAIN.into(),
            ..Default::default()
        };
        let mut details = vec![any("google.rpc.ErrorInfo", &info)];
        if let Some(mut state) = state {
            state.missing.truncate(MAX_MISSING);
            details.push(any("informerd.v1.State", &encode::state(&state)));
        }
        let status = pb::Status { code: code(reason).into(), message, details };
        let details = status.encode_to_vec().into();
        Self::with_details(code(reason), status.message, details)
    }
}

#[cfg(test)]
mod tests {
    use tonic_types::StatusExt;

    use super::*;

    /// The `match` fails to compile unless every reason is listed.
    macro_rules! assert_wire {
        ($($reason:ident => $name:literal, $code:ident;)*) => {
            for reason in [$(Reason::$reason),*] {
                let expected = match reason {
                    $(Reason::$reason => ($name, Code::$code),)*
                };
                let status = Status::from(reason.because("why"));
                let info = status.get_details_error_info().unwrap();
                assert_eq!((info.reason.as_str(), status.code()), expected);
            }
        };
    }

    #[test]
    fn every_reason_keeps_its_name_and_code() {
        assert_wire! {
            ObjectNotFound => "OBJECT_NOT_FOUND", NotFound;
            InvalidRequest => "INVALID_REQUEST", InvalidArgument;
            InvalidSelector => "INVALID_SELECTOR", InvalidArgument;
            InvalidPath => "INVALID_PATH", InvalidArgument;
            InvalidExpression => "INVALID_EXPRESSION", InvalidArgument;
            InvalidVersion => "INVALID_VERSION", InvalidArgument;
            InvalidToken => "INVALID_TOKEN", InvalidArgument;
            UnknownIndex => "UNKNOWN_INDEX", InvalidArgument;
            ClusterScoped => "CLUSTER_SCOPED", InvalidArgument;
            TooLarge => "TOO_LARGE", InvalidArgument;
            NotServed => "NOT_SERVED", FailedPrecondition;
            NotWatchable => "NOT_WATCHABLE", FailedPrecondition;
            NotCached => "NOT_CACHED", FailedPrecondition;
            OutOfScope => "OUT_OF_SCOPE", FailedPrecondition;
            UnknownQueue => "UNKNOWN_QUEUE", FailedPrecondition;
            QueueConflict => "QUEUE_CONFLICT", FailedPrecondition;
            LeaseRequired => "LEASE_REQUIRED", FailedPrecondition;
            LeaseRefused => "LEASE_REFUSED", FailedPrecondition;
            Forbidden => "FORBIDDEN", PermissionDenied;
            SecretNotNamed => "SECRET_NOT_NAMED", PermissionDenied;
            CallerForbidden => "CALLER_FORBIDDEN", PermissionDenied;
            Unauthenticated => "UNAUTHENTICATED", Unauthenticated;
            NotSynced => "NOT_SYNCED", Unavailable;
            NotCaughtUp => "NOT_CAUGHT_UP", Unavailable;
            TooStale => "TOO_STALE", Unavailable;
            ReaderStalled => "READER_STALLED", Unavailable;
            NotLeader => "NOT_LEADER", Unavailable;
            QueueStopped => "QUEUE_STOPPED", Unavailable;
            ShuttingDown => "SHUTTING_DOWN", Unavailable;
            ReviewFailed => "REVIEW_FAILED", Unavailable;
            TokenLapsed => "TOKEN_LAPSED", Unavailable;
            OverShare => "OVER_SHARE", Unavailable;
            LeaseLost => "LEASE_LOST", Aborted;
            ItemOverdue => "ITEM_OVERDUE", Aborted;
            PageExpired => "PAGE_EXPIRED", Aborted;
            TooManyCaches => "TOO_MANY_CACHES", ResourceExhausted;
            TooManyIndexes => "TOO_MANY_INDEXES", ResourceExhausted;
            TooManyStreams => "TOO_MANY_STREAMS", ResourceExhausted;
            TooManyQueues => "TOO_MANY_QUEUES", ResourceExhausted;
            TooManyKeys => "TOO_MANY_KEYS", ResourceExhausted;
        }
    }
}
