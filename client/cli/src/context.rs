//! The user's own kubeconfig context: its namespace, and whether informerd reads its cluster.

use std::time::Duration;

use informerd_client::{Client, StatusResponse};
use informerd_connect::{Context, Url};
use tokio::time::timeout;

use crate::output::note;

/// How long the comparison may keep a finished command from exiting.
const PATIENCE: Duration = Duration::from_secs(3);

pub fn default_namespace() -> String {
    Context::default_namespace().unwrap_or_else(|| "default".into())
}

/// Warns if informerd reads another cluster than kubectl would. A failure is left for the command
/// itself to report.
pub async fn compare_with_server(client: &Client) {
    if let Ok(own) = Context::load(None, None)
        && !own.is_in_cluster()
        && let Ok(Ok(status)) = timeout(PATIENCE, client.status()).await
    {
        warn_if_other(&own, &status);
    }
}

pub fn warn_if_other(own: &Context, status: &StatusResponse) {
    if let Some(served) = comparable_server(status)
        && !own.is_in_cluster()
        && !served.is_same_as(&own.server)
    {
        let Context { name, server, .. } = own;
        note(&format!(
            "warning: informerd reads the cluster at {served}, but your context {name:?} points \
             at {server}"
        ));
    }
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
