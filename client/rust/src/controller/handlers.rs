//! The tasks that run handlers, across all the streams of one run.
//!
//! Aborting a task ends it at its next `.await`. A handler that blocks its thread can therefore
//! outlive its stream, and its key must not go to a second handler meanwhile.

use std::{collections::HashMap, future::pending};

use informerd_proto::v1;
use tokio::task::{self, AbortHandle, JoinSet};

use super::{HandlerResult, item::Receipt};

#[derive(Default)]
pub(super) struct Handlers {
    tasks: JoinSet<HandlerResult>,
    /// The handlers of the current stream's items.
    current: HashMap<task::Id, Handler>,
    /// The aborted handlers of earlier streams that may not have ended yet.
    abandoned: HashMap<task::Id, Handler>,
}

struct Handler {
    task: AbortHandle,
    receipt: Receipt,
    timed_out: bool,
}

impl Handlers {
    pub(super) fn spawn(
        &mut self,
        receipt: Receipt,
        handler: impl Future<Output = HandlerResult> + Send + 'static,
    ) {
        let task = self.tasks.spawn(handler);
        self.current.insert(task.id(), Handler { task, receipt, timed_out: false });
    }

    /// Whether every item of the current stream is done.
    pub(super) fn is_idle(&self) -> bool {
        self.current.is_empty()
    }

    /// Whether a handler from an earlier stream still has the key of `receipt`.
    pub(super) fn still_holds(&self, receipt: &Receipt) -> bool {
        let mut running = self.abandoned.values().filter(|handler| !handler.task.is_finished());
        running.any(|handler| handler.receipt.key() == receipt.key())
    }

    /// Aborts the handler of an item that has overrun. The item may be done already.
    pub(super) fn time_out(&mut self, item_id: u64) {
        if let Some(handler) = self.current.values_mut().find(|it| it.receipt.id == item_id) {
            handler.timed_out = true;
            handler.task.abort();
        }
    }

    /// Waits until a handler of the current stream has ended, and returns its outcome. Cancel safe.
    pub(super) async fn next_done(&mut self) -> v1::Done {
        while let Some(ended) = self.tasks.join_next_with_id().await {
            let (task, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
            self.abandoned.remove(&task);
            let Some(handler) = self.current.remove(&task) else { continue };
            if handler.timed_out {
                return handler.receipt.done(Err("cancelled after the item timeout".into()));
            }
            return handler.receipt.done(result);
        }
        pending().await
    }

    /// Aborts the handlers of a stream that has ended.
    pub(super) fn abandon(&mut self) {
        self.tasks.abort_all();
        self.abandoned.extend(self.current.drain());
    }

    /// Waits until every abandoned handler has ended. Cancel safe.
    pub(super) async fn ended(&mut self) {
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.abandoned.remove(&ended.map_or_else(|error| error.id(), |(task, _)| task));
        }
    }
}
