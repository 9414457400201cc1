//! Why a request fails, in terms of no protocol.

use std::fmt::Display;

use informerd_syntax::{path, selector};

use crate::model::{Fault, FaultReason, Freshness};

/// Programs act on the reason; the message names the cause and the mend for people.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
    /// That of the cache, where the error is an answer from one.
    pub state: Option<Box<Freshness>>,
}

/// Each name is part of the API, as the `reason` of an `ErrorInfo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    ObjectNotFound,

    InvalidRequest,
    InvalidSelector,
    InvalidPath,
    InvalidExpression,
    InvalidVersion,
    InvalidToken,
    UnknownIndex,
    ClusterScoped,
    TooLarge,

    NotServed,
    NotWatchable,
    NotCached,
    OutOfScope,
    UnknownQueue,
    QueueConflict,
    LeaseRequired,
    LeaseRefused,

    Forbidden,
    SecretNotNamed,
    CallerForbidden,

    Unauthenticated,

    NotSynced,
    NotCaughtUp,
    TooStale,
    ReaderStalled,
    NotLeader,
    QueueStopped,
    ShuttingDown,
    ReviewFailed,
    TokenLapsed,
    OverShare,

    LeaseLost,
    ItemOverdue,
    PageExpired,

    TooManyCaches,
    TooManyIndexes,
    TooManyStreams,
    TooManyQueues,
    TooManyKeys,
}

impl Reason {
    pub fn because(self, message: impl Display) -> Error {
        Error { reason: self, message: message.to_string(), state: None }
    }
}

impl Error {
    pub fn with_freshness(self, state: Freshness) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    /// Says which part of a request it is about.
    pub fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn shutting_down() -> Self {
        Reason::ShuttingDown.because("informerd is shutting down: call again")
    }
}

/// The error of a request that the fault keeps from being answered.
impl From<&Fault> for Error {
    fn from(fault: &Fault) -> Self {
        match fault.reason {
            FaultReason::Forbidden => Reason::Forbidden.because(&fault.message),
            FaultReason::NotServed | FaultReason::Gone => Reason::NotServed.because(&fault.message),
            _ => Reason::NotSynced.because(format!("not synced yet: {}", fault.message)),
        }
    }
}

impl From<selector::Error> for Error {
    fn from(error: selector::Error) -> Self {
        Reason::InvalidSelector.because(error)
    }
}

impl From<path::Error> for Error {
    fn from(error: path::Error) -> Self {
        Reason::InvalidPath.because(error)
    }
}
