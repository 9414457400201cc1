//! A count that follows the changes.

use std::{mem::take, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{Count, GroupBy, MAX_GROUP_BYTES, Tally, size, sorted};
use crate::{
    model::{Error, Freshness, Pace},
    read::{Event, Options, Query, Reader, Subscription, watch::HEARTBEAT},
};

/// A report is sent no more often than this.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

impl Reader {
    pub async fn watch_count(self, query: Query, group_by: &str) -> Result<LiveCount, Error> {
        let by = self.group_by(&query, group_by).await?;
        let options = Options {
            inputs: by.inputs(),
            projection: query.projection.clone(),
            ..Options::default()
        };
        Ok(LiveCount {
            subscription: Subscription::open(self, query, options).await?,
            by,
            tally: Tally::default(),
            freshness: Freshness::default(),
            in_snapshot: true,
            is_fresh_start: true,
            quiet_until: Instant::now(),
        })
    }
}

/// It holds no object, only a number for each group.
pub struct LiveCount {
    subscription: Subscription,
    by: GroupBy,
    tally: Tally,
    freshness: Freshness,
    /// The tally lacks objects until the snapshot is complete.
    in_snapshot: bool,
    /// The tally has begun again since the last report.
    is_fresh_start: bool,
    quiet_until: Instant,
}

impl LiveCount {
    /// Waits for the next report. It has all groups if the flag is set, and otherwise those that changed.
    pub async fn next(&mut self) -> Result<(Count, bool), Error> {
        let mut is_due = false;
        loop {
            let batch = if is_due && !self.in_snapshot {
                // The timeout would never strike while a batch is always ready.
                let waited = timeout_at(self.quiet_until, self.subscription.next());
                if Instant::now() >= self.quiet_until {
                    break;
                }
                let Ok(batch) = waited.await else { break };
                batch?
            } else {
                self.subscription.next().await?
            };
            let mut pace = Pace::default();
            for event in &batch.events {
                is_due |= self.apply(event)?;
                pace.keep().await;
            }
            let state = Freshness {
                expressions: self.subscription.watch().view().filter.report(),
                ..batch.state
            };
            // An empty batch is a heartbeat, or tells of a change in freshness.
            is_due |= batch.events.is_empty()
                || state.fault != self.freshness.fault
                || state.first_error() != self.freshness.first_error()
                || self.quiet_until.elapsed() >= HEARTBEAT;
            self.freshness = state;
        }
        self.quiet_until = Instant::now() + MIN_INTERVAL;
        let mut count = self.tally.report(self.freshness.clone());
        // Groups that have gone count towards a message's size too.
        if size(&count.groups) > MAX_GROUP_BYTES {
            count.groups = sorted(self.tally.groups.clone().into_iter().collect());
            self.is_fresh_start = true;
        }
        Ok((count, take(&mut self.is_fresh_start)))
    }

    /// Frees the snapshot and the hold on the log, because the reader has stalled.
    pub fn release(&mut self) {
        self.subscription.watch().release();
    }

    /// Returns whether the event calls for a report.
    fn apply(&mut self, event: &Event) -> Result<bool, Error> {
        let Self { by, tally, subscription, .. } = self;
        let view = subscription.watch().view();
        match event {
            Event::Added(new) => tally.add(by.of_new(view, new))?,
            Event::Deleted { old, .. } => tally.remove(by.of_old(old)),
            Event::Modified { old, new } => {
                let (before, after) = (by.of_old(old), by.of_new(view, new));
                if before == after {
                    return Ok(false);
                }
                tally.remove(before);
                tally.add(after)?;
            }
            Event::Reset => {
                *tally = Tally::default();
                self.in_snapshot = true;
                self.is_fresh_start = true;
            }
            Event::Synced => self.in_snapshot = false,
            Event::Resync(_) => {}
        }
        Ok(true)
    }
}
