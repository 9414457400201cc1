//! Errors as gRPC statuses, each with an `ErrorInfo`.

use informerd_proto::ERROR_DOMAIN;
use prost::Message;
use prost_types::Any;
use tonic::{Code, Status};
use tonic_types::pb;

use super::encode;
use crate::error::{Error, Reason};

/// A status travels in headers, of which clients take 8 KiB, and holds the message twice.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_MISSING: usize = 16;

fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        ObjectNotFound => Code::NotFound,
        InvalidRequest | InvalidSelector | InvalidPath | InvalidVersion | InvalidToken
        | UnknownIndex | ClusterScoped | TooLarge => Code::InvalidArgument,
        NotServed | NotWatchable | NotCached | OutOfScope | UnknownQueue | QueueConflict
        | LeaseRequired | LeaseRefused => Code::FailedPrecondition,
        Forbidden | SecretNotNamed | CallerForbidden => Code::PermissionDenied,
        Unauthenticated => Code::Unauthenticated,
        NotSynced | NotCaughtUp | TooStale | ReaderStalled | NotLeader | QueueStopped
        | ShuttingDown | ReviewFailed | TokenLapsed => Code::Unavailable,
        LeaseLost => Code::Aborted,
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
