//! A plugin that hangs does not keep informerd from stopping, and does not outlive it.

use std::{fs, path::Path, process::Command};

use informerd_tests::{ControlPlane, Process, Scratch, Sidecar, eventually, tool, within};
use rustix::process::Signal;
use serde_json::json;

use super::plugins::{credential, running};

#[tokio::test]
async fn sigterm_ends_a_plugin_and_its_children_at_the_start() {
    stop_while_a_plugin_hangs(false).await;
}

#[tokio::test]
async fn sigterm_ends_a_plugin_and_its_children_in_a_renewal() {
    stop_while_a_plugin_hangs(true).await;
}

/// If it `starts`, the plugin's first run gives an expired token, and its second hangs.
async fn stop_while_a_plugin_hangs(starts: bool) {
    let plane = ControlPlane::shared().await;
    let folder = Scratch::new();
    if starts {
        let expired = "2020-01-01T00:00:00Z";
        let status = json!({"token": plane.admin_token(), "expirationTimestamp": expired});
        folder.write("output", credential(status).to_string());
    }
    let script = "cat output && rm output && exit; sleep 200 & echo $$,$! > new; mv new ids; wait";
    let user = running(&format!("cd {:?}; {script}", folder.path()));
    let mut command = Sidecar::command();
    // A resource that is not served is asked for again and again, which leads to the renewal.
    command.args(["serve", "--listen", "127.0.0.1:0", "--cache", "nonesuch", "--kubeconfig"]);
    command.arg(plane.kubeconfig_for(&plane.url(), user));
    let mut informerd = Process::spawn_logged(&mut command, &folder.path().join("log"));
    let ids = folder.path().join("ids");
    eventually("the plugin to hang", async || ids.exists().then_some(())).await;
    assert_eq!(alive(&ids), 2);

    informerd.signal(Signal::TERM);
    assert!(within("the exit", informerd.wait()).await.success());
    eventually("the plugin's end", async || (alive(&ids) == 0).then_some(())).await;
}

/// How many of the processes whose ids are in `file` are neither gone nor zombies.
fn alive(file: &Path) -> usize {
    let ids = fs::read_to_string(file).unwrap();
    let ps = Command::new(tool("ps")).args(["-o", "state=", "-p", ids.trim()]).output().unwrap();
    String::from_utf8(ps.stdout).unwrap().lines().filter(|state| !state.starts_with('Z')).count()
}
