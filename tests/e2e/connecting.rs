//! Connecting as kubectl does. Each case is put to the real kubectl and to informerd, with the same
//! files, variables and flags. docs/connecting.md lists the behaviours.

mod certificates;
mod files;
mod lab;
mod plugins;
mod proxies;
mod renewal;
mod servers;
mod stopping;
mod users;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use informerd_proto::v1::{StatusRequest, cache_client::CacheClient, cache_status::Phase};
use informerd_tests::{Process, Relay, Scratch, Sidecar, eventually, free_address, tool, within};
use lab::Lab;
use serde_json::{Value, json};

/// A part of every credential that a case makes up. It must never be printed.
const SECRET: &str = "s3cr3t";

/// A setup that starts as an admin's working kubeconfig, `$DIR/config`, in `KUBECONFIG`. In files,
/// variables and flags, `$DIR` stands for the case's folder.
struct Case {
    name: String,
    cluster: Value,
    user: Value,
    files: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    flags: Vec<String>,
    kubectl_reaches: bool,
    /// Words of informerd's refusal, or `None` if it must reach the cluster.
    refusal: Option<&'static str>,
}

impl Lab {
    fn case(&self, name: &str) -> Case {
        Case {
            name: name.into(),
            cluster: json!({"server": self.plane.url(), "certificate-authority": self.plane.ca_file()}),
            user: json!({"token": self.plane.admin_token()}),
            files: Vec::new(),
            variables: vec![("KUBECONFIG".into(), "$DIR/config".into())],
            flags: Vec::new(),
            kubectl_reaches: true,
            refusal: None,
        }
    }

    /// Runs every case, and then fails with all that went wrong.
    async fn judge(&self, cases: impl IntoIterator<Item = Case>) {
        let closed = self.closed_port().await;
        let mut wrong = Vec::new();
        for case in cases {
            let folder = case.write();
            let kubectl = case.ask_kubectl(folder.path(), &closed).await;
            if kubectl.is_ok() != case.kubectl_reaches {
                wrong.push(format!("{}: kubectl: {kubectl:?}", case.name));
            }
            let (informerd, log) = case.ask_informerd(folder.path()).await;
            match (&informerd, case.refusal) {
                (Ok(()), None) => {}
                (Err(message), Some(words)) if message.contains(words) => {}
                _ => wrong.push(format!("{}: informerd: {informerd:?}", case.name)),
            }
            let printed = format!("{informerd:?}{log}");
            if [SECRET, self.plane.admin_token(), "PRIVATE KEY"]
                .iter()
                .any(|it| printed.contains(it))
            {
                wrong.push(format!("{}: informerd printed a credential", case.name));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

impl Case {
    /// Sets some fields of the cluster.
    fn cluster(mut self, mut fields: Value) -> Self {
        self.cluster.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
        self
    }

    /// Replaces the user.
    fn user(self, user: Value) -> Self {
        Self { user, ..self }
    }

    fn file(mut self, name: &str, text: impl ToString) -> Self {
        self.files.push((name.into(), text.to_string()));
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Both must refuse it.
    fn refused(self, words: &'static str) -> Self {
        Self { kubectl_reaches: false, refusal: Some(words), ..self }
    }

    /// A difference that the docs list: only kubectl reaches the cluster.
    fn unsupported(self, words: &'static str) -> Self {
        Self { refusal: Some(words), ..self }
    }

    /// A difference that the docs list: only informerd reaches the cluster.
    fn beyond_kubectl(self) -> Self {
        Self { kubectl_reaches: false, ..self }
    }

    fn kubeconfig(&self) -> Value {
        json!({
            "current-context": "main",
            "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
            "clusters": [{"name": "main", "cluster": self.cluster}],
            "users": [{"name": "main", "user": self.user}],
        })
    }

    fn write(&self) -> Scratch {
        let folder = Scratch::new();
        let config = [("config".to_owned(), self.kubeconfig().to_string())];
        for (name, text) in config.iter().chain(&self.files) {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            let file = folder.write(name, expand(text, folder.path()));
            // It may be a plugin.
            fs::set_permissions(file, fs::Permissions::from_mode(0o700)).unwrap();
        }
        folder
    }

    /// The working directory is not the case's folder, so relative paths must be resolved.
    fn spawn(&self, command: &mut Command, folder: &Path, log: &Path) -> Process {
        command.current_dir("/").env("HOME", folder);
        command.envs(self.variables.iter().map(|(name, value)| (name, expand(value, folder))));
        command.args(self.flags.iter().map(|flag| expand(flag, folder)));
        Process::spawn_logged(command, log)
    }

    async fn ask_kubectl(&self, folder: &Path, closed: &Relay) -> Result<(), String> {
        let mut command = Command::new(tool("kubectl"));
        command.args(["get", "--raw", "/api/v1/namespaces/default"]);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        // With no cluster, kubectl would try localhost:8080, which is not ours.
        command.env("KUBERNETES_MASTER", closed.url());
        let log = folder.join("kubectl.log");
        let status = within("kubectl", self.spawn(&mut command, folder, &log).wait()).await;
        if status.success() { Ok(()) } else { Err(fs::read_to_string(log).unwrap()) }
    }

    /// Whether a cache syncs, or else the error; and the most detailed log.
    async fn ask_informerd(&self, folder: &Path) -> (Result<(), String>, String) {
        let address = free_address().to_string();
        let mut command = Sidecar::command();
        command.args(["serve", "--cache", "namespaces", "--listen", &address]);
        let file = folder.join("informerd.log");
        let mut process = self.spawn(command.env("RUST_LOG", "trace"), folder, &file);
        let log = || String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let outcome = eventually(&self.name, async || {
            if process.exited().is_some() {
                return Some(Err(log()));
            }
            let mut client = CacheClient::connect(format!("http://{address}")).await.ok()?;
            let cache = client.status(StatusRequest {}).await.ok()?.into_inner().caches.pop()?;
            match cache.phase() {
                Phase::Live => Some(Ok(())),
                _ => (!cache.last_error.is_empty()).then_some(Err(cache.last_error)),
            }
        })
        .await;
        (outcome, log())
    }
}

fn expand(text: &str, folder: &Path) -> String {
    text.replace("$DIR", folder.to_str().unwrap())
}
