//! Whatever makes an answer incomplete gets a warning on standard error.

use informerd_client::{Error, ErrorKind, ExpressionReport, State};

use crate::output::{escape, note};

/// For an answer that is printed once.
pub fn about(state: &State) {
    about_cache(state);
    if let Some(report) = &state.expressions {
        about_expressions(report);
    }
}

pub fn about_cache(state: &State) {
    if state.stale {
        let since = state.last_contact.map(|time| format!(" since {time}")).unwrap_or_default();
        note(&format!("warning: the cache is stale{since}: {}", state.message));
    }
    if !state.missing_namespaces.is_empty() {
        note(&format!("warning: namespaces left out: {}", state.missing_namespaces.join(", ")));
    }
}

/// For a stream, whose cache has lost or regained touch.
pub fn about_change(state: &State) {
    if state.stale || !state.missing_namespaces.is_empty() {
        about_cache(state);
    } else {
        note("the cache is current again");
    }
}

pub fn about_expressions(report: &ExpressionReport) {
    let first = escape(&report.first_error);
    match report.errors {
        0 => {}
        1 => note(&format!("warning: an expression failed once, on {first}")),
        times => note(&format!("warning: an expression failed {times} times, first on {first}")),
    }
}

/// The resources that a command has tried of its own accord, and that informerd does not give.
#[derive(Default)]
pub struct LeftOut {
    resources: Vec<String>,
    first_error: Option<Error>,
}

impl LeftOut {
    /// Takes note of a refusal, and returns any other error.
    pub fn add(&mut self, resource: &str, error: Error) -> Result<(), Error> {
        if !matches!(error.kind(), ErrorKind::FailedPrecondition | ErrorKind::PermissionDenied) {
            return Err(error);
        }
        self.resources.push(resource.into());
        self.first_error.get_or_insert(error);
        Ok(())
    }

    pub fn contains(&self, resource: &str) -> bool {
        self.resources.iter().any(|known| known == resource)
    }

    pub fn into_first_error(self) -> Option<Error> {
        self.first_error
    }

    pub fn warn(&self) {
        if let Some(error) = &self.first_error {
            let resources = self.resources.join(", ");
            note(&escape(&format!(
                "warning: resources left out: {resources}; the first because {error}"
            )));
        }
    }
}
