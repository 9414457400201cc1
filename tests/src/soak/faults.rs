//! The kinds of fault, and the order in which they come.

use std::time::Duration;

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::subject::Subject;
use crate::{Relay, history::Upset};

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
    /// Move the link to a second apiserver, whose own link to etcd is delayed.
    LaggingPeer,
    /// Move the link to a second apiserver that does not serve PodTemplates.
    LackingPeer,
    /// Answer every request with 429, and then a quarter of them.
    Throttle,
    /// Delete the CRD, and create it again.
    RecreateCrd,
    /// Delete the CRD, and create it again with another version.
    ReplaceCrd,
    /// Make the CRD serve its objects in another version, and no longer in the cached one.
    UpgradeCrd,
    /// Close the connections of one sidecar's watchers and workers.
    CutClients,
    /// Delay that link, and split its bytes at random.
    SlowClients,
    /// Crash one sidecar's worker processes and start new ones, twice in a row.
    CrashWorkers,
    /// Start new worker processes beside the old ones, and then crash the old ones.
    RollWorkers,
    /// SIGKILL a sidecar and start it again.
    KillSidecar,
    /// Reload a config that adds or removes a cache of a third resource.
    ReloadOther,
    /// Reload a config that gives a cache another scope with the same objects.
    ReloadScope,
    /// Reload a config without one of the caches, and then the config with it.
    ReloadWithout,
    /// Reload a config with a mistake, and then the good config.
    ReloadBad,
    /// Give the controller and the witnesses a new token, and revoke an old one. Shared mode only.
    RotateToken,
    /// Reload a config that cuts the roamers' share of CPU, or restores it. Shared mode only.
    ReloadShare,
}

impl Fault {
    /// Whether the fault hits one sidecar, and not the cluster or the link to it, which both share.
    pub(super) fn is_local(self) -> bool {
        use Fault::*;
        let is_reload = matches!(self, ReloadOther | ReloadScope | ReloadWithout | ReloadBad);
        is_reload
            || self.needs_shared_mode()
            || matches!(self, CutClients | SlowClients | CrashWorkers | RollWorkers | KillSidecar)
    }

    pub(super) fn needs_shared_mode(self) -> bool {
        matches!(self, Self::RotateToken | Self::ReloadShare)
    }

    /// Whether the fault leaves a cache with no objects. The steady sidecar is spared those faults.
    pub(super) fn empties_a_cache(self) -> bool {
        matches!(self, Self::KillSidecar | Self::ReloadWithout)
    }

    /// What an upstream fault is to a cache of `subject`.
    pub(super) fn upset(self, subject: Subject) -> Upset {
        match (self, subject) {
            (Self::RecreateCrd | Self::ReplaceCrd, Subject::Widgets) => Upset::CrdDeletion,
            (Self::UpgradeCrd, Subject::Widgets) => Upset::Replacement,
            _ => Upset::Outage,
        }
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

    pub(super) fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    pub(super) fn draw(&mut self) -> Fault {
        if self.left.is_empty() {
            self.left.clone_from(&self.kinds);
            self.left.shuffle(&mut self.rng);
        }
        self.left.pop().expect("a plan has a local and an upstream kind of fault")
    }
}

pub(super) fn slow(relay: &Relay) {
    relay.delay(Duration::from_millis(200));
    relay.rechunk(1500);
}
