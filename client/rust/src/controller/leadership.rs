//! Tells the program and the log when a worker starts and stops leading.

use super::Controller;
use crate::escape::Escaped;

/// Dropping it ends the lead, so the program is also told if it drops a running controller.
pub(super) struct Leadership<'a> {
    controller: &'a Controller,
    leading: bool,
}

impl<'a> Leadership<'a> {
    pub(super) fn new(controller: &'a Controller) -> Self {
        Self { controller, leading: false }
    }

    /// Reports a change. A queue with neither `single_active` nor a lease has no leader.
    pub(super) fn set(&mut self, leading: bool) {
        let Controller { join, on_leading } = self.controller;
        let has_leader = join.single_active || join.lease.is_some();
        if !has_leader || leading == self.leading {
            return;
        }
        self.leading = leading;
        let change = if leading { "started" } else { "stopped" };
        tracing::info!(queue = %Escaped(&join.queue), "{change} leading");
        on_leading.call(leading);
    }
}

impl Drop for Leadership<'_> {
    fn drop(&mut self) {
        self.set(false);
    }
}
