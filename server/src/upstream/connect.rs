//! Makes an [`Upstream`] from a kubeconfig, or from the pod's service account.

use std::path::Path;

use informerd_connect::{Context, SetupError};
use ring::digest::{SHA256, digest};

use super::Upstream;

const USER_AGENT: &str = concat!("informerd/", env!("CARGO_PKG_VERSION"));

impl Upstream {
    /// Loads the credentials. It sends nothing, so the apiserver need not be up. Dropping the
    /// future kills any exec plugin that it is waiting for.
    pub async fn connect(file: Option<&Path>, context: Option<String>) -> Result<Self, SetupError> {
        let chosen = Context::load(file, context.as_deref())?;
        let url = chosen.server.clone();
        let context = chosen.name.clone();
        let client = chosen.open(USER_AGENT).await?;
        // Replicas may reach one cluster at different addresses, and a cluster that is made anew
        // may have the old one's address. Its certificate authority tells them apart.
        let cluster_id = match client.authorities().await {
            Some(pem) => format!("{:?}{}", digest(&SHA256, pem.trim_ascii()), url.path()),
            None => url.to_string(),
        };
        Ok(Self {
            server: url.to_string(),
            context,
            pinged: url.is_https().into(),
            cluster_id,
            forwarder: Some(client.clone()),
            ..Self::new(client.for_kube(), url.authority().to_owned())
        })
    }

    /// Names the cluster in the log, once. This waits for the first request, so that a start that
    /// fails for another reason prints only that reason. Files are named as they are read.
    pub(super) fn announce(&self) {
        let Self { server, context, is_static: false, .. } = self else { return };
        self.announced.call_once(|| match context.as_str() {
            "" => tracing::info!("reading the cluster at {server}, as the pod's service account"),
            _ => tracing::info!("reading the cluster at {server}, from the context {context:?}"),
        });
    }
}
