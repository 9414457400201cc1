//! Proves that a resource is gone, by reading its CustomResourceDefinition.
//!
//! A 404 for the resource is no proof: the apiserver that gave it may be of another release, or
//! have other flags, than its peers. A GET of the CRD is a consistent read, so every apiserver
//! answers it alike. Built-in and aggregated resources have no CRD either, so the CRD's absence
//! counts only if the CRD existed when the resource was last listed.

use std::time::Duration;

use informerd_syntax::selector::is_built_in;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Reflector, request::METADATA};
use crate::{
    model::Resource,
    upstream::{Upstream, read},
};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// The longest that a read of the CRD may hold up a reflector.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a cache waits before it repeats a first read that gave no answer.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// What the reflectors of one cache know of its CRD. It is locked during a read, so that one
/// read serves them all.
#[derive(Default)]
pub struct Crd(Mutex<Reads>);

#[derive(Default)]
struct Reads {
    /// Whether the CRD existed while the resource was served. `None` until a read has said.
    existed: Option<bool>,
    /// When the last read for `existed` began.
    noted_at: Option<Instant>,
    /// When the last read after a 404 began.
    checked_at: Option<Instant>,
    /// Whether that read found the CRD absent.
    absent: bool,
}

impl Crd {
    /// The name of the CRD that may define `resource`. A CRD's group always has a dot.
    pub fn name(Resource { group, plural, .. }: &Resource) -> Option<String> {
        (group.contains('.') && !is_built_in(group)).then(|| format!("{plural}.{group}"))
    }
}

impl Reflector {
    /// Notes whether the resource, which has just been served, has a CRD. After a relist an
    /// earlier answer is checked again, since the resource may have been defined anew.
    pub(super) async fn note_crd(&self, relisted: bool) {
        let Some(name) = Crd::name(&self.target.resource) else { return };
        let mut reads = self.target.crd.0.lock().await;
        let due = match (reads.existed, reads.noted_at) {
            (_, None) => true,
            (_, Some(noted_at)) if relisted => noted_at <= self.heard,
            (None, Some(noted_at)) => noted_at.elapsed() >= RETRY_AFTER,
            (Some(_), Some(_)) => false,
        };
        if !due {
            return;
        }
        reads.noted_at = Some(Instant::now());
        reads.existed = self.upstream.crd_exists(&name).await.or(reads.existed);
    }

    /// Whether the CRD that defined the resource has been deleted.
    pub(super) async fn is_gone(&mut self) -> bool {
        let Some(name) = Crd::name(&self.target.resource) else { return false };
        let mut reads = self.target.crd.0.lock().await;
        if reads.existed != Some(true) {
            return false;
        }
        // Another reflector's read will do if it is newer than all that this one knows.
        if reads.checked_at <= Some(self.heard.max(self.crd_checked)) {
            let started = Instant::now();
            reads.absent = self.upstream.crd_exists(&name).await == Some(false);
            reads.checked_at = Some(started);
        }
        self.crd_checked = Instant::now();
        reads.absent
    }
}

impl Upstream {
    /// `None` if the apiserver does not say, as when informerd may not read the CRD.
    pub async fn crd_exists(&self, name: &str) -> Option<bool> {
        let path = format!("{CRDS}/{name}");
        let get = async { read(self.send(&path, METADATA).await?).await };
        match timeout(READ_TIMEOUT, get).await.ok()? {
            Ok(_) => Some(true),
            Err(error) if error.is_absence_of(name) => Some(false),
            Err(error) => {
                tracing::debug!("cannot read the CRD {name}: {error}");
                None
            }
        }
    }
}
