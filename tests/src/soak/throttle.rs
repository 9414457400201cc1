//! A stand-in for the apiserver that answers some requests with 429, and forwards the others.
//!
//! The real apiserver can't be made to throttle chosen requests. This is a [`Proxy`] behind TLS
//! with the apiserver's certificate, so that a relay can move a running sidecar to it.

use std::net::SocketAddr;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Action, ControlPlane, Proxy};

pub(super) struct Throttle(Proxy);

impl Throttle {
    pub(super) async fn start(plane: &ControlPlane) -> Self {
        Self(Proxy::with_tls(plane).await)
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Answers this share of the later requests with 429.
    pub(super) fn refuse(&self, share: f64, seed: u64) {
        let mut rng = StdRng::seed_from_u64(seed);
        self.0.intercept(move |_| match rng.random_bool(share) {
            true => Action::Throttle(1),
            false => Action::Forward,
        });
    }
}
