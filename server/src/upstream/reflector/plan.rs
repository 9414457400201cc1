//! The reflector's transitions, as one pure function.

use std::time::Duration;

use http::StatusCode;
use informerd_syntax::frames;

use crate::{model::FaultReason, upstream::Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// List, then watch from there.
    List { by: Listing, from: Floor },
    /// Watch from the cache's version.
    Watch,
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

    /// The request was turned away for a reason that another form of it would meet too.
    fn is_turned_away(&self) -> bool {
        matches!(self, Self::Upstream(error) if error.reason() != FaultReason::Upstream)
            || matches!(
                self.code(),
                Some(StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE)
            )
    }
}

/// How a step ended.
#[derive(Debug)]
pub struct Outcome {
    /// It got as far as the watch. A list before that was published.
    pub watched: bool,
    /// The watch was open for a second or more.
    pub lasted: bool,
    /// `None` if the apiserver closed the watch cleanly.
    pub failure: Option<Failure>,
}

impl Outcome {
    pub const PANICKED: Self =
        Self { watched: false, lasted: false, failure: Some(Failure::Panic) };
}

#[derive(Debug, PartialEq, Eq)]
pub struct Next {
    pub step: Step,
    /// Back off first. No cycle of steps goes without a wait or a watch that lasted.
    pub wait: bool,
}

pub fn next(step: Step, outcome: &Outcome) -> Next {
    let (step, wait) = match (step, &outcome.failure) {
        (_, None) => (Step::Watch, !outcome.lasted),
        (_, Some(Failure::Panic)) => (Step::START, true),
        (_, Some(Failure::WentBack)) => (Step::START, false),
        (Step::List { by, from }, Some(failure)) if !outcome.watched => {
            after_list(by, from, failure)
        }
        (_, Some(failure)) if failure.is_expiry() => {
            (Step::RELIST, step != Step::Watch && !outcome.lasted)
        }
        // If it is served again, it is a new resource.
        (_, Some(failure)) if failure.code() == Some(StatusCode::NOT_FOUND) => (Step::START, true),
        (_, Some(failure)) if failure.is_turned_away() => {
            (Step::Watch, !outcome.lasted || failure.code().is_some())
        }
        // An event may have been lost, and would be again from the same version.
        (_, Some(_)) => (Step::RELIST, true),
    };
    Next { step, wait }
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
