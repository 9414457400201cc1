//! Runs an exec plugin. Its standard error is discarded, and no error quotes its output.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use crate::kubeconfig::{Cluster, Exec};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A person may be logging in.
const INTERACTIVE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: Option<String>,
    kind: Option<String>,
    status: Option<Issued>,
}

/// What a plugin hands out: a token, or a certificate with its key, or both.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

/// Runs the plugin to its end. Dropping the future kills the plugin. `authorities` is the
/// cluster's PEM.
pub async fn run(
    exec: &Exec,
    cluster: &Cluster,
    authorities: Option<&[u8]>,
) -> Result<Issued, String> {
    let cluster = exec.provide_cluster_info.then(|| describe(cluster, authorities));
    let issued = output(exec, cluster).await.and_then(|output| parse(exec, &output));
    // The folder and the arguments are left out, since callers see this message.
    let name = exec.command.file_name().unwrap_or_default();
    issued.map_err(|why| format!("the exec plugin {name:?} {why}"))
}

async fn output(exec: &Exec, cluster: Option<Value>) -> Result<Vec<u8>, String> {
    let at_terminal = io::stdin().is_terminal();
    let interactive = match exec.interactive_mode.as_deref() {
        Some("Never") => false,
        Some("Always") if !at_terminal => {
            return Err("has interactiveMode Always, and standard input is not a terminal".into());
        }
        _ => at_terminal,
    };
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = cluster {
        spec["cluster"] = cluster;
    }
    let info = json!({"kind": "ExecCredential", "apiVersion": exec.api_version, "spec": spec});

    let mut command = Command::new(&exec.command);
    command
        .args(&exec.args)
        .envs(exec.env.iter().map(|variable| (&variable.name, &variable.value)))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    // Only our own process group may read the terminal, and there Ctrl-C reaches all of it.
    if !at_terminal {
        command.process_group(0);
    }
    let mut child = command.spawn().map_err(|error| match &exec.install_hint {
        Some(hint) if error.kind() == io::ErrorKind::NotFound => {
            format!("cannot be started: {error}; its installHint is {hint:?}")
        }
        _ => format!("cannot be started: {error}"),
    })?;
    let leader = child.id().filter(|_| !at_terminal);
    let mut group = KillOnDrop(leader.and_then(|id| Pid::from_raw(id.cast_signed())));

    let finish = async {
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        io::Result::Ok((child.wait().await?, output))
    };
    let limit = if interactive { INTERACTIVE_TIMEOUT } else { TIMEOUT };
    let (status, output) = timeout(limit, finish)
        .await
        .map_err(|_| format!("did not finish within {limit:?}"))?
        .map_err(|error| format!("cannot be read: {error}"))?;
    // What a plugin leaves running on purpose, such as an agent or a browser, may stay.
    group.0 = None;
    if status.success() { Ok(output) } else { Err(format!("failed with {status}")) }
}

/// Kills a plugin's process group, so that the commands of a script end with it.
struct KillOnDrop(Option<Pid>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

/// The cluster as `provideClusterInfo` describes it to a plugin.
fn describe(cluster: &Cluster, authorities: Option<&[u8]>) -> Value {
    let mut extensions = cluster.extensions.iter();
    let config = extensions.find(|it| it.name == "client.authentication.k8s.io/exec");
    let mut described = json!({"server": cluster.server, "config": config.map(|it| &it.value)});
    for (name, value) in [
        ("tls-server-name", json!(cluster.tls_server_name)),
        ("insecure-skip-tls-verify", json!(cluster.insecure_skip_tls_verify)),
        ("certificate-authority-data", json!(authorities.map(|pem| BASE64_STANDARD.encode(pem)))),
        ("proxy-url", json!(cluster.proxy_url)),
        ("disable-compression", json!(cluster.disable_compression)),
    ] {
        if !value.is_null() && value != false {
            described[name] = value;
        }
    }
    described
}

pub(crate) fn parse(exec: &Exec, output: &[u8]) -> Result<Issued, String> {
    let json = serde_json::from_slice::<ExecCredential>(output).ok();
    let credential = json
        .or_else(|| serde_saphyr::from_slice(output).ok())
        .filter(|credential| credential.kind.as_ref().is_none_or(|kind| kind == "ExecCredential"))
        .ok_or("printed something that is not an ExecCredential")?;
    if credential.api_version.as_ref() != Some(&exec.api_version) {
        return Err(format!("did not answer with the apiVersion {}", exec.api_version));
    }
    let mut issued = credential.status.unwrap_or_default();
    let Issued { token, client_certificate_data: certificate, client_key_data: key, .. } =
        &mut issued;
    for field in [&mut *token, certificate, key] {
        field.take_if(|text| text.is_empty());
    }
    match (token, certificate, key) {
        (None, None, None) => Err("returned neither a token nor a certificate".into()),
        (_, Some(_), None) | (_, None, Some(_)) => {
            Err("returned only one of a certificate and its key".into())
        }
        _ => Ok(issued),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_plugin_that_hangs_is_given_up() {
        let exec = Exec { command: "sleep".into(), args: vec!["600".into()], ..Exec::default() };
        let error = run(&exec, &Cluster::default(), None).await.err().unwrap();
        assert!(error.contains("\"sleep\" did not finish within"), "{error}");
    }
}
