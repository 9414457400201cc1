//! Makes sense of the writes that a worker reports. One that makes none is skipped, since the
//! reconcile is done and cannot mend it. It is logged once, and shown in `Status`.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use super::Write;
use crate::{
    model::{Deadline, Reason},
    read::Barrier,
    registry::Registry,
};

/// Mistakes are remembered for this many resources.
const MAX_RESOURCES: usize = 16;
const MAX_SPELLING_BYTES: usize = 512;
const MAX_NAMESPACE_BYTES: usize = 63;

/// An entry of `wrote`, as the worker sent it.
pub struct ReportedWrite {
    pub resource: String,
    pub namespace: String,
    pub resource_version: String,
    pub gone_uid: String,
}

/// Why writes were skipped, by their resource as it was spelled. The reason is `None` until
/// discovery has confirmed that an unknown resource is not just new.
#[derive(Clone, Default)]
pub struct SkippedWrites(Arc<Mutex<BTreeMap<String, Option<String>>>>);

impl SkippedWrites {
    /// Returns the write, or notes why it is skipped. `queue` is the queue's name, for the log.
    pub fn check(
        &self,
        registry: &Arc<Registry>,
        queue: &str,
        reported: ReportedWrite,
    ) -> Option<Write> {
        let ReportedWrite { resource: spelling, namespace, resource_version, gone_uid } = reported;
        let spelling = &spelling[..spelling.floor_char_boundary(MAX_SPELLING_BYTES)];
        let problem = match (registry.known(spelling), Barrier::parse(&resource_version, &gone_uid))
        {
            (None, _) => None,
            _ if namespace.len() > MAX_NAMESPACE_BYTES => {
                Some("its `namespace` is too long".into())
            }
            (_, Err(error)) => Some(error.message),
            (_, Ok(None)) => Some("it has neither a `resource_version` nor a `gone_uid`".into()),
            (Some(name), Ok(Some(barrier))) => {
                let namespace = if name.resource.namespaced { namespace } else { String::new() };
                return Some(Write { resource: name.resource, namespace, barrier });
            }
        };
        let mut skipped = self.0.lock();
        if skipped.len() < MAX_RESOURCES && !skipped.contains_key(spelling) {
            skipped.insert(spelling.to_owned(), None);
            let note = self.clone().note(registry.clone(), queue.into(), spelling.into(), problem);
            tokio::spawn(note);
        }
        None
    }

    async fn note(
        self,
        registry: Arc<Registry>,
        queue: String,
        spelling: String,
        problem: Option<String>,
    ) {
        let problem = match problem {
            None => (registry.resolve(&spelling, Deadline::new(None)).await.err())
                .filter(|error| error.reason != Reason::NotSynced)
                .map(|error| error.message),
            problem => problem,
        };
        let Some(problem) = problem else { return drop(self.0.lock().remove(&spelling)) };
        let hint = format!("a write to {spelling:?} in `wrote` is not waited for: {problem}");
        tracing::warn!(queue, "{hint}");
        self.0.lock().insert(spelling, Some(hint));
    }

    pub fn hints(&self) -> Vec<String> {
        self.0.lock().values().flatten().cloned().collect()
    }
}
