//! The flags of shared mode, and the refusal to serve a network without them.

use std::{path::PathBuf, sync::Arc};

use anyhow::{anyhow, ensure};

use crate::{
    auth::Reviewer,
    net::{Address, Tls},
    registry::Registry,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Shared mode")]
pub struct Security {
    /// Serve TLS on TCP addresses with this PEM certificate chain, read again as it rotates
    #[arg(long, value_name = "FILE", env = "INFORMERD_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", env = "INFORMERD_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require a bearer token, and give each caller only what the apiserver would
    #[arg(long, env = "INFORMERD_AUTH")]
    pub auth: bool,
    /// The audience that tokens must be issued for
    #[arg(long, env = "INFORMERD_AUDIENCE", default_value = "informerd", requires = "auth")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    audience: String,
    /// Listen beyond loopback without TLS or without --auth
    #[arg(long, env = "INFORMERD_INSECURE")]
    insecure: bool,
}

impl Security {
    pub async fn check(&self, address: &Address) -> anyhow::Result<()> {
        let risk = match (self.auth, &self.tls_cert) {
            (true, Some(_)) => return Ok(()),
            (true, None) => "tokens and objects would cross the network in plain text",
            (false, _) => "anyone who can connect could read all that informerd can",
        };
        let is_local = address.is_local().await.map_err(|error| {
            anyhow!("cannot listen on {address} ({error}): check the address given to --listen")
        })?;
        if !is_local {
            ensure!(
                self.insecure,
                "refusing to listen on {address}, where {risk}: use loopback or a Unix socket, or \
                 pass --tls-cert, --tls-key and --auth, or accept that with --insecure"
            );
            tracing::warn!("--insecure: on {address}, {risk}");
        }
        Ok(())
    }

    pub async fn tls(
        &self,
        protocols: &'static [&'static str],
    ) -> anyhow::Result<Option<Arc<Tls>>> {
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        Ok(Some(Tls::load(cert, key, protocols).await?.into()))
    }

    pub fn reviewer(&self, registry: &Registry) -> Option<Arc<Reviewer>> {
        self.auth.then(|| {
            Reviewer::new(
                registry.upstream.clone(),
                registry.accounts.clone(),
                self.audience.clone(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn beyond_this_machine_it_takes_tls_and_auth_or_insecure() {
        let local = ["127.0.0.1:1", "127.8.9.1:1", "[::1]:1", "localhost:1", "unix:///a"];
        let open = [":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1"];
        for flags in 0..8 {
            let [tls, auth, insecure] = [1, 2, 4].map(|bit| flags & bit != 0);
            let file = tls.then(PathBuf::new);
            let (tls_cert, tls_key, audience) = (file.clone(), file, String::new());
            let security = Security { tls_cert, tls_key, auth, audience, insecure };
            for (addresses, allowed) in [(&local[..], true), (&open, tls && auth || insecure)] {
                for address in addresses {
                    let outcome = security.check(&address.parse().unwrap()).await;
                    assert_eq!(outcome.is_ok(), allowed, "{address} with {flags:03b}");
                }
            }
        }
    }
}
