//! How a request to the apiserver fails. No message quotes an object or a credential.

use std::{error::Error as StdError, iter, time::Duration};

use http::StatusCode;
use informerd_syntax::{frames, meta::Unreadable};
use serde::Deserialize;

use crate::model::{Fault, FaultReason};

const MAX_MESSAGE_BYTES: usize = 512;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    /// The link broke some time before this showed, by `DEAD_LINK` at most.
    #[error("the connection went silent")]
    Silent,
    #[error("it is not ready")]
    NotReady,
    /// informerd could not get credentials to send, for example because its exec plugin failed.
    #[error("{0}")]
    Credentials(String),
    #[error("{}: {message}", code.as_u16())]
    Status {
        code: StatusCode,
        message: String,
        retry_after: Option<Duration>,
        /// The name of the object that a 404 says is absent. A 404 for an unknown path has none.
        missing: Option<String>,
    },
    #[error("its reply is unreadable: {0}")]
    Unreadable(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
    details: Option<Details>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    name: Option<String>,
    retry_after_seconds: Option<u64>,
}

impl Error {
    /// From a `Status` object. Its own code counts where `code` is 200, as in a watch.
    pub fn status(code: StatusCode, retry_after: Option<u64>, body: &[u8]) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let code = match code {
            StatusCode::OK => status.code.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            code => code,
        };
        let mut message = status.message.replace('\n', " ");
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        // A gateway's 401 may quote the token. The apiserver's own says nothing of use.
        if message.is_empty() || code == StatusCode::UNAUTHORIZED {
            message = code.canonical_reason().unwrap_or("no reason given").to_owned();
        }
        let details = status.details.unwrap_or_default();
        let seconds = retry_after.or(details.retry_after_seconds);
        let retry_after = seconds.map(|s| Duration::from_secs(s).min(MAX_RETRY_AFTER));
        let not_found = code == StatusCode::NOT_FOUND && status.reason == "NotFound";
        let missing = details.name.filter(|name| not_found && !name.is_empty());
        Self::Status { code, message, retry_after, missing }
    }

    /// From the failure of a request that got no reply, or of a reply's body.
    pub fn transport(error: &(dyn StdError + 'static)) -> Self {
        let sources = || iter::successors(Some(error), |&error| error.source());
        match sources().find_map(|error| error.downcast_ref()) {
            Some(informerd_connect::Error::Credentials(why)) => Self::Credentials(why.clone()),
            Some(informerd_connect::Error::Silent) => Self::Silent,
            _ => Self::Unreachable(sources().last().unwrap_or(error).to_string()),
        }
    }

    pub fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the apiserver serves the resource, and says that it has no object called `name`.
    pub fn is_absence_of(&self, name: &str) -> bool {
        matches!(self, Self::Status { missing: Some(missing), .. } if missing == name)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub fn reason(&self) -> FaultReason {
        match self {
            Self::Unreachable(_) | Self::Silent | Self::NotReady => FaultReason::Unreachable,
            Self::Credentials(_) => FaultReason::Unauthorized,
            Self::Unreadable(_) => FaultReason::Upstream,
            Self::Status { code, .. } => match code.as_u16() {
                401 => FaultReason::Unauthorized,
                403 => FaultReason::Forbidden,
                404 | 405 => FaultReason::NotServed,
                429 => FaultReason::Throttled,
                _ => FaultReason::Upstream,
            },
        }
    }

    /// The cause and the remedy, for a request about `subject` to the apiserver at `address`.
    pub fn fault(&self, subject: &str, address: &str) -> Fault {
        let message = match self.reason() {
            FaultReason::Unreachable => format!(
                "cannot reach the apiserver at {address} for {subject} ({self}); retrying: check \
                 that the cluster is up, and --kubeconfig and --context"
            ),
            FaultReason::Unauthorized if self.code().is_none() => format!(
                "informerd cannot get its credentials ({self}); retrying: see that `kubectl \
                 version` works with the same kubeconfig"
            ),
            FaultReason::Unauthorized => format!(
                "the apiserver does not accept informerd's credentials ({self}); retrying: renew \
                 them, and see that `kubectl version` works with the same kubeconfig"
            ),
            FaultReason::Forbidden => {
                format!("informerd may not read {subject} ({self}): grant it list and watch")
            }
            FaultReason::NotServed => {
                format!("the cluster does not serve, or cannot watch, {subject} ({self})")
            }
            FaultReason::Throttled => {
                format!("the apiserver is throttling {subject} ({self}); waiting")
            }
            _ => format!("the apiserver failed on {subject} ({self}); retrying"),
        };
        Fault::new(self.reason(), message)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::transport(&error)
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<frames::Error> for Error {
    fn from(error: frames::Error) -> Self {
        match error {
            frames::Error::Status(json) => Self::status(StatusCode::OK, None, json.as_bytes()),
            frames::Error::Unreadable(why) => Self::Unreadable(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_401_is_never_quoted() {
        let error = Error::status(StatusCode::UNAUTHORIZED, None, br#"{"message": "bad: s3cr3t"}"#);
        assert_eq!(error.to_string(), "401: Unauthorized");
    }

    #[test]
    fn only_a_404_that_names_the_object_shows_its_absence() {
        let named = br#"{"reason": "NotFound", "details": {"name": "a"}}"#;
        let unnamed = br#"{"reason": "NotFound", "details": {}}"#;
        assert!(Error::status(StatusCode::NOT_FOUND, None, named).is_absence_of("a"));
        assert!(!Error::status(StatusCode::NOT_FOUND, None, named).is_absence_of("b"));
        assert!(!Error::status(StatusCode::NOT_FOUND, None, unnamed).is_absence_of("a"));
        assert!(!Error::status(StatusCode::FORBIDDEN, None, named).is_absence_of("a"));
    }
}
