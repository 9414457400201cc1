//! The flags of the Kubernetes API listener, and its set-up.

mod folder;
mod kubeconfig;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use folder::Folder;
use informerd_connect::Url;

use super::security::Security;
use crate::{
    auth::Delegates,
    net::{Address, Listener, Tls},
    upstream::Upstream,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes API")]
pub struct KubeFlags {
    /// Where to serve the Kubernetes API over TLS, as host:port [default: nowhere]
    #[arg(long, value_name = "ADDR", env = "INFORMERD_KUBE_LISTEN", conflicts_with = "from")]
    #[arg(value_parser = host_and_port)]
    kube_listen: Option<String>,
    /// Keep a CA for that listener here, with `ca.crt` for clients [default: serve --tls-cert]
    #[arg(long, value_name = "DIR", env = "INFORMERD_KUBE_DIR", requires = "kube_listen")]
    kube_dir: Option<PathBuf>,
    /// Write a kubeconfig for that listener whose token stands for informerd's own credentials
    #[arg(long, value_name = "FILE", env = "INFORMERD_WRITE_KUBECONFIG", requires = "kube_dir")]
    write_kubeconfig: Option<PathBuf>,
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    match text.parse() {
        Ok(Address::Tcp(address)) => Ok(address),
        Ok(Address::Unix(_)) => {
            Err("expected host:port, since Kubernetes clients can't use a Unix socket")
        }
        Err(_) => Err("expected host:port, such as 127.0.0.1:7443"),
    }
}

/// A listener that is bound, and whose files are written.
pub struct KubeListener {
    pub listener: Listener,
    pub tls: Arc<Tls>,
    pub delegates: Arc<Delegates>,
}

impl KubeFlags {
    /// Returns `None` if the listener is off.
    pub async fn bind(
        &self,
        security: &Security,
        upstream: &Upstream,
    ) -> anyhow::Result<Option<KubeListener>> {
        let (Some(given), Some(own)) = (&self.kube_listen, &upstream.forwarder) else {
            return Ok(None);
        };
        ensure!(
            own.server().is_https(),
            "--kube-listen needs an https:// apiserver, and {} is not one: callers' tokens would \
             travel in plain text, and a proxy there may add credentials of its own",
            own.server()
        );
        let listener = Listener::bind("--kube-listen", &Address::Tcp(given.clone())).await?;
        let url = format!("https://{}", listener.address);
        let is_upstream =
            |url: &str| Url::parse(url).is_some_and(|url| url.is_same_as(own.server()));
        ensure!(
            !is_upstream(&url.replace("//0.0.0.0:", "//localhost:")),
            "the cluster's address {} is that of --kube-listen: give informerd the kubeconfig, or \
             the KUBERNETES_SERVICE_HOST, of the real apiserver",
            own.server()
        );
        let anonymous = own.anonymous().await?;

        let Some(dir) = &self.kube_dir else {
            let tls = security.tls(Tls::HTTPS).await?;
            let tls = tls.context("--kube-listen needs --kube-dir, or --tls-cert and --tls-key")?;
            return Ok(Some(KubeListener {
                listener,
                tls,
                delegates: Delegates::new(anonymous, None),
            }));
        };
        ensure!(
            self.write_kubeconfig.is_none() || listener.address.is_local().await?,
            "--write-kubeconfig lends informerd's credentials, so --kube-listen must be on loopback, \
             and {given} is not"
        );
        let in_folder = |error| anyhow!("cannot use --kube-dir {}: {error:#}", dir.display());
        let folder = Folder::open(dir).map_err(in_folder)?;
        folder.publish(own.authorities().await.as_deref()).map_err(in_folder)?;
        let tls = Arc::new(folder.tls(&[given, &listener.address.to_string()])?);
        let mut token = None;
        if let Some(file) = &self.write_kubeconfig {
            let token = token.insert(folder.token().map_err(in_folder)?);
            kubeconfig::write(file, &url, folder.authority(), token, own.namespace()).map_err(
                |error| anyhow!("cannot write the kubeconfig {}: {error}", file.display()),
            )?;
            tracing::info!(
                "wrote {}, whose token stands for informerd's credentials",
                file.display()
            );
        }
        let delegates =
            Delegates::new(anonymous, token.as_deref().map(|token| (token, own.clone())));
        Ok(Some(KubeListener { listener, tls, delegates }))
    }
}
