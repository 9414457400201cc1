//! Workers that wait for another process to leave a queue, because of `single_active`.
//!
//! Each has opened the caches of its own definition, so its mistakes were refused at its join and
//! it can take over at once. It is no candidate for a Lease until then.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use super::{Queues, Seat, Table};
use crate::{
    model::Error,
    queue::{
        running::Queue,
        state::{WorkerOptions, WorkerReport},
        worker::Worker,
    },
};

/// The workers that stand by for one queue, by serial number and so in the order of their joins.
#[derive(Default)]
pub struct Line(BTreeMap<u64, (WorkerOptions, Instant)>);

impl Line {
    pub fn first(&self) -> Option<u64> {
        self.0.keys().next().copied()
    }

    pub fn reports(&self) -> impl Iterator<Item = WorkerReport> {
        self.0.values().map(|(options, joined)| WorkerReport {
            options: options.clone(),
            in_flight: 0,
            age: joined.elapsed(),
            standing_by: true,
        })
    }
}

/// A place in a line, which is given up when this is dropped.
pub struct Standby {
    queues: Arc<Queues>,
    /// The queue that starts if the worker's definition differs from that of the running one.
    opened: Arc<Queue>,
    options: WorkerOptions,
    place: u64,
}

impl Standby {
    pub(super) fn new(
        queues: Arc<Queues>,
        table: &mut Table,
        opened: Arc<Queue>,
        options: WorkerOptions,
    ) -> Self {
        let Line(line) = table.lines.entry(opened.id.clone()).or_default();
        let place = line.keys().next_back().map_or(0, |last| last + 1);
        line.insert(place, (options.clone(), Instant::now()));
        tracing::debug!(queue = opened.id.name, worker = options.process, "a worker stands by");
        Self { queues, opened, options, place }
    }

    /// Waits for this worker's turn.
    pub async fn take_over(self) -> Result<Worker, Error> {
        let host = self.queues.host.clone();
        let worker = loop {
            let turnover = host.turnover.notified();
            if let Some(worker) = self.try_take_over()? {
                break worker;
            }
            host.draining.run_until_cancelled(turnover).await;
        };
        drop(self);
        worker.admitted().await?;
        Ok(worker)
    }

    fn try_take_over(&self) -> Result<Option<Worker>, Error> {
        let Self { queues, opened, options, place } = self;
        let table = &mut *queues.table.lock();
        let queue =
            match queues.seat(table, &opened.id, &opened.definition, options, Some(*place))? {
                Seat::In(queue) => queue,
                Seat::InNewQueue => queues.start(table, opened.clone()),
                Seat::Taken => return Ok(None),
            };
        Ok(Some(Worker::new(queues.host.clone(), queue, &opened.definition, options.clone())))
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        let lines = &mut self.queues.table.lock().lines;
        if let Some(Line(line)) = lines.get_mut(&self.opened.id) {
            line.remove(&self.place);
            if line.is_empty() {
                lines.remove(&self.opened.id);
            }
        }
        self.queues.host.turnover.notify_waiters();
    }
}
