//! One sidecar with the clients of its two caches, and the faults that hit it alone.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use informerd_proto::v1::{StatusRequest, StatusResponse};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::sleep;

use super::{
    Fault, Report,
    callers::{Accounts, Caller},
    clients::Clients,
    config::{Config, OTHER_RESOURCE},
    dialer::Dialer,
    faults,
    rotation::Rotation,
    shares::Shares,
    subject::Subject,
    writer::Writers,
};
use crate::{
    ControlPlane, HttpClient, Relay, Scratch, Sidecar, eventually, free_address,
    history::{Gap, QueueStep, Truth, Upset},
};

/// What both sidecars start from.
pub(super) struct Cluster<'a> {
    pub(super) plane: &'a ControlPlane,
    pub(super) kubeconfig: &'a Path,
    /// There are accounts only in shared mode.
    pub(super) accounts: Option<&'a Accounts>,
}

pub(super) struct SidecarRig {
    name: &'static str,
    sidecar: Sidecar,
    config: Config,
    /// Workers and most watchers connect through this relay; checks do not.
    relay: Relay,
    /// HTTP watchers reach the Kubernetes API listener through this one.
    kube_relay: Relay,
    http_client: HttpClient,
    _kube_dir: Scratch,
    pub(super) dialer: Dialer,
    /// A sidecar has neither of these two, and a shared service both.
    shares: Option<Shares>,
    rotation: Option<Rotation>,
    /// The clients of each subject's cache.
    pub(super) clients: [Clients; 2],
    rng: StdRng,
}

impl SidecarRig {
    /// The cache of the subject `split` watches each namespace separately.
    pub(super) async fn start(
        name: &'static str,
        &Cluster { plane, kubeconfig, accounts }: &Cluster<'_>,
        split: Subject,
        writers: &[Writers; 2],
        rng: &mut StdRng,
    ) -> Self {
        let cramped = accounts.map(|accounts| accounts.of(Caller::Roamer).user.username());
        let config = Config::new(split, cramped);
        let kube_dir = Scratch::new();
        let kube_address = free_address();
        let shares = accounts.cloned().map(|accounts| Shares { admin: free_address(), accounts });
        let mut flags = vec![
            format!("--kube-listen={kube_address}"),
            format!("--kube-dir={}", kube_dir.path().display()),
        ];
        if let Some(shares) = &shares {
            // The service borrows the apiserver's certificate.
            flags.extend([
                "--auth".into(),
                format!("--tls-cert={}", plane.dir().join("tls.crt").display()),
                format!("--tls-key={}", plane.dir().join("tls.key").display()),
                format!("--admin-listen={}", shares.admin),
            ]);
        }
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let sidecar = Sidecar::with_config(kubeconfig, &config.text(), &flags).await;
        let kube_relay = Relay::start(kube_address).await;
        let http_client = HttpClient {
            address: kube_relay.address(),
            ca_file: kube_dir.path().join("ca.crt"),
            ..HttpClient::admin(plane)
        };
        let relay = Relay::start(sidecar.address().parse().expect("a TCP address")).await;
        let dialer = Dialer::new(plane, &sidecar, &relay, accounts);
        let mut rotation = None;
        if let Some(accounts) = accounts {
            let operator = accounts.of(Caller::Operator).user.name.clone();
            rotation = Some(Rotation::start(plane.api(), operator, dialer.clone()).await);
        }
        let mut start = async |subject| {
            let last_write = &writers[subject as usize].last_write;
            Clients::start(&dialer, subject, subject == split, last_write, rng).await
        };
        let clients = [start(Subject::PodTemplates).await, start(Subject::Widgets).await];
        let rng = StdRng::from_rng(rng);
        Self {
            name,
            sidecar,
            config,
            relay,
            kube_relay,
            http_client,
            _kube_dir: kube_dir,
            dialer,
            shares,
            rotation,
            clients,
            rng,
        }
    }

    /// Injects `fault`, and returns once it has ended.
    pub(super) async fn inject(&mut self, fault: Fault) {
        let subject = Subject::ALL[self.rng.random_range(0..Subject::ALL.len())];
        match fault {
            Fault::CutClients => self.cut_clients().await,
            Fault::SlowClients => {
                self.set_links(faults::slow);
                self.linger().await;
                self.set_links(Relay::heal);
            }
            Fault::CrashWorkers => self.crash_workers().await,
            Fault::RollWorkers => self.roll_workers().await,
            Fault::KillSidecar => self.kill().await,
            Fault::ReloadOther => self.reload_other().await,
            Fault::ReloadScope => self.reload_scope(subject).await,
            Fault::ReloadWithout => self.reload_without(subject).await,
            Fault::ReloadBad => self.reload_bad(subject).await,
            Fault::RotateToken => self.rotation.as_mut().expect("shared mode").rotate().await,
            Fault::ReloadShare => self.reload_share(),
            _ => unreachable!("{fault:?} is an upstream fault"),
        }
    }

    /// Undoes each change of scope. A cache with `drop` serves no HTTP request, and takes no token
    /// from a cache without it.
    pub(super) async fn restore_scopes(&mut self) {
        for subject in Subject::ALL {
            if self.config.has_second_scope[subject as usize] {
                self.reload_scope(subject).await;
            }
        }
    }

    /// Undoes a cut of the roamers' share, so that they can catch up.
    pub(super) fn restore_share(&mut self) {
        if self.config.is_paced {
            self.reload_share();
        }
    }

    fn set_links(&self, change: fn(&Relay)) {
        change(&self.relay);
        change(&self.kube_relay);
    }

    async fn cut_clients(&mut self) {
        self.set_links(Relay::cut);
        for clients in &mut self.clients {
            clients.stop_workers().await;
        }
        self.linger().await;
        self.set_links(Relay::heal);
        for clients in &mut self.clients {
            clients.start_workers(&mut self.rng);
        }
    }

    /// The second crash comes while the new processes are busy with their pass over every key.
    async fn crash_workers(&mut self) {
        for _ in 0..2 {
            sleep(Duration::from_millis(self.rng.random_range(50..300))).await;
            for clients in &mut self.clients {
                clients.stop_workers().await;
                clients.start_process(&mut self.rng);
            }
        }
    }

    async fn roll_workers(&mut self) {
        let old = self.clients.each_mut().map(|clients| clients.start_process(&mut self.rng));
        self.linger().await;
        for (clients, process) in self.clients.iter().zip(old) {
            clients.crash(process).await;
        }
    }

    async fn kill(&mut self) {
        self.clients.iter_mut().for_each(|clients| clients.begin(Upset::Kill));
        self.sidecar.kill();
        for clients in &mut self.clients {
            clients.stop_workers().await;
            clients.record(QueueStep::Restarted);
        }
        self.linger().await;
        self.sidecar.restart().await;
        for clients in &mut self.clients {
            clients.start_workers(&mut self.rng);
        }
    }

    async fn reload_other(&mut self) {
        self.config.has_other_resource ^= true;
        self.reload(&self.config.text());
        self.wait_for_status("the other cache to come or go", |status| {
            let has_it = status.caches.iter().any(|cache| cache.resource.contains(OTHER_RESOURCE));
            has_it == self.config.has_other_resource
        })
        .await;
    }

    async fn reload_scope(&mut self, subject: Subject) {
        self.clients[subject as usize].begin(Upset::Replacement);
        self.config.has_second_scope[subject as usize] ^= true;
        self.reload(&self.config.text());
        let probe = &self.clients[subject as usize].probe;
        probe
            .wait_for_status("its new scope", |cache| {
                cache.scope.as_ref().is_some_and(|scope| self.config.gives(subject, scope))
            })
            .await;
    }

    async fn reload_without(&mut self, subject: Subject) {
        let index = subject as usize;
        self.clients[index].begin(Upset::Removal);
        self.reload(&Config { without: Some(subject), ..self.config.clone() }.text());
        self.clients[index].probe.wait_until_refused("NOT_CACHED").await;
        self.linger().await;
        // A queue is not promised to remember anything of a cache that was removed.
        self.clients[index].stop_workers().await;
        self.clients[index].record(QueueStep::Restarted);
        self.reload(&self.config.text());
        self.clients[index].probe.wait_for_status("a cache again", |_| true).await;
        self.clients[index].start_workers(&mut self.rng);
    }

    async fn reload_bad(&mut self, subject: Subject) {
        self.reload(&self.config.bad_text(subject));
        self.wait_for_status("the mistake to show", |s| s.config_error.contains("namespase")).await;
        self.linger().await;
        self.reload(&self.config.text());
        self.wait_for_status("the mistake to go", |status| status.config_error.is_empty()).await;
    }

    /// `Status` does not show a share, so this can't wait for the file to be noticed.
    fn reload_share(&mut self) {
        self.config.is_paced ^= true;
        self.sidecar.rewrite_config(&self.config.text());
        self.sidecar.hang_up();
    }

    /// Half of the time, the sidecar has to notice the new file without a signal.
    fn reload(&mut self, text: &str) {
        self.sidecar.rewrite_config(text);
        if self.rng.random() {
            self.sidecar.hang_up();
        }
    }

    async fn wait_for_status(&self, what: &str, wanted: impl Fn(&StatusResponse) -> bool) {
        let mut client = self.clients[0].probe.client.clone();
        eventually(what, async || {
            client.status(StatusRequest {}).await.ok().filter(|status| wanted(status.get_ref()))
        })
        .await;
    }

    /// Lets the fault last for a random time.
    async fn linger(&mut self) {
        sleep(Duration::from_millis(self.rng.random_range(0..1000))).await;
    }

    /// Checks the reads and the recordings of one cache, which has caught up with the truth.
    pub(super) async fn check_at_rest(
        &mut self,
        subject: Subject,
        api_version: &str,
        truth: &Truth,
        gap: Option<Gap>,
        report: &mut Report,
    ) -> Result<()> {
        let clients = &mut self.clients[subject as usize];
        let checked = async {
            clients.check_reads(api_version, truth).await?;
            clients.check_recordings(truth, gap, report).await
        };
        checked.await.with_context(|| self.describe(&format!("{subject:?}")))
    }

    /// Records that an upstream fault is about to begin.
    pub(super) fn begin_upstream(&mut self, fault: Fault) {
        for (clients, subject) in self.clients.iter_mut().zip(Subject::ALL) {
            clients.begin(fault.upset(subject));
            if self.shares.is_some() {
                clients.begin(Upset::ReviewOutage);
            }
        }
    }

    /// In shared mode, checks what the callers hold at rest.
    pub(super) async fn check_shares(&self) -> Result<()> {
        let Some(shares) = &self.shares else { return Ok(()) };
        shares.check_at_rest().await.with_context(|| self.describe("the shares"))
    }

    /// Stops the clients and, in shared mode, checks that all they held is given back.
    pub(super) async fn finish(&mut self) -> Result<()> {
        for clients in &mut self.clients {
            clients.stop().await;
        }
        self.config.retires_idle = true;
        self.reload(&self.config.text());
        let Some(shares) = &self.shares else { return Ok(()) };
        shares.check_released().await.with_context(|| self.describe("the shares"))
    }

    pub(super) fn http_client(&self, caller: Caller) -> HttpClient {
        match &self.shares {
            Some(shares) => self.http_client.with_token(&shares.accounts.of(caller).user.token),
            None => self.http_client.clone(),
        }
    }

    pub(super) fn rss_bytes(&mut self) -> u64 {
        self.sidecar.process().rss_bytes()
    }

    /// Names a part of the run and quotes the end of the sidecar's log, for a failure's message.
    pub(super) fn describe(&self, part: &str) -> String {
        let log = self.sidecar.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(30)..].join("\n");
        format!("{part} in the {} sidecar, whose log ends:\n{tail}", self.name)
    }
}
