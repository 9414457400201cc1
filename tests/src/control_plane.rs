//! A throwaway etcd and kube-apiserver on loopback, with RBAC and ServiceAccount tokens.
//!
//! There is no controller-manager, scheduler or kubelet: nothing collects garbage, finalizes a
//! namespace or runs a pod. It reads no kubeconfig, so it can't touch another cluster.

mod pki;

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tokio::{net::TcpStream, sync::OnceCell};

use crate::{Api, Process, Scratch, eventually, free_address, tool, unique};

/// Which etcd backs the apiserver. That decides how a cache first syncs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Etcd {
    /// 3.4, with which the apiserver refuses streaming lists.
    Old,
    /// Built from tests/etcd, with which streaming lists work.
    Current,
}

/// A running control plane. Dropping it stops it and removes its data.
pub struct ControlPlane {
    // Fields drop in order: the apiserver, then its store, then their folder.
    apiserver: Option<Process>,
    etcd: Option<Process>,
    dir: Scratch,
    version: Etcd,
    flags: Vec<String>,
    address: SocketAddr,
    etcd_address: SocketAddr,
    admin_token: String,
}

/// A second apiserver of a control plane. Dropping it stops it.
pub struct Peer {
    _process: Process,
    address: SocketAddr,
}

impl Peer {
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl ControlPlane {
    /// The control plane that all tests of a binary share, on a current etcd. Work in a namespace
    /// of your own ([`Api::namespace`]), and give anything cluster-scoped a [`unique`] name.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::start(Etcd::Current)).await
    }

    /// Starts a control plane for one test. A start costs about 5 CPU-seconds.
    pub async fn start(etcd: Etcd) -> Self {
        Self::start_with(etcd, &[]).await
    }

    /// As [`Self::start`], with more apiserver flags, which override the usual ones.
    pub async fn start_with(etcd: Etcd, flags: &[&str]) -> Self {
        let dir = Scratch::new();
        pki::write(&dir).expect("make certificates");
        let admin_token = format!("{:032x}", rand::random::<u128>());
        dir.write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n"));
        let mut plane = Self {
            apiserver: None,
            etcd: None,
            dir,
            version: etcd,
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            address: free_address(),
            etcd_address: free_address(),
            admin_token,
        };
        plane.start_etcd().await;
        plane.start_apiserver().await;
        plane
    }

    /// Starts etcd on whatever is in [`Self::etcd_data_dir`].
    pub async fn start_etcd(&mut self) {
        let program = if self.version == Etcd::Old { "etcd" } else { "etcd-current" };
        let mut command = Command::new(tool(program));
        command.arg("--data-dir").arg(self.etcd_data_dir()).args([
            &format!("--listen-client-urls=http://{}", self.etcd_address),
            &format!("--advertise-client-urls=http://{}", self.etcd_address),
            "--listen-peer-urls=http://127.0.0.1:0",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8589934592",
        ]);
        let log = self.dir().join("etcd.log");
        let mut etcd = Process::spawn_logged(&mut command, &log);
        eventually("etcd to listen", async || {
            assert_running(&mut etcd, &log);
            TcpStream::connect(self.etcd_address).await.ok()
        })
        .await;
        self.etcd = Some(etcd);
    }

    /// Kills etcd.
    pub fn stop_etcd(&mut self) {
        self.etcd = None;
    }

    /// Starts the apiserver, always on the same address, and waits until it is ready.
    pub async fn start_apiserver(&mut self) {
        let apiserver = self.spawn_apiserver(self.address, self.etcd_address, &[]).await;
        self.apiserver = Some(apiserver);
    }

    /// Starts a second apiserver on the same etcd, with the same certificates and tokens, and
    /// waits until it is ready. It gets the first apiserver's flags, and then `flags`.
    pub async fn start_peer(&self, flags: &[&str]) -> Peer {
        self.start_peer_via(self.etcd_address, flags).await
    }

    /// As [`Self::start_peer`], but the peer reaches etcd at `etcd`, such as a relay's address.
    pub async fn start_peer_via(&self, etcd: SocketAddr, flags: &[&str]) -> Peer {
        let address = free_address();
        Peer { _process: self.spawn_apiserver(address, etcd, flags).await, address }
    }

    async fn spawn_apiserver(
        &self,
        address: SocketAddr,
        etcd: SocketAddr,
        flags: &[&str],
    ) -> Process {
        let mut command = Command::new(tool("kube-apiserver"));
        command.current_dir(self.dir()).arg("--cert-dir").arg(self.dir()).args([
            &format!("--etcd-servers=http://{etcd}"),
            &format!("--secure-port={}", address.port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            // This plugin would refuse every pod: no controller makes the `default` accounts.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        if self.version == Etcd::Old && std::env::var_os("KUBEBUILDER_ASSETS").is_some() {
            // The etcd in KUBEBUILDER_ASSETS may be a current one, so turn streaming lists off.
            command.arg("--feature-gates=WatchList=false");
        }
        // Fewer garbage collections make a start cheaper.
        command.args(&self.flags).args(flags).env("GOGC", "200");
        let name = if address == self.address { "apiserver".into() } else { unique("peer") };
        let log = self.dir().join(format!("{name}.log"));
        let mut apiserver = Process::spawn_logged(&mut command, &log);
        let api = self.api_via(&format!("https://{address}"));
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            eventually("the apiserver to be ready", async || {
                assert_running(&mut apiserver, &log);
                matches!(api.try_request("GET", path, &Value::Null).await, Ok((200, _)))
                    .then_some(())
            })
            .await;
        }
        apiserver
    }

    /// Kills the apiserver.
    pub fn stop_apiserver(&mut self) {
        self.apiserver = None;
    }

    /// Kills the apiserver and starts it again. A watch from before the last write then gets 410.
    pub async fn restart_apiserver(&mut self) {
        self.stop_apiserver();
        self.start_apiserver().await;
    }

    /// The apiserver's address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The apiserver's `https://` URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn apiserver_id(&self) -> u32 {
        self.apiserver.as_ref().expect("the apiserver is running").id()
    }

    /// Where etcd serves clients, in plain text.
    pub fn etcd_address(&self) -> SocketAddr {
        self.etcd_address
    }

    pub fn etcd_data_dir(&self) -> PathBuf {
        self.dir().join("etcd")
    }

    /// The folder with the logs, and `tls.crt` and `tls.key` for 127.0.0.1 and `localhost`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The CA that signed the apiserver's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.dir().join("ca.crt")
    }

    /// A bearer token in `system:masters`.
    pub fn admin_token(&self) -> &str {
        &self.admin_token
    }

    /// An admin's client. It belongs to the current runtime, so each test makes its own.
    pub fn api(&self) -> Api {
        self.api_as(&self.admin_token)
    }

    /// A client with another bearer token.
    pub fn api_as(&self, token: &str) -> Api {
        Api::new(self.client(Some(token)))
    }

    /// An admin's client that leads to `url`: a peer's or a relay's.
    pub fn api_via(&self, url: &str) -> Api {
        Api::new(self.client_via(url, Some(&self.admin_token)))
    }

    pub(crate) fn client(&self, token: Option<&str>) -> kube::Client {
        self.client_via(&self.url(), token)
    }

    fn client_via(&self, url: &str, token: Option<&str>) -> kube::Client {
        let mut config = kube::Config::new(url.parse().unwrap());
        config.root_cert = Some(vec![fs::read(self.dir().join("ca.der")).unwrap()]);
        config.auth_info.token = token.map(|token| token.to_owned().into());
        config.default_retry = false;
        config.try_into().expect("build a Kubernetes client")
    }

    /// An admin's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_via(&self.url())
    }

    /// An admin's kubeconfig that leads to `url`: a relay's or a proxy's.
    pub fn kubeconfig_via(&self, url: &str) -> PathBuf {
        self.kubeconfig_for(url, json!({"token": self.admin_token}))
    }

    /// A kubeconfig for any URL and credentials, such as `json!({"tokenFile": path})`.
    pub fn kubeconfig_for(&self, url: &str, user: Value) -> PathBuf {
        let cluster = json!({"server": url, "certificate-authority": self.ca_file()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": user}],
        });
        self.dir.write(&unique("kubeconfig"), config.to_string())
    }
}

fn assert_running(process: &mut Process, log: &Path) {
    if let Some(status) = process.exited() {
        let log = fs::read_to_string(log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        panic!("the control plane stopped ({status}):\n{tail}");
    }
}
