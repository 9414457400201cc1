//! Checks a reply's [`State`] against its request. An older informerd ignores the options that it
//! does not know, so those that change the answer must be confirmed.

use crate::{Error, Query, State, escape::Escaped};

/// The options of one request that informerd must confirm.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Required {
    consistent: bool,
    filter: bool,
    pub(crate) changed_when: bool,
}

impl Required {
    pub(crate) fn by(query: &Query) -> Self {
        let request = &query.request;
        Self {
            consistent: request.consistent,
            filter: !request.filter.is_empty(),
            changed_when: false,
        }
    }

    /// Fails if the informerd at `address` has ignored one of them.
    pub(crate) fn check(self, state: &State, address: &str) -> Result<(), Error> {
        let mut ignored = Vec::new();
        if self.consistent && !state.consistent {
            ignored.push("consistent");
        }
        if self.filter && state.expressions.is_none() {
            ignored.push("filter");
        }
        if self.changed_when && state.expressions.is_none() {
            ignored.push("changed_when");
        }
        if ignored.is_empty() {
            return Ok(());
        }
        Err(Error::server_too_old(address, &ignored.join(" and ")))
    }
}

/// Logs the first failure of an expression, once for a call, a watch or a worker.
#[derive(Debug, Default)]
pub(crate) struct ExpressionWarning {
    logged: bool,
}

impl ExpressionWarning {
    pub(crate) fn observe(&mut self, state: &State) {
        if let Some(report) = &state.expressions {
            self.log(&report.first_error);
        }
    }

    /// An empty `failure` is none.
    pub(crate) fn log(&mut self, failure: &str) {
        if self.logged || failure.is_empty() {
            return;
        }
        self.logged = true;
        tracing::warn!("an expression failed: {}", Escaped(failure));
    }
}
