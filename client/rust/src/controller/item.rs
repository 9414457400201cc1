//! One key to reconcile, and its outcome. The writes that a handler notes are sent separately from
//! its result, so they are reported even if it fails or panics.

use std::{iter, sync::mpsc, time::Duration};

use informerd_proto::v1::{self, item::Primary};
use serde::{Deserialize, Serialize};

use super::HandlerResult;
use crate::{Absence, Error, ErrorKind, Object, Trigger, escape::Escaped, query::duration};

/// informerd keeps no more of an error's text, and a message over its size limit would end the
/// stream.
const MAX_ERROR_BYTES: usize = 1024;

/// A key to reconcile. No other worker has it until the handler ends.
#[derive(Debug)]
pub struct Item {
    /// Empty for a cluster-scoped primary.
    pub namespace: String,
    /// The primary's name.
    pub name: String,
    /// The primary as the cache held it, or why there is none. Only [`Absence::NotFound`]
    /// says that it does not exist.
    pub object: Result<Object, Absence>,
    /// 1, plus the number of consecutive failures of this key.
    pub attempt: u32,
    /// What has enqueued the key since its last item that succeeded or failed for good: the first
    /// eight distinct things, oldest first. They explain an item, and are no record of changes.
    pub triggers: Vec<Trigger>,
    /// There were more triggers than these.
    pub more_triggers: bool,
    writes: mpsc::Sender<v1::Write>,
    /// In a unit test, this gets each noted object, and whether it was deleted.
    pub(crate) recorder: Option<mpsc::Sender<(Object, bool)>>,
}

/// How a reconcile ended, other than with an error that is worth a retry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing to do until the next change.
    Done,
    /// Come back after this long, or sooner on a change.
    RequeueAfter(Duration),
    /// It failed for this reason, and is not retried before the next change.
    Terminal(String),
}

impl Item {
    pub(crate) fn new(item: v1::Item) -> (Self, Receipt) {
        let v1::Item { id, namespace, name, primary, attempt, triggers, more_triggers } = item;
        let object = match primary {
            Some(Primary::Object(object)) => Ok(Object::new(object)),
            Some(Primary::Absent(why)) => Err(Absence::try_from(why).unwrap_or_default()),
            None => Err(Absence::Unspecified),
        };
        let (writes, wrote) = mpsc::channel();
        let receipt = Receipt { id, namespace: namespace.clone(), name: name.clone(), wrote };
        let recorder = None;
        (
            Self { namespace, name, object, attempt, triggers, more_triggers, writes, recorder },
            receipt,
        )
    }

    /// Notes the object that a create, update or patch returned. This key's next item is
    /// withheld until the cache holds that write.
    pub fn wrote(&self, object: &impl Serialize) -> Result<(), Error> {
        self.note(object, false)
    }

    /// Notes an object that was deleted, as last seen. This key's next item is withheld until
    /// the cache shows it gone or terminating.
    pub fn deleted(&self, object: &impl Serialize) -> Result<(), Error> {
        self.note(object, true)
    }

    fn note(&self, object: &impl Serialize, deleted: bool) -> Result<(), Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Written {
            api_version: String,
            kind: String,
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            #[serde(default)]
            namespace: String,
            resource_version: String,
            uid: String,
        }

        let Written { api_version, kind, metadata } = serde_json::to_string(object)
            .and_then(|json| serde_json::from_str(&json))
            .map_err(|error| {
                let message =
                    format!("a noted write must be an object from the apiserver: {error}");
                Error::new(ErrorKind::Decode, message)
            })?;
        if let Some(recorder) = &self.recorder {
            _ = recorder.send((Object::from_plain(object)?, deleted));
        }
        // The receiver is gone once the outcome was sent. A write noted that late is ignored.
        _ = self.writes.send(v1::Write {
            resource: format!("{api_version}/{kind}"),
            namespace: metadata.namespace,
            resource_version: metadata.resource_version,
            gone_uid: if deleted { metadata.uid } else { String::new() },
        });
        Ok(())
    }
}

/// What the worker keeps of an item while its handler runs, to report the outcome.
pub(crate) struct Receipt {
    pub(super) id: u64,
    namespace: String,
    name: String,
    wrote: mpsc::Receiver<v1::Write>,
}

impl Receipt {
    pub(super) fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    pub(super) fn done(self, result: HandlerResult) -> v1::Done {
        let wrote = self.wrote.try_iter().collect();
        let mut done = v1::Done { id: self.id, wrote, ..Default::default() };
        match result {
            Ok(Outcome::Done) => {}
            Ok(Outcome::RequeueAfter(delay)) => done.requeue_after = Some(duration(delay)),
            Ok(Outcome::Terminal(error)) => (done.error, done.terminal) = (Some(error), true),
            Err(error) => {
                let causes = iter::successors(error.source(), |&cause| cause.source());
                done.error = Some(causes.fold(error.to_string(), |text, c| format!("{text}: {c}")));
            }
        }
        if let Some(error) = &mut done.error {
            error.truncate(error.floor_char_boundary(MAX_ERROR_BYTES));
            tracing::warn!(
                namespace = %Escaped(&self.namespace),
                name = %Escaped(&self.name),
                terminal = done.terminal,
                "reconcile failed: {}",
                Escaped(error),
            );
        }
        done
    }
}
