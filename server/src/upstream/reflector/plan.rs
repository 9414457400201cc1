//! The reflector's transitions, as one pure function.

use std::time::Duration;

use http::StatusCode;
use informerd_syntax::frames;

use crate::{model::FaultReason, upstream::Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// List, then watch from there.
    List { by: Listing, from: Floor },
    /// Check the apiserver's version with a probe, then watch from the cache's version.
    Watch,
    /// Send a watch that was throttled again, with no probe.
    RepeatWatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Stream,
    Pages,
}

/// The oldest state that a list may show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floor {
    /// The present: a consistent read.
    Now,
    /// The cache's version, which is cheaper for the apiserver.
    Cached,
}

impl Step {
    pub const START: Self = Self::List { by: Listing::Stream, from: Floor::Now };
    const RELIST: Self = Self::List { by: Listing::Stream, from: Floor::Cached };
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Upstream(#[from] Error),
    #[error("the streaming list did not end")]
    NoEnd,
    #[error("the watch closed at once")]
    ClosedAtOnce,
    #[error("the apiserver's versions went backwards")]
    WentBack,
    #[error("a panic")]
    Panic,
}

impl From<frames::Error> for Failure {
    fn from(error: frames::Error) -> Self {
        Self::Upstream(error.into())
    }
}

impl Failure {
    fn code(&self) -> Option<StatusCode> {
        if let Self::Upstream(error) = self { error.code() } else { None }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Upstream(error) = self { error.retry_after() } else { None }
    }

    /// The version or the continue token is too old.
    pub fn is_expiry(&self) -> bool {
        self.code() == Some(StatusCode::GONE)
    }

    /// The apiserver, or a proxy before it, is in trouble. A 504 is not among these, as it is
    /// also how the apiserver refuses a version that is too large.
    fn is_server_error(&self) -> bool {
        self.code()
            .is_some_and(|code| code.is_server_error() && code != StatusCode::GATEWAY_TIMEOUT)
    }

    /// The request was turned away for a reason that another form of it would meet too.
    fn is_turned_away(&self) -> bool {
        matches!(self, Self::Upstream(error) if error.reason() != FaultReason::Upstream)
            || matches!(
                self.code(),
                Some(StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE)
            )
    }
}

/// How far a step got. Past `Start`, its list was published or its probe was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reached {
    Start,
    WatchRequest,
    OpenWatch,
}

/// How a step ended.
#[derive(Debug)]
pub struct Outcome {
    pub reached: Reached,
    /// The watch was open for a second or more.
    pub lasted: bool,
    /// `None` if the apiserver closed the watch cleanly.
    pub failure: Option<Failure>,
}

impl Outcome {
    pub const PANICKED: Self = Self::failed(Reached::Start, Failure::Panic);

    /// A step that failed before its watch was open.
    pub const fn failed(reached: Reached, failure: Failure) -> Self {
        Self { reached, lasted: false, failure: Some(failure) }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Next {
    pub step: Step,
    /// Back off first. No cycle of steps goes without a wait or a watch that lasted.
    pub wait: bool,
}

pub fn next(step: Step, outcome: &Outcome) -> Next {
    let unopened = outcome.reached == Reached::WatchRequest;
    let (step, wait) = match (step, &outcome.failure) {
        (_, None) => (Step::Watch, !outcome.lasted),
        (_, Some(Failure::Panic)) => (Step::START, true),
        (_, Some(Failure::WentBack)) => (Step::START, false),
        (Step::List { by, from }, Some(failure)) if outcome.reached == Reached::Start => {
            after_list(by, from, failure)
        }
        (_, Some(failure)) if failure.is_expiry() => {
            (Step::RELIST, matches!(step, Step::List { .. }) && !outcome.lasted)
        }
        // When it is served again, it may be a new resource of the same name.
        (_, Some(failure)) if failure.code() == Some(StatusCode::NOT_FOUND) => (Step::START, true),
        (_, Some(Failure::Upstream(error))) if unopened && is_throttling(error) => {
            (Step::RepeatWatch, true)
        }
        // A watch that never opened has lost no event, so the cache's list is still good.
        (_, Some(failure)) if unopened && failure.is_server_error() => (Step::Watch, true),
        (_, Some(failure)) if failure.is_turned_away() => {
            (Step::Watch, !outcome.lasted || failure.code().is_some())
        }
        // An event may have been lost, and would be again from the same version.
        (_, Some(_)) => (Step::RELIST, true),
    };
    Next { step, wait }
}

/// Whether the answer asks for the same request to be sent again later.
pub fn is_throttling(error: &Error) -> bool {
    match error.code() {
        Some(StatusCode::TOO_MANY_REQUESTS) => true,
        Some(StatusCode::SERVICE_UNAVAILABLE) => error.retry_after().is_some(),
        _ => false,
    }
}

fn after_list(by: Listing, from: Floor, failure: &Failure) -> (Step, bool) {
    // A 504 is how the apiserver says that the version is too large.
    let bad_floor = failure.is_expiry() || failure.code() == Some(StatusCode::GATEWAY_TIMEOUT);
    match (by, from) {
        (_, Floor::Cached) if bad_floor => (Step::List { by, from: Floor::Now }, false),
        _ if failure.is_expiry() || failure.is_turned_away() => (Step::List { by, from }, true),
        (Listing::Stream, _) => (Step::List { by: Listing::Pages, from }, false),
        (Listing::Pages, _) => (Step::List { by, from }, true),
    }
}
