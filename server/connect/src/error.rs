//! Why a client can't be made, and why a request got no reply.

use std::{error::Error as StdError, iter};

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "found no kubeconfig and no in-cluster credentials: pass --kubeconfig, set KUBECONFIG, \
         or run in a pod with a service account token"
    )]
    NoCluster,
    #[error(
        "cannot use the kubeconfig ({0}): check it with `kubectl config view`, and --kubeconfig \
         and --context"
    )]
    Kubeconfig(String),
    #[error(
        "cannot load the credentials ({0}): see that `kubectl version` works with the same \
         kubeconfig"
    )]
    Credentials(String),
}

/// A failure of a request or of its reply's body. It is among the sources of kube's error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Credentials(String),
    #[error("{0}")]
    Unreachable(String),
    /// The link broke some time before the failure showed, by [`crate::DEAD_LINK`] at most.
    #[error("the connection went silent")]
    Silent,
}

/// `error`, and then each of its sources.
pub(crate) fn sources<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The text of the innermost source, which is the one that names the cause.
pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    sources(error).last().unwrap_or(error).to_string()
}
