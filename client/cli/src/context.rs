//! The user's own kubeconfig context: its namespace, and whether informerd reads its cluster.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use informerd_client::{Client, StatusResponse};
use informerd_connect::{Context, SetupError, Url};
use tokio::time::{sleep, timeout};

use crate::{
    exit::Usage,
    output::{escape, note},
};

/// How long the comparison may keep a finished command from exiting.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Your context")]
pub struct OwnContext {
    /// The kubeconfig [default: as kubectl finds it]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in it, which gives the default namespace; informerd must read its cluster
    #[arg(long, global = true)]
    context: Option<String>,
}

impl OwnContext {
    /// Whether a flag has chosen it. An empty value counts as none, as in kubectl.
    pub fn is_named(&self) -> bool {
        self.kubeconfig.as_ref().is_some_and(|file| !file.as_os_str().is_empty())
            || self.context.as_ref().is_some_and(|name| !name.is_empty())
    }

    pub fn load(&self) -> Result<Context, SetupError> {
        Context::load(self.kubeconfig.as_deref(), self.context.as_deref())
    }

    pub fn namespace(&self) -> String {
        let namespace = if self.is_named() {
            self.load().ok().and_then(|own| own.namespace().map(String::from))
        } else {
            Context::default_namespace()
        };
        namespace.unwrap_or_else(|| "default".into())
    }
}

/// A cluster, as informerd serves it and as the user's kubeconfig names it.
pub struct Cluster {
    pub client: Client,
    pub own: OwnContext,
}

impl Cluster {
    /// Warns if informerd reads another cluster than kubectl would. A failure is left for the
    /// command itself to report.
    pub async fn compare_with_server(&self) {
        if let Ok(own) = self.own.load()
            && !own.is_in_cluster()
            && let Ok(Ok(status)) = timeout(PATIENCE, self.client.status()).await
        {
            warn_if_other(&own, &status);
        }
    }

    /// Fails if informerd reads another cluster than that of the context which the flags name. No
    /// flag can make it answer for that one. A `patient` call waits for informerd to come up.
    pub async fn require_same(&self, patient: bool) -> Result<()> {
        let own = self.own.load().map_err(|error| Usage(error.to_string()))?;
        let mut has_warned = false;
        let status = loop {
            match self.client.status().await {
                Err(error) if patient && error.is_transient() => {
                    if !has_warned {
                        note(&format!("warning: {}; waiting", escape(&error.to_string())));
                    }
                    has_warned = true;
                    sleep(RETRY_INTERVAL).await;
                }
                result => break result?,
            }
        };
        if let Some(difference) = difference(&own, &status) {
            let mend = "give the --address of an informerd for that cluster, or use -n instead";
            return Err(Usage(format!("{difference}: {mend}")).into());
        }
        if comparable_server(&status).is_none() {
            note(&format!(
                "warning: cannot tell whether informerd reads the cluster of the context {:?}",
                own.name
            ));
        }
        Ok(())
    }
}

pub fn warn_if_other(own: &Context, status: &StatusResponse) {
    if let Some(difference) = difference(own, status) {
        note(&format!("warning: {difference}"));
    }
}

/// A sentence that says so, if informerd is known to read another cluster than that of `own`.
pub fn difference(own: &Context, status: &StatusResponse) -> Option<String> {
    let served = comparable_server(status)?;
    let Context { name, server, .. } = own;
    (!own.is_in_cluster() && !served.is_same_as(server)).then(|| {
        format!(
            "informerd reads the cluster at {served}, but your context {name:?} points at {server}"
        )
    })
}

/// `None` if informerd is too old to say, or uses its pod's service account. The address that a
/// pod has for its apiserver does not tell which cluster that is.
fn comparable_server(status: &StatusResponse) -> Option<Url> {
    let cluster = status.cluster.as_ref().filter(|cluster| !cluster.context.is_empty())?;
    Url::parse(&cluster.server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_server_and_one_in_a_pod_are_not_compared() {
        let mut status = StatusResponse::default();
        assert!(comparable_server(&status).is_none());
        status.cluster.get_or_insert_default().server = "https://10.96.0.1:443".into();
        assert!(comparable_server(&status).is_none());
        status.cluster.get_or_insert_default().context = "prod".into();
        assert!(comparable_server(&status).is_some());
    }
}
