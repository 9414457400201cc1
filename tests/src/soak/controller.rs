//! A controller that runs on both sidecars under one Lease, and someone who edits its children.
//!
//! The owners never change, so only `owns` can wake them. The edits come in small bursts, and the
//! next burst waits until the last one has been seen. That goes on through the faults, and does not
//! keep to the rounds: a round need not wait for the Lease of a killed sidecar to expire.

mod replica;

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{sync::mpsc::unbounded_channel, time::sleep};

use self::replica::Replica;
use super::{
    clients::settle,
    dialer::Connection,
    subject::{NAMESPACES, summarize},
};
use crate::{
    Api,
    api::parse_json,
    config_map, eventually,
    history::{Exercised, LeaderStep, Leadership, Violation},
};

pub(super) const OWNERS: &str = "configmaps";
/// The reply to the delete of one of these has the version of the delete.
pub(super) const CHILDREN: &str = "serviceaccounts";
pub(super) const NAMESPACE: &str = NAMESPACES[0];
pub(super) const KEYS: [&str; 4] = ["a", "b", "c", "d"];
pub(super) const CONCURRENCY: u32 = 2;

pub(super) struct Controller {
    api: Api,
    sidecars: [Connection; 2],
    leadership: RefCell<Leadership>,
    /// How many bursts of edits the controller has seen.
    bursts: Cell<u64>,
}

impl Controller {
    pub(super) async fn new(api: Api, sidecars: [Connection; 2]) -> Self {
        for key in KEYS {
            api.create(&config_map(NAMESPACE, key, "")).await;
        }
        Self { api, sidecars, leadership: RefCell::default(), bursts: Cell::default() }
    }

    /// Runs until the first violation.
    pub(super) async fn run(&self, mut rng: StdRng) -> Violation {
        let (recording, mut steps) = unbounded_channel();
        let replicas = join_all(self.sidecars.iter().enumerate().map(|(sidecar, connection)| {
            let replica = Replica { sidecar, connection, api: &self.api, recording: &recording };
            replica.run(StdRng::from_rng(&mut rng))
        }));
        let edits = async {
            loop {
                sleep(Duration::from_millis(rng.random_range(0..500))).await;
                for _ in 0..rng.random_range(1..=3) {
                    if let Some(step) = self.edit_a_child(&mut rng).await {
                        _ = recording.send(step);
                    }
                }
                let check = |steps: &[LeaderStep]| {
                    let mut leadership = self.leadership.borrow_mut();
                    leadership.feed(steps).map(|()| leadership.check_at_rest())
                };
                if let Err(violation) = settle(&mut steps, check).await {
                    return violation;
                }
                self.bursts.update(|bursts| bursts + 1);
            }
        };
        tokio::select! {
            violation = edits => violation,
            _ = replicas => unreachable!("a replica runs for ever"),
        }
    }

    async fn edit_a_child(&self, rng: &mut StdRng) -> Option<LeaderStep> {
        let key = KEYS[rng.random_range(0..KEYS.len())];
        let path = Api::object_path(&child(key));
        let version = if rng.random() {
            try_write(&self.api, "DELETE", &path, &Value::Null).await?
        } else {
            let patch = json!({"metadata": {"labels": {"edit": rng.random::<u32>().to_string()}}});
            try_write(&self.api, "PATCH", &path, &patch).await?
        };
        Some(LeaderStep::Edited { key: key.into(), version })
    }

    /// Waits until the latest edits have been seen, so that a later fault can't hide a missed one
    /// by making every key come again. With no leader, every key is about to come anyway.
    pub(super) async fn catch_up(&self) {
        let before = self.bursts.get();
        eventually("the controller to see its children's edits", async || {
            (self.bursts.get() > before || !self.leadership.borrow().has_leader()).then_some(())
        })
        .await;
    }

    /// Waits until each rule has been put to the test.
    pub(super) async fn exercised(&self) -> Exercised {
        eventually("`owns`, `wrote` and a handover of the Lease to be exercised", async || {
            let exercised = self.leadership.borrow().exercised;
            let Exercised { child_edits, reads_after_writes, handovers } = exercised;
            (child_edits > 0 && reads_after_writes > 0 && handovers > 0).then_some(exercised)
        })
        .await
    }
}

fn child_name(owner: &str) -> String {
    format!("child-of-{owner}")
}

fn child(owner: &str) -> Value {
    let reference = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": owner, "controller": true,
    });
    let metadata =
        json!({"namespace": NAMESPACE, "name": child_name(owner), "ownerReferences": [reference]});
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
}

/// Returns the version of the write, or `None` if it was refused or has an unknown outcome.
async fn try_write(api: &Api, method: &str, path: &str, body: &Value) -> Option<u64> {
    let Ok((200..300, reply)) = api.try_request(method, path, body).await else { return None };
    let version = summarize(&parse_json(&reply)).version;
    assert!(version > 0, "the reply to {method} {path} has no version");
    Some(version)
}
