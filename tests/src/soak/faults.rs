//! The kinds of fault, the order in which they come, and how the upstream ones (between the
//! sidecars and the cluster) are injected.

use std::time::Duration;

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::sleep;

use super::writer::Writers;
use crate::{ControlPlane, Relay};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    /// Close the sidecars' connections to the apiserver, and refuse new ones for a while.
    CutUpstream,
    /// Leave those connections open and silent.
    MuteUpstream,
    /// Delay that link, and split its bytes at random.
    SlowUpstream,
    /// Kill the apiserver and start it again.
    RestartApiserver,
    /// Cut, write, restart the apiserver and heal, so that the next watch gets 410.
    Expire,
    /// Close the connections of one sidecar's watchers and workers.
    CutClients,
    /// Delay that link, and split its bytes at random.
    SlowClients,
    /// SIGKILL a sidecar and start it again.
    KillSidecar,
}

impl Fault {
    /// Whether the fault hits one sidecar, and not the link to the cluster that both share.
    pub(super) fn is_local(self) -> bool {
        matches!(self, Self::CutClients | Self::SlowClients | Self::KillSidecar)
    }
}

/// Deals faults in a random order, each kind once before any comes again.
pub(super) struct FaultDeck {
    kinds: Vec<Fault>,
    left: Vec<Fault>,
    rng: StdRng,
}

impl FaultDeck {
    pub(super) fn new(kinds: Vec<Fault>, rng: &mut StdRng) -> Self {
        Self { kinds, left: Vec::new(), rng: StdRng::from_rng(rng) }
    }

    pub(super) fn draw(&mut self) -> Fault {
        if self.left.is_empty() {
            self.left.clone_from(&self.kinds);
            self.left.shuffle(&mut self.rng);
        }
        self.left.pop().expect("a plan has a local and an upstream kind of fault")
    }
}

/// The cluster, and the sidecars' link to it. Writers do not use that link.
pub(super) struct Upstream {
    pub(super) plane: ControlPlane,
    pub(super) relay: Relay,
}

impl Upstream {
    pub(super) async fn inject(&mut self, fault: Fault, outage: Duration, writers: &Writers) {
        match fault {
            Fault::CutUpstream | Fault::Expire => self.relay.cut(),
            Fault::MuteUpstream => self.relay.mute(),
            Fault::SlowUpstream => slow(&self.relay),
            _ => {}
        }
        sleep(outage).await;
        if matches!(fault, Fault::RestartApiserver | Fault::Expire) {
            writers.mark().await;
            // A write that the kill cut short would have an unknown outcome.
            let mut api = writers.pause().await;
            self.plane.restart_apiserver().await;
            *api = self.plane.api();
        }
        self.relay.heal();
    }
}

pub(super) fn slow(relay: &Relay) {
    relay.delay(Duration::from_millis(200));
    relay.rechunk(1500);
}
