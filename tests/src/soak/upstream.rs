//! Injects the upstream faults: those of the cluster, and of the sidecars' link to it.

use std::time::Duration;

use informerd_proto::v1::state::Reason;
use rand::{RngExt, rngs::StdRng};
use tokio::time::sleep;

use super::{
    Fault,
    faults::slow,
    probe::Probe,
    throttle::Throttle,
    writer::{Marks, Writers},
};
use crate::{ControlPlane, Relay};

/// How long the lagging apiserver waits for each read from etcd, and etcd for each read from it.
const LAG: Duration = Duration::from_millis(400);

/// The cluster, and the sidecars' link to it. Writers do not use that link.
pub(super) struct Upstream {
    pub(super) plane: ControlPlane,
    pub(super) relay: Relay,
    /// The steady sidecar's caches. Some faults last until one of these caches has met them.
    pub(super) steady: [Probe; 2],
    pub(super) rng: StdRng,
}

impl Upstream {
    /// Injects `fault`, and returns once it has ended.
    pub(super) async fn inject(&mut self, fault: Fault, writers: &[Writers; 2]) {
        let [pod_templates, widgets] = writers;
        match fault {
            Fault::CutUpstream => self.disturb_link(Relay::cut).await,
            Fault::MuteUpstream => self.disturb_link(Relay::mute).await,
            Fault::SlowUpstream => self.disturb_link(slow).await,
            Fault::RestartApiserver => self.restart_apiserver(writers).await,
            Fault::Expire => {
                self.relay.cut();
                self.restart_apiserver(writers).await;
            }
            Fault::LaggingPeer => self.visit_lagging_peer(pod_templates).await,
            Fault::LackingPeer => self.visit_lacking_peer().await,
            Fault::Throttle => self.throttle().await,
            Fault::RecreateCrd => self.recreate_crd(widgets, false).await,
            Fault::ReplaceCrd => self.recreate_crd(widgets, true).await,
            Fault::UpgradeCrd => self.upgrade_crd(widgets).await,
            _ => unreachable!("{fault:?} is a local fault"),
        }
        self.relay.heal();
    }

    async fn disturb_link(&mut self, disturb: fn(&Relay)) {
        disturb(&self.relay);
        self.linger().await;
    }

    async fn restart_apiserver(&mut self, [pod_templates, widgets]: &[Writers; 2]) {
        self.linger().await;
        pod_templates.mark().await;
        widgets.mark().await;
        // A write that the kill cut short would have an unknown outcome.
        let mut apis = [pod_templates.pause().await, widgets.pause().await];
        self.plane.restart_apiserver().await;
        for api in &mut apis {
            **api = self.plane.api();
        }
    }

    async fn visit_lagging_peer(&mut self, pod_templates: &Writers) {
        // An apiserver has no history from before its start, so a cut now forces a relist there.
        self.maybe_cut();
        let etcd = Relay::start(self.plane.etcd_address()).await;
        let peer = self.plane.start_peer_via(etcd.address(), &[]).await;
        etcd.delay(LAG);
        // Meanwhile the sidecars get ahead of the peer, unless they are cut off.
        self.linger().await;
        self.relay.redirect(peer.address());
        self.relay.heal();
        self.steady[0].reach(pod_templates.mark().await).await;
        self.linger().await;
        self.relay.redirect(self.plane.address());
    }

    async fn visit_lacking_peer(&mut self) {
        let peer = self.plane.start_peer(&["--runtime-config=/v1/podtemplates=false"]).await;
        self.relay.redirect(peer.address());
        self.steady[0].wait_until_stale(Reason::NotServed).await;
        self.linger().await;
        self.relay.redirect(self.plane.address());
    }

    async fn throttle(&mut self) {
        let throttle = Throttle::start(&self.plane).await;
        throttle.refuse(1.0, self.rng.random());
        self.relay.redirect(throttle.address());
        self.steady[0].wait_until_stale(Reason::Throttled).await;
        throttle.refuse(0.25, self.rng.random());
        // A reflector may be deep in its backoff, so wait for one to get through.
        self.steady[0].reach(Marks::default()).await;
        self.linger().await;
        self.relay.redirect(self.plane.address());
    }

    /// The sidecars see all of it, or miss the deletes and find the CRD gone, or miss all of it.
    async fn recreate_crd(&mut self, widgets: &Writers, switches_version: bool) {
        let api = widgets.pause().await;
        let is_cut = self.maybe_cut();
        widgets.delete_crd(&api).await;
        if !is_cut || self.rng.random() {
            self.relay.heal();
            self.steady[1].wait_until_refused("NOT_SERVED").await;
        }
        self.linger().await;
        if switches_version {
            widgets.switch_version();
        }
        widgets.install_crd(&api).await;
        drop(api);
        widgets.create_idle_objects().await;
    }

    async fn upgrade_crd(&mut self, widgets: &Writers) {
        self.maybe_cut();
        self.linger().await;
        let api = widgets.pause().await;
        widgets.switch_version();
        widgets.install_crd(&api).await;
    }

    /// Cuts the link half of the time, and says whether it did.
    fn maybe_cut(&mut self) -> bool {
        let cuts = self.rng.random();
        if cuts {
            self.relay.cut();
        }
        cuts
    }

    /// Lets the fault last for a random time.
    async fn linger(&mut self) {
        sleep(Duration::from_millis(self.rng.random_range(200..3000))).await;
    }
}
