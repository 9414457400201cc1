//! A real `informerd serve` process, and raw clients of it.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use informerd_proto::v1::{
    CacheStatus, GetByIndexRequest, GetRequest, GetResponse, ListRequest, Object, StatusRequest,
    StatusResponse, WatchRequest, cache_client::CacheClient, query_client::QueryClient,
    queue_client::QueueClient,
};
use rustix::process::Signal;
use serde_json::Value;
use tokio::net::{TcpStream, UnixStream};
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

use crate::{Process, Scratch, Watcher, api::parse_json, binary, eventually, free_address, within};

const CONFIG_FILE: &str = "config.yaml";

/// A running sidecar. Dropping it kills it, and prints its log if the test has failed.
pub struct Sidecar {
    process: Option<Process>,
    dir: Scratch,
    arguments: Vec<OsString>,
    address: String,
}

impl Sidecar {
    /// Starts `informerd serve` with `flags`, and waits until it listens: on the first
    /// `--listen ADDR` among them, else on a free port.
    pub async fn start(kubeconfig: &Path, flags: &[&str]) -> Self {
        Self::launch(Scratch::new(), ("--kubeconfig", kubeconfig), flags).await
    }

    /// As [`Self::start`], with the text of a config file.
    pub async fn with_config(kubeconfig: &Path, config: &str, flags: &[&str]) -> Self {
        let dir = Scratch::new();
        let file = dir.write(CONFIG_FILE, config);
        let flags = [&["--config", file.to_str().unwrap()], flags].concat();
        Self::launch(dir, ("--kubeconfig", kubeconfig), &flags).await
    }

    /// Starts `informerd serve --from`, with no cluster.
    pub async fn from_files(path: &Path) -> Self {
        Self::launch(Scratch::new(), ("--from", path), &[]).await
    }

    async fn launch(dir: Scratch, (flag, upstream): (&str, &Path), flags: &[&str]) -> Self {
        let mut arguments = vec!["serve".into(), flag.into(), upstream.into()];
        arguments.extend(flags.iter().map(OsString::from));
        let address = match flags.windows(2).find(|pair| pair[0] == "--listen") {
            Some(pair) => pair[1].to_owned(),
            None => {
                let address = free_address().to_string();
                arguments.extend(["--listen".into(), address.clone().into()]);
                address
            }
        };
        let mut sidecar = Self { process: None, dir, arguments, address };
        sidecar.restart().await;
        sidecar
    }

    /// The bare `informerd` command, cut off from the user's own cluster and settings.
    pub fn command() -> Command {
        let program = binary("informerd");
        assert!(program.exists(), "{} is missing: run `make build`", program.display());
        let mut command = Command::new(program);
        let kept = ["PATH", "RUST_LOG", "RUST_BACKTRACE"];
        command.env_clear().env("HOME", "/nonexistent").env("NO_COLOR", "1");
        command.envs(std::env::vars_os().filter(|(name, _)| kept.iter().any(|kept| name == kept)));
        command
    }

    /// Kills the sidecar if it is running, and starts it again with the same flags and address.
    pub async fn restart(&mut self) {
        self.restart_as(&mut Self::command()).await;
    }

    /// As [`Self::restart`], with this value of `RUST_LOG`.
    pub async fn restart_with_log_level(&mut self, level: &str) {
        self.restart_as(Self::command().env("RUST_LOG", level)).await;
    }

    async fn restart_as(&mut self, command: &mut Command) {
        self.kill();
        let mut process = Process::spawn_logged(command.args(&self.arguments), &self.log_file());
        eventually("the sidecar to listen", async || {
            assert_eq!(process.exited(), None, "the sidecar exited");
            match self.address.strip_prefix("unix://") {
                Some(path) => UnixStream::connect(path).await.ok().map(drop),
                None => TcpStream::connect(&self.address).await.ok().map(drop),
            }
        })
        .await;
        self.process = Some(process);
    }

    /// Kills the sidecar with SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Replaces the file that [`Self::with_config`] wrote, in one step.
    pub fn rewrite_config(&self, text: &str) {
        assert!(self.dir.path().join(CONFIG_FILE).exists(), "the sidecar has no config file");
        self.dir.write(CONFIG_FILE, text);
    }

    /// Sends SIGHUP, which makes the sidecar read its config file again.
    pub fn hang_up(&mut self) {
        self.process().signal(Signal::HUP);
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process().signal(Signal::TERM);
        within("the sidecar to exit", self.process().wait()).await
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the sidecar was killed")
    }

    /// The sidecar's address, as `INFORMERD_ADDRESS` takes it.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// All that the sidecar has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    fn log_file(&self) -> PathBuf {
        self.dir.path().join("log")
    }

    /// A new plaintext connection with default limits, opened by its first call.
    pub fn channel(&self) -> Channel {
        let scheme = if self.address.starts_with("unix:") { "" } else { "http://" };
        Endpoint::from_shared(format!("{scheme}{}", self.address)).unwrap().connect_lazy()
    }

    pub fn cache(&self) -> CacheClient<Channel> {
        CacheClient::new(self.channel())
    }

    pub fn query(&self) -> QueryClient<Channel> {
        QueryClient::new(self.channel())
    }

    pub fn queue(&self) -> QueueClient<Channel> {
        QueueClient::new(self.channel())
    }

    pub async fn get(&self, request: GetRequest) -> Result<GetResponse, Status> {
        Ok(within("Get", self.cache().get(request)).await?.into_inner())
    }

    /// The objects of all messages of a List.
    pub async fn list(&self, request: ListRequest) -> Result<Vec<Object>, Status> {
        let mut stream = within("List", self.cache().list(request)).await?.into_inner();
        let mut objects = Vec::new();
        while let Some(message) = within("List", stream.message()).await? {
            objects.extend(message.objects);
        }
        Ok(objects)
    }

    /// The objects of all messages of a GetByIndex.
    pub async fn get_by_index(&self, request: GetByIndexRequest) -> Result<Vec<Object>, Status> {
        let mut stream =
            within("GetByIndex", self.cache().get_by_index(request)).await?.into_inner();
        let mut objects = Vec::new();
        while let Some(message) = within("GetByIndex", stream.message()).await? {
            objects.extend(message.objects);
        }
        Ok(objects)
    }

    /// Opens a watch on a connection of its own.
    pub async fn watch(&self, request: WatchRequest) -> Result<Watcher, Status> {
        Watcher::open(self.cache(), request).await
    }

    pub async fn status(&self) -> StatusResponse {
        within("Status", self.cache().status(StatusRequest {})).await.expect("Status").into_inner()
    }

    /// The status of the first cache of the resource `plural`, such as `configmaps`.
    pub async fn cache_status(&self, plural: &str) -> CacheStatus {
        let caches = self.status().await.caches;
        let cache = caches.iter().find(|cache| cache.resource.contains(plural));
        cache.unwrap_or_else(|| panic!("no cache of {plural} in {caches:?}")).clone()
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the log of the sidecar at {}\n{}---", self.address, self.log());
        }
    }
}

/// The names of `objects`, in order.
pub fn names(objects: &[Object]) -> Vec<&str> {
    objects.iter().map(|object| object.name.as_str()).collect()
}

/// The body of `object`.
pub fn parse(object: &Object) -> Value {
    parse_json(&object.json)
}
